"""Failures that payment systems have had while charging, each with its right result."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import Done, NotProcessed, OperationKind, Unknown

DAY = 24 * 3600


def captured(world, payment):
    return [charge["amount_captured"] for charge in world.charges(payment)]


def trail(world, payment, entry_type):
    entries = world.items(f"/payments/{payment['id']}/events")
    return [entry for entry in entries if entry["type"] == entry_type]


def test_a_reset_connection_and_a_retry_make_one_payment_and_one_charge(quiet_world):
    world, body = quiet_world, quiet_world.payment_body(1008)
    first = world.post("/payments", body, key="k").json()
    again = world.post("/payments", body, key="k").json()
    world.advance(5)

    assert first["state"] == "processing"
    assert again == first
    assert [payment["state"] for payment in world.items("/payments")] == ["succeeded"]
    assert captured(world, first) == [1008]


def test_a_request_killed_midway_is_the_same_payment_a_minute_and_two_days_later(quiet_world):
    world, body = quiet_world, quiet_world.payment_body(1005)
    world.begin("POST", "/payments", body, key="k")
    world.advance(1)
    world.crash()
    world.start()
    at_once = world.post("/payments", body, key="k")
    world.idle(60)
    after_a_minute = world.post("/payments", body, key="k")
    world.jump(2 * DAY)
    after_two_days = world.post("/payments", body, key="k")

    assert (at_once.status_code, at_once.json()["code"]) == (409, "request_in_progress")
    for retry in (after_a_minute, after_two_days):
        assert (retry.status_code, retry.headers["Idempotent-Replayed"]) == (201, "true")
        assert retry.json()["id"] == at_once.json()["payment_id"]
        assert retry.json()["state"] == "succeeded"
    assert captured(world, after_two_days.json()) == [1005]


def test_a_timeout_followed_by_refusals_stays_processing(quiet_world):
    world, provider = quiet_world, quiet_world.provider()
    answers = iter([Unknown("timed out")])

    async def unhelpful(*arguments):
        return next(answers, NotProcessed("503"))

    provider.send = provider.look_up = unhelpful
    payment = world.pay()
    world.idle(60)
    world.jump(DAY)

    assert len(trail(world, payment, "attempt_not_processed")) >= 3
    assert world.reload(payment)["state"] == "processing"
    assert [case["kind"] for case in world.items("/cases", state="open")] == ["stuck_operation"]

    del provider.send, provider.look_up
    world.jump(3600)
    assert world.reload(payment)["state"] == "failed"
    assert world.items("/cases", state="open") == []


def test_an_order_with_an_unknown_payment_cannot_be_paid_under_a_new_key(quiet_world):
    first = quiet_world.pay(1009, reference="order-1")
    second = quiet_world.post("/payments", quiet_world.payment_body(reference="order-1"))

    assert first["state"] == "processing"
    assert second.status_code == 409
    assert (second.json()["code"], second.json()["payment_id"]) == ("reference_in_use", first["id"])


@pytest.mark.parametrize(
    ("lost", "state", "charges"), [(1, "succeeded", [1000]), (4, "failed", [])]
)
def test_a_request_that_never_arrives_is_resent_or_fenced(quiet_world, lost, state, charges):
    world, provider = quiet_world, quiet_world.provider()
    deliver, requests = provider.send, []

    async def lossy(request):
        requests.append(request)
        return Unknown("timed out") if len(requests) <= lost else await deliver(request)

    provider.send = lossy
    payment = world.pay()
    world.advance(20)
    # The lost request turns up after all.
    world.run(deliver(requests[0]))

    assert world.reload(payment)["state"] == state
    assert captured(world, payment) == charges
    assert {r.key for r in requests if r.kind is OperationKind.CHARGE} == {payment["id"]}


def test_the_browser_and_the_webhook_confirming_together_make_one_attempt(quiet_world):
    world = quiet_world
    payment = world.pay(1003)
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/authenticate", {"passed": True})
    event = world.event_body("charge.succeeded", payment)
    responses = world.finish(
        world.begin("POST", f"/payments/{payment['id']}/confirm"),
        world.begin("POST", "/webhooks/provider", event, headers=world.signature(event)),
    )
    calls = world.items("/sandbox/calls", payment_id=payment["id"])

    assert [response.status_code for response in responses] == [200, 200]
    assert responses[0].json()["state"] == "succeeded"
    assert sum(c["calls"] for c in calls if c["operation"] == "confirm") <= 1
    assert captured(world, payment) == [1003]
    assert [p["movement"] for p in world.items("/ledger/postings")].count("capture") == 1


def test_refunded_before_succeeded_ends_refunded_with_both_booked(quiet_world):
    world = quiet_world
    payment = world.pay(1003)

    assert world.webhook("charge.refunded", payment) == "applied"
    assert world.webhook("charge.succeeded", payment) == "ignored_out_of_order"
    assert world.reload(payment)["state"] == "refunded"
    assert world.balances() == {"sales": -1003, "refunds": 1003}
    moves = [e["to_state"] for e in trail(world, payment, "transition") if "pay_" in e["object_id"]]
    assert moves == ["processing", "requires_action", "succeeded", "refunded"]


def test_a_second_charge_for_a_paid_payment_is_a_case_with_its_money_in_suspense(world):
    payment = world.pay()
    world.advance(1)

    assert world.webhook("charge.succeeded", payment, charge_id="ch_second") == "conflict"
    assert world.webhook("charge.succeeded", payment, charge_id="ch_second") == "conflict"
    assert world.reload(payment) == payment
    assert [(c["kind"], c["subject"]) for c in world.items("/cases")] == [
        ("stray_charge", "ch_second")
    ]
    assert world.balances()["suspense"] == 1000


def test_a_reply_for_another_amount_is_a_case_and_not_a_success(quiet_world):
    world, provider = quiet_world, quiet_world.provider()
    deliver = provider.send

    async def garble(request):
        return await deliver(replace(request, amount=100, currency="INR"))

    provider.send = garble
    payment = world.pay(1000, reference="order-1")
    world.jump(DAY)

    assert world.reload(payment)["state"] == "processing"
    assert [case["kind"] for case in world.items("/cases")] == ["amount_mismatch"]
    assert world.balances(currency="INR")["suspense"] == 100
    assert world.balances(currency="USD") == {}

    world.post(f"/sandbox/charges/{world.charges(payment)[0]['id']}/refund")
    synced = world.post(f"/payments/{payment['id']}/sync").json()
    assert (synced["state"], synced["failure_reason"]) == ("failed", "provider_amount_mismatch")
    assert world.balances() == {}


def test_a_garbled_reply_is_cleared_by_a_look_up(quiet_world):
    world, provider = quiet_world, quiet_world.provider()
    deliver = provider.send

    async def garble(request):
        (seen,) = (await deliver(request)).observations
        return Done((replace(seen, amount=100, currency="INR"),))

    provider.send = garble

    assert world.pay()["state"] == "succeeded"
    assert world.items("/cases") == []


def test_payments_that_fail_in_an_outage_do_not_lock_the_customer_out(world):
    outages = [world.pay(1007, customer_id="cus") for _ in range(5)]

    assert {payment["failure_reason"] for payment in outages} == {"provider_unavailable"}
    assert world.pay(customer_id="cus")["state"] == "succeeded"


def test_a_failure_learned_by_look_up_has_the_effects_of_one_learned_by_reply(quiet_world):
    world, provider = quiet_world, quiet_world.provider()
    by_reply = world.pay(1002, reference="a")
    deliver = provider.send

    async def lose_reply(request):
        await deliver(request)
        return Unknown("connection reset")

    provider.send = lose_reply
    by_look_up = world.pay(1002, reference="b")
    world.advance(2)
    del provider.send

    def effects(payment):
        now = world.reload(payment)
        moves = [(e["from_state"], e["to_state"]) for e in trail(world, payment, "transition")]
        paid_again = world.pay(reference=payment["reference"])["state"]
        return now["state"], now["failure_reason"], now["version"], moves, paid_again

    assert by_look_up["state"] == "processing"
    assert "look-up" in trail(world, by_look_up, "transition")[-1]["reason"]
    assert effects(by_look_up) == effects(by_reply)


def test_an_amount_sent_to_the_full_refund_route_refunds_nothing(world):
    payment = world.pay()
    response = world.post(f"/payments/{payment['id']}/refund", {"amount": 100})

    assert (response.status_code, response.json()["code"]) == (400, "invalid_request")
    assert "amount" in response.json()["detail"]
    assert world.items("/refunds") == []
    assert world.charges(payment)[0]["amount_refunded"] == 0


def test_word_of_success_after_a_false_failure_is_a_case_while_the_charge_can_still_pay(
    quiet_world,
):
    world = quiet_world
    payment = world.pay(1003)

    assert world.webhook("charge.failed", payment) == "applied"
    assert world.webhook("charge.succeeded", payment) == "conflict"
    assert world.reload(payment)["state"] == "failed"
    assert [case["kind"] for case in world.items("/cases")] == ["stray_charge"]
    assert world.balances()["suspense"] == 1003


def test_a_full_refund_that_fails_says_so_in_its_answer(quiet_world):
    payment = quiet_world.pay()
    script = {"operation": "refund", "behaviour": "down"}
    quiet_world.post(f"/sandbox/charges/{payment['provider_charge_id']}/script", script)
    answer = quiet_world.post(f"/payments/{payment['id']}/refund").json()

    assert (answer["state"], answer["amount_refundable"]) == ("succeeded", 1000)
    assert answer["latest_refund"]["state"] == "failed"
    assert answer["latest_refund"]["failure_reason"] == "provider_unavailable"


def test_a_sync_that_the_provider_does_not_answer_is_in_the_trail(quiet_world):
    payment = quiet_world.pay()

    async def down(*arguments):
        return NotProcessed("503")

    quiet_world.provider().look_up = down
    quiet_world.post(f"/payments/{payment['id']}/sync")

    assert [entry["reason"] for entry in trail(quiet_world, payment, "look_up_failed")] == ["503"]


def test_a_provider_that_keeps_answering_nonsense_is_asked_less_and_less(quiet_world):
    world, provider = quiet_world, quiet_world.provider()
    deliver, calls = provider.send, []

    async def nonsense(request):
        calls.append(request)
        assert len(calls) < 100
        if request.kind is OperationKind.CHARGE:
            return Unknown("timed out")
        (seen,) = (await deliver(request)).observations
        return Done((replace(seen, amount=1),))

    provider.send = nonsense
    payment = world.pay()
    world.advance(120)

    assert world.reload(payment)["state"] == "processing"
    assert 8 <= len(calls) <= 20
