"""Refunds: reserved before they are sent, paid once, and never above the capture."""

import pytest

from payonce_model.core.calls import Unknown
from tests.support.books import (
    DAY,
    at_provider,
    audit,
    listed,
    movements,
    on_charge,
    refund,
    refusal,
    script,
    send_back,
    shown,
)

CAPTURE = ("capture", 10000)


def refunds(world, payment):
    return listed(world, "/refunds", payment, "state", "amount")


def test_repeated_partial_refunds_end_at_the_capture(world):
    payment = world.pay(10000)
    states = []
    for amount in (3000, 3000, 4000):
        refund(world, payment, amount)
        states += shown(world, payment, "state")
    world.advance(5)

    assert states == ["partially_refunded", "partially_refunded", "refunded"]
    assert refusal(refund(world, payment, 1)) == "refund_exceeds_payment"
    assert movements(world, payment) == [CAPTURE, *[("refund", 3000)] * 2, ("refund", 4000)]
    assert at_provider(world, payment) == (10000, 10000)


def test_of_two_racing_refunds_one_is_refused_before_the_provider_is_called(world):
    payment = world.pay(10000)
    body = {"payment_id": payment["id"], "amount": 6000}
    replies = world.finish(*(world.begin("POST", "/refunds", body) for _ in range(2)))
    winner, loser = sorted(replies, key=lambda reply: reply.status_code)

    assert (winner.status_code, refusal(loser)) == (201, "refund_exceeds_payment")
    calls = listed(world, "/sandbox/calls", payment, "operation", "calls")
    assert sorted(calls) == [("charge", 1), ("refund", 1)]
    assert movements(world, payment) == [CAPTURE, ("refund", 6000)]


def test_a_webhook_that_beats_the_reply_makes_no_second_refund(world):
    payment, provider = world.pay(10000), world.provider()
    send = provider.send

    async def slow_reply(*arguments):
        answer = await send(*arguments)
        await release
        return answer

    provider.send, release = slow_reply, world.loop.create_future()
    request = world.begin("POST", "/refunds", {"payment_id": payment["id"], "amount": 2000})
    world.advance(1)
    before_the_reply = refunds(world, payment)
    release.set_result(None)

    assert world.run(request).json()["state"] == "succeeded"
    assert before_the_reply == refunds(world, payment) == [("succeeded", 2000)]
    assert movements(world, payment) == [CAPTURE, ("refund", 2000)]


@pytest.mark.parametrize("behaviour", ["dropped", "silent", "late", "pending"])
def test_an_unsettled_refund_stays_reserved_under_its_key_and_is_paid_once(quiet_world, behaviour):
    world, payment = quiet_world, quiet_world.pay(10000)
    script(world, payment, "refund", behaviour)
    first = refund(world, payment, 3000, key="k").json()

    assert (first["state"], movements(world, payment)) == ("pending", [CAPTURE])
    assert refusal(refund(world, payment, 7001)) == "refund_exceeds_payment"
    assert refund(world, payment, 3000, key="k").json()["id"] == first["id"]
    world.advance(20)
    assert refunds(world, payment) == [("succeeded", 3000)]
    assert at_provider(world, payment) == (10000, 3000)
    assert movements(world, payment) == [CAPTURE, ("refund", 3000)]


@pytest.mark.parametrize("behaviour", ["decline", "down"])
def test_a_failed_refund_is_refundable_again(world, behaviour):
    payment = world.pay(10000)
    script(world, payment, "refund", behaviour)

    assert refund(world, payment, 8000).json()["state"] == "failed"
    assert shown(world, payment, "state", "amount_refundable") == ("succeeded", 10000)
    assert movements(world, payment) == [CAPTURE]
    assert refund(world, payment, 8000).json()["state"] == "succeeded"


def test_a_refund_made_at_the_provider_is_not_mistaken_for_ours_of_the_same_amount(world):
    payment = world.pay(10000)
    refund(world, payment, 2500)
    on_charge(world, payment, "refund", amount=2500)

    assert listed(world, "/refunds", payment, "origin") == [("api",), ("provider",)]
    assert shown(world, payment, "amount_refunded", "amount_refundable") == (5000, 5000)


@pytest.mark.parametrize("repaid_by", ["reissue", "provider"])
def test_a_returned_refund_is_owed_until_it_is_paid_again(world, repaid_by):
    payment = world.pay(10000)
    returned = refund(world, payment, 10000).json()
    reissue = f"/refunds/{returned['id']}/reissue"
    assert refusal(world.post(reissue)) == "illegal_transition"
    send_back(world, returned)

    assert shown(world, payment, "state", "amount_owed", "net") == ("refunded", 10000, 0)
    assert listed(world, "/cases", payment, "kind", "state") == [("refund_returned", "open")]

    if repaid_by == "reissue":
        assert world.post(reissue).json()["reissue_of"] == returned["id"]
    else:
        on_charge(world, payment, "refund")

    assert world.post(reissue).status_code == 409
    assert shown(world, payment, "amount_refunded", "amount_owed") == (10000, 0)
    assert refunds(world, payment) == [("returned", 10000), ("succeeded", 10000)]
    assert movements(world, payment)[2:] == [("refund_returned", 10000), ("refund_repaid", 10000)]
    assert world.items("/cases", state="open") == audit(world)[0] == []


@pytest.mark.parametrize("resolved_first", [True, False])
def test_a_stuck_refund_is_written_off_only_when_resolved_and_its_key_has_expired(
    quiet_world, resolved_first
):
    world, payment = quiet_world, quiet_world.pay(10000)

    async def lost(*arguments):
        return Unknown("timed out")

    world.provider().send = lost
    refund(world, payment, 3000)
    world.idle(30)
    world.jump(3600)
    (case,) = world.items("/cases", kind="stuck_operation")
    steps = [
        lambda: world.post(f"/cases/{case['id']}/resolve", {"name": "finance", "note": "Lost."}),
        lambda: world.jump(DAY),
    ]
    steps.pop(0 if resolved_first else 1)()

    assert refunds(world, payment) == [("pending", 3000)]
    assert shown(world, payment, "amount_refundable") == (7000,)
    assert audit(world)[0] == []
    steps.pop()()
    assert listed(world, "/refunds", payment, "failure_reason") == [("written_off",)]
    assert shown(world, payment, "amount_refundable") == (10000,)
    assert movements(world, payment) == [CAPTURE]
