"""The oracle: its own account of one budget, kept in fractions from the feed in commit order, and
compared with what the budget shows, with its ledger and with what clients are told."""

from collections import namedtuple
from datetime import datetime
from fractions import Fraction

from sqlalchemy import bindparam

from payonce.audit import records
from payonce.billing import audit
from payonce.clock import to_datetime
from payonce.db.port import Statement
from payonce.db.schema import balances, journal
from payonce.features import KINDS
from payonce.kernel.audit import Scope
from payonce.kernel.journal import events_in
from payonce_model.core.time import DAY, HOUR
from payonce_spec.invariants import check
from payonce_spec.invariants.budgets import Step, Tally
from tests.stateful.campaign import Broken
from tests.stateful.payments.witness import MERCHANT

LIMIT = 10
# Tokyo's clocks never change, so its midnights need no calendar.
ZONE, OFFSET = "Asia/Tokyo", 9 * HOUR
STARTER_YEAR = 1970
PRICES = {STARTER_YEAR: "1", 2021: "0.7", 2022: "1.333333333"}

CHECKS = (
    "a_refusal_is_justified",
    "a_refusal_is_announced",
    "a_run_of_refusals_is_one_event",
    "a_key_reserves_once",
    "a_settlement_is_as_told",
    "a_period_begins_at_midnight",
    "nothing_expires_early",
    "catalogs_only_get_newer",
    "only_a_trusted_catalog_admits",
    "every_hold_ends",
    "the_audit_is_clean",
)
_FRESH = journal.c.position > bindparam("after")
_FEED = Statement(journal.select().where(_FRESH).order_by(journal.c.position))
_BALANCES = Statement(balances.select())

Moment = namedtuple("Moment", "room price is_announced")


class Oracle:
    def __init__(self, meter, reached):
        self.story, self.moments = [], []
        self.reservations, self.prices = {}, {}
        self.shown, self.year = None, 0
        self._meter, self._reached = meter, reached
        self._states = {}
        self._position = self._day = self._spent = 0
        self._is_announced = False

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    async def committed(self, *_):
        """The feed says all that this oracle needs."""

    def require(self, name, holds, evidence):
        self.count("premise", name)
        if not holds:
            raise Broken(name, evidence)

    @property
    def held(self):
        held = (each for each in self.reservations.values() if each["state"] == "held")
        return sum(each["quantity"] * self.prices[each["id"]] for each in held)

    @property
    def price(self):
        return Fraction(PRICES[self.year])

    @property
    def room(self):
        return LIMIT - self._spent - self.held

    def catch_up(self):
        rows = self._meter.run(self._meter.database.query(_FEED, {"after": self._position}))
        for row in rows:
            self._position = row["position"]
            for event in events_in(row, KINDS):
                self._follow(event.type, event.created_at, {n: event.get(n) for n in event.fields})
                if self.year:
                    self.moments.append(Moment(self.room, self.price, self._is_announced))
        if rows:
            self._check_totals()

    def _follow(self, type, at, data):
        noun, _, what = type.partition(".")
        if (state := data.get("state")) != (before := self._states.get(data["id"])):
            self.count("edge", (noun, before, state))
            self._states[data["id"]] = state
        if type == "catalog.created":
            year = int(data["document"]["effective_at"][:4])
            self.require("catalogs_only_get_newer", year > self.year, (self.year, year))
            self.year = year
        if noun in ("budget", "reservation") and (day := (at + OFFSET) // DAY) > self._day:
            self._begin(day)
        if noun == "budget":
            self._follow_budget(type, data)
        elif noun == "reservation":
            self._follow_reservation(what, at, data)

    def _begin(self, day):
        if self._day and self.shown["state"] == "closed":
            return
        if self._day and self.held:
            self.count("depth", "hold_carried_over")
        self._day, self._spent, self._is_announced = day, 0, False

    def _follow_budget(self, type, data):
        before, self.shown = self.shown or data, data
        figures = (Fraction(v[f"{n}_exact"]) for n in ("spent", "reserved") for v in (before, data))
        check(Step(type, LIMIT, *figures), self._reached["premise"])
        if type == "budget.exhausted":
            if data["exhausted_by"] == "reservation":
                self.require("a_run_of_refusals_is_one_event", not self._is_announced, data)
            self._is_announced = True

    def _follow_reservation(self, what, at, data):
        self.reservations[data["id"]] = data
        if what == "created":
            self.prices[data["id"]], self._is_announced = self.price, False
        elif what == "expired":
            expiry = datetime.fromisoformat(data["expires_at"])
            self.require("nothing_expires_early", expiry <= to_datetime(at), data)
        else:
            self._spent += data["reported_quantity"] * self.prices[data["id"]]
            if self._spent > LIMIT:
                self.count("depth", "overrun")
            if self.prices[data["id"]] != self.price:
                self.count("depth", "settled_at_an_older_price")

    def _check_totals(self):
        shown, midnight = self.shown, to_datetime(self._day * DAY - OFFSET)
        began = datetime.fromisoformat(shown["period_started_at"])
        self.require("a_period_begins_at_midnight", began == midnight, (shown, midnight))
        pools = self._meter.run(self._meter.database.query(_BALANCES))
        (pool,) = (row for row in pools if row["id"] == shown["period_id"])
        exact = Fraction(shown["spent_exact"]), Fraction(shown["reserved_exact"])
        tally = Tally(*exact, self._spent, self.held, pool["spent"], pool["held"])
        check(tally, self._reached["premise"])

    def check_refusal(self, quantity, since):
        """At some moment while the request was open, it did not fit, and that had been said."""
        full = [m for m in self.moments[since:] if quantity * m.price > m.room]
        self.require("a_refusal_is_justified", full, (quantity, self.moments[since:]))
        self.require("a_refusal_is_announced", any(m.is_announced for m in full), full)

    def check_ended(self):
        self.require("every_hold_ends", self.held == 0, self.reservations)
        findings = self._meter.run(self._audit())
        self.require("the_audit_is_clean", findings == [], findings)

    async def _audit(self):
        async with self._meter.database.snapshot() as snapshot:
            scope = Scope(snapshot, MERCHANT, self._meter.loop.now(), KINDS)
            async for _, subject in audit.subjects(scope):
                check(subject, self._reached["premise"])
            return [finding async for finding in records.check(scope)]
