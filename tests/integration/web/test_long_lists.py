"""A list that goes by the summaries of its blocks finds the same rows, and reads few others."""

from collections import Counter
from itertools import product

import pytest

from payonce.db import blocks, sqlite
from payonce.kernel import summaries
from tests.benchmarks.history import REAL_DAY, SETTINGS, History
from tests.support import shopping
from tests.support.books import refund
from tests.support.closing import FIRST, SECOND, THIRD, days, go_to
from tests.support.console import signed_in


def use_blocks_of(rows, monkeypatch):
    smaller = [each._replace(rows=rows) for each in summaries.SUMMARIZED]
    monkeypatch.setattr(summaries, "SUMMARIZED", smaller)


@pytest.mark.each_database
def test_each_page_is_the_same_before_and_after_its_rows_are_summarized(world, monkeypatch):
    for day in (FIRST, SECOND, THIRD):
        go_to(world, f"{day}T09:00Z")
        refund(world, world.pay(currency="EUR" if day == SECOND else "USD"), 100)
        shopping.wallet(world, 500)
        world.pay()
    # Rows are not always in the order of their times.
    world.clock_error = -2 * 86_400_000
    late = world.pay()
    world.clock_error = 0
    world.pay()
    world.advance(1)
    lists = [
        ("/payments", {"state": "succeeded"}),
        ("/wallets", {}),
        ("/events", {"type": "refund.succeeded"}),
        ("/events", {"type": "payment.succeeded", "order": "oldest_first"}),
        ("/ledger/postings", {"account": "refunds", "currency": "USD"}),
    ]

    def listed():
        return [
            [each["id"] for each in world.items(path, limit=2, **query, **period)]
            for (path, query), period in product(lists, [{}, days(FIRST), {"from": SECOND}])
        ]

    before = listed()
    use_blocks_of(3, monkeypatch)
    monkeypatch.setattr(blocks, "FIRST_BATCH", 1)
    monkeypatch.setattr(blocks, "NEAR_POSITIONS", 2)
    while world.run(summaries.summarize(world.service.database, "default")):
        pass

    assert listed() == before
    assert all(before)
    assert late["id"] in before[1]


@pytest.mark.sqlite
def test_reading_old_or_rare_rows_takes_few_more_steps_after_a_long_history(
    make_world, monkeypatch
):
    """It counts the instructions of SQLite's virtual machine, in hundreds."""
    connect, steps = sqlite.connect, Counter()

    def counting(*arguments):
        connection = connect(*arguments)
        connection.set_progress_handler(lambda: bool(steps.update(["taken"])), 100)
        return connection

    monkeypatch.setattr(sqlite, "connect", counting)
    use_blocks_of(128, monkeypatch)
    world = make_world(**SETTINGS)
    history = History(world, payments_a_day=6)
    wallet, early = world.items("/wallets")[0]["id"], f"from={REAL_DAY}&to={REAL_DAY}"

    def steps_after(count):
        history.grow_to(count)
        person, taken = signed_in(world), {}
        for path in (
            *(
                f"{each}?{early}"
                for each in ("/payments", "/events", "/ledger/postings", "/orders")
            ),
            f"/payments?from={REAL_DAY}&limit=5",
            "/events?type=payment.canceled",
            "/ledger/postings?currency=EUR",
            "/ledger/postings?account=reserve",
            "/subscriptions?customer_id=cus_2&state=active",
            f"/wallets/{wallet}/postings",
            "/console/search?q=ada",
        ):
            steps.clear()
            is_page = path.startswith("/console")
            (
                person.get(path.removeprefix("/console")) if is_page else world.get(path)
            ).raise_for_status()
            taken[path] = steps["taken"]
        return taken

    few, many = steps_after(30), steps_after(600)
    assert not {path: (few[path], many[path]) for path in few if many[path] > few[path] + 35}
