"""Decisions about a subscription, with the checks of the provider account that will charge it.

They are made at once, since its next charge may be months away.
"""

from payonce.billing.calendar import period_end
from payonce.kernel.merchants import Merchant
from payonce_model.billing import changing, subscriptions
from payonce_model.billing.records import Subscription
from payonce_model.core.calls import OperationKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.payments.methods import is_saved_id, read_own


def create(draft: Draft, merchant: Merchant, command: subscriptions.Subscribe) -> Subscription:
    method, plan = command.payment_method, command.plan
    there = _holding(draft, merchant.at(command.provider_account), command.customer_id, method)
    _check_amount(there, Money(plan.amount, plan.currency))
    _check_method(there, method, command.provider_customer_id)
    return subscriptions.create(draft, command, period_end)


def replace_method(
    draft: Draft,
    merchant: Merchant,
    id: str,
    payment_method: str,
    provider_customer_id: str | None = None,
    provider_account: str | None = None,
) -> Subscription:
    """A token that comes with neither a customer nor an account is for the subscription's own."""
    known, account = draft.read(Subscription, id), provider_account
    if account is None and not is_saved_id(payment_method):
        account = merchant.account_name if provider_customer_id else known.provider_account
    there = _holding(draft, merchant.at(account), known.customer_id, payment_method)
    theirs = provider_customer_id
    if there.account_name != known.provider_account:
        for plan in filter(None, (known.plan, known.next_plan)):
            _check_amount(there, Money(plan.amount, plan.currency))
    elif not is_saved_id(payment_method):
        theirs = theirs or known.provider_customer_id
    _check_method(there, payment_method, theirs)
    return subscriptions.replace_method(
        draft, id, payment_method, provider_customer_id, period_end, account
    )


def change_plan(draft: Draft, merchant: Merchant, command: changing.PlanChange) -> Subscription:
    if command.amount:
        known = draft.read(Subscription, command.subscription_id)
        _check_amount(
            merchant.at(known.provider_account), Money(command.amount, known.plan.currency)
        )
    return changing.change(draft, command, period_end)


def _holding(draft: Draft, named: Merchant, customer_id: str, method: str | None) -> Merchant:
    """A saved method has an account of its own."""
    if method and is_saved_id(method):
        return named.at(read_own(draft, method, customer_id).provider_account)
    return named


def _check_amount(there: Merchant, money: Money) -> None:
    if there.limits:
        there.limits.check_amount(OperationKind.CHARGE, money)


def _check_method(there: Merchant, method: str | None, provider_customer_id: str | None) -> None:
    """A provider's own token needs its customer there. A saved method knows that already."""
    if not there.limits:
        return
    if method:
        there.limits.check_payment_method(method)
    if provider_customer_id or (method and not is_saved_id(method)):
        there.limits.check_customer(provider_customer_id)
