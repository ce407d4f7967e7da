"""Resolving a case."""

from payonce.engine.idempotency import Caller
from payonce.engine.loop import Engine, Errand
from payonce.errors import Problem, not_found
from payonce.store import cases
from payonce.store.cases import CaseView
from payonce_model.effects import Refusal, Resolution


async def resolve_case(engine: Engine, caller: Caller, resolution: Resolution) -> CaseView:
    case = await load_case(engine, caller, resolution.case_id)
    assert case.payment_id is not None
    errand = Errand(caller.merchant, caller.actor)
    try:
        # Through its payment, which decides what the resolution may release.
        change = await engine.apply(errand, case.payment_id, resolution)
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None
    await engine.follow(errand, change)
    return await load_case(engine, caller, resolution.case_id)


async def load_case(engine: Engine, caller: Caller, case_id: str) -> CaseView:
    case = await cases.find_case(engine.database, caller.merchant.id, case_id)
    if case is None:
        raise not_found("case")
    return case
