"""What is decided before a payment is at hand: its reference, its risk, a webhook's owner."""

from dataclasses import replace

import pytest

from payonce_model.core.cases import Case
from payonce_model.core.draft import Draft, Unloaded
from payonce_model.core.policy import RiskRules
from payonce_model.core.refusals import ReferenceInUse
from payonce_model.lifecycles.case import RESOLVED
from payonce_model.payments import decide, risk
from payonce_model.payments.decide import ChargeOwner, ReferenceHolder
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.payments.risk import Customer, RecentPayment
from tests.support.changes import NOW, POLICY
from tests.support.market import Market
from tests.support.story import Story, charge

PARAMS = PaymentParams(1000, "USD", "cus_1")


def test_a_reference_that_is_in_use_is_refused_with_its_holder():
    market = Market()
    market.stored[ReferenceHolder, "taken"] = ReferenceHolder("pay_1")
    with pytest.raises(ReferenceInUse) as refused:
        market.do(decide.create_payment, "pay_2", replace(PARAMS, reference="taken"))
    assert refused.value.about == {"payment_id": "pay_1"}

    free = replace(PARAMS, reference="free")
    assert market.do(decide.create_payment, "pay_2", free).state == "processing"


def test_a_payment_without_a_reference_reads_only_its_customer():
    draft = Draft({(Customer, "cus_1"): None}, NOW, POLICY)

    assert decide.create_payment(draft, "pay_1", PARAMS).state == "processing"


@pytest.mark.parametrize(
    ("payment_id", "charge_id", "found"),
    [
        ("pay_1", "pi_2", "pay_1"),
        (None, "pi_1", "pay_1"),
        ("pay_2", "pi_1", None),
        (None, "pi_2", None),
        (None, None, None),
    ],
)
def test_a_webhook_goes_to_the_payment_that_it_names_or_else_its_charges(
    payment_id, charge_id, found
):
    loaded = {
        (Payment, "pay_1"): Story().payment,
        (Payment, "pay_2"): None,
        (ChargeOwner, "pi_1"): ChargeOwner("pay_1"),
        (ChargeOwner, "pi_2"): None,
    }
    seen = charge("pending", payment_id=payment_id, charge_id=charge_id)
    payment = decide.apply_webhook(Draft(loaded, NOW, POLICY), seen)

    assert (payment and payment.id) == found


def test_a_fault_of_the_provider_account_has_one_open_case_at_a_time():
    market = Market()
    market.do(decide.report_account_fault, "the key has expired")
    (first,) = market.draft.cases
    market.stored[Case, first.id] = first
    market.do(decide.report_account_fault, "the key has expired")
    assert market.draft.cases == []

    market.stored[Case, first.id] = replace(first, state=RESOLVED)
    market.do(decide.report_account_fault, "the key has expired")
    assert market.cases == ["provider_account"] * 2


def test_without_a_velocity_limit_no_customer_is_read():
    draft = Draft({}, NOW, replace(POLICY, risk=RiskRules(max_attempts=None)))

    assert risk.broken_rule(draft, "pay_1", PARAMS) is None


def test_a_customer_at_the_limit_has_their_payments_read_at_once_and_a_missing_one_counts():
    ids = [f"pay_{number}" for number in range(5)]
    loaded = {(Customer, "cus_1"): Customer("cus_1", tuple(RecentPayment(n, NOW) for n in ids))}
    with pytest.raises(Unloaded) as unloaded:
        risk.broken_rule(Draft(loaded, NOW, POLICY), "pay_5", PARAMS)
    assert unloaded.value.ids == ids

    loaded |= {(Payment, each): None for each in ids}
    assert risk.broken_rule(Draft(loaded, NOW, POLICY), "pay_5", PARAMS) == "velocity"


def test_a_reference_is_in_use_even_if_its_holder_has_only_its_digest():
    market = Market()
    market.stored[ReferenceHolder, market.do(decide.digest_of, "r-1")] = ReferenceHolder("pay_1")

    with pytest.raises(ReferenceInUse):
        market.do(decide.create_payment, "pay_2", replace(PARAMS, reference="r-1"))


def test_a_webhook_is_applied_to_its_payment():
    draft = Draft({(Payment, "pay_1"): Story(charge("pending")).payment}, NOW, POLICY)

    assert decide.apply_webhook(draft, charge("captured")).state == "succeeded"
