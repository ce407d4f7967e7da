"""Resolving a case. Its owner, a payment or a record, decides on that in the same commit."""

from functools import partial

from payonce.cases.queries import OF_COMMERCE, OF_RECONCILIATION, CaseView, find_case, resolve_alone
from payonce.db.port import Conflict
from payonce.errors import Problem, found, invalid_request
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.idempotency import Caller
from payonce.kernel.loop import commit, decide
from payonce_model.billing import resolving
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.refusals import Refusal, illegal

OWED_TO_CUSTOMER = (CaseKind.ORDER_REFUND_FAILED, CaseKind.REFUND_RETURNED)
_NOT_OPEN = "The case is not open."


async def resolve_case(kernel: Kernel, caller: Caller, resolution: Resolution) -> CaseView:
    case = await load_case(kernel, caller, resolution.case_id)
    if resolution.paid_elsewhere and case.kind not in OWED_TO_CUSTOMER:
        kinds = " or ".join(OWED_TO_CUSTOMER)
        raise invalid_request(f"`paid_elsewhere` is for {kinds}, and this case is {case.kind}.")
    try:
        if case.kind in OF_COMMERCE:
            await _through_record(kernel, caller, resolution)
        elif case.payment_id is None or case.kind in OF_RECONCILIATION:
            await _alone(kernel, caller, resolution)
        else:
            context = CommandContext(caller.merchant, caller.actor)
            await kernel.follow(context, await kernel.apply(context, case.payment_id, resolution))
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None
    return await load_case(kernel, caller, resolution.case_id)


async def _alone(kernel: Kernel, caller: Caller, resolution: Resolution) -> None:
    try:
        await resolve_alone(kernel.database, caller.merchant.id, resolution, kernel.clock())
    except Conflict:
        raise illegal(_NOT_OPEN) from None


async def _through_record(kernel: Kernel, caller: Caller, resolution: Resolution) -> None:
    context = CommandContext(caller.merchant, caller.actor)
    async for _ in ConflictRetry():
        case = await load_case(kernel, caller, resolution.case_id)
        if case.state != "open":
            raise illegal(_NOT_OPEN)
        decision = partial(
            resolving.resolve, owner_id=case.subject, kind=case.kind, resolution=resolution
        )
        draft, _result = await decide(kernel, caller.merchant, decision)
        if await commit(kernel, context, draft):
            if draft.payment_change:
                await kernel.follow(context, draft.payment_change)
            return
    raise Contended


async def load_case(kernel: Kernel, caller: Caller, case_id: str) -> CaseView:
    return found(await find_case(kernel.database, caller.merchant.id, case_id), "case")
