"""The table, walked against what the SDK itself declares."""

import ast
import inspect
import json
import re

import aiohttp
import pytest
import stripe
from stripe._api_requestor import _APIRequestor
from stripe._api_version import _ApiVersion
from stripe.events._event_classes import get_v2_event_notification_class

from payonce.providers.stripe import classification, objects, observations
from payonce.providers.stripe.transport import API_VERSION
from payonce.providers.stripe.webhooks import SNAPSHOT_TYPES, THIN_TYPES
from payonce_model.core.calls import NotProcessed, OperationKind, Request, Unrecognized
from payonce_model.core.money import Money


def declared(resource, field):
    """The literals in a field's type or, where that is only `str`, the words in its docstring."""
    body = ast.parse(inspect.getsource(resource)).body[0].body
    place = next(
        place
        for place, node in enumerate(body)
        if isinstance(node, ast.AnnAssign) and node.target.id == field
    )
    nodes = ast.walk(body[place].annotation)
    literals = {node.value for node in nodes if isinstance(node, ast.Constant)}
    return literals or set(re.findall(r"`(\w+)`", body[place + 1].value.value))


def raised_for(status, body=None, **error):
    text = body or json.dumps({"error": {"message": "about sk_test_secret", **error}})
    with pytest.raises(stripe.StripeError) as raised:
        _APIRequestor()._interpret_response(text, status, {}, "V1")
    return raised.value


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_the_pinned_version_is_of_the_release_that_the_sdk_describes():
    assert API_VERSION.endswith(f".{_ApiVersion.CURRENT_MAJOR}")


@pytest.mark.parametrize(
    ("resource", "table"),
    [
        (stripe.PaymentIntent, classification.INTENT_STATUSES),
        (stripe.Refund, classification.REFUND_STATUSES),
        (stripe.Dispute, classification.DISPUTE_STATUSES),
    ],
)
def test_every_status_is_classified_and_none_is_invented(resource, table):
    assert set(table) == declared(resource, "status")


def test_every_event_type_and_error_code_exists():
    codes = {
        *classification.ERROR_CODES,
        *classification.ACCOUNT_FAULTS,
        *classification.UNKNOWN_IDS,
    }

    assert set(SNAPSHOT_TYPES) <= declared(stripe.Event, "type")
    assert codes <= declared_codes()


def test_each_thin_event_is_read_as_the_object_that_the_sdk_relates_it_to():
    resources = {"Intent": "PaymentIntent", "_ChargeMention": "Charge"}
    for name, kind in THIN_TYPES.items():
        related = get_v2_event_notification_class(name).fetch_related_object.__annotations__

        assert related["return"] == resources.get(kind.__name__, kind.__name__), name


def declared_codes():
    source = inspect.getsource(stripe.PaymentIntent.LastPaymentError)
    return set(re.findall(r'"(\w+)",', source))


def test_every_error_that_the_sdk_makes_of_a_response_is_listed():
    source = inspect.getsource(_APIRequestor.specific_v1_api_error)
    made = {getattr(stripe, name) for name in re.findall(r"return error\.(\w+)", source)}

    assert made == set(classification.ERRORS) & subclasses(stripe.StripeError)


def test_every_other_exception_is_unknown():
    others = (
        subclasses(stripe.StripeError) | subclasses(aiohttp.ClientError) | {ValueError, OSError}
    )
    meanings = {
        kind: classification.meaning_of(kind.__new__(kind))
        for kind in others - set(classification.ERRORS)
    }

    assert {aiohttp.ClientOSError, aiohttp.SocketTimeoutError} <= set(meanings)
    assert set(meanings.values()) == {classification.Meaning.UNKNOWN}


def test_only_these_http_statuses_mean_not_processed_and_no_message_is_quoted():
    request = Request(OperationKind.CREATE, "key", "pay_1", 1000, "USD")
    answers = {n: classification.answer_to(raised_for(n), request) for n in range(300, 600)}
    refused = {status: a for status, a in answers.items() if isinstance(a, NotProcessed)}

    assert set(refused) == {400, 401, 402, 403, 404, 429}
    assert {status for status, answer in refused.items() if answer.rejection} == {400, 402, 404}
    assert "secret" not in repr(answers)


@pytest.mark.parametrize(
    "response",
    [
        {"type": "idempotency_error"},
        {"code": "idempotency_key_in_use"},
        {"body": "<h1>Bad Request</h1>"},
    ],
)
def test_a_400_that_does_not_rule_out_an_effect_is_unknown(response):
    assert classification.meaning_of(raised_for(400, **response)) is classification.Meaning.UNKNOWN


def test_a_new_status_takes_no_default_branch():
    common = {"id": "x_1", "status": "frozen", "amount": 100, "currency": "usd"}
    reports = [
        observations.of_intent(objects.Intent(**common, amount_received=100)),
        observations.of_refund(objects.Refund(**common), "pi_1"),
        observations.of_dispute(objects.Dispute(**common, balance_transactions=[]), "pi_1"),
    ]

    assert [(type(seen), "frozen" in str(seen)) for seen in reports] == [(Unrecognized, True)] * 3


@pytest.mark.parametrize(
    ("moves", "state", "fee"),
    [([], "won", None), ([objects.Cost(-920, 1500, "eur")], "lost", Money(1500, "EUR"))],
)
def test_a_prevented_dispute_is_read_from_its_money(moves, state, fee):
    dispute = objects.Dispute("prevented", 1000, "usd", moves, id="dp_1")
    seen = observations.of_dispute(dispute, "pi_1")

    assert (seen.status, seen.amount, seen.currency, seen.fee) == (state, 1000, "USD", fee)
