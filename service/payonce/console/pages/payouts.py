"""Payouts, their proofs, and confirming a suggested bank entry."""

from payonce.console.outcomes import Notice
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit, link, redirect
from payonce.errors import Problem
from payonce.reconciliation.payouts import confirm_credit, read_payout
from payonce.store import payouts
from payonce.store.accounts import Role


@page("GET", "/payouts")
async def list_payouts(visit: Visit) -> Answer:
    found = await payouts.list_payouts(visit.database, visit.merchant_id, visit.window())
    return visit.render("payouts", payouts=found)


@page("GET", "/payouts/{payout_id}")
async def show_payout(visit: Visit) -> Answer:
    return await _payout_page(visit)


async def _payout_page(visit: Visit, status: int = 200, notice: Notice | None = None) -> Answer:
    payout = await read_payout(visit.database, visit.merchant_id, visit.path("payout_id"))
    actions = await visit.actions_on(payout.id)
    return visit.render("payout", status, payout=payout, notice=notice, actions=actions)


@page("POST", "/payouts/{payout_id}/confirm", Role.FINANCE)
async def confirm(visit: Visit) -> Answer:
    ours, entry_id = (visit.database, visit.merchant_id), visit.field("entry")
    payout_id, name = (await read_payout(*ours, visit.path("payout_id"))).id, visit.field("name")
    await visit.record(payout_id, "Confirmation sent")
    try:
        await confirm_credit(*ours, payout_id, entry_id, name, visit.engine.clock())
    except Problem as problem:
        # A payout is credited once, so a form that is sent twice finds its own entry there.
        if (await read_payout(*ours, payout_id)).bank_entry_id != entry_id:
            notice = Notice("bad", f"Nothing was done. {problem.detail}")
            return await _payout_page(visit, problem.status, notice)
    return redirect(link(f"/payouts/{payout_id}"))
