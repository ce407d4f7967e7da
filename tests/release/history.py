"""Eight days of a shop, ending in a crash. `record.py` plays this on the release's code alone."""

import asyncio
import json
from dataclasses import replace
from unittest.mock import patch

from payonce.store import accounts
from payonce_model.payments.calls import Done, NotProcessed, Unknown

from tests.support import metering, settlements, shopping, subscribing
from tests.support.console import signed_in
from tests.support.receivers import answering
from tests.support.shopping import check_out, in_seconds, order, payment_of, product, wallet
from tests.support.subscribing import DECLINES, ask, renewals, subscribe
from tests.support.world import FRESH, World

# 3 March 2025. It lies in the past, because commands such as `audit` read the real clock.
START_MS = 1_740_992_400_000
HOUR, DAY = 3600, 24 * 3600
SETTINGS = {"catalog_keys": metering.TRUSTED, "endpoint_allowed_hosts": "shop.example,127.0.0.1"}


class Shop(World):
    """It notes each request that has a key. `ids` names the objects that tests act on."""

    def __init__(self, database_url, network):
        super().__init__(database_url, **SETTINGS)
        self.network = network
        self.keys = {"default": self.key, "second": self.new_key("second")}
        self.keys |= {role: self.new_key(role=role) for role in ("finance", "support")}
        self.sent, self.files, self.ids = [], [], {}

    def begin(self, method, path, body=None, *, key=FRESH, api_key=FRESH, **options):
        if method == "POST" and key is not None and not path.startswith("/sandbox"):
            key = f"key-{next(self._numbers)}" if key is FRESH else key
            if not isinstance(body, bytes):
                content = "" if body is None else json.dumps(body)
                merchant = "second" if self.key == self.keys["second"] else "default"
                self.sent += [{"merchant": merchant, "path": path, "key": key, "content": content}]
        return super().begin(method, path, body, key=key, api_key=api_key, **options)

    def do(self, path, body=None, **options):
        response = self.post(path, body, **options)
        assert response.is_success, response.text
        return response.json()

    def name(self, name, made):
        self.ids[name] = made["id"]
        return made

    def play(self, payment, verb, **body):
        made = self.do(f"/sandbox/charges/{payment['provider_charge_id']}/{verb}", body)
        self.advance(1)
        return made

    def decide(self, dispute, outcome):
        self.do(f"/sandbox/disputes/{dispute['id']}/decide", {"outcome": outcome})
        self.advance(1)

    def refund(self, payment, amount):
        return self.do("/refunds", {"payment_id": payment["id"], "amount": amount})

    def bounce(self, refund):
        self.do(f"/sandbox/refunds/{refund['provider_refund_id']}/return")
        self.advance(1)
        return refund

    def resolve(self, kind):
        case = self.items("/cases", state="open", kind=kind)[0]
        self.do(f"/cases/{case['id']}/resolve", {"name": "Zoë", "note": "It's in hand."})

    def reconcile(self, content):
        merchant = "second" if self.key == self.keys["second"] else "default"
        self.files.append({"merchant": merchant, "content": content.decode()})
        return self.do("/reconciliation", content, key=None)

    def wait(self, seconds):
        self.jump(seconds)
        self.advance(1)

    def trade_until_the_crash(self):
        # The replies of the first day are pruned by the last.
        self.take_payments()
        self.stock_the_shelves()
        self.sell()
        self.meter()
        self.sign_up()
        self.wait(DAY + HOUR)
        self.close_the_day()
        self.wait(2 * DAY + HOUR)
        self.miss_renewals()
        self.key = self.keys["second"]
        self.reconcile_with_exceptions()
        self.key = self.keys["default"]
        self.wait(DAY + HOUR)
        self.end_subscriptions()
        self.register_endpoints()
        self.leave_things_waiting()
        self.use_keys()
        self.crash_in_mid_flight()

    def take_payments(self):
        details = {"description": 'Zoë\'s "café" \\ 茶', "metadata": {"cart": "7", "note": "it's"}}
        self.name("paid", self.pay(5000, reference="order-1", **details))
        self.pay(1002, reference="order-2")
        self.pay(2_000_000)
        self.do(f"/payments/{self.pay(capture='manual')['id']}/cancel")
        in_part = self.pay(3000, capture="manual", currency="EUR")
        self.do(f"/payments/{in_part['id']}/capture", {"amount": 2000})
        self.do(f"/payments/{in_part['id']}/refund")

        refunded = self.pay(4000)
        self.do(f"/refunds/{self.bounce(self.refund(refunded, 300))['id']}/reissue")
        self.name("returned_refund", self.bounce(self.refund(refunded, 400)))
        owing = self.pay()
        self.name("returned_refund_resolved", self.bounce(self.refund(owing, 500)))
        self.resolve("refund_returned")

        disputed = self.pay(6000)
        self.decide(self.play(disputed, "dispute", amount=1000), "won")
        self.decide(overturned := self.play(disputed, "dispute", amount=1000), "lost")
        self.decide(overturned, "won")
        self.play(disputed, "dispute", amount=500, inquiry=True)
        self.name("sandbox_dispute", self.play(disputed, "dispute", amount=2000))
        self.name("disputed", disputed)

        self.webhook("charge.succeeded", in_part, charge_id="ch_resolved")
        self.resolve("stray_charge")
        self.webhook("charge.succeeded", in_part, charge_id="ch_stray")

    def stock_the_shelves(self):
        self.mug = self.name("product", product(self, 1200, sku="mug", stock=40, cost=500))
        prices = f"/products/{self.mug['id']}/prices"
        self.do(f"/products/{self.mug['id']}/stock", {"change": 10})
        self.do(prices, {"list_price": 1250, "percent_off": 20})
        self.advance(1)
        staged = {"list_price": 1500, "effective_at": in_seconds(self, 9 * DAY)}
        self.name("staged_price", self.do(prices, staged))
        withdrawn = self.do(prices, {"list_price": 1, "effective_at": in_seconds(self, 20 * DAY)})
        self.do(f"/prices/{withdrawn['id']}/withdraw")
        limits = {"max_redemptions": 5, "max_per_customer": 1}
        self.spring = shopping.promotion(self, code="SPRING", percent_off=10, **limits)
        ended = shopping.promotion(self, code="WINTER", amount_off=100, currency="USD")
        self.do(f"/promotions/{ended['id']}/end")
        wallet(self, 300, expires_at=in_seconds(self, HOUR))
        points = self.name("points", wallet(self, 100, kind="points", customer_id="ada"))
        for entry in ({"type": "earn", "reference": "review"}, {"type": "spend"}):
            self.do(f"/wallets/{points['id']}/entries", {"amount": 50, **entry})

    def sell(self):
        def buy(*wallets, **terms):
            return check_out(self, order(self, self.mug, **terms), *wallets)

        gift = self.name("gift_card", wallet(self, 700))
        delivered = buy(gift, quantity=3, promotion=self.spring, customer_id="ada")
        self.name("delivered_order", delivered)
        self.do(f"/orders/{delivered['id']}/ship", {"tracking": "1Z"})
        self.do(f"/orders/{delivered['id']}/deliver")
        subscribe(self, order_id=delivered["id"])
        shopping.made(shopping.returning(self, delivered, self.mug))

        goodwill = self.name("order_refunded_directly", buy())
        self.play(payment_of(self, goodwill), "refund", amount=300)
        asked = self.do(f"/orders/{goodwill['id']}/cancellations")
        self.do(f"/cancellations/{asked['id']}/reject")
        self.name("cancellation", self.do(f"/orders/{goodwill['id']}/cancellations"))

        unpaid = self.name("order_owing_resolved", buy())
        self.play(payment_of(self, unpaid), "script", operation="refund", behaviour="decline")
        shopping.cancel(self, unpaid)
        self.advance(1)
        self.resolve("order_refund_failed")
        unpaid = self.name("order_owing", buy())
        self.play(payment_of(self, unpaid), "script", operation="refund", behaviour="decline")
        shopping.made(shopping.returning(self, unpaid, self.mug))

        shopping.cancel(self, buy(wallet(self, 1000, kind="credit")))

    def meter(self):
        daily = metering.budget(self, 100, reset="day", time_zone="Asia/Tokyo", customer_id="ada")
        self.daily = self.name("budget", daily)
        metering.settle(self, metering.reserve(self, daily, 8000, sku="demo-token"), 5120)
        metering.reserve(self, daily, 3)
        self.do("/catalogs", metering.sign(metering.unsigned("1.5")))
        closed = metering.budget(self, 2)
        metering.settle(self, metering.reserve(self, closed, 1), 5)
        self.do(f"/budgets/{closed['id']}/close")

    def sign_up(self):
        late = self.name("past_due", subscribe(self, customer_id="bob", interval="week"))
        ask(self, late, "payment-method", payment_method=DECLINES)
        self.name("lapsed", subscribe(self, DECLINES, customer_id="cy"))
        self.leaving = subscribe(self, customer_id="di", time_zone="Europe/Paris")
        (payment,) = self.items("/payments", customer_id="di")
        self.decide(self.play(payment, "dispute"), "lost")

    def close_the_day(self):
        def reconcile_both():
            for file in ("balance-history.csv", "bank-statement.xml"):
                self.reconcile(self.get(f"/sandbox/{file}").content)

        (first,) = self.do("/sandbox/payouts", {"fee": 250, "reserve": 1000})["data"]
        self.do(f"/sandbox/payouts/{first['id']}/return")
        self.do("/sandbox/payouts", {"quoted": False})
        self.advance(1)
        reconcile_both()
        payouts = [self.get(f"/payouts/{each['id']}").json() for each in self.items("/payouts")]
        (payout,) = [each for each in payouts if each["proofs"]["bank"]["status"] == "suggested"]
        entry = payout["proofs"]["bank"]["entries"][0]
        self.do(f"/payouts/{payout['id']}/confirm", {"bank_entry_id": entry["id"], "name": "Zoë"})
        self.do("/reconciliation/provider")

    def miss_renewals(self):
        trial = {"interval": "day", "anchor_at": in_seconds(self, 2 * HOUR)}
        self.missed = subscribe(self, customer_id="eve", **trial)
        self.wait(4 * DAY + HOUR)
        ask(self, self.missed, "cancel", when="now")
        waived, unpaid, resolved, _ = renewals(self, self.missed)
        self.do(f"/renewals/{waived['id']}/waive")
        self.name("unpaid_renewal", unpaid)
        self.name("unpaid_renewal_resolved", resolved)
        (case,) = [each for each in self.items("/cases") if each["subject"] == resolved["id"]]
        self.do(f"/cases/{case['id']}/resolve", {"name": "Zoë", "note": "Wrote to them."})

    def reconcile_with_exceptions(self):
        listed, _ = self.pay(10000), self.pay(1000, currency="JPY")
        lines = (
            settlements.capture(listed, fee=320, payout="po_second_0001"),
            settlements.line("fee", -80, payout="po_second_0001"),
            settlements.payout("po_second_0001", 9600),
            settlements.line("charge", 700, charge="ch_unknown_1"),
            settlements.line("charge", 800, charge="ch_unknown_2"),
        )
        self.reconcile(settlements.itemized(self, *lines))
        entries = (9600, "po_second_0001"), (-45, "Account fee")
        self.reconcile(settlements.statement(settlements.today(self), *entries))
        self.resolve("settlement_mismatch")
        assert self.post(
            "/reconciliation", self.files[-2]["content"].encode() + b"x,y,z\n"
        ).is_error

    def end_subscriptions(self):
        ask(self, self.leaving, "cancel", when="period_end")
        self.name("trial", subscribe(self, customer_id="fay", anchor_at=in_seconds(self, DAY)))
        self.name("declined_signup", subscribe(self, DECLINES, customer_id="gus"))

    def register_endpoints(self):
        def register(name, *event_types):
            body = {"url": f"http://shop.example/{name}", "event_types": event_types}
            return self.name(f"{name}_endpoint", self.do("/endpoints", body))

        self.network.answers["/failing"] = self.network.answers["/deleted"] = answering(503)
        register("working", "payment.succeeded")
        register("failing", "payment.succeeded", "payment.requires_action", "order.created")
        self.do(f"/endpoints/{register('disabled', 'payment.succeeded')['id']}/disable")
        register("deleted", "payment.succeeded")

    def leave_things_waiting(self):
        provider = self.provider()
        send = provider.send

        async def with_client_secret(*arguments):
            """The sandbox gives none, and Stripe does."""
            (seen,) = (await send(*arguments)).observations
            action = replace(seen.next_action, client_secret=f"{seen.charge_id}_secret")
            return Done((replace(seen, next_action=action),))

        with patch.object(provider, "send", with_client_secret):
            settled = self.name("settled_challenge", self.pay(1003))
            self.name("challenge", self.pay(2003, return_url="https://shop.example/back"))
        self.play(settled, "authenticate")
        self.do(f"/payments/{settled['id']}/confirm")
        self.run(self.begin("DELETE", f"/endpoints/{self.ids['deleted_endpoint']}"))
        self.name("hold", self.pay(3000, capture="manual"))

        abandoned = self.name("order_in_challenge", order(self, self.mug, promotion=self.spring))
        _, path, body = shopping.checkout_request(self, abandoned, wallet(self, 200))
        self.do(path, body | {"payment_method": "pm_sandbox_challenge"})
        cart = self.name("cart", order(self, self.mug))
        cart = self.do(
            f"/orders/{cart['id']}/edit", {"lines": shopping.lines(self.mug, quantity=2)}
        )
        self.name("approval", shopping.approving(self, cart).json())
        self.name("reservation", metering.reserve(self, self.daily, 10, expires_in=DAY))

    def use_keys(self):
        assert self.post(f"/payments/{self.ids['hold']}/refund").status_code == 409
        self.keys["revoked"] = self.new_key()
        revoked = self.run(accounts.find_key(self.service.database, self.keys["revoked"]))
        self.run(accounts.revoke_key(self.service.database, revoked, self.loop.now()))
        person = signed_in(self)
        person.act({"id": self.ids["paid"]}, "sync")
        self.cookies = dict(person.client.cookies)

        # One key, used by both merchants. The first crash leaves it with no reply for good.
        body = self.payment_body(1005)
        self.key = self.keys["second"]
        self.do("/payments", body | {"amount": 1100}, key="shared")
        self.key = self.keys["default"]
        self.begin("POST", "/payments", body, key="shared")
        self.advance(0.1)
        self.crash()
        self.start()
        for _ in range(3):
            self.wait(60)

    def crash_in_mid_flight(self):
        provider, paid = self.provider(), {"id": self.ids["paid"]}
        send, held = provider.send, self.pay(2500, capture="manual")
        checkout = shopping.checkout_request(self, order(self, self.mug), wallet(self, 100))

        async def away(*arguments):
            return NotProcessed("503")

        async def reply_lost(*arguments):
            await send(*arguments)
            return Unknown("timed out")

        async def request_lost(*arguments):
            return Unknown("timed out")

        async def hanging(*arguments, **options):
            await asyncio.Event().wait()

        # A refund that stays unknown for so long that it is a case.
        provider.send, provider.look_up = request_lost, away
        self.refund(paid, 200)
        self.wait(20 * 60)
        provider.send = reply_lost
        self.name("unknown", self.pay(1008))
        provider.send = send
        self.play(held, "script", operation="capture", behaviour="silent")
        self.pay(1006)
        silent = {"payment_method": "pm_sandbox_silent"}
        self.begin("POST", "/payments", self.payment_body(1005))
        self.begin("POST", "/payments", self.payment_body(1009))
        self.begin("POST", f"/payments/{held['id']}/capture")
        self.begin("POST", checkout[1], checkout[2] | silent)
        self.begin("POST", "/subscriptions", subscribing.PLAN | silent | {"customer_id": "hal"})
        self.advance(0.05)
        # This charge never leaves, and this run stops before its first line.
        provider.send = hanging
        self.begin("POST", "/payments", self.payment_body(1700))
        with patch("payonce.reconciliation.run.load", hanging):
            self.begin("POST", "/reconciliation", self.files[0]["content"].encode(), key=None)
            self.advance(0.05)
            self.crash()
