"""What buyers and the merchant may do. The provider, the network and the machines do what they do
to payments, by the same rules."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.stateful.network import TRAITS
from tests.stateful.orders.ending import close_shop
from tests.stateful.orders.scenes import OPENINGS, RACES
from tests.stateful.orders.shop import LIFETIME_SECONDS, Shop
from tests.stateful.payments.machine import Payments, having, instances, pick, picks, steps

openings, races = st.sampled_from(list(OPENINGS)), st.sampled_from(list(RACES))
PAID = ("paid", "partially_returned")


def any_of(noun, *states):
    return having(lambda shop: shop.shelves.all(noun, *states))


class Commerce(Payments):
    ending = staticmethod(close_shop)
    # If set, the opening or race with which every run begins.
    scene = None

    # Here every payment is an order's, and the provider does not forge or lie in its webhooks.
    pay = race_payments = race_refunds = capture = confirm = sync = None
    unknown_meets_outage = deliver_false_webhook = resolve_case = None

    @initialize(
        traits=st.sampled_from(list(TRAITS)),
        skew=st.sampled_from([0, 3000, -3000]),
        gates_reads=st.sampled_from([False, False, False, True]),
        opening=openings,
        race=races,
    )
    def begin(self, traits, skew, gates_reads, opening, race):
        self.simulation = self.shop = Shop(
            self._store, self._reached, traits=traits, skew=skew, gates_reads=gates_reads
        )
        self.witness, self.network = self.shop.witness, self.shop.network
        self.witness.count("traits", traits)
        self._play(OPENINGS, self.scene if self.scene in OPENINGS else opening)
        self._play(RACES, self.scene if self.scene in RACES else race)

    def _play(self, scenes, name):
        self.witness.count("scene", name)
        scenes[name](self.shop)

    def _one(self, noun, index, *states):
        """Mostly one that is eligible, and now and then any."""
        eligible = self.shop.shelves.all(noun, *states) if index < 5 else []
        return pick(eligible or self.shop.shelves.all(noun), index)

    @rule(opening=openings, then=steps)
    def open_another(self, opening, then):
        self._play(OPENINGS, opening)
        self._then(then)

    @rule(race=races, then=steps)
    def race(self, race, then):
        self._play(RACES, race)
        self._then(then)

    @rule(via=instances, index=picks, purses=st.integers(0, 2), anew=st.booleans(), then=steps)
    def check_out(self, via, index, purses, anew, then):
        """Under a new approval, or under one that may be used or out of date."""
        approval = anew and self.shop.approve(self._one("order", index, "open"))
        approval = approval or self._one("approval", index, "given")
        currency = self.shop.shelves.records[approval.parent_id].currency
        wallets = self.shop.shelves.all("wallet", currency=currency)[::-1][:purses]
        self.shop.check_out(via, approval, wallets)
        self._then(then)

    @rule(via=instances, index=picks, quantity=st.integers(1, 3), then=steps)
    def edit(self, via, index, quantity, then):
        order = self._one("order", index, "open")
        lines = [{"sku": line.sku, "quantity": quantity} for line in order.lines]
        tax = {"kind": "tax", "amount": 30 * quantity, "sku": order.lines[0].sku}
        self.shop.begin(via, f"/orders/{order.id}/edit", lines=lines, adjustments=[tax])
        self._then(then)

    @rule(index=picks, price=st.sampled_from([333, 350]), withdraws=st.booleans(), then=steps)
    def stage_price(self, index, price, withdraws, then):
        path = f"/products/{self._one('product', index).id}/prices"
        at = self.shop.in_seconds(LIFETIME_SECONDS)
        staged = self.shop.ask(path, list_price=price, effective_at=at)
        if withdraws:
            self.shop.begin("B", f"/prices/{staged.id}/withdraw")
        self._then(then)

    @rule(
        index=picks,
        verbs=st.sampled_from(["accept", "reject", "accept accept", "reject accept"]),
        then=steps,
    )
    def cancel_order(self, index, verbs, then):
        order = self._one("order", index, "open", *PAID)
        self.shop.ask(f"/orders/{order.id}/cancellations")
        if cancellation_id := self.shop.shelves.records[order.id].cancellation_id:
            for via, verb in zip("AB", verbs.split(), strict=False):
                self.shop.begin(via, f"/cancellations/{cancellation_id}/{verb}")
        self._then(then)

    @any_of("order", *PAID)
    @rule(
        index=picks,
        share=st.sampled_from(["all", "one", "too_much"]),
        racers=st.sampled_from(["A", "AB"]),
        then=steps,
    )
    def take_back(self, index, share, racers, then):
        order = self._one("order", index, *PAID)
        kept = {n.sku: n.quantity - n.returned for n in order.lines if n.quantity > n.returned}
        wanted = (
            kept if kept and share == "all" else {order.lines[0].sku: 1 if share == "one" else 9}
        )
        lines = [{"sku": sku, "quantity": quantity} for sku, quantity in wanted.items()]
        for via in racers:
            self.shop.begin(via, f"/orders/{order.id}/returns", lines=lines)
        self._then(then)

    @any_of("fulfilment")
    @rule(via=instances, index=picks, then=steps)
    def fulfil(self, via, index, then):
        fulfilment = self._one("fulfilment", index, "unfulfilled", "shipped")
        verb = "deliver" if fulfilment.state == "shipped" else "ship"
        self.shop.begin(via, f"/orders/{fulfilment.parent_id}/{verb}")
        self._then(then)

    @rule(index=picks, then=steps)
    def retry_refund(self, index, then):
        orders = self.shop.shelves.all("order")
        order = pick([each for each in orders if each.case_id] or orders, index)
        for via in "AB":
            self.shop.begin(via, f"/orders/{order.id}/retry-refund")
        self._then(then)

    @having(lambda shop: shop.shelves.cases)
    @rule(index=picks, claims=st.lists(st.booleans(), min_size=1, max_size=2), then=steps)
    def resolve_a_case(self, index, claims, then):
        """One person or two, each of whom may say that it was paid elsewhere."""
        shelves = self.shop.shelves
        case_id = pick([*((index < 5 and shelves.open_cases) or shelves.cases)], index)
        for via, paid_elsewhere in zip("AB", claims, strict=False):
            self.shop.resolve(via, case_id, paid_elsewhere)
        self._then(then)
