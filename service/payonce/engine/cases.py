"""Resolving a case."""

from payonce.database.port import Conflict
from payonce.engine.idempotency import Caller
from payonce.engine.loop import Engine, Errand
from payonce.errors import Problem, found
from payonce.store import cases
from payonce.store.cases import CaseView
from payonce_model.effects import Refusal, RefusalCode, Resolution


async def resolve_case(engine: Engine, caller: Caller, resolution: Resolution) -> CaseView:
    case = await load_case(engine, caller, resolution.case_id)
    if case.payment_id is None or case.kind in (*cases.OF_RECONCILIATION, *cases.OF_COMMERCE):
        await _resolve_alone(engine, caller, resolution)
    else:
        await _resolve_through(engine, caller, case.payment_id, resolution)
    return await load_case(engine, caller, resolution.case_id)


async def _resolve_alone(engine: Engine, caller: Caller, resolution: Resolution) -> None:
    try:
        await cases.resolve_alone(engine.database, caller.merchant.id, resolution, engine.clock())
    except Conflict:
        raise Problem(409, RefusalCode.ILLEGAL_TRANSITION, "The case is not open.") from None


async def _resolve_through(
    engine: Engine, caller: Caller, payment_id: str, resolution: Resolution
) -> None:
    errand = Errand(caller.merchant, caller.actor)
    try:
        # Through its payment, which decides what the resolution may release.
        change = await engine.apply(errand, payment_id, resolution)
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None
    await engine.follow(errand, change)


async def load_case(engine: Engine, caller: Caller, case_id: str) -> CaseView:
    return found(await cases.find_case(engine.database, caller.merchant.id, case_id), "case")
