"""Saving a PayPal wallet without a payment, and the payment page's form."""

from typing import Any

from payonce.codec import decode
from payonce.providers.paypal.classification import answer_to, describe, is_refusal
from payonce.providers.paypal.objects import Id, Linked, Named, Word
from payonce.providers.paypal.observations import redirect_to
from payonce.providers.paypal.transport import Transport, is_missing, path_of
from payonce.providers.vault import BrowserForm, Purchase, SetupRequest, VaultUnavailable
from payonce_model.core.calls import MethodDetails, NotProcessed, SetupSeen, SetupStatus

SETUP_TOKENS, PAYMENT_TOKENS = "v3/vault/setup-tokens", "v3/vault/payment-tokens"
# As a payment method, this sends the customer to PayPal to approve.
WALLET = "paypal"
NO_RETURN_URL = "return_url_required"
# Two customers may share one PayPal account, and removing the method of one must leave the other's.
USAGE = {"usage_type": "MERCHANT", "permit_multiple_payment_tokens": True}


class _Setup(Linked, kw_only=True):
    id: Id
    status: Word


def experience(return_url: str | None) -> dict[str, Any]:
    """A customer who gives up comes back to the same place, where the payment is still waiting."""
    return {
        "return_url": return_url,
        "cancel_url": return_url,
        "shipping_preference": "NO_SHIPPING",
    }


class PayPalVault:
    _transport: Transport

    async def create_customer(self, key: str) -> str:
        """PayPal makes its own customer with each method, and files it under this id of ours."""
        return key

    async def set_up(self, request: SetupRequest) -> SetupSeen:
        if request.token != WALLET:
            return SetupSeen(None, SetupStatus.DECLINED, failure_reason="approval_required")
        if not request.return_url:
            return SetupSeen(None, SetupStatus.DECLINED, failure_reason=NO_RETURN_URL)
        body = {
            "customer": {"merchant_customer_id": request.provider_customer_id},
            "payment_source": {
                "paypal": USAGE | {"experience_context": experience(request.return_url)}
            },
        }
        try:
            setup = decode(await self._transport.post(SETUP_TOKENS, request.key, body), _Setup)
        except Exception as error:
            return _refused(None, error)
        return await self._finish(setup)

    async def read_setup(self, setup_id: str, *, is_back: bool) -> SetupSeen:
        try:
            setup = await self._transport.find(path_of(SETUP_TOKENS, setup_id), _Setup)
        except Exception as error:
            raise VaultUnavailable(describe(error)) from None
        if setup is None:
            reason = "authentication_abandoned"
            return SetupSeen(setup_id, SetupStatus.DECLINED, failure_reason=reason)
        return await self._finish(setup)

    async def _finish(self, setup: _Setup) -> SetupSeen:
        """An approved setup is exchanged for a token. The same key gives the same token."""
        if setup.status not in ("APPROVED", "VAULTED", "TOKENIZED"):
            action = redirect_to(setup.link("approve", "payer-action"))
            status = SetupStatus.REQUIRES_ACTION if action else SetupStatus.PENDING
            return SetupSeen(setup.id, status, next_action=action)
        body = {"payment_source": {"token": {"id": setup.id, "type": "SETUP_TOKEN"}}}
        try:
            token = decode(await self._transport.post(PAYMENT_TOKENS, setup.id, body), Named)
        except Exception as error:
            return _refused(setup.id, error)
        return SetupSeen(setup.id, SetupStatus.SUCCEEDED, MethodDetails(WALLET, token=token.id))

    async def detach(self, key: str, token: str) -> None:
        try:
            await self._transport.delete(path_of(PAYMENT_TOKENS, token))
        except Exception as error:
            if not is_missing(error):
                raise VaultUnavailable(describe(error)) from None

    def browser_form(self, purchase: Purchase) -> BrowserForm:
        """A button and a link. The page loads nothing from PayPal."""
        return BrowserForm("paypal", {"token": WALLET}, label="PayPal")

    def is_browser_token(self, token: str) -> bool:
        return token == WALLET


def _refused(setup_id: str | None, error: Exception) -> SetupSeen:
    answer = answer_to(error, is_charge=True)
    if not (is_refusal(error) and isinstance(answer, NotProcessed)):
        raise VaultUnavailable(describe(error)) from None
    return SetupSeen(setup_id, SetupStatus.DECLINED, failure_reason=answer.rejection)
