"""The rules: what callers, finance, the operator, the machines and time do to one daily budget."""

import json
import sys
from collections import defaultdict
from fractions import Fraction

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from payonce_model.core.time import DAY, HOUR, SECOND
from payonce_spec.invariants.budgets import Admissions, Report
from tests.stateful.budgets import rulings
from tests.stateful.budgets.meter import SKEWS, Meter
from tests.stateful.budgets.rulings import FLAWS, LIMIT, OFFSET, PRICES, SKU, STARTER_YEAR, ZONE
from tests.stateful.budgets.scenes import SCENES
from tests.stateful.payments.machine import instances, pick, picks
from tests.support.metering import sign, unsigned

LIFETIME_SECONDS = 60
# How many gates to open and what happens at the next, or None to finish all that are waiting.
reaches = st.none() | st.tuples(st.integers(0, 1), st.sampled_from(["stall", "database", "crash"]))
sizes = st.sampled_from(["small", "all_that_fits", "one_too_many"])
usages = st.sampled_from([2, LIMIT + 5, 0])
skus = st.sampled_from([SKU] * 5 + ["unheard-of"])


def catalog(year, flaw):
    price = "5" if flaw == "repriced" else PRICES[year]
    merchant = "other" if flaw == "for_another_merchant" else "default"
    document = unsigned(price, 2999 if flaw == "not_effective" else year, merchant)
    if flaw == "unsigned":
        return document
    return sign(document) | ({"prices": unsigned("0")["prices"]} if flaw == "tampered" else {})


class Metering(RuleBasedStateMachine):
    # If set, every run begins with this scene.
    scene = None

    def __init__(self, store, reached=None):
        super().__init__()
        self.meter = Meter(store, defaultdict(set) if reached is None else reached)
        self.oracle = self.meter.witness
        self.asked = []  # each reservation's key, SKU and quantity
        # By key: the first moment, who was asked, and the reservations that were named.
        self.since, self.servers, self.admitted = {}, defaultdict(set), defaultdict(set)

    @initialize(year=st.sampled_from(sorted(PRICES)))
    def begin(self, year):
        terms = {"limit": LIMIT, "currency": "USD", "reset": "day", "time_zone": ZONE}
        self.path = "/budgets/" + self.meter.ask("POST", "/budgets", **terms)["id"]
        if year != STARTER_YEAR:
            self.meter.ask("POST", "/catalogs", **catalog(year, None))
        self._reserve("A", "small")
        self.meter.finish_all()
        if self.scene:
            SCENES[self.scene](self)

    @invariant()
    def the_records_agree(self):
        self.meter.hear_answers()
        self.oracle.raise_failure()

    def teardown(self):
        try:
            if sys.exception() is None:
                self._end()
        except AssertionError as failure:
            failure.add_note("\n  ".join(["The story:", *self.oracle.story]))
            raise
        finally:
            self.meter.close()

    @rule(via=instances, size=sizes, sku=skus, reach=reaches)
    def reserve(self, via, size, sku, reach):
        self._note("reserve", size)
        self._reserve(via, size, sku)
        self._go_on(via, reach)

    @rule(size=sizes, reach=reaches)
    def reserve_on_both(self, size, reach):
        self._note("reserve_on_both", size)
        for via in "AB":
            self._reserve(via, size)
        self._go_on("B", reach)

    @rule(via=instances, index=picks, reach=reaches)
    def retry(self, via, index, reach):
        self._note("retry")
        self._send(via, *pick(self.asked, index))
        self._go_on(via, reach)

    @rule(vias=st.sampled_from(["A", "B", "AB"]), index=picks, used=usages, sku=skus, reach=reaches)
    def settle(self, vias, index, used, sku, reach):
        """Each under a key of its own."""
        self._note("settle", used)
        oracle = self.oracle
        reservation_id = pick(list(oracle.reservations), index)

        def accepted(content):
            booked = oracle.reservations[reservation_id]["reported_quantity"]
            oracle.check(
                Report(
                    used, oracle.prices[reservation_id], booked, Fraction(content["charge_exact"])
                )
            )

        path, body = f"/reservations/{reservation_id}/settle", {"quantity": used, "sku": sku}
        for via in vias:
            self._post(
                via, path, body, rulings.settle, reservation_id, sku, used, accepted=accepted
            )
        self._go_on(vias[-1], reach)

    @rule(
        via=instances,
        year=st.sampled_from([2022, 2021]),
        flaw=st.none() | st.sampled_from(FLAWS),
        reach=reaches,
    )
    def upload(self, via, year, flaw, reach):
        self._note("upload", year, flaw)
        # Other prices are sent only where they must be refused, so that a year has one price.
        if flaw == "repriced" and year > self.oracle.moments[-1].year:
            flaw = None
        self._post(via, "/catalogs", catalog(year, flaw), rulings.upload, year, flaw)
        self._go_on(via, reach)

    @rule(via=instances)
    def remove_the_key(self, via):
        self._note("remove_the_key")
        self.meter.crash(via, is_trusting=False)
        self._reserve(via, "small")

    @rule(
        to=st.sampled_from(["expiry", "midnight", "eve", "next_week"]),
        worker=st.sampled_from(["", "A", "B"]),
        reach=reaches,
    )
    def jump(self, to, worker, reach):
        self._note("jump", to, worker)
        to_midnight = DAY - (self.meter.loop.now() + OFFSET) % DAY
        spans = {"expiry": LIFETIME_SECONDS * SECOND, "next_week": 7 * DAY + HOUR}
        spans |= {"midnight": to_midnight, "eve": to_midnight - 1}
        self.meter.loop.seconds += spans[to] / SECOND
        self.oracle.note_moment()
        if worker:
            self.meter.work(worker)
            self._go_on(worker, reach)

    @precondition(lambda self: len(self.asked) > 4)
    @rule(via=instances)
    def close(self, via):
        self._note("close")
        self._post(via, f"{self.path}/close", {}, rulings.close)

    def _note(self, name, *details):
        self.oracle.count("rule", name)
        self.oracle.say(" ".join(map(str, [name, *details])))

    def _post(self, via, path, body, judge, *arguments, key=None, accepted=None):
        """`judge` is the ruling that predicts its answer, from these arguments."""
        key = key or self.meter.new_id("key")
        since = self.since.setdefault(key, len(self.oracle.moments) - 1)
        self.servers[key].add(rulings.Server(SKEWS[via], self.meter.is_trusting[via]))

        def hear(status, content):
            refusal = content["code"] if status >= 400 else None
            self.oracle.check_answer(judge, arguments, self.servers[key], since, refusal)
            if accepted and not refusal:
                accepted(content)

        self.meter.post(via, path, json.dumps(body), key, hear)

    def _reserve(self, via, size, sku=SKU):
        moment = self.oracle.moments[-1]
        fitting = max(0, int(rulings.room(moment, SKEWS[via]) / rulings.price(moment)))
        quantity = {"small": 3, "all_that_fits": fitting or 1, "one_too_many": fitting + 1}[size]
        self.asked.append((self.meter.new_id("key"), sku, quantity))
        self._send(via, *self.asked[-1])

    def _send(self, via, key, sku, quantity):
        def accepted(content):
            self.admitted[key].add(content["id"])
            told = frozenset(self.admitted[key])
            self.oracle.check(Admissions(told, told.intersection(self.oracle.reservations)))

        path = f"{self.path}/reservations"
        body = {"sku": sku, "quantity": quantity, "expires_in": LIFETIME_SECONDS}
        self._post(via, path, body, rulings.reserve, sku, quantity, key=key, accepted=accepted)

    def _go_on(self, via, reach):
        if reach is None:
            self.meter.finish_all()
            self.the_records_agree()
            return
        gates, fate = reach
        for _ in range(gates):
            self.meter.open_gate()
        if fate == "database":
            self.meter.open_gate(is_faulty=True)
        elif fate == "crash":
            self.meter.crash(via)

    def _end(self):
        # Twice, since a request that is pausing after a conflict is admitted in the first round.
        for _ in range(2):
            self.meter.finish_all()
            self.meter.loop.seconds += HOUR / SECOND
            self.oracle.note_moment()
            self.meter.work("A")
        self.meter.finish_all()
        self.the_records_agree()
        self.oracle.check_ended()
