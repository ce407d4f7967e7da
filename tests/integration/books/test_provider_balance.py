"""After a pull, the ledger is compared with the balance that the provider states."""

import pytest

from payonce.providers.sandbox.adapter import SandboxProvider
from payonce_model.core.money import Money
from tests.support.books import audit, refund
from tests.support.closing import FIRST, SECOND, THIRD, days, go_to, pay_out, pull, report
from tests.support.console import signed_in

TERMS = ("opening", "ledger", "not_listed", "not_pulled", "stated", "difference")


@pytest.fixture
def unlisted(monkeypatch):
    """Money in the provider's balance that none of its lines tells of."""
    balances, amounts = SandboxProvider.balances, []

    async def with_more(self):
        return [Money(m.amount + sum(amounts), m.currency) for m in await balances(self)]

    monkeypatch.setattr(SandboxProvider, "balances", with_more)
    return amounts


def compared(world, day):
    (check,) = report(world, day)["provider_balances"]
    return tuple(check[term] for term in TERMS)


@pytest.mark.each_database
def test_they_agree_given_an_opening_balance_and_what_either_side_has_yet_to_list(world, unlisted):
    unlisted.append(777)
    first = world.pay(5000)
    go_to(world, f"{SECOND}T09:00Z")
    pull(world, **days(FIRST))
    assert compared(world, FIRST) == (777, 4850, 0, 0, 5627, 0)
    refund(world, first, 500)
    pay_out(world, fee=100)
    go_to(world, f"{THIRD}T09:00Z")
    world.pay(1000)
    refund(world, first, 200)
    pull(world, **days(SECOND))
    assert compared(world, SECOND) == (777, 770, 770, 770, 1547, 0)
    assert "The provider's balance" in signed_in(world).read("/report")
    assert "held 15.47 USD" in world.get("/report.csv").text
    assert audit(world)[0] == []


def test_a_later_difference_keeps_its_days_open_and_fails_the_audit_until_it_goes(world, unlisted):
    world.pay(5000)
    go_to(world, f"{SECOND}T09:00Z")
    pull(world, **days(FIRST))
    unlisted.append(-30)
    go_to(world, f"{THIRD}T09:00Z")
    pull(world, **days(SECOND))
    assert [report(world, day)["status"] for day in (FIRST, SECOND)] == ["closed", "open"]
    (sentence,) = report(world, SECOND)["to_do"]
    assert "the provider stated 48.20 USD, and the books come to 48.50 USD" in sentence
    ((finding,), _) = audit(world)
    assert (finding.check, finding.stored, finding.expected) == (
        "provider_states_our_balance",
        4850,
        4820,
    )
    unlisted.clear()
    pull(world, **days(SECOND))
    assert (report(world, SECOND)["status"], audit(world)[0]) == ("closed", [])


def test_days_that_are_pulled_out_of_order_or_not_at_all_make_no_difference(world):
    for day in (FIRST, SECOND, THIRD, "2027-01-18"):
        go_to(world, f"{day}T09:00Z")
        world.pay(5000)
        pay_out(world, fee=100, reserve=10)
    go_to(world, "2027-01-19T09:00Z")
    for day in (SECOND, "2027-01-18", FIRST, THIRD):
        pull(world, **days(day))
        assert compared(world, day)[-1] == 0
    assert compared(world, FIRST) == (0,) * 6


def test_a_balance_that_will_not_stand_still_is_not_compared(world, unlisted, monkeypatch):
    balances = SandboxProvider.balances
    monkeypatch.setattr(SandboxProvider, "balances", lambda s: unlisted.append(1) or balances(s))
    world.pay()
    go_to(world, f"{SECOND}T09:00Z")
    assert pull(world, **days(FIRST))["state"] == "finished"
    assert report(world, FIRST)["provider_balances"] == []
