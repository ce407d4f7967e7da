"""A saved method works at one account, and a customer may have one at each."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import ListedCharge
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.payments import methods
from payonce_model.payments.decide import create_payment, open_payment
from payonce_model.payments.methods import ActiveMethods
from payonce_model.payments.rebuilding import rebuild_attempt
from payonce_model.payments.records import Fallback, PaymentParams
from tests.support.changes import NOW, POLICY
from tests.support.counter import BACK, Counter
from tests.support.market import refusal
from tests.support.story import charge
from tests.support.two_accounts import together

THREE = together(POLICY, POLICY, POLICY)


def having(**saved):
    """A customer with an active method of each id, at the account given, newest first."""
    shop = Counter()
    for method_id, account in saved.items():
        shop.policy = THREE.at(account)
        shop.do(methods.keep_provider_customer, "cus", f"cus_at_{account}")
        shop.do(methods.begin_setup, method_id, "cus", "token", BACK)
        shop.hear_setup(method_id, "succeeded")
    shop.policy = THREE
    shop.stored[ActiveMethods, "cus"] = ActiveMethods(tuple(saved))
    return shop


def pay(shop, **fields):
    return shop.do(create_payment, "pay", PaymentParams(1000, "USD", "cus", **fields))


@pytest.mark.parametrize("named", [None, "second"])
def test_a_saved_method_is_charged_where_it_is_saved(named):
    shop = having(mth_1="second")

    payment = pay(shop, payment_method="mth_1", provider_account=named)

    assert (payment.account.name, payment.params.provider_account) == ("second", None)
    assert (shop.call.account, shop.call.request.provider_customer_id) == (
        "second",
        "cus_at_second",
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"payment_method": "mth_1", "provider_account": "third"},
        {"payment_method": "token", "fallbacks": (Fallback("third", "mth_1"),)},
    ],
)
def test_it_is_refused_for_any_other_account(fields):
    assert refusal(pay, having(mth_1="second"), **fields) == "Invalid"


def test_a_fallbacks_token_is_not_taken_for_the_saved_method_before_it():
    params = PaymentParams(1000, "USD", "cus", provider_customer_id="a", saved_method_id="mth_1")

    assert params.by(Fallback("second", "token", "b")) == PaymentParams(
        1000,
        "USD",
        "cus",
        payment_method="token",
        provider_customer_id="b",
        provider_account="second",
    )


def test_a_method_is_saved_at_the_first_account_that_knows_the_customer():
    shop, ways = having(mth_1="third"), (Fallback("second", "b"), Fallback("third", "c"))

    pay(shop, payment_method="a", save_method=True, fallbacks=ways)

    assert (shop.call.account, shop.call.request.provider_customer_id) == ("third", "cus_at_third")


@pytest.mark.parametrize("fallbacks", [(), (Fallback("second", "b"),)])
def test_if_none_knows_the_customer_the_payment_fails_as_an_outage(fallbacks):
    shop = having()

    payment = pay(shop, payment_method="a", save_method=True, fallbacks=fallbacks)

    assert (payment.state, payment.failure_reason) == ("failed", "provider_unavailable")
    assert (shop.call, payment.params.fallbacks) == (None, ())


@pytest.mark.parametrize(
    ("barred", "ways"),
    [
        ((), [("second", "mth_3"), ("third", "mth_1")]),
        (("mth_3", "mth_1"), [("second", "mth_2")]),
    ],
)
def test_a_renewal_falls_back_on_the_newest_method_at_each_other_account(barred, ways):
    shop = having(mth_5="default", mth_4="default", mth_3="second", mth_2="second", mth_1="third")
    params = PaymentParams(1000, "USD", "cus", payment_method="mth_4")

    found = shop.do(methods.at_other_accounts, params, barred)

    assert found == tuple(Fallback(*way) for way in ways)


def test_a_method_of_a_provider_that_its_account_no_longer_uses_is_no_fallback():
    shop = having(mth_1="second")
    shop.stored[Record, "mth_1"] = replace(shop["mth_1"], provider="another")

    assert shop.do(methods.at_other_accounts, PaymentParams(1000, "USD", "cus"), ()) == ()


def test_a_merchant_with_one_account_reads_no_methods_for_fallbacks():
    params = PaymentParams(1000, "USD", "cus")

    assert methods.at_other_accounts(Draft({}, NOW, POLICY), params, ()) == ()


def test_a_saved_methods_account_is_not_tried_again_as_a_fallback():
    shop, again = having(mth_1="second"), (Fallback("second", "token"),)

    assert refusal(pay, shop, payment_method="mth_1", fallbacks=again) == "Invalid"


def test_a_renewal_whose_own_method_was_removed_is_not_charged_elsewhere():
    shop = having(mth_1="default", mth_2="second")
    shop.do(methods.remove, "mth_1")
    ways = {"payment_method": "mth_1", "fallbacks": (Fallback("second", "mth_2"),)}

    payment = shop.do(open_payment, "pay", PaymentParams(1000, "USD", "cus", **ways))

    assert (payment.failure_reason, shop.call) == ("payment_method_removed", None)


@pytest.mark.parametrize(("is_removed", "named"), [(False, "mth_1"), (True, None)])
def test_a_lost_failover_to_a_saved_method_is_taken_up_even_if_that_is_gone(is_removed, named):
    shop = having(mth_1="second")
    pay(shop, payment_method="token", fallbacks=(Fallback("second", "mth_1"),))
    if is_removed:
        shop.do(methods.remove, "mth_1")
    shop.policy, listed = (
        THREE.at("second"),
        ListedCharge(charge("captured", payment_id="pay"), NOW),
    )

    payment = shop.do(rebuild_attempt, "pay", listed, [])

    assert (payment.state, payment.account.name) == ("succeeded", "second")
    assert payment.saved_method_id == named
