"""Whatever happens between the client and the service, one call is one charge, truly reported."""

import logging
import pickle
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from payonce.client import ApiError, NoAnswer, OutcomeUnknown, errors
from tests.support.front import cut_reply, instead, lost_reply, lost_request, problem

ORDER = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}
MISHAPS = [
    lost_request,
    lost_reply,
    cut_reply,
    lambda ask: b"not HTTP\r\n\r\n",
    instead(502, after_asking=True, html="<h1>Bad Gateway</h1>"),
    instead(200, html="<h1>Sign in to the network</h1>"),
    instead(200, json={"status": "ok"}),
    instead(202),
    problem(408, "request_timeout"),
    problem(409, "request_in_progress"),
    problem(429, "rate_limited"),
    problem(500, "internal_error"),
    problem(503, "unavailable"),
]


def test_every_mishap_is_retried_under_one_generated_key(connect, front, world):
    front.faults += MISHAPS

    payment = connect(retry_for=120).payments.create(**ORDER)

    assert payment.state == "succeeded"
    assert len(world.items("/sandbox/charges")) == 1
    assert front.keys == [payment.last_response.idempotency_key] * (len(MISHAPS) + 1)
    assert len({seen.body for seen in front.seen}) == 1
    assert payment.last_response.replayed


def test_a_reply_that_never_comes_is_asked_for_again(connect, front, world):
    def hang(ask):
        ask()
        front.closing.wait()

    front.faults.append(hang)

    payment = connect(timeout=0.2).payments.create(**ORDER, idempotency_key="order-1")

    assert set(front.keys) == {"order-1"}
    assert [charge["payment_id"] for charge in world.items("/sandbox/charges")] == [payment.id]


def test_it_waits_out_a_first_request_that_is_still_running(blocking, front, world):
    body = ORDER | {"amount": 1005}
    world.begin("POST", "/payments", body, key="slow")
    world.loop.run_ready()

    payment = blocking.payments.create(**body, idempotency_key="slow")

    assert len(front.seen) > 1
    assert [each["id"] for each in world.items("/payments")] == [payment.id]


def test_giving_up_says_that_the_outcome_is_unknown_and_the_key_finds_it(client, front, pauses):
    front.faults += [lost_reply] * 100
    with pytest.raises(OutcomeUnknown, match="unknown") as raised:
        client.payments.create(**ORDER)
    front.faults.clear()
    key = raised.value.idempotency_key

    payment = client.payments.create(**ORDER, idempotency_key=key)

    assert not isinstance(raised.value, ApiError)
    assert key in str(raised.value)
    assert sum(pauses) == pytest.approx(30)
    assert [charge.payment_id for charge in client.sandbox.list_charges()] == [payment.id]


def test_a_server_that_is_down_leaves_a_write_unknown_and_a_read_unanswered(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{unheard.getsockname()[1]}", retry_for=1)
        with pytest.raises(OutcomeUnknown) as raised:
            client.payments.create(**ORDER, idempotency_key="order-1")
        with pytest.raises(NoAnswer):
            client.payments.get("pay_1")

    assert raised.value.idempotency_key == "order-1"


def test_a_refusal_that_is_only_about_the_last_attempt_leaves_the_outcome_unknown(blocking, front):
    for refusal in (
        problem(401, "unauthorized"),
        problem(403, "forbidden"),
        problem(409, "recovery_hold"),
        problem(409, "code_of_the_future"),
        instead(404, html="No such upstream"),
        instead(302, headers={"Location": "/maintenance"}),
    ):
        front.faults += [lost_reply, refusal]
        with pytest.raises(OutcomeUnknown):
            blocking.payments.create(**ORDER)
        front.faults += [problem(429, "rate_limited"), refusal]
        with pytest.raises(ApiError):
            blocking.payments.create(**ORDER)


def test_a_refusal_of_the_request_itself_is_final_even_after_a_lost_reply(blocking, front):
    payment = blocking.payments.create(**ORDER)
    front.faults.append(lost_reply)

    with pytest.raises(errors.RefundExceedsPayment):
        blocking.refunds.create(payment_id=payment.id, amount=1001)


def test_retry_after_is_honoured_in_seconds_and_as_a_date(client, front, pauses):
    in_a_while = formatdate(time.time() + 3600, usegmt=True)
    front.faults += [problem(429, "rate_limited", retry_after=value) for value in (7, "soon")]
    client.payments.create(**ORDER)
    front.faults.append(problem(503, "overloaded", retry_after=in_a_while))

    with pytest.raises(OutcomeUnknown) as raised:
        client.payments.create(**ORDER)

    assert [round(pauses[0]), len(pauses)] == [7, 2]
    assert pauses[0] >= 7
    assert 3000 < raised.value.last_error.retry_after <= 3600


def test_a_read_that_keeps_failing_raises_the_last_error(connect, front):
    front.faults += [problem(503, "unavailable")] * 2

    with pytest.raises(errors.Unavailable):
        connect(retry_for=0).payments.get("pay_1")
    assert len(front.seen) == 1


def test_a_redirect_is_not_followed(client, front):
    for status in (301, 302, 307, 308):
        front.faults.append(instead(status, headers={"Location": f"{front.url}/elsewhere"}))
        with pytest.raises(ApiError, match="/elsewhere was not followed"):
            client.payments.create(**ORDER)

    assert [seen.target for seen in front.seen] == ["/payments"] * 4


def test_the_api_key_is_in_no_repr_error_or_log(connect, front, world, caplog):
    caplog.set_level(logging.DEBUG)
    client = connect(retry_for=0.01)
    shown = [repr(client)]
    for fault in (
        lost_reply,
        lambda ask: f"Authorization: Bearer {world.key}\r\n\r\n".encode(),
        instead(502, text=f"Authorization: Bearer {world.key}"),
    ):
        front.faults += [fault, fault]
        with pytest.raises(OutcomeUnknown) as raised:
            client.payments.create(**ORDER)
        error = raised.value
        while error:
            shown += [repr(error), repr(vars(error)), *traceback.format_exception(error)]
            error = error.__cause__ or error.__context__
    for url, key in [(front.url, f"{world.key}\nX: y"), (world.key, front.url)]:
        with pytest.raises(ValueError, match=r"api_key|base_url") as raised:
            connect(url, key)
        shown.append(repr(raised.value))

    assert "Sending POST /payments again" in caplog.text
    assert world.key not in "".join([*shown, caplog.text])


def test_errors_survive_a_task_queue():
    refusal = errors.ReferenceInUse(409, {"detail": "Taken.", "payment_id": "pay_1"})
    unknown = OutcomeUnknown("POST /payments", "order-1", refusal)
    pending = errors.StillPending("Not yet.", {"id": "pay_1"})

    copies = pickle.loads(pickle.dumps([unknown, pending]))

    assert [str(copy) for copy in copies] == [str(unknown), "Not yet."]
    assert copies[0].idempotency_key == "order-1"
    assert copies[0].last_error.payment_id == copies[1].latest["id"] == "pay_1"
