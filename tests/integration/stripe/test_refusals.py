"""Refusals that are no fault of the customer: the merchant's account, and Stripe's rate limit."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import NotProcessed, OperationKind, Request, Unknown
from tests.support.books import DAY, shown
from tests.support.loopback import Reply
from tests.support.stripe_double import faults
from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.double import ALWAYS
from tests.support.stripe_world import DECLINES, PAYS, PENDS
from tests.support.subscribing import renewals, standing, subscribe

CREATE = Request(OperationKind.CREATE, "create", "pay_1", 1000, "USD", payment_method=PAYS)
ROUTES = {
    OperationKind.CREATE: "intent.create",
    OperationKind.CHARGE: "intent.confirm",
    OperationKind.CONFIRM: "intent.retrieve",
    OperationKind.CAPTURE: "intent.capture",
    OperationKind.CANCEL: "intent.cancel",
    OperationKind.REFUND: "refund.create",
}
CHARGING = [OperationKind.CREATE, OperationKind.CHARGE]
AFTERWARDS = [OperationKind.CAPTURE, OperationKind.CANCEL, OperationKind.REFUND]


def answer(shop, kind, fault, **fields):
    """What the adapter makes of one call about an intent that exists."""
    intent = shop.stripe.intents.create({"amount": 1000, "currency": "usd", "payment_method": PAYS})
    request = replace(CREATE, kind=kind, key=intent["id"], charge_id=intent["id"], **fields)
    shop.stripe.fail(ROUTES[kind], fault)
    return shop.run(shop.provider().send(request))


def failed_attempt(code):
    """A 402 that also leaves the intent as a decline does."""

    def fault(stripe, call):
        intent = stripe.books.get("payment_intent", *call.ids)
        intent.update(status="requires_payment_method", last_payment_error={"code": code})
        return Reply(402, ApiError("No.", code, kind="card_error", payment_intent=intent).body)

    return fault


@pytest.mark.parametrize("kind", CHARGING)
@pytest.mark.parametrize("status", [400, 402])
def test_a_charge_that_the_account_cannot_make_is_an_outage(shop, kind, status):
    for code in (
        "testmode_charges_only",
        "account_invalid",
        "payment_method_unactivated",
        "capability_not_active",
        "charge_exceeds_transaction_limit",
    ):
        found = answer(shop, kind, faults.refused(code, status))

        assert (found.is_account_fault, found.rejection) == (True, "provider_unavailable")
        assert code in found.reason


def test_an_account_that_is_not_activated_is_known_without_a_code(shop):
    fault = faults.refused(None, message="Your account cannot currently make live charges.")
    found = answer(shop, OperationKind.CREATE, fault)

    assert (found.is_account_fault, found.rejection) == (True, "provider_unavailable")


def test_the_account_is_at_fault_even_if_the_intent_looks_declined(shop):
    found = answer(shop, OperationKind.CHARGE, failed_attempt("testmode_charges_only"))

    assert (found.is_account_fault, found.rejection) == (True, "provider_unavailable")


@pytest.mark.parametrize("kind", AFTERWARDS)
@pytest.mark.parametrize(("code", "status"), [("account_invalid", 400), ("resource_missing", 404)])
def test_a_later_call_keeps_stripes_code_as_its_reason(shop, kind, code, status):
    found = answer(shop, kind, faults.refused(code, status))

    assert (found.is_account_fault, found.rejection) == (True, code)


@pytest.mark.parametrize("kind", ROUTES)
@pytest.mark.parametrize(
    ("code", "status"), [(None, 401), ("api_key_expired", 401), ("account_invalid", 403)]
)
def test_a_refused_key_is_the_accounts_fault_and_is_tried_again(shop, kind, code, status):
    found = answer(shop, kind, faults.refused(code, status))

    assert (found.is_account_fault, found.rejection) == (True, None)
    assert (code or "HTTP 401") in found.reason


@pytest.mark.parametrize("kind", CHARGING)
@pytest.mark.parametrize("code", ["resource_missing", "livemode_mismatch"])
def test_an_unknown_method_is_the_accounts_fault_only_if_it_was_saved(shop, kind, code):
    away = answer(shop, kind, faults.refused(code), off_session=True)
    present = answer(shop, kind, faults.refused(code))

    assert (away.is_account_fault, away.rejection) == (True, "provider_unavailable")
    assert (present.is_account_fault, present.rejection) == (False, code)


@pytest.mark.parametrize("code", ["amount_too_small", "account_closed", "expired_card"])
def test_other_refusals_are_not_the_accounts_fault(shop, code):
    found = answer(shop, OperationKind.CHARGE, faults.refused(code), off_session=True)

    assert (found.is_account_fault, found.rejection) == (False, code)


def test_a_server_error_is_unknown_whatever_its_code(shop):
    found = answer(shop, OperationKind.CHARGE, faults.refused("account_invalid", 500))

    assert isinstance(found, Unknown)


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("intent.create", faults.refused("testmode_charges_only")),
        ("intent.create", faults.refused("resource_missing")),
        ("intent.create", faults.refused("parameter_unknown")),
        ("intent.create", faults.refused("platform_account_required")),
        ("intent.create", faults.refused("account_country_invalid_address")),
        ("intent.create", faults.refused("a_code_from_the_future")),
        ("intent.create", faults.refused(None)),
        ("intent.confirm", faults.refused("payment_method_not_available")),
        ("intent.confirm", failed_attempt("payment_method_not_available")),
        ("intent.confirm", faults.refused("payment_method_unactivated")),
        ("intent.confirm", failed_attempt("testmode_charges_only")),
    ],
)
def test_a_renewal_outlasts_the_accounts_trouble_and_is_paid_once(shop, stripe, step, fault):
    plan = subscribe(shop, PAYS, provider_customer_id="cus_Ada")
    stripe.fail(step, fault, times=ALWAYS)
    for days in (32, 2, 4, 8):
        shop.jump(days * DAY)
        shop.advance(2)
    assert renewals(shop, plan, "failure_reason") == [None, "provider_unavailable"]
    assert [case["kind"] for case in shop.items("/cases")] == ["provider_account"]

    stripe.recover()
    shop.jump(DAY)
    shop.advance(2)

    assert (standing(shop, plan, "state"), shop.taken()) == (("active",), [1500, 1500])
    assert {each["status"] for each in stripe.books.all("payment_intent")} <= {
        "succeeded",
        "canceled",
    }


def test_the_accounts_trouble_is_no_decline_when_a_look_up_finds_it(shop, stripe):
    payment = shop.pay(payment_method=PENDS)
    error = {"code": "payment_method_unactivated"}
    shop.intent(payment).update(status="requires_payment_method", last_payment_error=error)
    shop.jump(3600)

    assert shown(shop, payment, "state", "failure_reason") == ("failed", "provider_unavailable")


def limited(retry_after):
    def fault(stripe, call):
        return replace(faults.rate_limited(stripe, call), headers={"Retry-After": retry_after})

    return fault


@pytest.mark.parametrize("kind", ROUTES)
def test_a_rate_limit_asks_for_more_than_a_second(shop, kind):
    found = answer(shop, kind, faults.rate_limited)

    assert (found.rejection, found.is_account_fault) == (None, False)
    assert 1000 < found.retry_after < 2000


@pytest.mark.parametrize(
    ("header", "pause"),
    [("7", 7000), ("86400", 30_000), ("9" * 5000, 30_000)]
    + [(useless, 1100) for useless in ("0", "-5", "soon", "nan", "")],
    ids=lambda value: str(value)[:8],
)
def test_retry_after_is_honoured_within_reason(shop, header, pause):
    assert answer(shop, OperationKind.CREATE, limited(header)).retry_after == pause


def test_a_busy_object_is_no_rate_limit(shop):
    found = answer(shop, OperationKind.CHARGE, faults.lock_timeout)

    assert (found.rejection, found.retry_after) == (None, 0)
    assert "lock_timeout" in found.reason


def test_a_limited_look_up_says_so_and_the_next_read_waits(shop, stripe):
    payment = shop.pay()
    question = payment["id"], (payment["provider_charge_id"],)
    stripe.fail("refund.list", limited("5"))
    refusal, refused_at = shop.run(shop.provider().look_up(*question)), shop.loop.now()
    shop.run(shop.provider().look_up(*question))

    assert (type(refusal), refusal.retry_after) == (NotProcessed, 5000)
    assert shop.loop.now() - refused_at >= 5000


@pytest.mark.parametrize("method", [PAYS, DECLINES])
@pytest.mark.parametrize("fault", [faults.rate_limited, faults.unauthorized])
def test_a_refused_read_after_a_processed_call_is_unknown(shop, stripe, method, fault):
    def send(request):
        return shop.run(shop.provider().send(request))

    (created,) = send(replace(CREATE, payment_method=method)).observations
    charge = replace(CREATE, kind=OperationKind.CHARGE, key="charge", charge_id=created.charge_id)
    send(charge)
    stripe.fail("intent.retrieve", fault)

    assert isinstance(send(charge), Unknown)
