"""What the console shows of a merchant's several provider accounts."""

from dataclasses import replace

from payonce_model.lifecycles.recovery import CATCHING_UP
from tests.support.accounts import way
from tests.support.console import signed_in, text_of
from tests.support.restoring import hold


def test_a_payment_that_failed_over_shows_each_attempt_and_is_refunded_where_it_paid(both):
    payment = both.pay(payment_method="pm_sandbox_down", fallbacks=[way("normal")])

    said = signed_in(both).act(payment, "refund", amount="4")

    assert "default sandbox took nothing provider unavailable" in said
    assert f"backup sandbox charged {payment['provider_charge_id']}" in said
    steps = (
        "The account default was asked to charge",
        "It failed over from default to backup",
        "The account backup was asked to charge",
        "The account backup was asked to refund",
    )
    assert sorted(steps, key=said.index) == list(steps)
    assert "Refunded $4.00." in said


def test_a_review_says_that_a_renewal_may_fall_back_on_another_account(both):
    ids = [
        both.pay(customer_id="ada", save_method=True, **way("normal", account))["saved_method_id"]
        for account in ("default", "backup")
    ]
    plan = {"customer_id": "ada", "amount": 1500, "currency": "USD", "interval": "month"}
    made = both.post("/subscriptions", plan | {"payment_method": ids[0]}).json()
    here = f"/commerce/subscriptions/{made['id']}"

    review = signed_in(both).review(here, "change", amount="30", when="now")

    assert "If default is down, their method at backup pays." in text_of(review)


def test_recovery_shows_which_accounts_have_caught_up(both, monkeypatch):
    person = signed_in(both)
    hold(both)
    both.advance(10)
    assert "backup sandbox caught up" in person.read("/recovery")
    merchant = both.run(both.service.merchants.get("default"))
    halfway = replace(merchant.gate.recovery, state=CATCHING_UP, caught_up=("default",))

    async def load_halfway(database, merchant):
        return halfway

    monkeypatch.setattr("payonce.recovery.pages.load_recovery", load_halfway)
    said = person.read("/recovery")

    assert "default sandbox caught up" in said
    assert "backup sandbox catching up" in said
