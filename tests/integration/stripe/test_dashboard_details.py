"""What Stripe is told about a payment, for its Dashboard and reports."""

import pytest

from tests.support.stripe_world import PAYS
from tests.support.subscribing import subscribe

DETAILS = {"description": "Two mugs for Ada", "metadata": {"email": "ada@shop.invalid"}}

with_details = pytest.mark.parametrize("shop_settings", [{"stripe_send_details": "on"}])


def sent(shop, **fields):
    """The description, and the metadata beyond payonce's ids, of a charge that succeeded."""
    payment = shop.pay(**fields)
    assert payment["state"] == "succeeded"
    assert {name: payment[name] for name in fields} == fields
    charge = shop.stripe.books.get("charge", shop.intent(payment)["latest_charge"])
    metadata = dict(charge["metadata"])
    assert metadata.pop("payonce_merchant_id") == "default"
    assert metadata.pop("payonce_payment_id") == payment["id"]
    assert metadata.pop("payonce_origin").startswith(metadata.pop("payonce_install"))
    return charge["description"], metadata


def test_by_default_only_the_reference_is_sent(shop):
    assert sent(shop, reference="A-17", **DETAILS) == ("A-17", {"payonce_reference": "A-17"})
    assert sent(shop, **DETAILS) == (None, {})


def test_a_renewals_reference_is_kept_off_the_customers_receipt(shop, stripe):
    subscribe(shop, PAYS, provider_customer_id="cus_Ada")
    (intent,), (payment,) = stripe.books.all("payment_intent"), shop.items("/payments")

    assert intent["metadata"]["payonce_reference"] == payment["reference"]
    assert intent["description"] is None


@with_details
def test_the_setting_also_sends_the_description_and_metadata(shop):
    metadata = {"payonce_reference": "A-17", "email": "ada@shop.invalid"}

    assert sent(shop, reference="A-17", **DETAILS) == ("Two mugs for Ada", metadata)
    assert sent(shop, reference="A-18", description="")[0] == "A-18"


@with_details
@pytest.mark.parametrize(
    "key",
    ["payonce_payment_id", "payonce_refund_id", "payonce_reference", " PayOnce_merchant_id"],
)
def test_metadata_cannot_pass_for_payonces_own(shop, key):
    assert sent(shop, metadata={key: "forged", "size": "M"}) == (None, {"size": "M"})


@with_details
def test_square_brackets_in_a_key_become_round_ones(shop):
    metadata = {"items[0]": "a[1]&b=é", "x][payonce_payment_id": "forged", "]": "c"}
    expected = {"items(0)": "a[1]&b=é", "x)(payonce_payment_id": "forged", ")": "c"}

    assert sent(shop, metadata=metadata)[1] == expected


@with_details
@pytest.mark.parametrize("keys", [("a(0)", "a[0]"), ("a[0]", "a(0)")])
def test_a_changed_key_does_not_displace_one_that_was_written_so(shop, keys):
    assert sent(shop, metadata={key: key for key in keys})[1] == {"a(0)": "a(0)"}


@with_details
def test_the_largest_payment_that_payonce_accepts_fits(shop):
    metadata = {f"{n:02}".ljust(40, "é"): "ü" * 500 for n in range(50)}
    reference = "r" * 255
    description, kept = sent(shop, reference=reference, description="é" * 2000, metadata=metadata)

    assert description == "é" * 999 + "…"
    assert kept == {"payonce_reference": reference} | dict(list(metadata.items())[:45])


@with_details
def test_blank_text_is_left_out(shop):
    blanks = {"empty": "", "blank": " \n", " ": "no key"}

    assert sent(shop, reference=" ", description="\n", metadata=blanks) == (None, {})


def test_a_reference_that_could_be_a_card_number_is_not_sent(shop):
    payment = shop.pay(reference="4242424242424242")

    assert payment["state"] == "succeeded"
    assert "4242424242424242" not in str(shop.intent(payment))
