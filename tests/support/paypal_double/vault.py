"""Setup tokens, which a payer approves, and the payment tokens that they are exchanged for."""

from tests.support.paypal_double.books import DAY, ApiError, found, link, new_id
from tests.support.paypal_double.orders import PAYS

SETUP_LIFETIME = 3 * DAY


class Vault:
    def __init__(self, books):
        self._books = books
        self.setups, self.tokens, self.funding = {}, {}, {}
        self._requests, self._made_at = {}, {}
        # Whether an order that saves its wallet answers APPROVED, and gets its token later.
        self.is_slow = False

    def store(self, funding=PAYS, customer=(), order_id=None):
        token = {
            "id": new_id(8).lower(),
            "customer": {"id": new_id(10)} | dict(customer),
            "payment_source": {"paypal": {"email_address": "payer@example.com"}},
        }
        self.tokens[token["id"]], self.funding[token["id"]] = token, funding
        about = {"metadata": {"order_id": order_id}} if order_id else {}
        self._books.announce("VAULT.PAYMENT-TOKEN.CREATED", "payment_token", token | about)
        return token

    def funding_of(self, token_id):
        if token_id in self.tokens:
            return self.funding[token_id]
        was_deleted = token_id in self.funding
        raise ApiError("AGREEMENT_ALREADY_CANCELLED" if was_deleted else "TOKEN_ID_NOT_FOUND")

    def approve(self, setup_id, funding=PAYS):
        """Returns the address to which the payer's browser goes back."""
        self.funding[setup_id] = funding
        self.setups[setup_id] |= {"status": "APPROVED", "links": []}
        url = self._requests[setup_id]["experience_context"]["return_url"]
        return f"{url}{'&' if '?' in url else '?'}approval_token_id={setup_id}"

    # Endpoints.

    def create_setup(self, call):
        wallet, setup_id = call.body["payment_source"]["paypal"], new_id()
        has_urls = {"return_url", "cancel_url"} <= set(wallet.get("experience_context", ()))
        if not has_urls or wallet.get("usage_type") not in ("MERCHANT", "PLATFORM"):
            raise ApiError("MISSING_REQUIRED_PARAMETER", 400)
        self._requests[setup_id], self._made_at[setup_id] = wallet, self._books.now()
        approval = f"https://www.paypal.invalid/agreements/approve?approval_session_id={setup_id}"
        self.setups[setup_id] = {
            "id": setup_id,
            "customer": {"id": new_id(10)} | call.body.get("customer", {}),
            "status": "PAYER_ACTION_REQUIRED",
            "payment_source": {"paypal": {"usage_type": wallet["usage_type"]}},
            "links": [link("approve", approval)],
        }
        return lambda: self.setups[setup_id]

    def read_setup(self, call, setup_id):
        setup = found(self.setups, setup_id)
        if self._books.now() - self._made_at[setup_id] > SETUP_LIFETIME:
            raise ApiError("INVALID_RESOURCE_ID", 404)
        return setup

    def create_token(self, call):
        given = call.body["payment_source"]["token"]
        assert given["type"] == "SETUP_TOKEN"
        setup = self.read_setup(call, given["id"])
        if setup["status"] != "APPROVED":
            raise ApiError("SETUP_TOKEN_NOT_APPROVED")
        setup["status"] = "TOKENIZED"
        token = self.store(self.funding[setup["id"]], setup["customer"])
        return lambda: token

    def read_token(self, call, token_id):
        return found(self.tokens, token_id)

    def delete_token(self, call, token_id):
        found(self.tokens, token_id)
        self._books.announce(
            "VAULT.PAYMENT-TOKEN.DELETED", "payment_token", self.tokens.pop(token_id)
        )
