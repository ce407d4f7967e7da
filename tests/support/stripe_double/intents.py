"""PaymentIntents and their charges."""

import re
import secrets
from copy import deepcopy

from tests.support.stripe_double.books import DAY, ApiError
from tests.support.stripe_double.methods import CHALLENGES, PAYS, PENDS, REDIRECTS, Methods

HOLD_LIFETIME = 7 * DAY
CARD_DIGITS, AMEX_DIGITS = 12, 9
OTHER_METHODS_DIGITS = {"idr": 12, "cop": 10, "inr": 9}  # 8 in any other currency
# The account settles in USD, so a charge must convert to 0.50 USD. Other currencies count as par.
SMALLEST_AMOUNTS = {"gbp": 40, "jpy": 75, "cny": 360, "twd": 1600, "krw": 700, "idr": 820_000}
# What an amount must be a multiple of.
STEPS = {"isk": 100, "ugx": 100} | dict.fromkeys(("bhd", "jod", "kwd", "omr", "tnd"), 10)

# Any other outcome is a decline code.
TEST_METHODS = {
    "pm_card_visa": PAYS,
    "pm_card_mastercard": PAYS,
    "pm_card_amex": PAYS,
    "pm_card_threeDSecure2Required": CHALLENGES,
    "pm_card_authenticationRequired": CHALLENGES,
    "pm_usBankAccount_processing": PENDS,
    "pm_paypal": REDIRECTS,  # once it is saved, it pays off session without a redirect
    "pm_card_chargeDeclined": "generic_decline",
    "pm_card_visa_chargeDeclined": "generic_decline",
    "pm_card_chargeCustomerFail": "generic_decline",
    "pm_card_chargeDeclinedInsufficientFunds": "insufficient_funds",
    "pm_card_visa_chargeDeclinedInsufficientFunds": "insufficient_funds",
}
CONFIRMABLE = ("requires_payment_method", "requires_confirmation", "requires_action")
ONLY_WITH_CONFIRM = {"return_url", "off_session", "error_on_requires_action", "mandate"}


def check_amount(amount, currency):
    if amount < 1 or amount % STEPS.get(currency, 1):
        raise ApiError(f"Invalid amount for {currency}.", "parameter_invalid_integer")


def check_metadata(metadata):
    """A square bracket in a key never gets here: it makes the form unreadable."""
    if len(metadata) > 50:
        raise ApiError("Metadata can have up to 50 keys.", param="metadata")
    if any(len(key) > 40 or len(value) > 500 for key, value in metadata.items()):
        raise ApiError("A key can have 40 characters, and a value 500.", param="metadata")


def _check_description(description):
    if not description.strip():
        kind = "blank" if description else "empty"
        raise ApiError("No text was given.", f"parameter_invalid_string_{kind}")
    if len(description) > 1000:
        raise ApiError("The description can have 1000 characters.", param="description")


def _most_digits(method, currency):
    if method is None or method.startswith("pm_card"):
        return AMEX_DIGITS if method == "pm_card_amex" else CARD_DIGITS
    return OTHER_METHODS_DIGITS.get(currency, 8)


class Intents:
    def __init__(self, books):
        self._books = books
        self.methods = dict(TEST_METHODS)  # add to it, or change it, for a saved method
        self.owners = {}  # the Customer to whom each saved method is attached
        self.advice = {}  # by decline code: the further fields of its error
        self.saved = Methods(books, self)
        self.fees_are_late = False
        self.search_lag = 3600
        self._authenticated = set()
        self._needing_return_url = set()

    def create(self, params):
        amount, currency = params["amount"], params["currency"].lower()
        check_amount(amount, currency)
        check_metadata(params.get("metadata", {}))
        if "description" in params:
            _check_description(params["description"])
        digits = _most_digits(params.get("payment_method"), currency)
        smallest = SMALLEST_AMOUNTS.get(currency, 50)
        if not smallest <= amount < 10**digits:
            size = "small" if amount < smallest else "large"
            raise ApiError(f"The amount is too {size}.", f"amount_too_{size}", param="amount")
        if not params.get("confirm") and (early := ONLY_WITH_CONFIRM & params.keys()):
            raise ApiError(f"{min(early)} needs confirm=true.", param=min(early))
        method = self._known(params.get("payment_method"))
        # Unless told otherwise, Stripe offers the Dashboard's methods, and some of those redirect.
        redirects = params.get("automatic_payment_methods", {}).get("allow_redirects") != "never"
        if self.methods.get(method) == REDIRECTS and not redirects:
            message = "This type of PaymentMethod is not allowed for this PaymentIntent."
            raise ApiError(message, "payment_intent_incompatible_payment_method")
        intent = self._books.add(
            "payment_intent",
            amount=amount,
            amount_capturable=0,
            amount_received=0,
            currency=currency,
            status="requires_confirmation" if method else "requires_payment_method",
            payment_method=method,
            payment_method_types=params.get("allowed_payment_method_types", ["card"]),
            capture_method=params.get("capture_method", "automatic_async"),
            confirmation_method=params.get("confirmation_method", "automatic"),
            metadata=params.get("metadata", {}),
            **{
                name: params.get(name) for name in ("customer", "description", "setup_future_usage")
            },
            **dict.fromkeys(("latest_charge", "last_payment_error", "next_action")),
            **dict.fromkeys(("canceled_at", "cancellation_reason")),
        )
        intent["client_secret"] = f"{intent['id']}_secret_{secrets.token_hex(12)}"
        if redirects and "allowed_payment_method_types" not in params:
            self._needing_return_url.add(intent["id"])
        self._books.announce("payment_intent.created", intent)
        return self.confirm(intent["id"], params) if params.get("confirm") else intent

    def confirm(self, intent_id, params):
        intent = self._in_state(intent_id, *CONFIRMABLE)
        method = self._known(params.get("payment_method")) or intent["payment_method"]
        if token := params.get("confirmation_token"):
            method, return_url = self.saved.redeem(token, intent["setup_future_usage"])
            params = {"return_url": return_url, **params} if return_url else params
        if method is None:
            raise self._unexpected(intent, "it is missing a payment method")
        if self.owners.get(method, intent["customer"]) != intent["customer"]:
            raise ApiError("The method belongs to a Customer; name it.", param="payment_method")
        is_attended = not params.get("off_session")
        is_back = intent_id in self._authenticated and "payment_method" not in params
        if intent_id in self._needing_return_url and is_attended and "return_url" not in params:
            raise ApiError("Some methods redirect, so give a return_url.", param="return_url")
        intent.update(payment_method=method, last_payment_error=None, next_action=None)
        self._authenticated.discard(intent_id)
        outcome = PAYS if is_back else self.methods[method]
        if outcome == REDIRECTS:
            outcome = CHALLENGES if is_attended else PAYS
        if outcome == CHALLENGES and is_attended and not params.get("error_on_requires_action"):
            return self._challenge(intent, params.get("return_url"))
        self._attempt(intent, "authentication_required" if outcome == CHALLENGES else outcome)
        if error := intent["last_payment_error"]:
            members = {name: error[name] for name in ("message", "code", "decline_code", "charge")}
            shown = deepcopy(intent)
            raise ApiError(status=402, kind="card_error", payment_intent=shown, **members)
        return intent

    def capture(self, intent_id, params):
        intent = self._in_state(intent_id, "requires_capture")
        amount = params.get("amount_to_capture", intent["amount"])
        check_amount(amount, intent["currency"])
        if amount > intent["amount_capturable"]:
            raise ApiError("That is more than can be captured.", "amount_too_large")
        intent["metadata"] = intent["metadata"] | params.get("metadata", {})
        self._take(intent, amount, "charge.captured")
        return intent

    def cancel(self, intent_id, params):
        """A bank debit that is `processing` has gone to the bank, and is refused."""
        intent = self._in_state(intent_id, *CONFIRMABLE, "requires_capture")
        intent.update(last_payment_error=None, next_action=None, amount_capturable=0)
        intent["canceled_at"] = self._books.clock()
        intent["cancellation_reason"] = params.get("cancellation_reason")
        return self._become(intent, "canceled", "canceled")

    def search(self, params):
        terms = re.fullmatch(r"""metadata\[(['"])(.+)\1\]:(['"])(.*)\3""", params["query"])
        if terms is None or "page" in params:
            raise NotImplementedError(f"searching with {params}")
        indexed_until = self._books.clock() - self.search_lag
        found = [
            intent
            for intent in self._books.all("payment_intent")
            if intent["metadata"].get(terms[2]) == terms[4] and intent["created"] <= indexed_until
        ]
        page = self._books.page(found, params, "/v1/payment_intents/search")
        return page | {"object": "search_result", "next_page": "2" if page["has_more"] else None}

    def authenticate(self, intent_id, *, passed=True):
        """The customer finishes 3-D Secure."""
        intent = self._in_state(intent_id, "requires_action")
        intent["next_action"] = None
        if not passed:
            code = "payment_intent_authentication_failure"
            self._decline(intent, type="invalid_request_error", code=code)
        elif intent["confirmation_method"] == "manual":
            self._authenticated.add(intent_id)
            intent["status"] = "requires_confirmation"
        else:
            self._attempt(intent, PAYS)

    def settle(self, intent_id, outcome=PAYS):
        """The bank answers for an intent that is processing."""
        self._conclude(self._in_state(intent_id, "processing"), outcome)

    def post_fee(self, intent_id):
        """Makes the balance transaction, which `fees_are_late` holds back."""
        charge = self._charge_of(self._books.get("payment_intent", intent_id))
        amount = charge["amount_captured"]
        fee = amount * 29 // 1000 + 30
        fee -= fee % STEPS.get(charge["currency"], 1)
        moved = self._books.move(charge, "charge", "charge", amount, fee)
        charge["balance_transaction"] = moved["id"]
        if self.fees_are_late:
            self._books.announce("charge.updated", charge)

    def lapse_holds(self):
        for intent in self._books.all("payment_intent", status="requires_capture"):
            if self._books.clock() >= intent["created"] + HOLD_LIFETIME:
                self._books.announce("charge.expired", self._charge_of(intent))
                self.cancel(intent["id"], {"cancellation_reason": "expired"})

    def _challenge(self, intent, return_url):
        if return_url:
            query = f"payment_intent_client_secret={intent['client_secret']}"
            kind = "redirect_to_url"
            details = {"url": f"https://bank.invalid/3ds?{query}", "return_url": return_url}
        else:
            kind, details = "use_stripe_sdk", {"type": "stripe_3ds2_fingerprint"}
        intent["next_action"] = {"type": kind, kind: details}
        return self._become(intent, "requires_action", "requires_action")

    def _attempt(self, intent, outcome):
        shared = ("amount", "currency", "metadata", "customer", "description", "payment_method")
        charge = self._books.add(
            "charge",
            payment_intent=intent["id"],
            status="pending",
            payment_method_details=self.saved.describe(intent["payment_method"]),
            **{name: deepcopy(intent[name]) for name in shared},
            **dict.fromkeys(("amount_captured", "amount_refunded"), 0),
            **dict.fromkeys(("paid", "captured", "refunded", "disputed"), False),
            **dict.fromkeys(("balance_transaction", "failure_code", "failure_message")),
        )
        intent["latest_charge"] = charge["id"]
        self._conclude(intent, outcome)

    def _conclude(self, intent, outcome):
        charge = self._charge_of(intent)
        if outcome == PAYS and intent["setup_future_usage"] and intent["customer"]:
            saved = self.saved.attach(intent["payment_method"], intent["customer"])
            intent["payment_method"] = charge["payment_method"] = saved
        if outcome == PENDS:
            self._books.announce("charge.pending", charge)
            self._become(intent, "processing", "processing")
        elif outcome != PAYS:
            code = outcome if outcome == "authentication_required" else "card_declined"
            charge.update(status="failed", failure_code=code, failure_message="Declined.")
            self._books.announce("charge.failed", charge)
            error = {"code": code, "decline_code": outcome, **self.advice.get(outcome, {})}
            self._decline(intent, type="card_error", charge=charge["id"], **error)
        elif intent["capture_method"] == "manual":
            charge.update(status="succeeded", paid=True)
            self._books.announce("charge.succeeded", charge)
            intent["amount_capturable"] = intent["amount"]
            self._become(intent, "requires_capture", "amount_capturable_updated")
        else:
            self._take(intent, intent["amount"], "charge.succeeded")

    def _take(self, intent, amount, event_type):
        charge = self._charge_of(intent)
        charge.update(status="succeeded", paid=True, captured=True, amount_captured=amount)
        if not self.fees_are_late:
            self.post_fee(intent["id"])
        self._books.announce(event_type, charge)
        intent.update(amount_received=amount, amount_capturable=0)
        self._become(intent, "succeeded", "succeeded")

    def _decline(self, intent, **error):
        method = intent["payment_method"]
        error["payment_method"] = {"id": method, **self.saved.describe(method)}
        intent.update(payment_method=None, last_payment_error={"message": "Declined.", **error})
        self._become(intent, "requires_payment_method", "payment_failed")

    def _become(self, intent, status, event_name):
        intent["status"] = status
        self._books.announce(f"payment_intent.{event_name}", intent)
        return intent

    def _charge_of(self, intent):
        return self._books.get("charge", intent["latest_charge"])

    def _known(self, method):
        if method is not None and method not in self.methods:
            message = f"No such PaymentMethod: '{method}'"
            raise ApiError(message, "resource_missing", param="payment_method")
        return method

    def _in_state(self, intent_id, *statuses):
        intent = self._books.get("payment_intent", intent_id)
        if intent["status"] not in statuses:
            raise self._unexpected(intent, f"it has a status of {intent['status']}")
        return intent

    def _unexpected(self, intent, why):
        message = f"This cannot be done to this PaymentIntent because {why}."
        return ApiError(message, "payment_intent_unexpected_state", payment_intent=deepcopy(intent))
