"""Payment methods that are saved for a customer: saving one, charging it and removing it.

A method is saved by a payment that succeeds, or by a *setup* at the provider. Setting up and
detaching move no money, so the service makes those calls, and brings their results here. A method
that is `pending` or `removing` is waiting for one.
"""

from dataclasses import dataclass, field

from payonce_model.core.calls import MethodDetails, NextAction, SetupSeen, SetupStatus
from payonce_model.core.draft import Draft
from payonce_model.core.policy import ProviderAccount
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.refusals import Invalid, NotFound, PassingRefusal, RefusalCode, illegal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.saved_method import (
    ACTIVE,
    PENDING,
    REMOVED,
    REMOVING,
    SAVED_METHOD,
    MethodState,
)
from payonce_model.payments.records import (
    DIGEST_OF,
    METHOD_PREFIX,
    PROVIDER_UNAVAILABLE,
    Fallback,
    Payment,
    PaymentParams,
)

# The customer confirms two small deposits, which take days to arrive.
_SLOW_ACTION = "verify_with_microdeposits"
# Stands where a browser's data was.
ERASED = "{erased}"


@dataclass(frozen=True, kw_only=True)
class ProviderCustomer(Record):
    """Under whom one provider account keeps a customer's methods."""

    noun = "provider_customer"

    customer_id: str
    provider_account: str
    provider_customer_id: str


@dataclass(frozen=True, kw_only=True)
class SavedMethod(Record):
    """Its parent, if it has one, is the link at which it was given."""

    noun = "payment_method"
    lifecycle = SAVED_METHOD

    state: MethodState = PENDING
    customer_id: str
    # A provider's tokens mean nothing at another account.
    provider: str
    provider_account: str
    provider_customer_id: str
    # What the browser gave, until it is active; then what a charge sends.
    token: str
    details: MethodDetails | None = None
    # The payment that saved it. Without one, the rest say how its setup is going.
    payment_id: str | None = None
    setup_id: str | None = None
    return_url: str | None = field(default=None, repr=False)
    next_action: NextAction | None = None
    failure_reason: str | None = None


@dataclass(frozen=True)
class ActiveMethods:
    """The ids of one customer's, newest first."""

    ids: tuple[str, ...]


def is_saved_id(payment_method: str | None) -> bool:
    return (payment_method or "").startswith(f"{METHOD_PREFIX}_")


def is_browser_data(payment_method: str | None) -> bool:
    """Not a token, but what a provider's form gives in JSON, such as encrypted card fields.

    It is kept only until the provider has answered.
    """
    return payment_method != ERASED and (payment_method or "").startswith("{")


# The provider's customer.


def provider_customer_key(
    draft: Draft, customer_id: str, account: ProviderAccount | None = None
) -> str:
    """Its id here, and the key under which it is made, so that racing requests make one."""
    digest = draft.policy.install.digest("provider customer", customer_id)
    account = account or draft.policy.account
    key = derived_id("pcu", account.provider, account.name, account.livemode, digest)
    # One that names anybody else was erased, and this is a new customer with the same id.
    while (found := draft.get(Record, key)) and found.customer_id != customer_id:
        key = derived_id("pcu", key)
    return key


def find_provider_customer(draft: Draft, customer_id: str) -> ProviderCustomer | None:
    return draft.find(ProviderCustomer, provider_customer_key(draft, customer_id))


def keep_provider_customer(draft: Draft, customer_id: str, theirs: str) -> ProviderCustomer:
    return find_provider_customer(draft, customer_id) or draft.add(
        ProviderCustomer(
            id=provider_customer_key(draft, customer_id),
            customer_id=customer_id,
            provider_account=draft.policy.account.name,
            provider_customer_id=theirs,
        ),
        "the customer's first method is being saved",
    )


def _provider_customer_id(draft: Draft, customer_id: str) -> str:
    # The service makes it just before, so only an erasure can have taken it away.
    if not (found := find_provider_customer(draft, customer_id)):
        detail = "The customer was erased just now, so nothing was saved. Send it again."
        raise PassingRefusal(RefusalCode.ILLEGAL_TRANSITION, detail)
    return found.provider_customer_id


# Charging.


def read_own(draft: Draft, method_id: str, customer_id: str) -> SavedMethod:
    """Another customer's method is missing, just as one that does not exist."""
    method = draft.read(SavedMethod, method_id)
    if method.customer_id != customer_id or not _is_at_an_account(draft, method):
        raise NotFound("payment method")
    return method


def _is_at_an_account(draft: Draft, method: SavedMethod) -> bool:
    """An account that has taken no payment yet can be given to another provider."""
    policies = (draft.policy, *draft.policy.accounts.values())
    held_at = method.provider, method.provider_account
    return any((each.account.provider, each.account.name) == held_at for each in policies)


def require_usable(
    draft: Draft, payment_method: str | None, customer_id: str, account: str | None = None
) -> None:
    """For a request that names a method. A provider's own token passes."""
    if not payment_method or not is_saved_id(payment_method):
        return
    method = read_own(draft, payment_method, customer_id)
    if method.state is not ACTIVE:
        raise NotFound("payment method")
    if account not in (None, method.provider_account):
        raise Invalid(f"{method.id} is saved at {method.provider_account}, and works only there.")


def require_usable_ways(draft: Draft, params: PaymentParams) -> None:
    for way in (params, *map(params.by, params.fallbacks)):
        require_usable(draft, way.payment_method, params.customer_id, way.provider_account)


def account_of(draft: Draft, params: PaymentParams) -> str:
    if params.payment_method and is_saved_id(params.payment_method):
        return read_own(draft, params.payment_method, params.customer_id).provider_account
    return params.provider_account or draft.policy.account.name


def for_charging(draft: Draft, params: PaymentParams) -> PaymentParams | None:
    """Fills in the provider's ids. None if its method has been removed, or cannot be saved."""
    if params.payment_method and is_saved_id(params.payment_method):
        method = read_own(draft, params.payment_method, params.customer_id)
        if method.state is not ACTIVE:
            return None
        return evolve(
            params,
            provider_account=method.provider_account,
            payment_method=method.token,
            provider_customer_id=method.provider_customer_id,
            saved_method_id=method.id,
            save_method=False,
        )
    if params.save_method and not params.provider_customer_id:
        # The service makes one at each of the payment's accounts that answers.
        account = draft.policy.at(account_of(draft, params)).account
        key = provider_customer_key(draft, params.customer_id, account)
        theirs = draft.find(ProviderCustomer, key)
        return evolve(params, provider_customer_id=theirs.provider_customer_id) if theirs else None
    return params


def at_other_accounts(
    draft: Draft, params: PaymentParams, barred: tuple[str, ...]
) -> tuple[Fallback, ...]:
    """The customer's newest method at each other account, for a charge that nobody attends."""
    if not draft.policy.accounts or not (active := draft.get(ActiveMethods, params.customer_id)):
        return ()
    draft.need(Record, active.ids)
    own = account_of(draft, params)
    ways: dict[str, Fallback] = {}
    for method in (draft.get(Record, each) for each in active.ids if each not in barred):
        assert isinstance(method, SavedMethod)
        if method.provider_account != own and _is_at_an_account(draft, method):
            ways.setdefault(method.provider_account, Fallback(method.provider_account, method.id))
    return tuple(ways.values())


# Saving.


def save_from(draft: Draft, payment: Payment) -> None:
    """Follows every payment."""
    params, method_id, details = payment.params, payment.saved_method_id, payment.method
    if not params.save_method or not method_id or draft.get(Record, method_id) is not None:
        return
    if params.customer_id.startswith(DIGEST_OF):
        return  # it was rebuilt, and waits for its request to say whose it is
    assert details
    assert details.token
    assert params.provider_customer_id
    method = SavedMethod(
        id=method_id,
        state=ACTIVE,
        parent_id=params.link_id,
        customer_id=params.customer_id,
        provider=payment.account.provider,
        provider_account=payment.account.name,
        provider_customer_id=params.provider_customer_id,
        token=details.token,
        details=details,
        payment_id=payment.id,
    )
    draft.add(method, f"{payment.id} saved it")


def begin_setup(
    draft: Draft,
    id: str,
    customer_id: str,
    token: str,
    return_url: str | None,
    link_id: str | None = None,
) -> SavedMethod:
    method = SavedMethod(
        id=id,
        parent_id=link_id,
        customer_id=customer_id,
        provider=draft.policy.account.provider,
        provider_account=draft.policy.account.name,
        provider_customer_id=_provider_customer_id(draft, customer_id),
        token=token,
        return_url=return_url,
    )
    return draft.add(method, "it was given to be saved, without a payment")


def hear_setup(draft: Draft, id: str, seen: SetupSeen | None) -> SavedMethod:
    """`seen` is None if the provider could not be asked."""
    method = draft.read(SavedMethod, id)
    if method.state is not PENDING:
        return method
    if seen and seen.status is SetupStatus.DECLINED:
        return fail(draft, method, seen.failure_reason or "declined")
    if seen and seen.status is SetupStatus.SUCCEEDED and seen.method and seen.method.token:
        saved = evolve(method, token=seen.method.token, details=seen.method)
        cleared = dict.fromkeys(("next_action", "return_url"))
        return draft.fire(saved, "activate", "the provider saved it", setup_id=seen.id, **cleared)
    if seen and (seen.id, seen.next_action) != (method.setup_id, method.next_action):
        reason = f"its setup is {seen.status}"
        method = draft.revise(
            _answered(method), reason, setup_id=seen.id, next_action=seen.next_action
        )
    give_up_at, why = _deadline(draft, method)
    return fail(draft, method, why) if draft.now >= give_up_at else method


def _deadline(draft: Draft, method: SavedMethod) -> tuple[Instant, str]:
    if method.setup_id is None:
        return method.created_at + draft.policy.resend_window, PROVIDER_UNAVAILABLE
    if method.next_action and method.next_action.type != _SLOW_ACTION:
        return method.created_at + draft.policy.action_timeout, "authentication_abandoned"
    return method.created_at + draft.policy.pending_timeout, "pending_too_long"


def fail(draft: Draft, method: SavedMethod, why: str) -> SavedMethod:
    failed = _answered(method)
    return draft.fire(failed, "fail", why, failure_reason=why, next_action=None, return_url=None)


def _answered(method: SavedMethod) -> SavedMethod:
    return evolve(method, token=ERASED) if is_browser_data(method.token) else method


# Removing.


def remove(draft: Draft, id: str) -> SavedMethod:
    """No charge begins after this commit, since each has read the method."""
    method = draft.read(SavedMethod, id)
    if method.state in (REMOVING, REMOVED):
        return method
    if method.state is PENDING:
        return fail(draft, method, "canceled_by_merchant")
    if method.state is not ACTIVE:
        raise illegal("This method was never saved.")
    return draft.fire(method, "remove", "on request")


def note_detached(draft: Draft, id: str) -> SavedMethod:
    method = draft.read(SavedMethod, id)
    if method.state is not REMOVING:
        return method
    return draft.fire(method, "detach", "the provider has it no more")
