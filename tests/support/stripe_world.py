"""The whole service on a virtual clock, with the Stripe double behind real sockets."""

import select
import socket
import time

from payonce.demo.server import TIMEOUT_SECONDS
from tests.support.world import World

PAYS = "pm_card_visa"
DECLINES = "pm_card_visa_chargeDeclinedInsufficientFunds"
CHALLENGES = "pm_card_threeDSecure2Required"
PENDS = "pm_usBankAccount_processing"
REDIRECTS = "pm_paypal"


def wait_for_sockets(loop, kept_waiting):
    """Stops the loop's clock while an answer is on its way, but not for one that never will be."""
    selector, own_pipe = loop._selector, loop._ssock.fileno()
    let_time_pass = selector.select

    def is_expecting(descriptor):
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            return duplicate.getsockname() not in kept_waiting

    def wait(timeout=None):
        give_up_at = time.monotonic() + TIMEOUT_SECONDS
        while descriptors := set(selector.get_map()) - {own_pipe}:
            readers, writers = descriptors & selector._readers, descriptors & selector._writers
            is_waiting = timeout != 0 and any(map(is_expecting, descriptors))
            readable, writable, _ = select.select(readers, writers, [], 0.002 * is_waiting)
            if ready := {*readable, *writable}:
                return [(key, key.events) for key in map(selector.get_key, ready)]
            if not is_waiting:
                break
            assert time.monotonic() < give_up_at, "a socket is waiting for nobody"
        return let_time_pass(timeout)

    selector.select = wait


class StripeWorld(World):
    """Webhooks arrive only when `deliver` is called."""

    def __init__(self, database_url, stripe, **environ):
        self.stripe = stripe
        super().__init__(database_url, **{**stripe.settings, "provider_timeout": 2, **environ})
        # The catching up that it starts with is no part of any test.
        self.advance(0.01)
        stripe.calls.clear()

    def new_loop(self):
        loop = super().new_loop()
        self.stripe.clock = lambda: loop.now() / 1000
        wait_for_sockets(loop, self.stripe.server.kept_waiting)
        return loop

    def pay(self, amount=1000, payment_method=PAYS, **fields):
        return super().pay(amount, payment_method=payment_method, **fields)

    def act(self, payment, verb, body=None):
        response = self.post(f"/payments/{payment['id']}/{verb}", body)
        assert response.status_code == 200, response.text
        return response.json()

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
