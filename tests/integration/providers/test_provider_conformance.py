"""What the model takes for granted of every adapter, checked at the Provider port.

Each test runs on every adapter, and what it expects differs only by the adapter's traits.
"""

import asyncio
from contextlib import closing, suppress

import aiohttp
import pytest

from payonce.errors import Problem
from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    DisputeSeen,
    Done,
    RefundSeen,
    Unknown,
)
from tests.support.adapters import BENCHES, fresh, only, then


@pytest.fixture(scope="module", params=BENCHES)
def bench(request, tmp_path_factory):
    with closing(BENCHES[request.param](tmp_path_factory.mktemp("bench"))) as opened:
        yield opened


def refund_of(charge, amount):
    return then(charge, "refund", amount=amount, refund_id=fresh("ref"))


def status(bench, charge):
    (seen,) = bench.known(charge, ChargeSeen)
    return seen.status


def says(answer, *statuses):
    return isinstance(answer, Done) and any(seen.status in statuses for seen in answer.observations)


def test_a_charge_is_reported_in_our_own_terms(bench):
    charge, seen = bench.charge()

    assert (seen.payment_id, seen.status) == (charge.payment_id, "captured")
    assert (seen.amount, seen.amount_captured, seen.currency) == (1000, 1000, "USD")
    assert bench.taken(charge) == [(1000, 0)]


def test_nothing_is_taken_before_the_charge_is_sent(bench):
    charge = bench.prepare()

    expected = ["created"] if bench.traits.two_step else []
    assert [seen.status for seen in bench.known(charge)] == expected
    assert bench.taken(charge) == []


def test_one_key_makes_one_charge_however_often_and_at_once(bench):
    charge = bench.prepare()

    async def together():
        return await asyncio.gather(*(bench.provider.send(charge) for _ in range(5)))

    answers = [*bench.run(together()), bench.send(charge)]

    assert len({(seen.charge_id, seen.status) for seen in map(only, answers)}) == 1
    bench.finish(charge, only(answers[0]))
    assert bench.taken(charge) == [(1000, 0)]


def test_a_lost_reply_is_unknown_and_its_key_then_gives_the_charge(bench):
    charge = bench.prepare("drops")
    with suppress(aiohttp.ClientError):  # at the port, an exception means the same
        assert isinstance(bench.send(charge), Unknown)

    if bench.traits.has_fence:
        assert status(bench, charge) == "captured"
    else:
        assert bench.taken(charge) == []
    assert bench.finish(charge, only(bench.send(charge)))[1].status == "captured"
    assert bench.taken(charge) == [(charge.amount, 0)]


def test_a_decline_is_an_answer_with_a_reason(bench):
    charge, seen = bench.charge("declines")

    assert (seen.status, seen.failure_reason) == ("declined", "insufficient_funds")
    assert status(bench, charge) == "declined"
    assert bench.taken(charge) == []


def test_a_challenge_says_what_to_do_and_takes_money_only_once_passed(bench):
    charge, seen = bench.charge("challenges")
    assert seen.status == "requires_action"
    assert seen.next_action.url or seen.next_action.client_secret
    assert bench.taken(charge) == []

    result = bench.authenticate(charge, seen.next_action)

    confirmed = bench.ask(then(charge, "confirm", action_result=result))
    assert bench.finish(charge, confirmed)[1].status == "captured"
    assert bench.taken(charge) == [(charge.amount, 0)]


def test_a_charge_that_arrives_after_its_fence_takes_nothing(bench):
    charge = bench.prepare()

    if bench.traits.has_fence:
        assert bench.ask(then(charge, "cancel")).status == "canceled"
        assert not says(bench.send(charge), "captured", "authorized", "pending")
    else:
        # Never capturing is the fence. The hold's webhook must lead back to its payment.
        (hold,) = bench.heard(bench.ask(charge).charge_id)
        assert (hold.payment_id, hold.status) == (charge.payment_id, "authorized")
        assert bench.ask(then(charge, "cancel", charge_id=hold.charge_id)).status == "canceled"
    assert bench.taken(charge) == []


def test_a_fence_that_comes_too_late_reports_the_money(bench):
    charge, _ = bench.charge()

    assert bench.ask(then(charge, "cancel")).status == "captured"
    assert bench.taken(charge) == [(1000, 0)]


def test_a_fence_can_be_set_twice_and_stops_a_capture(bench):
    charge, _ = bench.charge(capture=CaptureMode.MANUAL)

    for kind in ("cancel", "cancel", "capture"):
        assert bench.ask(then(charge, kind)).status == "canceled"
    assert bench.taken(charge) == []


def test_a_hold_is_captured_in_part_and_once(bench):
    charge, seen = bench.charge(capture=CaptureMode.MANUAL)
    assert (seen.status, bench.taken(charge)) == ("authorized", [])

    capture = then(charge, "capture", amount=800)
    for request in (capture, capture, then(charge, "capture", amount=200)):
        seen = bench.ask(request)
        assert (seen.status, seen.amount, seen.amount_captured) == ("captured", 1000, 800)
    assert bench.taken(charge) == [(800, 0)]
    assert bench.known(charge, RefundSeen) == []


def test_one_key_makes_one_refund(bench):
    charge, _ = bench.charge()
    refund = refund_of(charge, 300)

    first, second = bench.ask(refund), bench.ask(refund)

    assert first == second
    assert (first.refund_id, first.charge_id) == (refund.refund_id, charge.charge_id)
    assert (first.status, first.amount, first.currency) == ("succeeded", 300, "USD")
    assert bench.taken(charge) == [(1000, 300)]


def test_a_refund_of_too_much_is_refused_for_good(bench):
    charge, _ = bench.charge()

    answer = bench.send(refund_of(charge, 1001))

    if not bench.traits.can_look_up:
        answer = Done(tuple(bench.known(charge, RefundSeen)))
    assert says(answer, "failed") or answer.rejection
    assert bench.taken(charge) == [(1000, 0)]


def test_every_refund_is_known_by_its_id_whoever_made_it(bench):
    charge, _ = bench.charge()
    ours = [only(bench.send(refund_of(charge, 100))) for _ in range(4)]
    theirs = bench.refund_directly(charge, 100)
    other, _ = bench.charge()
    bench.refund_directly(other, 100)

    listed = bench.known(charge, RefundSeen)

    expected = [*((seen.subject, seen.refund_id) for seen in ours), (theirs, None)]
    assert sorted((seen.subject, seen.refund_id) for seen in listed) == sorted(expected)
    assert {seen.charge_id for seen in bench.known(charge)} == {charge.charge_id}


def test_a_refund_that_comes_back_keeps_its_ids(bench):
    charge, _ = bench.charge()
    made = only(bench.send(refund_of(charge, 300)))
    bench.return_refund(made.subject)

    (seen,) = bench.known(charge, RefundSeen)

    assert (seen.subject, seen.refund_id) == (made.subject, made.refund_id)
    assert seen.status in ("returned", "failed")


def test_disputes_of_one_amount_are_told_apart_by_id(bench):
    charge, _ = bench.charge()
    won, lost, still_open = (bench.open_dispute(charge, 200) for _ in range(3))
    bench.decide_dispute(won, "won")
    bench.decide_dispute(lost, "lost")

    listed = bench.known(charge, DisputeSeen)

    statuses = {seen.subject: seen.status for seen in listed}
    assert statuses == {won: "won", lost: "lost", still_open: "open"}
    assert {(seen.amount, seen.currency) for seen in listed} == {(200, "USD")}


def test_a_look_up_includes_a_named_charge_of_another_payment(bench):
    ours, other = bench.charge()[0], bench.charge()[0]

    answer = bench.run(bench.provider.look_up(ours.payment_id, (ours.charge_id, other.charge_id)))

    if not bench.traits.can_look_up:
        assert isinstance(answer, Unknown)
        return
    owners = {seen.charge_id: seen.payment_id for seen in answer.observations}
    assert owners == {ours.charge_id: ours.payment_id, other.charge_id: other.payment_id}


def test_webhooks_say_what_a_look_up_says(bench):
    charge, _ = bench.charge()
    subjects = [
        charge.charge_id,
        bench.refund_directly(charge, 100),
        bench.open_dispute(charge, 50),
    ]

    def facts(seen):
        amount = getattr(seen, "amount_captured", seen.amount)
        return seen.subject, seen.charge_id, seen.status, amount, seen.currency

    expected = {
        (subject, charge.charge_id, state, amount, "USD")
        for subject, state, amount in zip(
            subjects, ("captured", "succeeded", "open"), (1000, 100, 50), strict=True
        )
    }
    assert expected <= {facts(seen) for subject in subjects for seen in bench.heard(subject)}
    assert expected == set(map(facts, bench.known(charge)))


def test_a_webhook_needs_the_providers_signature_and_keeps_its_id(bench):
    charge_id = bench.charge()[0].charge_id
    body, headers = bench.webhooks(charge_id)[-1]
    assert bench.read(body, headers)[0].id == bench.read(body, headers)[0].id

    altered = body.replace(charge_id.encode(), charge_id[::-1].encode()), headers
    for code, arguments in [("mismatch", altered), *bench.bad_signatures(body, headers)]:
        with pytest.raises(Problem) as refusal:
            bench.read(*arguments)
        assert (refusal.value.status, refusal.value.code) == (401, f"signature_{code}")
