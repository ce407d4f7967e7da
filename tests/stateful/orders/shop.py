"""The simulation, with a shop on it. Everything is bought through the API."""

from unittest.mock import patch

from payonce.clock import to_datetime
from payonce.errors import invalid_request
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.time import SECOND
from tests.stateful.network import Network
from tests.stateful.orders.inspector import Inspector
from tests.stateful.orders.rulings import LIMITS, can_charge
from tests.stateful.payments.simulation import Simulation

# Shorter than most of the machine's pauses, so that a stalled request often outlives one.
LIFETIME_SECONDS = 600


class LimitedNetwork(Network):
    def amount_limits(self, currency):
        return AmountLimits(*LIMITS[currency])

    def check_amount(self, kind, money):
        if kind != "refund" and not can_charge(money.amount, money.currency):
            raise invalid_request("The provider does not take this amount.")

    def check_payment_method(self, payment_method):
        """Any will do."""

    check_customer = check_payment_method


class Shop(Simulation):
    oracle = Inspector

    def __init__(self, *arguments, **options):
        with patch("tests.stateful.payments.simulation.Network", LimitedNetwork):
            super().__init__(*arguments, **options)

    @property
    def shelves(self):
        return self.witness.shelves

    def advance(self, seconds):
        self.loop.seconds += seconds
        self.witness.something_changed()
        self.loop.seconds -= seconds
        super().advance(seconds)

    def poll(self, name):
        super().poll(name)
        instance = self.instances[name]
        instance.start(f"{name}'s timers", instance.timers.run_once())
        self.settle()

    def request(self, via, command, path, body, key, payment_id=None):
        if not path.startswith(("/payments", "/refunds")):
            self.witness.watch(f"request_{self._numbers['request'] + 1}", self.instances[via].clock)
        return super().request(via, command, path, body, key, payment_id)

    def begin(self, via, path, **body):
        """It runs as far as its first gate."""
        return self.request(via, path.rpartition("/")[2], path, body, self.new_id("key"))

    def carry(self, sent, *kinds):
        """Open one request's gates of these kinds, while all others stay where they are."""
        while (gates := self.gates.waiting) and gates[0].label == sent.name:
            if gates[0].kind not in kinds:
                return
            self.open_gate(0)

    def ask(self, path, **body):
        """For a request that calls no provider. Returns its record, or None if it is refused,
        or waits behind another that is writing the same record.
        """
        sent = self.begin("A", path, **body)
        self.carry(sent, "read", "commit", "committed")
        return sent.told and self.shelves.records.get(sent.told.object_id)

    def resolve(self, via, case_id, paid_elsewhere=False):
        body = {"name": "finance", "note": "looked into", "paid_elsewhere": paid_elsewhere}
        self.request(via, "resolve", f"/cases/{case_id}/resolve", body, None)

    def in_seconds(self, seconds):
        return to_datetime(self.loop.now() + seconds * SECOND).isoformat()

    def product(self, price, stock, currency="USD"):
        return self.ask(
            "/products", sku=self.new_id("sku"), price=price, currency=currency, stock=stock
        )

    def promotion(self, cap):
        return self.ask(
            "/promotions",
            code=self.new_id("code"),
            percent_off=10,
            max_redemptions=cap,
            max_per_customer=1,
            expires_at=self.in_seconds(LIFETIME_SECONDS),
        )

    def wallet(self, amount, currency="USD"):
        expires_at = self.in_seconds(LIFETIME_SECONDS)
        return self.ask(
            "/wallets", kind="gift_card", currency=currency, amount=amount, expires_at=expires_at
        )

    def order(self, quantities, promotion=None, customer_id=None, adjustments=()):
        return self.ask(
            "/orders",
            customer_id=customer_id or self.new_id("cus"),
            lines=[{"sku": sku, "quantity": quantity} for sku, quantity in quantities.items()],
            promotion_code=promotion and promotion.code,
            adjustments=[*adjustments],
        )

    def approve(self, order):
        terms = {name: getattr(order, name) for name in ("customer_id", "revision", "total")}
        return self.ask(f"/orders/{order.id}/approvals", **terms)

    def check_out(self, via, approval, wallets=()):
        """It stops with its checks made, and nothing committed."""
        path, wallet_ids = f"/orders/{approval.parent_id}/checkout", [each.id for each in wallets]
        sent = self.begin(via, path, approval_id=approval.id, wallet_ids=wallet_ids)
        self.carry(sent, "read")
        return sent
