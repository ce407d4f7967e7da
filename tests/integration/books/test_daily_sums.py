"""Stored sums give the figures that the postings do, and keep the work from growing with them."""

from collections import Counter
from datetime import datetime

import pytest
from sqlalchemy import delete, func, select, update

from payonce.db import sqlite
from payonce.db.schema import daily_sums as stored
from payonce.db.schema import running_sums
from payonce.payments import daily_sums
from tests.integration.books.history import grow
from tests.support import shopping
from tests.support.books import audit, refund
from tests.support.closing import FIRST, SECOND, THIRD, days, go_to, pay_out, pull, report
from tests.support.console import signed_in


def business(world):
    """Three days. Each is reconciled on the next, so a day's postings are not all together."""
    for day in (FIRST, SECOND, THIRD):
        go_to(world, f"{day}T09:00Z")
        pull(world)
        for amount in (1000, 2000, 3000):
            refund(world, world.pay(amount, currency="EUR" if amount == 2000 else "USD"), 100)
            shopping.wallet(world, amount)
            world.advance(1)
        pay_out(world, fee=50)


instant = datetime.fromisoformat


def sum_all(world):
    while world.run(daily_sums.add_block(world.service.database, "default")):
        pass


def blocks(world):
    query = select(func.count(stored.c.block.distinct()))
    return world.run(world.service.database.query(query))[0][0]


@pytest.mark.each_database
def test_every_figure_is_the_same_before_and_after_the_postings_are_summed(world, monkeypatch):
    business(world)
    postings = world.items("/ledger/postings")
    person = signed_in(world)

    def figures():
        made = [report(world, day) for day in (FIRST, SECOND, THIRD)]
        return made, world.get("/ledger/balances").json(), person.read().partition("The books")[2]

    before = figures()
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 4)
    monkeypatch.setattr(daily_sums, "MAX_RANGES", 2)
    world.advance(11)
    assert blocks(world) == (len(postings) + 9) // 4
    assert figures() == before
    for as_of in sorted({"2027-01-01T00:00:00Z", *(each["created_at"] for each in postings)}):
        held = Counter()
        for each in postings:
            if each["currency"] == "USD" and instant(each["created_at"]) <= instant(as_of):
                held.update({each["source"]: -each["amount"], each["destination"]: each["amount"]})
        expected = {account: balance for account, balance in held.items() if balance}
        assert world.balances(as_of=as_of, currency="USD") == expected
    assert audit(world)[0] == []


@pytest.mark.each_database
def test_workers_that_race_count_each_posting_once(world, monkeypatch):
    for _ in range(5):
        world.pay()
    balances = world.balances()
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 3)
    for _ in range(4):
        world.finish(
            *(
                world.loop.create_task(daily_sums.add_block(world.service.database, "default"))
                for _ in range(3)
            )
        )
    assert (blocks(world), world.balances()) == (3, balances)


@pytest.mark.parametrize(
    "damage",
    [
        update(stored).values(amount=stored.c.amount + 1),
        update(running_sums).values(amount=running_sums.c.amount + 1),
        delete(running_sums).where(running_sums.c.movement == "fee"),
        update(stored).values(first_position=stored.c.first_position + 1),
        delete(stored).where(stored.c.movement == "fee"),
        delete(stored).where(stored.c.block == select(func.min(stored.c.block)).scalar_subquery()),
    ],
)
def test_the_audit_finds_a_wrong_sum(world, monkeypatch, damage):
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 4)
    for _ in range(4):
        world.pay()
    sum_all(world)
    world.run(world.service.database.change(damage))
    assert {finding.check for finding in audit(world)[0]} == {"sums_match"}


@pytest.mark.sqlite
def test_balances_and_a_days_report_take_as_many_steps_after_a_long_history(
    make_world, monkeypatch
):
    """It counts the instructions of SQLite's virtual machine."""
    connect, steps = sqlite.connect, Counter()

    def counting(*arguments):
        connection = connect(*arguments)
        connection.set_progress_handler(lambda: bool(steps.update(["taken"])), 100)
        return connection

    def steps_with(earlier_days):
        world = make_world()
        order = shopping.check_out(world, shopping.order(world, shopping.product(world)))
        world.advance(1)
        pull(world)
        world.stop()
        day = grow(world.service.database.path, order["payment_id"], earlier_days, 100)
        world.start()
        sum_all(world)
        taken = []
        for path, query in (
            ("/report", days(day)),
            ("/books/journal.csv", days(day)),
            ("/ledger/balances", {}),
            ("/ledger/balances", {"as_of": day}),
            ("/ledger/balances", {"payment_id": order["payment_id"]}),
        ):
            steps.clear()
            world.get(path, **query).raise_for_status()
            taken.append(steps["taken"])
        assert report(world, day)["currencies"][0]["joins"]["capture"]["verified"]["count"] == 100
        return taken

    monkeypatch.setattr(sqlite, "connect", counting)
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 600)
    few, many = steps_with(4), steps_with(100)
    assert all(more < 1.1 * less + 150 for less, more in zip(few, many, strict=True)), (few, many)
