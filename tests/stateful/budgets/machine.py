"""The rules: what callers, finance, the operator, the machines and time do to one daily budget."""

import json
import sys
from collections import defaultdict
from fractions import Fraction

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from payonce_model.core.time import DAY, HOUR, SECOND
from tests.stateful.budgets.meter import Meter
from tests.stateful.budgets.oracle import LIMIT, OFFSET, PRICES, STARTER_YEAR, ZONE
from tests.stateful.payments.machine import instances, pick, picks
from tests.support.metering import sign, unsigned

LIFETIME_SECONDS = 60
# How many gates to open and what happens at the next, or None to finish all that are waiting.
reaches = st.none() | st.tuples(st.integers(0, 1), st.sampled_from(["stall", "database", "crash"]))
sizes = st.sampled_from(["small", "all_that_fits", "one_too_many"])
usages = st.sampled_from([2, LIMIT + 5, 0])


class Metering(RuleBasedStateMachine):
    def __init__(self, store, reached=None):
        super().__init__()
        self.meter = Meter(store, defaultdict(set) if reached is None else reached)
        self.oracle = self.meter.witness
        self.asked = []  # each reservation's key, quantity and first moment
        self.admitted = {}  # by key
        self.trust = defaultdict(set)

    @initialize(year=st.sampled_from(sorted(PRICES)))
    def begin(self, year):
        terms = {"limit": LIMIT, "currency": "USD", "reset": "day", "time_zone": ZONE}
        self.path = "/budgets/" + self.meter.ask("POST", "/budgets", **terms)["id"]
        if year != STARTER_YEAR:
            self.meter.ask("POST", "/catalogs", **sign(unsigned(PRICES[year], year)))
        self._reserve("A", "small")
        self.meter.finish_all()

    @invariant()
    def the_records_agree(self):
        self.oracle.catch_up()
        self.meter.hear_answers()

    def teardown(self):
        try:
            if sys.exception() is None:
                self._end()
        except AssertionError as failure:
            failure.add_note("\n  ".join(["The story:", *self.oracle.story]))
            raise
        finally:
            self.meter.close()

    @rule(via=instances, size=sizes, reach=reaches)
    def reserve(self, via, size, reach):
        self._note("reserve", size)
        self._reserve(via, size)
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

    @rule(vias=st.sampled_from(["A", "B", "AB"]), index=picks, used=usages, reach=reaches)
    def settle(self, vias, index, used, reach):
        """Each under a key of its own."""
        self._note("settle", used)
        reservation_id = pick(list(self.oracle.reservations), index)

        def hear(status, content):
            booked = self.oracle.reservations[reservation_id]["reported_quantity"]
            if status == 200:
                charge = used * self.oracle.prices[reservation_id]
                is_right = booked == used and Fraction(content["charge_exact"]) == charge
            else:
                is_right = content["code"] == "illegal_transition" and booked not in (None, used)
            self.oracle.require("a_settlement_is_as_told", is_right, content)

        for via in vias:
            self._post(via, f"/reservations/{reservation_id}/settle", {"quantity": used}, hear)
        self._go_on(vias[-1], reach)

    @rule(via=instances, year=st.sampled_from([2022, 2021]), reach=reaches)
    def upload(self, via, year, reach):
        self._note("upload", year)
        is_trusting = self.meter.is_trusting[via]

        def hear(status, content):
            code = "catalog_outdated" if is_trusting else "catalog_untrusted"
            assert status == 201 or content["code"] == code, content
            self.oracle.count("answer", content.get("code", "installed"))

        self._post(via, "/catalogs", sign(unsigned(PRICES[year], year)), hear)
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
        if worker:
            self.meter.work(worker)
            self._go_on(worker, reach)

    @precondition(lambda self: len(self.asked) > 4 and self.oracle.shown["state"] == "active")
    @rule(via=instances)
    def close(self, via):
        self._note("close")
        self._post(via, f"{self.path}/close", {}, lambda *_: None)

    def _note(self, name, *details):
        self.oracle.count("rule", name)
        self.oracle.say(" ".join(map(str, [name, *details])))

    def _post(self, via, path, body, hear, key=None):
        self.meter.post(via, path, json.dumps(body), key or self.meter.new_id("key"), hear)

    def _reserve(self, via, size):
        self.oracle.catch_up()
        fitting = max(0, int(self.oracle.room / self.oracle.price))
        quantity = {"small": 3, "all_that_fits": fitting or 1, "one_too_many": fitting + 1}[size]
        self.asked.append((self.meter.new_id("key"), quantity, len(self.oracle.moments) - 1))
        self._send(via, *self.asked[-1])

    def _send(self, via, key, quantity, since):
        # A replay repeats the first answer, so all who were asked under this key count.
        oracle, trust = self.oracle, self.trust[key]
        trust.add(self.meter.is_trusting[via])

        def hear(status, content):
            oracle.count("answer", content.get("code", "admitted"))
            if trust == {False}:
                is_right = status == 409 or content["unit_price"] == PRICES[STARTER_YEAR]
                oracle.require("only_a_trusted_catalog_admits", is_right, content)
            if status == 201:
                first = self.admitted.setdefault(key, content["id"])
                is_once = first == content["id"] and first in oracle.reservations
                oracle.require("a_key_reserves_once", is_once, content)
            elif content["code"] == "budget_exhausted":
                oracle.check_refusal(quantity, since)
            elif content["code"] == "illegal_transition":
                assert oracle.shown["state"] == "closed", content
            else:
                assert (content["code"], False in trust) == ("catalog_untrusted", True), content

        body = {"sku": "demo-call", "quantity": quantity, "expires_in": LIFETIME_SECONDS}
        self._post(via, f"{self.path}/reservations", body, hear, key)

    def _go_on(self, via, reach):
        if reach is None:
            self.meter.finish_all()
            return
        gates, fate = reach
        for _ in range(gates):
            self.meter.open_gate()
        if fate == "database":
            self.meter.open_gate(is_faulty=True)
        elif fate == "crash":
            self.meter.crash(via)

    def _end(self):
        self.meter.finish_all()
        self.meter.loop.seconds += HOUR / SECOND
        self.meter.work("A")
        self.meter.finish_all()
        self.the_records_agree()
        self.oracle.check_ended()
