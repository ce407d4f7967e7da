"""What the PayPal adapter writes and reads, without a connection."""

import json
from dataclasses import replace

import aiohttp
import msgspec
import pytest

from payonce.providers.paypal import observations, tags
from payonce.providers.paypal.amounts import Amount
from payonce.providers.paypal.classification import DECLINES, PROCESSOR_CODES, answer_to
from payonce.providers.paypal.objects import Order, PurchaseUnit, Transaction, instant
from payonce.providers.paypal.transport import NotSent, PayPalError
from payonce.providers.port import UnfitAmount
from payonce.providers.transport import ConnectionLost, Response
from payonce_model.core.calls import NotProcessed, OperationKind, Request, Unknown
from payonce_model.core.money import Money
from payonce_model.core.provenance import Cause, Provenance
from payonce_model.payments.declines import FINAL_REASONS, TECHNICAL_REASONS

HEX = "0123456789abcdef0123456789a"
TEN = {"currency_code": "USD", "value": "10.00"}
CAUSE = Cause("k" * 26, "r" * 26)
ORIGIN = Provenance(f"ins_{HEX[:20]}", HEX[:12], CAUSE, "c" * 26, "f" * 26, f"ord_{HEX}")
CHARGE = Request(OperationKind.CHARGE, "key", f"pay_{HEX}", 1000, "USD")


def read_back(provenance, merchant_id="shop"):
    written = tags.for_order(replace(CHARGE, provenance=provenance), "shop")
    assert len(written["custom_id"]) <= 127
    assert len(written["reference_id"] or "") <= 256
    unit = PurchaseUnit(None, written["reference_id"] or "default", written["custom_id"])
    return tags.of_order(unit, merchant_id)


@pytest.mark.parametrize(
    "provenance",
    [
        None,
        Provenance(ORIGIN.install_id, ORIGIN.site_id),
        replace(ORIGIN, terms=(f"appr_{HEX}", f"of_{HEX}", "fallbacks=a,b", f"link=lnk_{HEX}")),
    ],
)
def test_an_order_gives_back_its_provenance(provenance):
    found = read_back(provenance)

    assert (found.payment_id, found.merchant_id) == (CHARGE.payment_id, "shop")
    assert found.provenance == provenance
    assert read_back(provenance, "other").merchant_id == tags.ANOTHER_MERCHANT


def test_an_owners_terms_that_do_not_fit_are_left_out_whole():
    wallets = tuple(f"wal_{HEX}={n}" for n in range(9))

    found = read_back(replace(ORIGIN, terms=(*wallets, "link=lnk_1")))

    assert found.provenance == replace(ORIGIN, terms=("link=lnk_1",))


def test_a_refund_gives_back_its_id_and_provenance_and_never_its_captures():
    origin = Provenance(ORIGIN.install_id, ORIGIN.site_id, CAUSE, parent_id=f"ref_{HEX}")
    written = tags.for_refund(replace(CHARGE, refund_id=f"ref_{HEX[1:]}", provenance=origin))
    inherited = tags.for_order(replace(CHARGE, provenance=ORIGIN), "shop")

    def of(given):
        fields = given | {"id": "R", "status": "COMPLETED", "amount": TEN}
        return tags.of_refund(msgspec.convert(fields, Transaction))

    assert len(written["custom_id"]) <= 127
    assert of(written) == (f"ref_{HEX[1:]}", origin)
    assert of(inherited) == (None, None)


@pytest.mark.parametrize(
    ("value", "currency", "amount"),
    [("10.99", "USD", 1099), ("-.5", "USD", -50), ("1500", "HUF", 150_000), ("5.00", "JPY", 5)],
)
def test_amounts_are_read_exactly(value, currency, amount):
    assert Amount(currency, value).money == Money(amount, currency)


@pytest.mark.parametrize(("value", "currency"), [("1.005", "USD"), ("", "USD"), ("1", "BTC")])
def test_an_amount_that_is_not_exact_is_never_rounded(value, currency):
    with pytest.raises(UnfitAmount):
        Amount(currency, value).money  # noqa: B018


def test_times_are_read_with_or_without_a_colon_in_their_offset():
    assert instant("1970-01-01T01:00:01+0100") == instant("1970-01-01T00:00:01.000Z") == 1000


def error(status, issue="SOME_ISSUE", **headers):
    body = {"name": "NAME", "message": "secret", "details": [{"issue": issue}]}
    return PayPalError(Response(json.dumps(body).encode(), status, headers))


def test_only_these_statuses_mean_not_processed_and_no_message_is_quoted():
    answers = {status: answer_to(error(status)) for status in range(300, 600)}
    refused = {status: a for status, a in answers.items() if isinstance(a, NotProcessed)}

    assert set(refused) == {400, 401, 403, 404, 422, 429}
    assert {status for status, a in refused.items() if a.rejection} == {400, 403, 404, 422}
    assert answer_to(error(429, **{"retry-after": "7"})).retry_after == 7000
    assert "secret" not in repr(answers)


@pytest.mark.parametrize(
    "raised",
    [
        error(422, "PREVIOUS_REQUEST_IN_PROGRESS"),
        error(422, "DUPLICATE_INVOICE_ID"),
        *(PayPalError(Response(b"<h1>No</h1>", status, {})) for status in (400, 403, 404, 429)),
        ConnectionLost(),
        aiohttp.SocketTimeoutError(),
    ],
)
def test_what_does_not_rule_out_an_effect_is_unknown_unless_nothing_was_sent(raised):
    assert isinstance(answer_to(raised), Unknown)
    assert answer_to(NotSent(raised)).rejection is None


def test_only_a_processors_own_failure_lets_a_decline_go_on_to_another_provider():
    reasons = DECLINES | PROCESSOR_CODES

    technical = {code for code, reason in reasons.items() if reason in TECHNICAL_REASONS}

    assert technical == {"5920", "8000", "8110", "8220"}
    final = "9500", "9520", "5150", "AGREEMENT_ALREADY_CANCELLED", "PAYER_ACTION_REQUIRED"
    assert {reasons[code] for code in final} <= FINAL_REASONS


@pytest.mark.parametrize(
    ("holds", "captures", "status", "reason"),
    [
        (["DENIED", "CREATED"], [], "authorized", None),
        (["VOIDED", "CREATED"], [], "authorized", None),
        (["EXPIRED"], [], "canceled", None),
        (["VOIDED"], ["PENDING"], "pending", None),
        (["VOIDED"], ["COMPLETED"], "captured", None),
        (["CAPTURED"], ["DECLINED", "REFUNDED"], "captured", None),
        (["CAPTURED"], ["FAILED"], "authorized", "declined"),
        ([], ["DECLINED"], "declined", "declined"),
    ],
)
def test_a_completed_order_is_read_by_its_payments(holds, captures, status, reason):
    payments = {
        name: [{"id": f"{name}{n}", "status": s, "amount": TEN} for n, s in enumerate(statuses)]
        for name, statuses in (("authorizations", holds), ("captures", captures))
    }
    units = [{"amount": TEN, "payments": payments}]
    order = msgspec.convert({"id": "O", "status": "COMPLETED", "purchase_units": units}, Order)

    seen = observations.of_order(order, "shop")

    assert (seen.status, seen.failure_reason) == (status, reason)


def test_only_a_web_address_becomes_a_link_on_the_payment_page():
    assert observations.redirect_to("data:text/html,x") is None
