"""A server of another version does not break the client."""

from datetime import datetime

import httpx
import pytest

from payonce.client import ApiError, types
from tests.support.front import edited, problem

ORDER = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}


def test_new_fields_and_states_and_missing_fields_are_read(blocking, front):
    def change(payment):
        payment |= {"state": "in_review", "tip": 5, "description": {"en": "Tea"}}
        payment["latest_refund"] = {"id": "ref_1", "state": "queued", "amount": 1, "speed": "fast"}
        del payment["provider_account"]

    front.faults.append(edited(change))

    payment = blocking.payments.create(**ORDER)

    assert (payment.state, payment.amount, payment.provider_account) == ("in_review", 1000, None)
    assert (payment.latest_refund.state, payment.latest_refund.failure_reason) == ("queued", None)
    assert payment.description == {"en": "Tea"}
    assert isinstance(payment.created_at, datetime)
    assert len(front.seen) == 1


def test_new_event_types_and_kinds_of_object_are_read(blocking, front, world):
    def change(page):
        page["data"][0]["type"] = "payment.reviewed"
        page["data"][1] |= {"type": "invoice.sent", "data": {"id": "inv_1"}}

    payment = world.pay()
    front.faults.append(edited(change))

    reviewed, sent, *_ = blocking.events.list()

    assert isinstance(reviewed, types.PaymentEvent)
    assert (reviewed.type, reviewed.data.id) == ("payment.reviewed", payment["id"])
    assert isinstance(sent, types.UnknownEvent)
    assert (sent.type, sent.data) == ("invoice.sent", {"id": "inv_1"})


def test_a_new_error_code_is_a_plain_api_error(blocking, front):
    front.faults.append(problem(402, "fee_unpaid"))

    with pytest.raises(ApiError) as raised:
        blocking.payments.create(**ORDER)

    assert (type(raised.value), raised.value.code) == (ApiError, "fee_unpaid")


def test_an_accepted_request_is_a_success(blocking, front):
    front.faults.append(lambda ask: httpx.Response(202, content=ask().content))

    assert blocking.payments.create(**ORDER).last_response.status == 202


def test_any_route_can_be_called_by_its_path(client, front):
    front.faults.append(problem(503, "unavailable"))

    payment = client.request("POST", "/payments", ORDER, idempotency_key="k")
    page = client.request("GET", "/payments", {"customer_id": "cus_1"})

    assert front.keys == ["k", "k", None]
    assert [each["id"] for each in page["data"]] == [payment["id"]]
