"""Customers, ConfirmationTokens, SetupIntents, and the PaymentMethods that they make."""

import secrets
from copy import deepcopy

from tests.support.stripe_double.books import ApiError

TOKEN_LIFETIME = 12 * 3600
PAYS, CHALLENGES, PENDS, REDIRECTS = "pays", "challenges", "pends", "redirects"


def described(test_method):
    """A test method as a PaymentMethod and a charge both describe it."""
    if test_method.startswith("pm_usBankAccount"):
        return {"type": "us_bank_account", "us_bank_account": {"last4": "6789"}}
    if test_method == "pm_paypal":
        return {"type": "paypal", "paypal": {"payer_email": None}}
    cards = {"pm_card_mastercard": ("mastercard", "4444"), "pm_card_amex": ("amex", "8431")}
    brand, last4 = cards.get(test_method, ("visa", "4242"))
    card = {"brand": brand, "last4": last4, "exp_month": 12, "exp_year": 2034}
    return {"type": "card", "card": card}


class Methods:
    def __init__(self, books, intents):
        self._books, self._intents = books, intents
        self._tokens = {}

    def create_customer(self, params):
        return self._books.add("customer", metadata=params.get("metadata", {}))

    def new_token(self, test_method, *, setup_future_usage=None, return_url=None):
        """What Stripe.js does with the details that a customer has typed."""
        token = self._books.new_id("ctoken").replace("_0", "_x")
        expires_at = self._books.clock() + TOKEN_LIFETIME
        self._tokens[token] = test_method, setup_future_usage, return_url, expires_at
        return token

    def redeem(self, token, future_usage):
        """A token serves one intent. Returns its new PaymentMethod's id, and its return URL."""
        if token not in self._tokens or self._tokens[token][3] <= self._books.clock():
            message = f"No such ConfirmationToken: '{token}'"
            raise ApiError(message, "resource_missing", param="confirmation_token")
        if self._tokens[token][1] != future_usage:
            raise ApiError("The token's setup_future_usage does not match the intent's.")
        test_method, _, return_url, _ = self._tokens.pop(token)
        return self._copy_of(test_method), return_url

    def describe(self, method_id):
        made = self._books.objects.get(method_id)
        return (
            {"type": made["type"], made["type"]: made[made["type"]]}
            if made
            else described(method_id)
        )

    def attach(self, method_id, customer):
        """Stripe makes a real PaymentMethod from a test method's name. Returns its id."""
        if method_id not in self._books.objects:
            method_id = self._copy_of(method_id)
        self._books.objects[method_id]["customer"] = self._intents.owners[method_id] = customer
        return method_id

    def detach(self, method_id):
        method = self._books.get("payment_method", method_id)
        if method["customer"] is None:
            raise ApiError("The payment method is not attached to a customer.")
        method["customer"] = None
        # It can never be used again.
        del self._intents.methods[method_id], self._intents.owners[method_id]
        return method

    def set_up(self, params):
        customer = self._books.get("customer", params["customer"])["id"]
        if not params.get("confirm"):
            raise NotImplementedError("a SetupIntent that is confirmed later")
        method, return_url = params.get("payment_method"), None
        if token := params.get("confirmation_token"):
            method, return_url = self.redeem(token, "off_session")
        elif method not in self._intents.methods:
            raise ApiError(f"No such PaymentMethod: '{method}'", "resource_missing")
        elif method not in self._books.objects:
            method = self._copy_of(method)
        redirects = params.get("automatic_payment_methods", {}).get("allow_redirects") != "never"
        if redirects and not params.get("return_url", return_url):
            raise ApiError("Some methods redirect, so give a return_url.", param="return_url")
        setup = self._books.add(
            "setup_intent",
            customer=customer,
            payment_method=method,
            usage=params.get("usage", "off_session"),
            metadata=params.get("metadata", {}),
            **dict.fromkeys(("next_action", "last_setup_error", "latest_attempt")),
        )
        setup["client_secret"] = f"{setup['id']}_secret_{secrets.token_hex(12)}"
        outcome = self._intents.methods[method]
        if outcome in (CHALLENGES, REDIRECTS):
            setup.update(status="requires_action", next_action={"type": "use_stripe_sdk"})
        elif outcome == PENDS:
            setup["status"] = "processing"
        elif outcome == PAYS:
            self.finish_setup(setup["id"])
        else:
            error = {"code": "card_declined", "decline_code": outcome}
            self._refuse(setup, **error)
            shown = deepcopy(setup)
            raise ApiError("Declined.", status=402, kind="card_error", setup_intent=shown, **error)
        return setup

    def finish_setup(self, setup_id, *, passed=True):
        """The customer finishes 3-D Secure, or the bank answers."""
        setup = self._books.get("setup_intent", setup_id)
        if passed:
            self.attach(setup["payment_method"], setup["customer"])
            setup.update(status="succeeded", next_action=None)
        else:
            self._refuse(setup, code="setup_intent_authentication_failure")

    def _refuse(self, setup, **error):
        setup.update(status="requires_payment_method", last_setup_error=error)
        setup.update(payment_method=None, next_action=None)

    def _copy_of(self, test_method):
        method = self._books.add("payment_method", customer=None, **described(test_method))
        self._intents.methods[method["id"]] = self._intents.methods[test_method]
        return method["id"]
