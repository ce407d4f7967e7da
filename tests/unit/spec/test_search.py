from dataclasses import replace

import pytest

from payonce_model.core.calls import DisputeSeen, Done, RefundSeen, Unknown
from payonce_model.core.cases import Resolution
from payonce_model.core.time import DAY
from payonce_model.lifecycles.dispute import INQUIRY
from payonce_model.lifecycles.refund import PENDING, RETURNED, SUCCEEDED
from payonce_model.payments.inputs import Answered, Reissue, RequestRefund, Sync, Tick
from payonce_model.payments.records import PaymentParams
from payonce_spec import provider
from payonce_spec.deciding import decide, open_payment
from payonce_spec.explore.abstraction import TRAITS, rebased, small_policy
from payonce_spec.explore.scenarios import SCENARIOS
from payonce_spec.explore.search import scope, search
from tests.support.patching import edited

NAMED = {scenario.name: scenario for scenario in SCENARIOS}
POLICY = small_policy(TRAITS["one_step"])


def bounded(name, faults):
    return replace(NAMED[name], faults=faults)


def opened(now=0):
    return open_payment("pay_1", PaymentParams(100, "USD", "c"), now, POLICY)


def paid():
    change = opened()
    books, request = provider.Books("pay_1"), change.call.request
    _, seen = provider.receive(books, request, provider.Verdict.APPROVE, POLICY.traits)
    return decide(change.result, Answered(change.call, Done((seen,))), 0, POLICY).result


def after_listing(payment, *listing):
    change = decide(payment, Sync(), 0, POLICY)
    return decide(change.result, Answered(change.call, Done(listing)), 0, POLICY).result


def refund_seen(provider_id, our_id, status):
    return RefundSeen("pay_1", "ch_1_1", provider_id, our_id, status, 60, "USD")


# Those that have traits of their own and no faults are large, and `payonce verify` runs just that.
QUICK = [(s, traits) for s, traits in scope(faults=0) if not s.under or NAMED[s.name].faults]


@pytest.mark.parametrize(
    ("scenario", "traits"), QUICK, ids=lambda value: getattr(value, "name", value)
)
def test_a_scenario_holds_without_faults(scenario, traits):
    report = search(scenario, traits)

    assert report.violation is None, str(report.violation)
    assert report.transitions >= report.states - 1 > 0


def test_each_fault_widens_the_search_and_the_result_repeats():
    none, one = (search(bounded("charge", faults), "one_step") for faults in (0, 1))

    assert one.states > 10 * none.states
    assert one == search(bounded("charge", 1), "one_step")


def test_a_counter_example_is_shortest_and_reads_as_a_story():
    with edited("payonce_model.payments.charges:is_dead", " and traits.decline_is_final", ""):
        found = search(NAMED["charge"], "two_step").violation

    # Two calls and their two answers cannot take fewer moves, though faults give longer ways.
    create, charge = "create attempt 1 (key pay_1:create:1)", "charge attempt 1 (key pay_1)"
    ours = "charge ch_1_1 of 1.00 USD"
    assert found.story == (
        f"a client asks for a payment; pay_1 is now processing; {create} is ready to send",
        f"{create} reaches the provider; at the provider, {ours} is created",
        f'a worker commits the answer "{ours} is created" to {create}; {charge} is ready to send',
        f"{charge} reaches the provider; at the provider, {ours} is declined",
        f'a worker commits the answer "{ours} is declined" to {charge}; pay_1 is now failed',
    )
    assert str(found).startswith("ended_means_no_money_moved: A failed or canceled payment")


def test_a_state_that_cannot_settle_is_found():
    with edited("payonce_model.payments.schedule:agenda", "yield payment.fence_at,", "yield None,"):
        found = search(bounded("slow_charge", 0), "one_step").violation

    assert found.invariant == "everything_settles"
    assert found.story[-1].startswith("from here, no run")


def test_a_command_that_no_scenario_has_is_still_judged():
    with edited("payonce_model.payments.commands:capture", " <= payment.amount", ""):
        found = search(bounded("capture", 0), "one_step").violation

    assert found.invariant == "acceptances_are_justified"
    assert found.story[-1].startswith("a client asks for Capture(amount=101)")


def test_a_record_that_grows_without_end_stops_the_search():
    with edited(
        "payonce_model.payments.evidence:hear_listing",
        "if d.seen not in first_mismatches",
        "for _ in range(2)",
    ):
        found = search(bounded("false_outcomes", 0), "two_step").violation

    assert found.invariant == "records_stay_small"


def test_an_exception_in_the_model_is_a_violation():
    with edited("payonce_model.payments.fencing:stop", "not editor.payment.may_move_money", "True"):
        found = search(bounded("charge", 0), "one_step").violation

    assert found.invariant == "model_never_raises"
    assert "IllegalTransition" in found.statement


@pytest.mark.parametrize(
    ("name", "invariant"),
    [("charge", "ended_means_no_money_moved"), ("slow_refund", "refund_outcomes_are_true")],
)
def test_one_step_charges_and_refunds_need_the_assumptions(name, invariant):
    found = search(NAMED[name], "one_step", assumptions_hold=False).violation

    assert found.invariant == invariant
    assert "reaches the provider late" in "\n".join(found.story)


def test_a_rebased_record_decides_as_the_real_one_does():
    first = opened(now=DAY)
    real = decide(first.result, Answered(first.call, Unknown("timeout")), DAY, POLICY).result
    abstract = rebased(real, DAY)

    for now in range(DAY + 1, DAY + 12):
        abstract = rebased(abstract, 1)
        for _ in ("a look-up", "a send"):
            real = decide(real, Tick(), now, POLICY).result
            abstract = rebased(decide(abstract, Tick(), 0, POLICY).result)
        # A case's id is derived from the revision, which the abstraction drops.
        assert replace(rebased(real, now), cases=()) == replace(abstract, cases=())
        assert [c.kind for c in real.cases] == [c.kind for c in abstract.cases]
    assert real.cases


def test_a_reissue_that_is_no_longer_owed_is_reserved_against_the_capture():
    payment = decide(paid(), RequestRefund("ref_1", 60), 0, POLICY).result
    payment = after_listing(payment, refund_seen("re_1", "ref_1", RETURNED))
    payment = decide(payment, Reissue("ref_2", "ref_1"), 0, POLICY).result
    assert (payment.amount_owed, payment.amount_refundable) == (60, 40)

    payment = after_listing(payment, refund_seen("re_2", None, SUCCEEDED))

    assert (payment.amount_owed, payment.amount_refundable) == (0, 0)


@pytest.mark.parametrize(
    "unfinished",
    [refund_seen("re_1", None, PENDING), DisputeSeen("pay_1", "ch_1_1", "dp_1", INQUIRY, 9, "USD")],
)
def test_what_is_still_overdue_after_its_case_is_resolved_becomes_a_case_again(unfinished):
    overdue = decide(after_listing(paid(), unfinished), Tick(), 2, POLICY)
    (first,) = overdue.cases
    payment = decide(overdue.result, Resolution(first.id, "finance", "asked"), 2, POLICY).result

    assert decide(payment, Tick(), 3, POLICY).cases == ()
    (second,) = decide(payment, Tick(), 4, POLICY).cases
    assert (second.kind, second.subject) == ("overdue", first.subject)
    assert second.id != first.id
