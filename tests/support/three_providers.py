"""The whole service on a virtual clock, with an account at each of the three doubles."""

from collections import defaultdict
from contextlib import ExitStack, contextmanager

from tests.support.accounts import config_with
from tests.support.adyen_double.double import AdyenDouble
from tests.support.paypal_double.books import value_of
from tests.support.paypal_double.double import PayPalDouble
from tests.support.paypal_double.orders import PAID
from tests.support.provider_world import wait_for_sockets
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import PAYS
from tests.support.world import World

STRIPE, ADYEN, PAYPAL = "default", "adyen", "paypal"
WEBHOOKS = {
    STRIPE: "/webhooks/provider",
    ADYEN: "/webhooks/provider/default/adyen",
    PAYPAL: "/webhooks/provider/default/paypal",
}


class Providers:
    """The doubles, by the names of their accounts, and what their own books say."""

    def __init__(self, stripe, adyen, paypal):
        self.stripe, self.adyen, self.paypal = stripe, adyen, paypal
        self.at = {STRIPE: stripe, ADYEN: adyen, PAYPAL: paypal}

    def settings(self, folder):
        quick = {"provider_timeout": 2}
        further = {name: self.at[name].settings | quick for name in (ADYEN, PAYPAL)}
        return self.stripe.settings | quick | {"config": config_with(folder, **further)}

    def way(self, account):
        """One that pays."""
        if account == PAYPAL:
            method = self.paypal.vault.store()["id"]
        else:
            method = self.adyen.drop_in() if account == ADYEN else PAYS
        return {"provider_account": account, "payment_method": method}

    def new_webhooks(self):
        """Each as its path, body and headers."""
        for item in self.adyen.new_items():
            yield WEBHOOKS[ADYEN], self.adyen.signed(item), {}
        for name in (STRIPE, PAYPAL):
            for event in self.at[name].new_events():
                yield WEBHOOKS[name], *self.at[name].signed(event)

    def recover(self):
        """The faults end, and late requests arrive."""
        for double in self.at.values():
            double.recover()
            double.catch_up()

    def taken(self):
        """By payment, each capture's account and amount."""
        found = defaultdict(list)
        for intent in self.stripe.books.all("payment_intent", status="succeeded"):
            payment_id = intent["metadata"]["payonce_payment_id"]
            found[payment_id].append((STRIPE, intent["amount_received"]))
        for each in self.adyen.books.payments.values():
            if each.captured:
                found[each.request["reference"].partition(".")[0]].append((ADYEN, each.captured))
        for each in self.paypal.orders.captures.values():
            if each["status"] in PAID:
                found[each["invoice_id"]].append((PAYPAL, int(100 * value_of(each["amount"]))))
        return found

    def holds(self):
        at_stripe = self.stripe.books.all("payment_intent", status="requires_capture")
        return [*at_stripe, *self.adyen.books.held(), *self.paypal.orders.holds()]

    def __contains__(self, client_address):
        """Whether any of them keeps that client waiting."""
        return any(client_address in each.server.kept_waiting for each in self.at.values())


@contextmanager
def three_providers():
    with ExitStack() as stack:
        kinds = StripeDouble, AdyenDouble, PayPalDouble
        yield Providers(*(stack.enter_context(kind()) for kind in kinds))


class ThreeProviderWorld(World):
    """Webhooks arrive only when `deliver` is called."""

    def __init__(self, folder, providers, **environ):
        self.providers = providers
        super().__init__(f"sqlite:///{folder}/payonce.db", **providers.settings(folder) | environ)
        self.advance(0.01)

    def new_loop(self):
        loop = super().new_loop()
        for double in self.providers.at.values():
            double.clock = lambda: loop.now() / 1000
        wait_for_sockets(loop, self.providers)
        return loop

    def pay_by(self, first, *fallbacks, **fields):
        ways = [self.providers.way(name) for name in fallbacks]
        return self.pay(**self.providers.way(first) | {"fallbacks": ways} | fields)

    def deliver(self):
        """All that are new, and all that they lead to."""
        while webhooks := list(self.providers.new_webhooks()):
            for path, body, headers in webhooks:
                self.post(path, body, key=None, api_key=None, headers=headers).raise_for_status()
            self.advance(0.01)
