"""A charge that only a provider's file shows must reach support and operators."""

import re

import pytest

from tests.support.books import on_charge, refund
from tests.support.console import signed_in
from tests.support.settlements import accept, capture, counts, itemized, line, upload


def plain(*charges):
    rows = [f"{charge},{payment['id']},1000,USD,captured" for charge, payment in charges]
    return "\n".join(["charge_id,payment_id,amount,currency,status", *rows]).encode()


def unexplained(world):
    return float(
        re.search(r"payonce_unexplained_charges\{.*\} (.*)", world.get("/metrics").text)[1]
    )


@pytest.mark.each_database
@pytest.mark.parametrize("kind", ["duplicate", "id_mismatch"])
def test_a_second_charge_is_told_to_support_and_counted(world, kind):
    payment = world.pay(customer_id="cus_1")
    first = [(payment["provider_charge_id"], payment)] if kind == "duplicate" else []
    assert counts(upload(world, plain(*first, ("ch_second", payment))))[kind] == 1
    page = signed_in(world, "support").read("/customer", id="cus_1")
    assert "charged once, for $10.00, but the provider reports 1 other charge." in page
    assert unexplained(world) == 1
    assert payment["id"] in signed_in(world).read("/search", q="ch_second")


@pytest.mark.each_database
def test_the_providers_id_for_a_refund_or_dispute_finds_its_payment(world):
    payment, person = world.pay(), signed_in(world)
    refunded = refund(world, payment, 100).json()
    on_charge(world, payment, "dispute")
    (dispute,) = world.items("/disputes")
    for theirs in (refunded["provider_refund_id"], dispute["provider_dispute_id"]):
        assert person.get("/search", q=theirs).url.path == f"/console/payments/{payment['id']}"


def test_a_charge_for_a_failed_payment_is_told_to_support(world):
    declined = world.pay(1002, customer_id="cus_1")
    upload(world, plain((declined["provider_charge_id"] or "ch_late", declined)))
    page = signed_in(world).read("/customer", id="cus_1")
    assert "has no confirmed charge, but the provider reports 1 other charge." in page
    assert unexplained(world) == 1


def test_a_repeated_row_is_no_second_charge(world):
    payment = world.pay(customer_id="cus_1")
    upload(world, plain(*[(payment["provider_charge_id"], payment)] * 2))
    assert "charged once, for $10.00." in signed_in(world).read("/customer", id="cus_1")


def test_only_open_cases_about_charges_are_counted(world):
    strays = line("charge", 700, charge="pi_stray"), line("refund", -5, source="re_stray")
    charge, _ = accept(world, itemized(world, *strays))["exceptions"]
    assert unexplained(world) == 1
    world.post(f"/cases/{charge['case_id']}/resolve", {"name": "Finance", "note": "Refunded."})
    assert unexplained(world) == 0


def test_a_case_says_what_happened_in_plain_sentences(world):
    twice, short, absent = world.pay(), world.pay(), world.pay()
    upload(world, itemized(world, capture(short) | {"gross": 999}, capture(twice)))
    upload(world, plain((twice["provider_charge_id"], twice), ("ch_second", twice)))
    assert {case["summary"].partition(" Found ")[0] for case in world.items("/cases")} == {
        f"The provider lists a charge of 9.99 USD ({short['provider_charge_id']}), "
        f"but payment {short['id']} has 10.00 USD.",
        f"No file from the provider lists the charge of 10.00 USD for payment {absent['id']}.",
        "The customer may have paid twice. The provider lists a charge of 10.00 USD (ch_second) "
        f"for payment {twice['id']}, which already has charge {twice['provider_charge_id']}.",
    }
