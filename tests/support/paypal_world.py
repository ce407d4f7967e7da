"""The whole service on a virtual clock, with the PayPal double behind real sockets."""

from tests.support.paypal_double.books import HOUR, stamp, value_of
from tests.support.paypal_double.orders import PAID, PAYS
from tests.support.provider_world import ProviderWorld

RETURN_URL = "https://shop.example/back"


class PayPalWorld(ProviderWorld):
    def __init__(self, database_url, paypal, **environ):
        self.paypal = paypal
        super().__init__(database_url, paypal, **environ)
        # The catching up that it starts with is no part of any test.
        paypal.calls.clear()
        self._opened_at = stamp(paypal.now() - 1)

    def pay(self, amount=1000, funding=PAYS, **fields):
        """With a wallet that is in PayPal's vault already."""
        fields.setdefault("payment_method", self.paypal.vault.store(funding)["id"])
        return super().pay(amount, **fields)

    def redirect(self, amount=1000, **fields):
        """A payment that waits for its payer's approval."""
        return super().pay(amount, payment_method="paypal", return_url=RETURN_URL, **fields)

    def approve(self, payment, funding=PAYS):
        return self.paypal.orders.approve(self.order_id(payment), funding)

    def order_id(self, payment):
        return self.reload(payment)["provider_charge_id"]

    def taken(self):
        """Every amount that the double has captured, in hundredths."""
        captures = self.paypal.orders.captures.values()
        return [int(100 * value_of(c["amount"])) for c in captures if c["status"] in PAID]

    def cases(self):
        return [case["kind"] for case in self.items("/cases", state="open")]

    def send_webhook(self, body, headers):
        return self.post("/webhooks/provider", body, key=None, api_key=None, headers=headers)

    def deliver(self, events=None):
        """Sends these events, or all that are new, and returns their outcomes."""
        events = self.paypal.new_events() if events is None else events
        responses = [self.send_webhook(*self.paypal.signed(event)) for event in events]
        return [response.raise_for_status().json()["outcome"] for response in responses]

    def reconcile(self):
        """Once PayPal has listed all that has happened."""
        self.jump(self.paypal.books.search_lag + HOUR / 60)
        response = self.post("/reconciliation/provider", params={"from": self._opened_at})
        assert response.is_success, response.text
        return response.json()

    def agrees_with_paypal(self, *, cases=()):
        """Reconciles, and holds our books to the double's: its balance, and no forgotten hold."""
        self.reconcile()
        assert self.cases() == list(cases)
        assert self.balances().get("provider", 0) == 100 * self.paypal.books.balance()["USD"]
        held = self.items("/payments", state="authorized")
        assert len(self.paypal.orders.holds()) == len(held)
        return True
