"""Reading the ledger, and what the database itself refuses."""

from contextlib import closing

import apsw
import pytest

from payonce.clock import to_datetime
from payonce.db.sqlite import connect
from tests.support.books import listed, refund


@pytest.fixture
def connection(world):
    refund(world, world.pay(10000), 2500)
    with closing(connect(world.service.database.path)) as opened:
        yield opened


def test_a_posting_names_its_accounts_and_its_cause(world):
    payment = world.pay(10000)
    made = refund(world, payment, 2500).json()
    names = ("source", "destination", "amount", "cause_id")

    assert listed(world, "/ledger/postings", payment, *names) == [
        ("sales", "provider", 10000, payment["id"]),
        ("provider", "fees", 300, payment["id"]),
        ("provider", "refunds", 2500, made["id"]),
    ]


def test_the_ledger_is_read_by_account_currency_payment_and_merchant(world):
    dollars, _ = world.pay(10000), world.pay(500, currency="JPY")
    fees = world.items("/ledger/postings", account="fees", limit=1)
    equations = world.get("/ledger/balances", account="fees").json()["equations"]

    assert [(fee["currency"], fee["amount"]) for fee in fees] == [("JPY", 15), ("USD", 300)]
    assert [p["amount"] for p in world.items("/ledger/postings", currency="jpy")] == [15, 500]
    assert world.balances(currency="jpy") == {"sales": -500, "provider": 485, "fees": 15}
    assert world.balances(payment_id=dollars["id"], account="provider") == {"provider": 9700}
    assert [(e["currency"], e["net"]) for e in equations] == [("JPY", 500), ("USD", 10000)]
    assert world.balances(api_key=world.new_key("other")) == {}


def test_a_balance_as_of_a_time_counts_that_instant_and_nothing_later(world):
    payment = world.pay(10000)
    before = world.balances()
    world.advance(10)
    refunded_at = world.loop.now()
    refund(world, payment, 2500)

    assert world.balances(as_of=to_datetime(refunded_at - 1).isoformat()) == before
    assert world.balances(as_of=to_datetime(refunded_at).isoformat())["refunds"] == 2500
    assert world.get("/ledger/balances", as_of="2027-01-15T00:00:00").status_code == 400


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE postings SET amount = 1",
        "DELETE FROM postings",
        "INSERT OR REPLACE INTO postings SELECT * FROM postings",
    ],
)
@pytest.mark.sqlite
def test_postings_are_append_only(world, connection, statement):
    before = world.items("/ledger/postings")
    with pytest.raises(apsw.ConstraintError):
        connection.execute(statement)
    assert world.items("/ledger/postings") == before


@pytest.mark.parametrize(
    "change",
    [
        "state = 'succeeded'",
        "state = 'refunded'",
        "state = 'failed'",
        "amount_refunded = 0",
        "amount_refunded = amount_captured",
        "state = 'refunded', amount_refunded = 10001",
        "amount_captured = amount + 1",
        "amount_owed = amount_refunded + 1",
        "amount_charged_back = -1",
    ],
)
@pytest.mark.sqlite
def test_the_database_refuses_a_state_that_does_not_fit_the_amounts(connection, change):
    with pytest.raises(apsw.ConstraintError, match="CHECK constraint failed: payments_"):
        connection.execute(f"UPDATE payments SET {change}")
