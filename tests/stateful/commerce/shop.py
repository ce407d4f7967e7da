"""The simulation, with a shop on it. Everything is bought through the API."""

from payonce.clock import to_datetime
from payonce_model.instants import SECOND
from tests.stateful.commerce.inspector import Inspector
from tests.stateful.simulation import Simulation

# Shorter than most of the machine's pauses, so that a stalled request often outlives one.
LIFETIME_SECONDS = 600


class Shop(Simulation):
    oracle = Inspector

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
        if not path.startswith(("/payments", "/refunds", "/cases")):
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
        """For a request that calls no provider. Returns its record, or None if it is refused."""
        sent = self.begin("A", path, **body)
        self.carry(sent, "read", "commit", "committed")
        return self.shelves.records.get(sent.told.object_id)

    def in_seconds(self, seconds):
        return to_datetime(self.loop.now() + seconds * SECOND).isoformat()

    def product(self, price, stock):
        return self.ask(
            "/products", sku=self.new_id("sku"), price=price, currency="USD", stock=stock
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

    def wallet(self, amount):
        expires_at = self.in_seconds(LIFETIME_SECONDS)
        return self.ask(
            "/wallets", kind="gift_card", currency="USD", amount=amount, expires_at=expires_at
        )

    def order(self, quantities, promotion=None, customer_id=None):
        return self.ask(
            "/orders",
            customer_id=customer_id or self.new_id("cus"),
            lines=[{"sku": sku, "quantity": quantity} for sku, quantity in quantities.items()],
            promotion_code=promotion and promotion.code,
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
