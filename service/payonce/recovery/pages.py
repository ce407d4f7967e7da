"""The console's page for the hold that follows a restore, where an admin begins and ends one."""

from collections.abc import Sequence

from litestar import Router, get
from litestar.response import Template
from sqlalchemy import select

from payonce.clock import to_datetime
from payonce.db.paging import matching
from payonce.db.schema import records
from payonce.errors import Problem, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant, load_recovery
from payonce.recovery import holding
from payonce.recovery.kinds import recovery_view
from payonce.web.console.confirming import Action, Field
from payonce.web.console.effects import Effect
from payonce.web.console.formats import plural, timestamp
from payonce.web.console.handlers import MAX_ROWS, Injected
from payonce.web.console.records import timeline_of
from payonce_model.billing.records import Subscription
from payonce_model.core.recovery import RECOVERY_ID, SAYINGS, Recovery
from payonce_model.lifecycles.recovery import CATCHING_UP, NORMAL

_HEADLINES = {
    ("recovery", "created"): ("A restore was noticed for the first time", "quiet"),
    ("recovery", "catching_up"): ("The hold began", "bad"),
    ("recovery", "held"): ("payonce caught up with the provider", "warn"),
    ("recovery", "normal"): ("The hold was ended", "good"),
}


async def _waiting(kernel: Kernel, merchant_id: str) -> list[Subscription]:
    """The subscriptions whose time has come. One past `MAX_ROWS` means more."""
    ours = matching(records, merchant_id=merchant_id, kind=Subscription.noun)
    query = select(records).where(*ours, records.c.due_at <= kernel.clock())
    rows = await kernel.database.query(query.order_by(records.c.due_at).limit(MAX_ROWS + 1))
    found = map(kernel.kinds.records.read, rows)
    return [each for each in found if isinstance(each, Subscription)]


@get("/recovery")
async def show_recovery(kernel: Injected[Kernel], merchant: Injected[Merchant]) -> Template:
    record = await load_recovery(kernel.database, merchant)
    waiting = [] if record.state is NORMAL else await _waiting(kernel, merchant.id)
    context = {
        "hold": recovery_view(record),
        "cause": record.sign and SAYINGS[record.sign],
        "waiting": waiting[:MAX_ROWS],
        "has_more": len(waiting) > MAX_ROWS,
        "timeline": await timeline_of(kernel, merchant, {RECOVERY_ID: Recovery.noun}, _HEADLINES),
    }
    return Template("recovery.html", context=context)


class _OnRecovery(Action):
    role = Role.ADMIN

    async def about(self) -> str:
        return "Recovery"

    async def record(self) -> Recovery:
        return await load_recovery(self.kernel.database, self.merchant)


class BeginHold(_OnRecovery):
    path, title = "/recovery/hold", "Begin a hold"

    async def preview(self) -> Sequence[Effect]:
        return [
            Effect("No money moves until payonce has caught up with the provider.", "money"),
            Effect("Renewals and wallet spending then wait until an admin ends the hold."),
        ]

    async def perform(self) -> str:
        self.merchant.gate.follow(await holding.hold(self.kernel, self.merchant, self.caller.actor))
        return "The hold has begun."


class EndHold(_OnRecovery):
    path, title = "/recovery/resume", "End the hold"

    async def fields(self) -> Sequence[Field]:
        fields = [Field("checked", "Whatever was lost has been done again", "checkbox")]
        if (await self.record()).state is CATCHING_UP:
            label = "End it even if the provider's listings cannot be read"
            fields.append(Field("force", label, "checkbox"))
        return fields

    async def preview(self) -> Sequence[Effect]:
        record = await self.record()
        if record.state is NORMAL or not (record.lost_from_at and record.lost_until_at):
            raise Problem(409, "illegal_transition", "There is no hold to end.")
        if "checked" not in self.typed:
            raise invalid_request("First do again whatever was lost, and tick the box.")
        first, last = (
            timestamp(to_datetime(t)) for t in (record.lost_from_at, record.lost_until_at)
        )
        effects = [
            Effect("Renewals and wallet spending go on.", "money"),
            Effect(f"Whatever is still missing from {first} to {last} UTC stays missing."),
        ]
        if due := len(await _waiting(self.kernel, self.merchant.id)):
            count = (
                f"over {MAX_ROWS} subscriptions" if due > MAX_ROWS else plural(due, "subscription")
            )
            effects.append(Effect(f"Whatever is due from {count} is charged at once.", "money"))
        if record.is_elsewhere:
            effects.append(Effect("This copy starts to work by itself. Stop the original.", "warn"))
        if "force" in self.typed:
            effects.append(Effect("A payment that was lost can then be made twice.", "warn"))
        return effects

    async def perform(self) -> str:
        force = "force" in self.typed
        try:
            await holding.resume(self.kernel, self.merchant, self.caller.actor, force=force)
        except Problem as problem:  # the hold stands, so the form may be shown again
            raise Problem(409, problem.code, problem.detail) from None
        return "The hold has ended."


ACTIONS = (BeginHold, EndHold)
router = Router("/", route_handlers=[show_recovery])
