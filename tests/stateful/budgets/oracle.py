"""The oracle: its own account of one budget, kept in fractions from the feed in commit order. After
each commit it puts that, what the budget shows and its ledger to the spec's invariants."""

from datetime import datetime
from fractions import Fraction

from sqlalchemy import bindparam

from payonce.audit import records
from payonce.billing import audit
from payonce.clock import to_instant
from payonce.db.port import Statement
from payonce.db.schema import balances, journal
from payonce.features import KINDS
from payonce.kernel.audit import Scope
from payonce.kernel.journal import events_in
from payonce_model.core.time import DAY
from payonce_spec.invariants import Violation, check
from payonce_spec.invariants.answers import Answered, Prediction
from payonce_spec.invariants.budgets import (
    Catalogs,
    Exhaustion,
    Expiry,
    Idle,
    PeriodStart,
    RefusalEvent,
    Step,
    Tally,
)
from payonce_spec.invariants.system import Audited
from tests.stateful.budgets.rulings import LIMIT, OFFSET, PRICES, Moment, day_of, price, room
from tests.stateful.payments.witness import MERCHANT

_FRESH = journal.c.position > bindparam("after")
_FEED = Statement(journal.select().where(_FRESH).order_by(journal.c.position))
_BALANCES = Statement(balances.select())


def _instant(text):
    return to_instant(datetime.fromisoformat(text))


class Oracle:
    def __init__(self, meter, reached):
        self.story, self.moments = [], []
        self.reservations, self.prices = {}, {}
        self.shown = None
        self._meter, self._reached = meter, reached
        self._failure = None
        self._states, self._years = {}, []
        self._position = self._day = self._spent = 0
        self._is_announced = False

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    def check(self, subject):
        """Inside a task an exception would be the service's to handle, so it is kept for later."""
        try:
            check(subject, self._reached["premise"])
        except Violation as violation:
            self._failure = self._failure or violation

    def raise_failure(self):
        if self._failure:
            raise self._failure

    @property
    def held(self):
        held = (each for each in self.reservations.values() if each["state"] == "held")
        return sum(each["quantity"] * self.prices[each["id"]] for each in held)

    @property
    def _price(self):
        return Fraction(PRICES[self._years[-1]])

    def note_moment(self):
        settled = (each for each in self.reservations.values() if each["state"] == "settled")
        self.moments.append(
            Moment(
                self._meter.loop.now(),
                self._day,
                self._spent,
                self.held,
                self._years[-1],
                self.shown["state"] == "closed",
                self._is_announced,
                {each["id"]: each["reported_quantity"] for each in settled},
            )
        )

    async def committed(self, *_):
        rows = await self._meter.database.query(_FEED, {"after": self._position})
        for row in rows:
            self._position = row["position"]
            for event in events_in(row, KINDS):
                self._follow(event.type, event.created_at, {n: event.get(n) for n in event.fields})
        if rows:
            self.note_moment()
            await self._check_totals()

    def _follow(self, type, at, data):
        noun, _, what = type.partition(".")
        if (state := data.get("state")) != (before := self._states.get(data["id"])):
            self.count("edge", (noun, before, state))
            self._states[data["id"]] = state
        if type == "catalog.created":
            year = int(data["document"]["effective_at"][:4])
            self.check(Catalogs((year,), tuple(self._years)))
            self._years.append(year)
        if noun in ("budget", "reservation") and day_of(at) > self._day:
            self._begin(day_of(at))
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
        self.check(Step(type, LIMIT, *figures))
        if type == "budget.exhausted":
            if data["exhausted_by"] == "reservation":
                self.check(RefusalEvent(self._is_announced))
            self._is_announced = True

    def _follow_reservation(self, what, at, data):
        self.reservations[data["id"]] = data
        if what == "created":
            self.prices[data["id"]], self._is_announced = self._price, False
        elif what == "expired":
            self.check(Expiry(_instant(data["expires_at"]), at))
        else:
            self._spent += data["reported_quantity"] * self.prices[data["id"]]
            if self._spent > LIMIT:
                self.count("depth", "overrun")
            if self.prices[data["id"]] != self._price:
                self.count("depth", "settled_at_an_older_price")

    async def _check_totals(self):
        shown = self.shown
        self.check(PeriodStart(_instant(shown["period_started_at"]), self._day * DAY - OFFSET))
        pools = await self._meter.database.query(_BALANCES)
        (pool,) = (row for row in pools if row["id"] == shown["period_id"])
        exact = Fraction(shown["spent_exact"]), Fraction(shown["reserved_exact"])
        self.check(Tally(*exact, self._spent, self.held, pool["spent"], pool["held"]))

    def check_answer(self, judge, arguments, servers, since, refusal):
        """`servers` are all who were asked under its key, since a replay repeats the first."""
        met = [(moment, server) for moment in self.moments[since:] for server in servers]
        predictions = tuple(Prediction.of(judge(*each, *arguments)) for each in met)
        self.check(Answered(f"{judge.__name__}{arguments}", refusal, predictions))
        self.count("answer", (judge.__name__, refusal))
        if refusal == "budget_exhausted":
            full = (m for m, server in met if arguments[-1] * price(m) > room(m, server.skew))
            self.check(Exhaustion(tuple(moment.is_announced for moment in full)))

    def check_ended(self):
        self.check(Idle(self.held))
        self.check(Audited(tuple(self._meter.run(self._audit()))))
        self.raise_failure()

    async def _audit(self):
        async with self._meter.database.snapshot() as snapshot:
            scope = Scope(snapshot, MERCHANT, self._meter.loop.now(), KINDS)
            async for _, subject in audit.subjects(scope):
                self.check(subject)
            return [finding async for finding in records.check(scope)]
