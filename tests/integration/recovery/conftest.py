"""A shop at each provider, behind one face. Whatever a test did, the audit must find nothing."""

import pytest

from tests.support.books import audit, on_charge
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import StripeWorld
from tests.support.world import World


class SandboxShop(World):
    method = "pm_sandbox_normal"
    declining_method = "pm_sandbox_decline"
    saved_method = {"payment_method": method}  # noqa: RUF012

    def taken(self):
        charges = reversed(self.items("/sandbox/charges"))
        return [charge["amount_captured"] for charge in charges if charge["amount_captured"]]

    def given_back(self):
        return sum(charge["amount_refunded"] for charge in self.items("/sandbox/charges"))

    def refund_in_dashboard(self, payment, amount):
        on_charge(self, payment, "refund", amount=amount)

    def open_dispute(self, payment):
        on_charge(self, payment, "dispute")


class StripeShop(StripeWorld):
    method = "pm_card_visa"
    declining_method = "pm_card_visa_chargeDeclinedInsufficientFunds"
    saved_method = {"payment_method": method, "provider_customer_id": "cus_ada"}  # noqa: RUF012

    def given_back(self):
        return sum(refund["amount"] for refund in self.stripe.books.all("refund"))

    def refund_in_dashboard(self, payment, amount):
        self.stripe.refunds.in_dashboard(payment["provider_charge_id"], amount)

    def open_dispute(self, payment):
        self.stripe.disputes.open(payment["provider_charge_id"])


@pytest.fixture
def stripe():
    with StripeDouble() as double:
        yield double


def _opened(request, tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    # Idle polls are most of what virtual time costs.
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 0.5)
    url = f"sqlite:///{tmp_path}/payonce.db"
    if provider == "stripe":
        world = StripeShop(url, request.getfixturevalue("stripe"))
    else:
        world = SandboxShop(url, sandbox_webhooks="off")
    try:
        yield world
        assert audit(world)[0] == []
    finally:
        world.close()


@pytest.fixture(params=["sandbox", "stripe"])
def shop(request, tmp_path, monkeypatch):
    yield from _opened(request, tmp_path, monkeypatch, request.param)


@pytest.fixture
def stripe_shop(request, tmp_path, monkeypatch, stripe):
    yield from _opened(request, tmp_path, monkeypatch, "stripe")


@pytest.fixture
def sandbox_shop(request, tmp_path, monkeypatch):
    yield from _opened(request, tmp_path, monkeypatch, "sandbox")
