"""Resolving a case. Its owner, a payment or a record, decides on that in the same commit."""

from functools import partial

from payonce.commerce.loop import commit, decide
from payonce.database.port import Conflict
from payonce.engine.idempotency import Caller
from payonce.engine.loop import Engine, Errand
from payonce.engine.rounds import Contended, Rounds
from payonce.errors import Problem, found, invalid_request
from payonce.store import cases
from payonce.store.cases import CaseView
from payonce_model.commerce import resolving
from payonce_model.effects import CaseKind, Refusal, Resolution, illegal

OWED_TO_CUSTOMER = (CaseKind.ORDER_REFUND_FAILED, CaseKind.REFUND_RETURNED)
_NOT_OPEN = "The case is not open."


async def resolve_case(engine: Engine, caller: Caller, resolution: Resolution) -> CaseView:
    case = await load_case(engine, caller, resolution.case_id)
    if resolution.paid_elsewhere and case.kind not in OWED_TO_CUSTOMER:
        kinds = " or ".join(OWED_TO_CUSTOMER)
        raise invalid_request(f"`paid_elsewhere` is for {kinds}, and this case is {case.kind}.")
    try:
        if case.kind in cases.OF_COMMERCE:
            await _through_record(engine, caller, resolution)
        elif case.payment_id is None or case.kind in cases.OF_RECONCILIATION:
            await _alone(engine, caller, resolution)
        else:
            errand = Errand(caller.merchant, caller.actor)
            await engine.follow(errand, await engine.apply(errand, case.payment_id, resolution))
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None
    return await load_case(engine, caller, resolution.case_id)


async def _alone(engine: Engine, caller: Caller, resolution: Resolution) -> None:
    try:
        await cases.resolve_alone(engine.database, caller.merchant.id, resolution, engine.clock())
    except Conflict:
        raise illegal(_NOT_OPEN) from None


async def _through_record(engine: Engine, caller: Caller, resolution: Resolution) -> None:
    errand = Errand(caller.merchant, caller.actor)
    async for _ in Rounds():
        case = await load_case(engine, caller, resolution.case_id)
        if case.state != "open":
            raise illegal(_NOT_OPEN)
        decision = partial(
            resolving.resolve, owner_id=case.subject, kind=case.kind, resolution=resolution
        )
        draft, _result = await decide(engine, caller.merchant, decision)
        if await commit(engine, errand, draft):
            if draft.payment_change:
                await engine.follow(errand, draft.payment_change)
            return
    raise Contended


async def load_case(engine: Engine, caller: Caller, case_id: str) -> CaseView:
    return found(await cases.find_case(engine.database, caller.merchant.id, case_id), "case")
