"""The whole service on a virtual clock, with the Stripe double behind real sockets."""

from tests.support.provider_world import ProviderWorld

PAYS = "pm_card_visa"
DECLINES = "pm_card_visa_chargeDeclinedInsufficientFunds"
CHALLENGES = "pm_card_threeDSecure2Required"
PENDS = "pm_usBankAccount_processing"
REDIRECTS = "pm_paypal"


class StripeWorld(ProviderWorld):
    def __init__(self, database_url, stripe, **environ):
        self.stripe = stripe
        super().__init__(database_url, stripe, **environ)
        # The catching up that it starts with is no part of any test.
        stripe.calls.clear()

    def pay(self, amount=1000, payment_method=PAYS, **fields):
        return super().pay(amount, payment_method=payment_method, **fields)

    def intent(self, payment):
        """The double's own object."""
        return self.stripe.books.get("payment_intent", self.reload(payment)["provider_charge_id"])

    def taken(self):
        """Every amount that the double has captured."""
        charges = self.stripe.books.all("charge", captured=True)
        return [charge["amount_captured"] for charge in charges]

    def cases(self):
        return [case["kind"] for case in self.items("/cases")]

    def begin_webhook(self, event, **signing):
        body, headers = self.stripe.signed(event, **signing)
        return self.begin(
            "POST", "/webhooks/provider", body, key=None, api_key=None, headers=headers
        )

    def deliver(self, events=None):
        """Sends these events, or all that are new, and returns their outcomes."""
        events = self.stripe.new_events() if events is None else events
        responses = [self.run(self.begin_webhook(event)) for event in events]
        return [response.raise_for_status().json()["outcome"] for response in responses]
