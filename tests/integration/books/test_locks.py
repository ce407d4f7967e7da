"""A locked period's figures never change."""

import asyncio
import json
from datetime import UTC, date, datetime
from functools import partial

import pytest
from sqlalchemy import bindparam, insert, select

from payonce.books.locks import lock_period, read_locks
from payonce.clock import to_instant
from payonce.db.port import TEXT, Statement, inserting
from payonce.db.schema import postings
from payonce.features import new_kernel
from payonce.kernel.execute import CommandContext
from payonce.settings import load_settings
from payonce.wiring import open_store
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_spec.invariants import check
from payonce_spec.invariants.checking import Violation
from payonce_spec.invariants.locks import DatedPosting, LockedPeriod
from tests.support.books import audit, refusal
from tests.support.closing import (
    FIRST,
    SECOND,
    THIRD,
    close,
    command,
    days,
    go_to,
    in_usd,
    pay_out,
    pull,
    report,
    rows_of,
)
from tests.support.console import signed_in, text_of

FIGURES = ("equation", "accounts", "paid_out", "reserved", "late")


def figures(world, day):
    return {name: in_usd(report(world, day))[name] for name in FIGURES}


@pytest.mark.each_database
def test_what_arrives_late_is_shown_in_the_next_period_as_belonging_to_the_locked_one(world):
    world.pay(5000)
    pay_out(world, fee=100)
    go_to(world, f"{SECOND}T09:00Z")
    closing = close(world, FIRST, name="Zoë").json()
    assert (closing["through"], closing["name"], closing["actor"][:4]) == (FIRST, "Zoë", "key_")
    assert closing["to_do"] == report(world, FIRST)["to_do"] != []
    locked, journal = figures(world, FIRST), world.get("/books/journal.csv", **days(FIRST)).text

    pull(world, **days(FIRST))
    assert figures(world, FIRST) == locked
    assert world.get("/books/journal.csv", **days(FIRST)).text == journal
    assert (report(world, FIRST)["status"], report(world, FIRST)["lock"]["name"]) == (
        "closed",
        "Zoë",
    )
    assert (report(world, FIRST, SECOND)["status"], report(world, SECOND)["lock"]) == ("open", None)
    assert figures(world, SECOND)["late"] == [
        {"belongs_to": FIRST, "movement": "fee", "count": 1, "amount": 100},
        {"belongs_to": FIRST, "movement": "payout", "count": 1, "amount": 4750},
    ]
    late = rows_of(world.get("/books/journal.csv", **days(SECOND)).text)
    assert {(row["date"], row["belongs_to"]) for row in late} == {(SECOND, FIRST)}
    assert f"{FIRST} Payout 1 $47.50" in signed_in(world).read("/report", **days(SECOND))
    assert f"USD,late,payout of {FIRST},1,47.50" in world.get("/report.csv", **days(SECOND)).text
    assert audit(world)[0] == []


def test_a_day_that_has_not_ended_for_the_merchant_is_refused(make_world):
    world = make_world(time_zone="America/New_York")
    go_to(world, f"{SECOND}T04:59Z")
    for day in (FIRST, "9999-12-31"):
        assert refusal(close(world, day)) == "illegal_transition"
    assert world.items("/books/locks") == []
    go_to(world, f"{SECOND}T05:00Z")
    assert close(world, FIRST).status_code == 200


def test_closing_again_or_an_earlier_day_changes_nothing_and_each_merchant_has_its_own(world):
    go_to(world, f"{THIRD}T09:00Z")
    for day, name in ((FIRST, "Ada"), (SECOND, "Bo"), (SECOND, "Cy"), ("2027-01-01", "Di")):
        assert close(world, day, name=name).json()["name"] == ("Ada" if name == "Ada" else "Bo")
    locks = [(lock["through"], lock["name"]) for lock in world.items("/books/locks")]
    assert locks == [(SECOND, "Bo"), (FIRST, "Ada")]
    assert world.items("/books/locks", api_key=world.new_key("other")) == []
    asked = world.post("/books/close", {"through": FIRST}, api_key=world.new_key(role="support"))
    assert asked.status_code == 403


@pytest.mark.sqlite
def test_the_command_locks_and_says_what_is_left_to_do(world):
    closed = command(world, "close", "--through", "2020-02-29", "--name", "Zoë")
    assert closed.exit_code == 0
    assert "Locked through 2020-02-29 by Zoë, through the command line" in closed.stdout
    assert "To do: Reconcile the provider's lines" in closed.stdout
    again = command(world, "close", "--through", "2020-02-29", "--json")
    assert json.loads(again.stdout)["name"] == "Zoë"
    for arguments, why in (
        (["--through", "2999-01-01"], "has not ended"),
        (["--through", "yesterday"], "does not match"),
        (["--through", "2020-03-01", "--name", "a\nb"], "one line"),
    ):
        refused = command(world, "close", *arguments)
        assert (refused.exit_code, why in refused.stderr) == (2, True)
    assert len(world.items("/books/locks")) == 1


def test_the_console_offers_finance_a_button_for_a_day_that_has_ended(world):
    world.pay()
    go_to(world, f"{SECOND}T09:00Z")
    person, offer = signed_in(world, "finance"), f"/calendar/{FIRST}/close"
    assert offer not in signed_in(world, "support").get("/report").text
    assert "/close" not in person.get("/report", **days(SECOND)).text
    assert "“name” is needed" in text_of(person.do("/report", "close"))
    early = person.do(f"/calendar/{SECOND}", "close", name="Zoë")
    assert (early.status_code, "has not ended" in text_of(early)) == (409, True)
    review = person.review("/report", "close", name="<b>Zoë")
    for _ in range(2):
        assert f"Closed through {FIRST} by <b>Zoë · Console" in text_of(person.send(review))
    assert offer not in person.get("/report").text
    assert len(world.items("/books/locks")) == 1


def test_the_audit_finds_a_posting_that_was_put_into_a_locked_period(world):
    world.pay()
    go_to(world, f"{SECOND}T09:00Z")
    close(world, FIRST)
    database = world.service.database
    row = world.run(database.query(postings.select()))[0]
    copy = {name: row[name] for name in postings.c.keys()} | {"position": 10**6}  # noqa: SIM118
    world.run(database.change(insert(postings).values(copy)))
    assert "a_locked_period_never_changes" in {finding.check for finding in audit(world)[0]}


# On the system's clock and real connections, since the race is the point.

WRITERS, LOCKS = 6, 12


async def race(url):
    """Two workers post money that moved long ago, while a third locks one day after another."""
    settings, periods = load_settings({"PAYONCE_DATABASE_URL": url}), []
    context = partial(CommandContext, "default", "test")
    long_ago = to_instant(datetime(2020, 1, 1, tzinfo=UTC))

    def post(draft):
        draft.post(Movement.FEE, Money(1, "USD"), "line", occurred_at=long_ago)

    async def write(kernel):
        while len(periods) < LOCKS:
            await kernel.execute(context(), post)
        await kernel.execute(context(), post)

    async def read(database):
        names = ("position", "accounting_date", "source", "destination", "amount", "currency")
        rows = await database.query(select(*postings.c[names]))
        return tuple(DatedPosting(*row) for row in rows)

    async def lock(kernel):
        for day in range(1, LOCKS + 1):
            made = await lock_period(kernel, context(), date(2020, 1, day), None)
            periods.append((made.id, await read(kernel.database)))

    async with open_store(settings) as one, open_store(settings) as other:
        kernels = [new_kernel(database, settings) for database in (one, other)]
        await asyncio.gather(lock(kernels[0]), *(write(kernels[n % 2]) for n in range(WRITERS)))
        later = await read(one)
    return [LockedPeriod(through, ledger, later) for through, ledger in periods]


@pytest.mark.each_database
def test_no_commit_that_races_a_lock_lands_in_its_period(new_database_url):
    periods, met = asyncio.run(race(new_database_url())), set()
    for period in periods:
        check(period, met)
    assert met == {"a_locked_period_never_changes"}
    assert len({posting.accounting_date for posting in periods[0].later}) > LOCKS // 2


def test_the_race_catches_a_kernel_that_does_not_move_the_date(new_database_url, monkeypatch):
    unmoved = inserting(postings).values(accounting_date=bindparam("own_date", type_=TEXT))
    monkeypatch.setattr("payonce.kernel.commit._POST", Statement(unmoved))
    with pytest.raises(Violation, match="a_locked_period_never_changes"):
        check(asyncio.run(race(new_database_url()))[0])


def test_a_lock_waits_for_a_commit_that_had_dated_its_posting_before_it(postgres):
    url = postgres.new_database()
    settings = load_settings({"PAYONCE_DATABASE_URL": url})
    posting = (
        "INSERT INTO postings (merchant_id, position, movement, source, destination, amount,"
        " currency, cause_id, created_at, accounting_date) VALUES ('m', next_position('m'), 'fee',"
        " 'provider', 'fees', 1, 'USD', 'line', 0, first_open_date('m', '2020-01-01'))"
    )

    async def main():
        async with open_store(settings) as database, database._connection() as slow:
            kernel = new_kernel(database, settings)
            async with slow.transaction():
                await slow.execute(posting)
                locking = lock_period(kernel, CommandContext("m", "test"), date(2020, 1, 1), None)
                task = asyncio.create_task(locking)
                while not await read_locks(database, "m"):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                assert not (await asyncio.wait([task], timeout=0.2))[0]
            await task
            (lock,), (row,) = (
                await read_locks(database, "m"),
                await database.query(select(postings)),
            )
            return row["accounting_date"], row["position"] <= lock.last_position

    assert asyncio.run(main()) == ("2020-01-01", True)
