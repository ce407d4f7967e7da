"""What time and an operator do to a service that takes payments: keys are used again, things are
cleared away, access ends, settings change, clocks jump and backups are restored.

It keeps its own account of what the manual then promises. The other machines race and break the
requests themselves; here each runs alone.
"""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from unittest.mock import patch
from zoneinfo import ZoneInfo

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from sqlalchemy import update

from payonce.cli.keys import refuse_unasked_sandbox
from payonce.db import schema
from payonce.db.port import Unavailable
from payonce.errors import CannotRun
from payonce.kernel.api_keys import find_key, list_keys, revoke_key
from payonce.kernel.binding import bind_merchant
from payonce.settings import load_settings
from tests.stateful.operating.scenes import DAY, HOUR, SCENES
from tests.stateful.operating.site import HOST, ZONE, Site
from tests.stateful.ports import rows_of
from tests.support import restoring, shopping
from tests.support.books import audit
from tests.support.console import signed_in
from tests.support.stripe_double import faults
from tests.support.stripe_world import CHALLENGES, DECLINES, PAYS

PROVIDERS = ("sandbox", "stripe")
picks = st.integers(0, 5)
# No sum of a few comes within an hour of a lifetime, where either answer would be right.
pauses = st.sampled_from([5, 7 * HOUR, 3 * DAY + 2 * HOUR, 12 * DAY + 2 * HOUR])


@dataclass
class Request:
    path: str
    body: dict | None
    key: str
    at: float
    first: object
    # The route that reads what it made, if it made something.
    made: str | None
    replays: int = 0
    was_lost: bool = False


@dataclass
class Access:
    merchant: str
    person: object
    signed_in_at: float | None
    is_revoked: bool = False


def pick(options, index):
    return options[-1 - index % len(options)]


def having(name):
    return precondition(lambda machine: getattr(machine, name))


class Operating(RuleBasedStateMachine):
    def __init__(self, template, reached=None):
        super().__init__()
        self._template, self._reached = template, defaultdict(set) if reached is None else reached
        self.site, self.stripe = None, None
        # How many captured payments no later rule acts on.
        self.left_alone = 0
        self.requests, self.paid, self.endpoints, self.accesses = [], [], [], []

    @initialize(provider=st.sampled_from(PROVIDERS), scene=st.none())
    def begin(self, provider, scene):
        self.site = Site(self._template, provider, self._reached)
        self.stripe = self.site.stripe
        if scene:
            SCENES[scene][1](self)

    def teardown(self):
        if self.site is None:
            return
        try:
            if sys.exception() is None:
                self.site.expect("charges", len(self.paid) + self.left_alone, self.site.taken())
                self.site.expect("the audit's findings", [], audit(self.site)[0])
                self.site.expect_no_worker_failed()
                self._check_personal_fields()
        finally:
            self.site.close()

    def _check_personal_fields(self):
        """Each is in its own record alone, so that erasing it there erases it everywhere."""
        texts = [row["events"] for row in self.site.rows(schema.journal)]
        texts += [row["body"] for row in self.site.rows(schema.idempotency_keys)]
        telling = [text for text in texts if re.search(r'"(Tea|cart|ada)"', text or "")]
        self.site.expect("copies of personal fields", [], telling)

    def _did(self, rule):
        self.site.count("rule", rule)

    @property
    def _now(self):
        return self.site.loop.seconds

    # Keys.

    def _ask(self, path, body, status, makes=None):
        key = f"own-{self._now}-{len(self.requests)}"
        response = self.site.post(path, body, key=key)
        self.site.expect(f"POST {path}", status, response.status_code)
        made = makes and f"{makes}/{response.json()['id']}"
        self.requests.append(Request(path, body, key, self._now, response, made))
        return response.json()

    def _payment_body(self, **fields):
        return self.site.payment_body(**{"payment_method": PAYS} if self.stripe else {}) | fields

    @rule(is_manual=st.booleans())
    def pay(self, is_manual=False):
        body = self._payment_body(reference=f"order-{len(self.requests)}-{self._now}")
        body |= {"description": "Tea", "metadata": {"cart": "7"}}
        body |= {"capture": "manual"} if is_manual else {}
        payment = self._ask("/payments", body, 201, "/payments")
        if is_manual:
            payment = self._ask(f"/payments/{payment['id']}/capture", None, 200, "/payments")
        shown = [payment[name] for name in ("state", "provider", "provider_account", "livemode")]
        provider = "stripe" if self.stripe else "sandbox"
        self.site.expect("a payment", ["succeeded", provider, "default", False], shown)
        if self.stripe:
            intent = self.stripe.books.get("payment_intent", payment["provider_charge_id"])
            sent = intent["description"], intent["metadata"].get("cart"), intent["latest_charge"]
            self.site.expect("at Stripe", ("Tea", "7", payment["settlement_id"]), sent)
        self.paid.append(payment)
        self.site.advance(1)
        self._did("pay")

    @having("paid")
    @rule(index=picks)
    def refund(self, index=0):
        body = {"payment_id": pick(self.paid, index)["id"], "amount": 10}
        self._ask("/refunds", body, 201, "/refunds")
        self._did("refund")

    @having("paid")
    @rule(index=picks)
    def be_refused(self, index=0):
        payment_id = pick(self.paid, index)["id"]
        problem = self._ask(f"/payments/{payment_id}/capture", {"amount": 100}, 409)
        shown = [problem.get(name) for name in ("status", "code", "payment_id")]
        self.site.expect("a refusal", [409, "illegal_transition", payment_id], shown)
        self._did("be_refused")

    @having("stripe")
    @rule()
    def abandon_a_challenge(self):
        """A replay has the client secret for as long as the payment needs it."""
        site, key = self.site, f"challenge-{self._now}"
        body = self._payment_body(payment_method=CHALLENGES, return_url="https://shop.invalid/back")
        first = site.post("/payments", body, key=key).json()
        intent = self.stripe.books.get("payment_intent", first["provider_charge_id"])
        site.expect("a replay", first, site.post("/payments", body, key=key).json())
        site.expect("an answer", True, intent["client_secret"] in str(first["next_action"]))
        synced = site.post(f"/payments/{first['id']}/sync")
        site.post(f"/payments/{first['id']}/cancel").raise_for_status()
        for response in (synced, site.post("/payments", body, key=key), site.get("/events")):
            site.expect("a secret is shown", False, intent["client_secret"] in response.text)
        site.advance(1)
        self._did("abandon_a_challenge")

    @rule()
    def issue_a_wallet(self):
        """It is no payment, so its reply is stored in another way."""
        body = {"kind": "gift_card", "currency": "USD", "amount": 500, "customer_id": "ada"}
        self._ask("/wallets", body, 201, "/wallets")
        self._did("issue_a_wallet")

    @precondition(lambda machine: not machine.stripe)
    @rule()
    def check_out(self):
        """It is answered with the order, and not with the payment that it makes."""
        order = shopping.order(self.site, shopping.product(self.site))
        _, path, body = shopping.checkout_request(self.site, order)
        self._ask(path, body, 200, "/orders")
        self.left_alone += 1
        self._did("check_out")

    @rule()
    def register_endpoint(self):
        body = {"url": f"http://{HOST}/{len(self.endpoints)}", "event_types": ["refund.created"]}
        self.endpoints.append(self._ask("/endpoints", body, 201, "/endpoints"))
        self._did("register_endpoint")

    @having("endpoints")
    @rule(index=picks)
    def enable_endpoint(self, index=0):
        """It makes nothing. Nor does one that fails, whose key must then be free."""
        self._ask(f"/endpoints/{pick(self.endpoints, index)['id']}/enable", None, 200)
        for _ in range(2):
            failed = self.site.post("/endpoints/ep_none/enable", key="failing")
            self.site.expect("a request that fails", 404, failed.status_code)
        self._did("enable_endpoint")

    @having("endpoints")
    @rule()
    def lose_the_database_midway(self):
        """A request that makes nothing holds its key for ten minutes, and may then run again."""
        site, key = self.site, f"cut-{self._now}"
        path, database = f"/endpoints/{self.endpoints[0]['id']}/enable", site.service.database
        write = database.write

        async def write_only_claims(writes):
            if not rows_of(writes, "insert idempotency_keys"):
                raise Unavailable("the database is away")
            await write(writes)

        with patch.object(database, "write", write_only_claims):
            site.expect("a request that is cut short", 503, site.post(path, key=key).status_code)
        for seconds, status in ((9 * 60, 409), (2 * 60, 200)):
            site.jump(seconds)
            site.expect("its retry", status, site.post(path, key=key).status_code)
        self._did("lose_the_database_midway")

    @having("requests")
    @rule()
    def retry_all(self):
        for request in self.requests:
            self._retry(request)
        self.site.advance(2)
        counted = {
            row["key"]: row["replays"] or 0 for row in self.site.rows(schema.idempotency_keys)
        }
        for request in self.requests:
            if not request.was_lost:
                self.site.expect(
                    f"replays of {request.path}", request.replays, counted[request.key]
                )
        self._did("retry_all")

    def _retry(self, request):
        site, first, age = self.site, request.first, self._now - request.at
        is_held = bool(request.made) or age < DAY
        if is_held and "amount" in (request.body or {}):
            other = site.post(request.path, request.body | {"amount": 77}, key=request.key)
            site.expect("another body", 422, other.status_code)
        again = site.post(request.path, request.body, key=request.key)
        found = again.status_code, "Idempotent-Replayed" in again.headers
        site.expect(f"POST {request.path} again", (first.status_code, is_held), found)
        request.replays += 1
        if not is_held:
            request.first, request.at, request.replays = again, self._now, 0
            site.count("replay", "expired")
        elif request.was_lost or age > 7 * DAY:
            shown = {name: value for name, value in again.json().items() if name != "secret"}
            site.expect("a late replay", site.get(request.made).json(), shown)
            site.count("replay", "rebuilt" if request.was_lost else "cleared")
        else:
            site.expect("a replay", first.content, again.content)
            site.count("replay", "stored")

    # Time.

    @rule(seconds=pauses)
    def wait(self, seconds):
        site = self.site
        site.advance(1)
        before = self._kept()
        site.loop.seconds += seconds
        site.advance(2)
        after, now = self._kept(), site.loop.now()
        for name, (made_at, lifetime) in before.items():
            age = (now - made_at) / 1000
            # Clearing away runs once an hour.
            if not lifetime <= age <= lifetime + HOUR:
                site.expect(f"{name} is kept", age < lifetime, name in after)
                site.count("kept", (name[0], name in after))
        self._did("wait")

    def _kept(self):
        rows, month = self.site.rows, 30 * DAY
        keys = (row for row in rows(schema.idempotency_keys) if row["body"])
        return {
            **{("response", row["key"]): (row["created_at"], 7 * DAY) for row in keys},
            **{
                ("webhook", r["id"]): (r["received_at"], month) for r in rows(schema.webhook_events)
            },
            **{("delivery", r["id"]): (r["created_at"], month) for r in rows(schema.deliveries)},
        }

    @having("stripe")
    @rule()
    def clock_jumps(self):
        """Nothing expires by a clock that the provider contradicts, or is put off by it."""
        site = self.site
        waiting = site.post("/payments", self._payment_body(payment_method=CHALLENGES)).json()
        for error, cases in ((400 * DAY, ["clocks_disagree"]), (0, [])):
            site.clock_error = error * 1000
            site.advance(2)
            site.jump(200)
            site.advance(2)
            site.expect("a challenge", "requires_action", site.reload(waiting)["state"])
            site.expect("open cases", cases, self._open_cases())
        site.jump(2 * HOUR)
        site.advance(2)
        site.expect("a challenge, later", "failed", site.reload(waiting)["state"])
        self._did("clock_jumps")

    def _open_cases(self):
        return [case["kind"] for case in self.site.items("/cases", state="open")]

    @having("stripe")
    @rule(is_dispute=st.booleans())
    def miss_a_webhook(self, is_dispute):
        """The provider's listings tell of it within minutes, and it is dated when it happened."""
        site = self.site
        self.pay()
        payment = self.paid.pop()
        self.left_alone += 1
        happen = self.stripe.disputes.open if is_dispute else self.stripe.refunds.in_dashboard
        happen(payment["provider_charge_id"], 300)
        happened_at = self.stripe.now()
        site.jump(200)
        site.advance(2)
        field = "amount_disputed" if is_dispute else "amount_refunded"
        site.expect(field, 300, site.reload(payment)[field])
        postings = site.items("/ledger/postings", payment_id=payment["id"])
        moved_at = [
            datetime.fromisoformat(p["occurred_at"]) for p in postings if p["amount"] == 300
        ]
        site.expect("when it moved", [happened_at], [each.timestamp() for each in moved_at])
        self._did("miss_a_webhook")

    @having("stripe")
    @rule()
    def move_in(self):
        """An imported charge and its refund are each announced once, and nothing else is."""
        site, intents = self.site, self.stripe.intents
        params = {"amount": 700, "currency": "usd", "payment_method": PAYS}
        params["automatic_payment_methods"] = {"enabled": True, "allow_redirects": "never"}
        charge_id = intents.confirm(intents.create(params)["id"], {})["id"]
        self.stripe.refunds.in_dashboard(charge_id, 200)
        self.left_alone += 1
        site.advance(2)
        restoring.run_import(site)
        (payment,) = site.items("/payments", provider_charge_id=charge_id)
        site.expect("an import", ("imported", 500), (payment["origin"], payment["net"]))
        events = site.items("/events", payment_id=payment["id"])
        types = ["payment.imported", "refund.imported"]
        site.expect("its events", types, [event["type"] for event in events])
        site.expect("its event", payment, events[0]["data"])
        self._did("move_in")

    # Lists.

    @having("paid")
    @rule(index=picks, limit=st.integers(1, 3))
    def read(self, index=0, limit=2):
        """However a list is cut into pages, ordered or filtered, it is the same list."""
        site, payment_id = self.site, pick(self.paid, index)["id"]
        feed = site.items("/events", order="oldest_first")
        for field, value in (
            (None, None),
            ("payment_id", payment_id),
            ("object_id", payment_id),
            ("object_id", feed[-1]["object_id"]),
            ("type", "payment.succeeded"),
        ):
            query = {"limit": limit} | ({field: value} if field else {})
            wanted = [event for event in feed if event.get(field) == value]
            site.expect_list(f"{query}", self._pages("/events", **query)[::-1], wanted)
            site.expect_list(
                f"{query}", self._pages("/events", order="oldest_first", **query), wanted
            )
        site.expect("an event", feed[-1], site.get(f"/events/{feed[-1]['id']}").json())
        path = f"/payments/{payment_id}/events"
        trail = site.items(path)
        site.expect_list(path, self._pages(path, limit=limit), trail)
        moves = [e for e in trail if e["object_id"] == payment_id and e["to_state"]]
        site.expect("the trail's start", "created", moves[0]["type"])
        site.expect(
            "the trail's end", site.reload({"id": payment_id})["state"], moves[-1]["to_state"]
        )
        for each in (path, "/events"):
            refused = site.get(each, starting_after="nothing")
            site.expect("a cursor that names nothing", 400, refused.status_code)
        for posting in site.items("/ledger/postings"):
            day = datetime.fromisoformat(posting["occurred_at"]).astimezone(ZoneInfo(ZONE)).date()
            site.expect("an accounting date", day.isoformat(), posting["accounting_date"])
        self._did("read")

    def _pages(self, path, **query):
        found = []
        while True:
            page = self.site.get(path, **query).raise_for_status().json()
            ids = [item["id"] for item in found + page["data"]]
            self.site.expect("items listed twice", 0, len(ids) - len(set(ids)))
            if page["has_more"] or found:
                sizes = [query["limit"]] if page["has_more"] else range(1, query["limit"] + 1)
                self.site.expect("a page is full, or the last", True, len(page["data"]) in sizes)
            found += page["data"]
            if not page["has_more"]:
                return found
            query["starting_after"] = found[-1]["id"]

    # Access.

    @rule(merchant=st.sampled_from(["default", "other"]))
    def sign_in(self, merchant="default"):
        site, person = self.site, signed_in(self.site, "support", merchant)
        self.accesses.append(Access(merchant, person, self._now))
        site.expect("a key of 192 bits", True, bool(re.fullmatch(r"po_test_\w{48}", person.key)))
        own = (r for r in site.rows(schema.console_sessions) if r["merchant_id"] == merchant)
        site.expect("old sessions", [], [r for r in own if r["expires_at"] <= site.loop.now()])
        self.check_access()
        self._did("sign_in")

    @having("accesses")
    @rule(index=picks, revokes=st.booleans())
    def end_access(self, index, revokes):
        site, access = self.site, pick(self.accesses, index)
        if revokes:
            key = site.run(find_key(site.service.database, access.person.key))
            site.run(revoke_key(site.service.database, key, site.loop.now()))
            access.is_revoked = True
        elif form := access.person.token():
            # Whoever has copied the cookie is signed out too.
            copied = dict(access.person.client.cookies)
            access.person.post("/sign-out", form)
            access.person.client.cookies, access.signed_in_at = copied, None
        self.check_access()
        self._did("end_access")

    @having("accesses")
    @rule()
    def check_access(self):
        site = self.site
        for access in self.accesses:
            status = site.get("/payments", api_key=access.person.key).status_code
            site.expect("a key", 401 if access.is_revoked else 200, status)
            is_fresh = access.signed_in_at and self._now - access.signed_in_at < 12 * HOUR
            is_in = access.person.get("/cases").url.path == "/console/cases"
            site.expect("a session", bool(is_fresh) and not access.is_revoked, is_in)
            site.count("session", is_in)
        site.expect("an unknown key", 401, site.get("/payments", api_key="po_test_0").status_code)
        listed = site.run(list_keys(site.service.database, "other"))
        theirs = [access.is_revoked for access in self.accesses if access.merchant == "other"]
        site.expect("keys", sorted(theirs), sorted(bool(key.revoked_at) for key in listed))
        self._did("check_access")

    # Settings.

    @having("paid")
    @rule()
    def name_another_provider(self):
        """A merchant with payments is refused, and one without may move, but only by name."""
        site = self.site
        database, now = site.service.database, site.loop.now()
        stripe = {"PAYONCE_PROVIDER": "stripe", "PAYONCE_WEBHOOK_SECRET": "whsec_any"}
        test, live, sandbox, unnamed = (
            load_settings(environ).merchant("default")
            for environ in (
                stripe | {"PAYONCE_STRIPE_API_KEY": "sk_test_any"},
                stripe | {"PAYONCE_STRIPE_API_KEY": "sk_live_any"},
                {"PAYONCE_PROVIDER": "sandbox"},
                {},
            )
        )
        for merchant_id, settings, is_refused in (
            ("default", sandbox if self.stripe else test, True),
            ("default", live, True),
            ("unused", test, False),
            ("unused", unnamed, True),
            ("unused", sandbox, False),
            ("unused", unnamed, False),
        ):
            binding = bind_merchant(database, merchant_id, settings, now)
            site.expect(f"{merchant_id} is refused", is_refused, self._is_refused(binding))
        asking = refuse_unasked_sandbox(database, load_settings({}), "mistyped")
        site.expect("a sandbox beside real money", bool(self.stripe), self._is_refused(asking))
        self._did("name_another_provider")

    def _is_refused(self, work):
        try:
            self.site.run(work)
        except CannotRun:
            return True
        return False

    @precondition(lambda machine: machine.stripe and machine.paid)
    @rule(may_read_account=st.booleans())
    def use_another_accounts_key(self, may_read_account):
        """It sends nothing. A new key of the right account then works."""
        site, other = self.site, self.site.new_account()
        self.stripe.api_key += "0"
        # The provider is away at first, so the key is checked again later.
        for route in ("account.retrieve", "intent.retrieve"):
            other.fail(route, faults.bad_gateway)
        for double in (other, self.stripe) if not may_read_account else ():
            refusal = faults.refused("more_permissions_required", 403)
            double.fail("account.retrieve", refusal, times=100)
        site.restart(**other.settings)
        site.post(f"/payments/{self.paid[0]['id']}/sync")
        site.jump(30)
        payment = site.post("/payments", self._payment_body()).json()
        site.advance(2)
        site.expect("a payment", "provider_unavailable", site.reload(payment)["failure_reason"])
        site.expect("what the other account holds", [], other.books.all("payment_intent"))
        site.expect("a pull", 503, site.post("/reconciliation/provider").status_code)
        cases = site.items("/cases", kind="provider_account", state="open")
        site.expect("cases about the account", 1, len(cases))
        site.restart(**self.stripe.settings)
        site.post(f"/cases/{cases[0]['id']}/resolve", {"name": "operator", "note": "put right"})
        self.pay()
        self.stripe.recover()
        site.jump(200)
        site.advance(2)
        self._did("use_another_accounts_key")

    # Backups and damage.

    @having("paid")
    @rule(index=picks)
    def damage_a_row(self, index=0):
        """The audit must be able to find something."""
        site, payments = self.site, schema.payments
        payment_id = pick(self.paid, index)["id"]
        changing = update(payments).where(payments.c.id == payment_id)
        for change, wanted in ((1, {payment_id}), (-1, set())):
            site.run(
                site.service.database.change(changing.values(amount=payments.c.amount + change))
            )
            findings, summaries = audit(site, "default")
            site.expect("what the audit finds", wanted, {each.object_id for each in findings})
            site.expect(
                "payments checked", len(site.items("/payments")), summaries[0].checked["payments"]
            )
        self._did("damage_a_row")

    @rule(is_marked=st.booleans())
    def restore(self, is_marked):
        """What was lost comes back under its own ids and keys, and no money moves meanwhile."""
        site = self.site
        self.pay()
        site.advance(2)
        copy, kept = restoring.copy_of(site, marked=is_marked), len(self.requests)
        old_feed = site.items("/events", order="oldest_first")
        self.refund()
        self.pay(is_manual=True)
        last = site.items("/events")[0]
        for request in self.requests[kept:]:
            request.was_lost = True
        restoring.restore(site, copy, after_seconds=5, catches_up=False)
        site.advance(1)
        self._check_the_gate()
        site.advance(restoring.CATCHING_UP_SECONDS)

        news = site.items("/events", order="oldest_first", starting_after=last["id"])
        feed = site.items("/events", order="oldest_first")
        site.expect_list("the events after a lost one", news, feed[len(old_feed) :])
        lost = site.reload(self.paid[-1])
        site.expect(
            "a rebuilt payment", ("succeeded", True), (lost["state"], lost["version"] > 10**6)
        )
        entry_id = site.items(f"/payments/{lost['id']}/events")[0]["id"]
        site.expect("an id that no lost entry had", True, int(entry_id.split("_")[1]) > 10**9)
        clash = site.post("/payments", self._payment_body(reference=self.paid[-1]["reference"]))
        site.expect("its reference", "reference_in_use", clash.json().get("code"))
        site.expect("open cases", ["database_restored"], self._open_cases())
        self.retry_all()
        restored = site.reload(self.paid[-1])
        for name in ("customer_id", "description", "metadata", "amount_captured"):
            site.expect(f"its {name}", self.paid[-1][name], restored[name])
        origins = {
            refund["origin"] for refund in site.items("/refunds", payment_id=self.paid[-2]["id"])
        }
        site.expect("a rebuilt refund", {"api"}, origins)
        restoring.resume(site)
        site.expect("open cases", [], self._open_cases())
        self._did("restore")

    def _check_the_gate(self):
        site, began = self.site, self._now
        site.expect("the recovery", "catching_up", restoring.recovery_of(site)["state"])
        product = {"sku": f"sku-{began}", "price": 100, "currency": "USD"}
        statuses = [site.post("/products", product).status_code for _ in range(2)]
        site.expect("work that moves no money", ([201, 409], began), (statuses, self._now))
        refunding = {"payment_id": self.paid[-2]["id"]}
        declined = self._payment_body(
            payment_method=DECLINES if self.stripe else "pm_sandbox_decline"
        )
        waiting = [
            site.begin("POST", "/payments", declined),
            site.begin("POST", "/refunds", refunding | {"amount": 1}),
            site.begin("POST", "/refunds", refunding | {"amount": 10**6}),
            site.begin("POST", "/payments/pay_not_rebuilt_yet/refund"),
        ]
        site.advance(0.2)
        site.expect("requests answered early", [], [t.result().text for t in waiting if t.done()])
        for response, status in zip(site.finish(*waiting), (201, 201, 409, 404), strict=True):
            site.expect("a request that waited", True, response.status_code in (status, 503))
