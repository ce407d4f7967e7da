"""The double is only evidence if it is strict. These drive it with the SDK, without payonce."""

import httpx
import pytest
import stripe as sdk

from tests.support.stripe_double import faults
from tests.support.stripe_double.books import API_VERSION, DAY
from tests.support.stripe_double.double import StripeDouble

TERMS = {"amount": 1000, "currency": "usd", "allowed_payment_method_types": ["card"]}
PAID = {**TERMS, "payment_method": "pm_card_visa", "confirm": True}


@pytest.fixture
def stripe(monkeypatch):
    monkeypatch.setattr(sdk, "enable_telemetry", False)
    with StripeDouble() as double:
        yield double


def whole_client(stripe):
    bases = dict.fromkeys(("api", "connect", "files", "meter_events"), stripe.server.url)
    options = {"stripe_version": API_VERSION, "base_addresses": bases, "max_network_retries": 0}
    return sdk.StripeClient(stripe.api_key, **options)


def client(stripe):
    return whole_client(stripe).v1


def create(stripe, params=PAID, key="key"):
    return client(stripe).payment_intents.create(params, {"idempotency_key": key})


def refusal(stripe, *arguments):
    with pytest.raises(sdk.StripeError) as caught:
        create(stripe, *arguments)
    return caught.value.http_status, caught.value.error.type


@pytest.mark.parametrize(
    ("params", "complaint"),
    [
        ({**TERMS, "payment_method_types": ["card"]}, "unknown parameter payment_method_types"),
        ({"amount": 1000}, "missing parameter currency"),
        ({**TERMS, "amount": 10.5}, "amount cannot be"),
        ({**TERMS, "capture_method": "later"}, "capture_method cannot be"),
        ({**TERMS, "automatic_payment_methods": {"on": True}}, "automatic_payment_methods.on"),
        ({**TERMS, "expand": ["latest_charges"]}, "cannot be expanded"),
    ],
)
def test_parameters_that_the_sdk_does_not_declare_are_complained_of(stripe, params, complaint):
    assert refusal(stripe, params)[0] == 400
    assert complaint in stripe.complaints.pop()


def test_a_complaint_such_as_another_version_fails_the_test():
    with pytest.raises(AssertionError, match="the version is None"), StripeDouble() as stripe:
        httpx.get(f"{stripe.server.url}/v1/balance", trust_env=False)
    assert sdk.api_version == API_VERSION


def test_a_key_replays_an_old_snapshot_refuses_other_parameters_and_expires(stripe):
    first = create(stripe, TERMS)
    stripe.intents.cancel(first.id, {})

    assert create(stripe, TERMS).to_dict() == first.to_dict()
    assert refusal(stripe, {**TERMS, "amount": 2000}) == (400, "idempotency_error")
    tomorrow = stripe.now() + DAY
    stripe.clock = lambda: tomorrow
    assert create(stripe, TERMS).id != first.id


def test_a_500_is_stored_and_a_429_or_401_is_not(stripe):
    planned = faults.rate_limited, faults.unauthorized, faults.stored_500_with_effect
    stripe.fail("intent.create", *planned)

    assert [refusal(stripe)[0] for _ in range(4)] == [429, 401, 500, 500]
    assert len(stripe.books.all("charge", captured=True)) == 1


def test_the_rate_limit_is_counted_by_the_second_and_stores_nothing(stripe):
    stripe.requests_per_second, stripe.clock = 2, lambda: 100.9
    create(stripe, key="first"), create(stripe, key="second")
    assert refusal(stripe)[0] == 429

    stripe.clock = lambda: 101.0

    assert create(stripe).status == "succeeded"
    assert len(stripe.books.all("charge")) == 3


def test_a_bank_debit_that_is_processing_cannot_be_canceled(stripe):
    terms = {"payment_method": "pm_usBankAccount_processing"}
    debit = create(stripe, PAID | terms | {"allowed_payment_method_types": ["us_bank_account"]})
    with pytest.raises(sdk.InvalidRequestError) as caught:
        client(stripe).payment_intents.cancel(debit.id)

    error = caught.value.error
    assert (caught.value.http_status, error.code) == (400, "payment_intent_unexpected_state")
    assert error.payment_intent.status == "processing"
    stripe.intents.settle(debit.id)
    assert client(stripe).payment_intents.retrieve(debit.id).status == "succeeded"


def test_the_sdk_reads_thin_events_and_fetches_their_objects(stripe):
    intent = create(stripe)
    stripe.refunds.fail(stripe.refunds.in_dashboard(intent.id, 300)["id"])
    stripe.disputes.open(intent.id)

    def parsed(event):
        body, headers = stripe.signed(event)
        return whole_client(stripe).parse_event_notification(
            body, headers["stripe-signature"], stripe.webhook_secret
        )

    assert type(parsed(stripe.ping())).LOOKUP_TYPE == "v2.core.event_destination.ping"
    for event in stripe.new_events():
        notice = parsed(stripe.thin(event))
        assert type(notice).LOOKUP_TYPE.removeprefix("v1.") == event["type"]
        assert notice.fetch_related_object().id == event["data"]["object"]["id"]


def test_a_running_key_is_a_409_until_it_ends(stripe):
    stripe.fail("intent.create", lambda *call: faults.slow(*call) and faults.bad_gateway(*call))
    with pytest.raises(sdk.APIError):
        create(stripe)

    assert refusal(stripe)[0] == 409
    stripe.catch_up()
    assert create(stripe).status == "succeeded"
    assert len(stripe.books.all("charge")) == 1


def test_an_automatic_payout_is_itemised_across_pages_and_closes(stripe):
    intents = [create(stripe, {**PAID, "amount": 9000}, f"key-{n}") for n in range(3)]
    stripe.refunds.fail(stripe.refunds.in_dashboard(intents[0].id, 300)["id"])
    stripe.disputes.move(stripe.disputes.open(intents[1].id)["id"], "won")
    payout = stripe.payouts.make()
    create(stripe)
    stripe.payouts.arrive(payout["id"])
    stripe.payouts.fail(payout["id"])

    query = {"payout": payout["id"], "limit": 3, "expand": ["data.source"]}
    lines = list(client(stripe).balance_transactions.list(query).auto_paging_iter())

    kinds = [line.source.object for line in lines]
    assert kinds == ["payout", *["dispute"] * 2, *["refund"] * 2, *["charge"] * 3]
    assert sum(line.net for line in lines[1:]) == payout["amount"] == 3 * (9000 - 291) - 1500
    for each in [*stripe.books.objects.values(), *stripe.books.events, stripe.books.account]:
        declared = getattr(sdk, each["object"].title().replace("_", "")).__annotations__
        assert each.keys() <= declared.keys()
