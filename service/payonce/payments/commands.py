"""A merchant's requests about payments, each as a decision for the kernel."""

from functools import partial

from msgspec.structs import replace

from payonce.errors import invalid_request
from payonce.kernel.execute import CommandContext, Decision, Kernel
from payonce.kernel.idempotency import Caller, Reply, answer, check_params, earlier_reply
from payonce.kernel.merchants import Merchant
from payonce.payments.methods import prepare_to_save
from payonce.providers.vault import VaultUnavailable
from payonce_model.core.calls import OperationKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.payments import decide as model
from payonce_model.payments.inputs import Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.methods import is_saved_id
from payonce_model.payments.rebuilding import restore_details
from payonce_model.payments.records import Payment, PaymentParams, Refund


async def create_payment(kernel: Kernel, caller: Caller, params: PaymentParams) -> Reply:
    for way in (params, *map(params.by, params.fallbacks)):
        # A saved method says which account it is at, so the decision's result is checked instead.
        if way.provider_account or not is_saved_id(way.payment_method):
            check_params(caller.merchant.at(way.provider_account), way)
    await prepare_ways(kernel, caller, params)
    payment_id = caller.new_id(kernel, "pay")
    reply = await answer(
        kernel, caller, partial(model.create_payment, id=payment_id, params=params), 201
    )
    if reply.is_rebuilt:
        context = CommandContext(caller.merchant, caller.actor)
        await kernel.execute(context, partial(restore_details, id=payment_id, params=params))
        return await earlier_reply(kernel, caller) or reply
    return reply


async def prepare_ways(kernel: Kernel, caller: Caller, params: PaymentParams) -> None:
    """A way to pay whose account cannot be asked is left out, unless they all are."""
    ways = [params, *map(params.by, params.fallbacks)]
    accounts = [caller.merchant.at(way.provider_account) for way in ways]
    failures = []
    for way, there in zip(ways, accounts, strict=True):
        try:
            await _prepare(kernel, replace(caller, merchant=there), way)
        except VaultUnavailable as failure:
            failures.append(failure)
    if len(failures) == len(ways):
        raise failures[0]


async def _prepare(kernel: Kernel, caller: Caller, way: PaymentParams) -> None:
    """Checks how a request would pay, and makes the provider's customer if it saves a method."""
    merchant, theirs = caller.merchant, way.provider_customer_id
    if is_saved_id(way.payment_method):
        if theirs:
            raise invalid_request("A saved method has its own - at `$.provider_customer_id`")
        return
    if way.off_session and way.save_method:
        raise invalid_request("Only a customer who is present can agree to `save_method`.")
    if merchant.limits and (theirs or way.off_session):
        merchant.limits.check_customer(theirs)
    if way.save_method and not theirs:
        await prepare_to_save(kernel, caller, way.customer_id)


async def run_command(
    kernel: Kernel, caller: Caller, payment_id: str, command: Command, *, shows_refund: bool = False
) -> Reply:
    """Answers 200 with the payment, or 201 with the refund that the command makes."""
    if isinstance(command, Reissue):
        if reply := await earlier_reply(kernel, caller):
            return reply
        await sync_before_reissue(kernel, caller, payment_id)
    decision = decision_on(caller.merchant, payment_id, command, shows_refund=shows_refund)
    return await answer(kernel, caller, decision, 201 if shows_refund else 200)


async def sync_before_reissue(kernel: Kernel, caller: Caller, payment_id: str) -> None:
    """Somebody may have paid the debt in the provider's dashboard."""
    syncing = partial(model.decide, id=payment_id, input=Sync())
    await kernel.execute(CommandContext(caller.merchant, caller.actor), syncing)


def decision_on(
    merchant: Merchant, payment_id: str, command: Command, *, shows_refund: bool
) -> Decision[Payment | Refund]:
    def decision(draft: Draft) -> Payment | Refund:
        before = draft.read(Payment, payment_id)
        limits = merchant.at(before.account.name).limits
        if limits and isinstance(command, Capture | RequestRefund) and command.amount:
            kind = OperationKind.CAPTURE if isinstance(command, Capture) else OperationKind.REFUND
            limits.check_amount(kind, Money(command.amount, before.currency))
        try:
            payment = model.decide(draft, payment_id, command)
        except Refusal as refusal:
            refusal.about = {"payment_id": payment_id, "state": before.state}
            raise
        return payment.refunds[-1] if shows_refund else payment

    return decision
