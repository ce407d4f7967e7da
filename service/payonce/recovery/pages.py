"""The console's page for restores: the hold that follows one, and charges that payonce lacks."""

from collections.abc import Sequence
from datetime import datetime

from litestar import Router, get
from litestar.response import Template
from sqlalchemy import select

from payonce.clock import to_datetime, to_instant
from payonce.db.paging import matching
from payonce.db.schema import records
from payonce.errors import Problem, illegal_transition, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant, load_recovery
from payonce.kernel.receipts import KeyRecord
from payonce.providers.port import IncompleteListing
from payonce.recovery import holding
from payonce.recovery.importing import Import, Progress
from payonce.recovery.kinds import recovery_view
from payonce.web.console.confirming import Action, Field
from payonce.web.console.effects import Effect
from payonce.web.console.formats import plural, time_in
from payonce.web.console.forms import Notice, read_period
from payonce.web.console.handlers import MAX_ROWS, Injected, time_zone
from payonce.web.console.records import timeline_of
from payonce_model.billing.records import Subscription
from payonce_model.core.recovery import RECOVERY_ID, SAYINGS, Recovery
from payonce_model.core.time import SECOND
from payonce_model.lifecycles.recovery import CATCHING_UP, NORMAL

# A proxy would not wait much longer. An import keeps its place, so the next one goes on from there.
IMPORT_SPAN = 20 * SECOND
_GO_ON = "Import from the same day again to go on."

_HEADLINES = {
    ("recovery", "created"): ("The first hold began", "quiet"),
    ("recovery", "catching_up"): ("payonce began to catch up with the provider", "bad"),
    ("recovery", "held"): ("Renewals and wallet spending are on hold", "warn"),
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
        "accounts": merchant.accounts.values(),
        "caught_up": record.caught_up,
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
        self.merchant.follow(await holding.hold(self.kernel, self.merchant, self.caller.actor))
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
            raise illegal_transition("There is no hold to end.")
        if "checked" not in self.typed:
            raise invalid_request("First do again whatever was lost, and tick the box.")
        zone = self.kernel.time_zone(self.merchant.id)
        first, last = (
            time_in(zone, to_datetime(t)) for t in (record.lost_from_at, record.lost_until_at)
        )
        effects = [
            Effect("Renewals and wallet spending go on.", "money"),
            Effect(f"Whatever is still missing from {first} to {last} stays missing."),
        ]
        if due := len(await _waiting(self.kernel, self.merchant.id)):
            count = (
                f"over {MAX_ROWS} subscriptions" if due > MAX_ROWS else plural(due, "subscription")
            )
            effects.append(Effect(f"Whatever is due from {count} is charged at once.", "money"))
        effects += [
            Effect(
                f"{each.policy.account} takes payments again, though it cannot list what was lost.",
                "warn",
            )
            for each in self.merchant.accounts.values()
            if not each.policy.traits.is_listed
        ]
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


class _OutOfTime(Exception):
    pass


class ImportCharges(_OnRecovery):
    path, title = "/recovery/import", "Import earlier charges"

    async def fields(self) -> Sequence[Field]:
        fields = [Field("from", f"First day, in {time_zone(self.request)}", "date")]
        if len(names := self.merchant.accounts) > 1:
            choices, usual = {name: name for name in names}, self.merchant.account_name
            fields.append(Field("account", "Provider account", "select", usual, choices=choices))
        return fields

    def _account(self) -> Merchant:
        account = self.merchant.at(self.optional("account"))
        if not account.policy.traits.is_listed:
            raise invalid_request(f"{account.policy.account} cannot list its charges.")
        return account

    def _since(self) -> datetime:
        first, _ = read_period(self.request, self.text("from"), "")
        assert first
        return first

    async def preview(self) -> Sequence[Effect]:
        since = time_in(self.kernel.time_zone(self.merchant.id), self._since())
        account = self._account().policy.account
        return [
            Effect(f"Takes in what {account} has charged since {since}.", "money"),
            Effect(
                "Each charge that payonce lacks is booked for good, with its refunds and disputes."
            ),
            Effect("Nobody is charged or refunded."),
        ]

    async def perform(self) -> str:
        stop_at = self.kernel.clock() + IMPORT_SPAN

        def stop_if_late(progress: Progress) -> None:
            if self.kernel.clock() > stop_at:
                raise _OutOfTime(progress)

        try:
            done = await Import(
                self.kernel, self._account(), to_instant(self._since()), stop_if_late
            ).run()
        except _OutOfTime as late:
            so_far = plural(late.args[0].imported, "charge")
            return f"Imported {so_far} so far, and there may be more. {_GO_ON}"
        except IncompleteListing as error:
            return f"The import stopped: {error}. What it took in stays. {_GO_ON}"
        return f"Imported {done.imported:,} of {plural(done.listed, 'charge')}."

    async def outcome(self, key: KeyRecord) -> Notice:
        notice = await super().outcome(key)
        return notice._replace(tone="warn") if notice.text.endswith(_GO_ON) else notice


ACTIONS = (BeginHold, EndHold, ImportCharges)
router = Router("/", route_handlers=[show_recovery])
