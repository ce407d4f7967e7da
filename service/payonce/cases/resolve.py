"""Resolving a case. Its owner, a payment or a record, receives that in the same commit."""

from functools import partial

from payonce.cases.queries import CaseView, find_case
from payonce.errors import found, refusals_as_problems
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.idempotency import Caller
from payonce_model.billing import resolving
from payonce_model.core.cases import (
    OF_COMMERCE,
    OF_RECONCILIATION,
    OF_RECOVERY,
    CaseKind,
    Resolution,
)
from payonce_model.core.draft import Draft
from payonce_model.core.refusals import Invalid, illegal
from payonce_model.payments.decide import decide

OWED_TO_CUSTOMER = (CaseKind.ORDER_REFUND_FAILED, CaseKind.REFUND_RETURNED)


async def resolve_case(kernel: Kernel, caller: Caller, resolution: Resolution) -> CaseView:
    context = CommandContext(caller.merchant, caller.actor)
    with refusals_as_problems():
        await kernel.execute(context, partial(resolve, resolution=resolution))
    return await load_case(kernel, caller, resolution.case_id)


def resolve(draft: Draft, resolution: Resolution) -> None:
    case = draft.case_to_resolve(resolution.case_id)
    if resolution.paid_elsewhere and case.kind not in OWED_TO_CUSTOMER:
        kinds = " or ".join(OWED_TO_CUSTOMER)
        raise Invalid(f"`paid_elsewhere` is for {kinds}, and this case is {case.kind}.")
    if case.kind is CaseKind.DATABASE_RESTORED:
        raise illegal("This case stands for a hold. `payonce recovery resume` ends both.")
    if case.kind in OF_COMMERCE:
        resolving.resolve(draft, case.subject, case.kind, resolution)
    elif case.payment_id and case.kind not in (*OF_RECONCILIATION, *OF_RECOVERY):
        decide(draft, case.payment_id, resolution)
    else:
        # A settlement line or a provider account has no next step that could depend on it.
        draft.resolutions.append(resolution)


async def load_case(kernel: Kernel, caller: Caller, case_id: str) -> CaseView:
    return found(await find_case(kernel.database, caller.merchant.id, case_id), "case")
