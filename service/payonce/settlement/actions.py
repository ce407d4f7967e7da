"""What finance can do to runs and payouts in the console."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import structlog

from payonce.clock import to_datetime
from payonce.errors import Problem, found, illegal_transition
from payonce.kernel.api_keys import Role
from payonce.kernel.receipts import KeyRecord
from payonce.settlement import history, payouts, run, withdrawal
from payonce.settlement.look_ups import looking_up
from payonce.settlement.payout_queries import BankEntryView, find_entry
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.pulling import one_to_pull, pullable, reconcile_with_provider
from payonce.settlement.results import Run, Signature, Watcher
from payonce.web.admission import Heavy
from payonce.web.console.confirming import Action, Field
from payonce.web.console.effects import Effect
from payonce.web.console.formats import money, plural, words
from payonce.web.console.forms import Form, Notice, read_period, record_action
from payonce.web.console.handlers import ConsoleRequest, take_turn
from payonce.web.console.signing import SignedAction
from payonce_model.lifecycles.reconciliation_run import NEEDS_CONFIRMATION, RUN
from payonce_model.settlement.matching import Verdict

_WHY = Field("note", "Why", "prose")

log = structlog.get_logger()


async def start_run(
    request: ConsoleRequest,
    form: Form,
    action: str,
    work: Callable[[Watcher], Coroutine[Any, Any, Run]],
) -> str:
    """Gives the run's id once its new state is in the database, where every worker can see it."""
    saved: asyncio.Future[Run] = asyncio.Future()

    def watch(started: Run) -> None:
        if not saved.done():
            saved.set_result(started)

    await take_turn(request, Heavy.RECONCILIATION)
    task = asyncio.create_task(work(watch))
    await asyncio.wait([saved, task], return_when=asyncio.FIRST_COMPLETED)
    run_id = (saved if saved.done() else task).result().id
    assert run_id is not None
    # The request outlives its response, which keeps its turn and makes a shutdown wait.
    request.state.held.push_async_callback(_wait_for, task)
    await record_action(request, form, run_id, action)
    return run_id


async def _wait_for(task: asyncio.Task[Run]) -> None:
    try:
        await task
    except Problem:
        pass  # What is wrong with a file is on the run's own page.
    except Exception as error:
        log.error("reconciliation_failed", exc_info=error)


class FetchLines(Action):
    path, title = "/reconciliation/provider", "Fetch from the provider"
    role, asks = Role.FINANCE, False

    async def about(self) -> str:
        return "Reconciliation"

    async def fields(self) -> Sequence[Field]:
        days = [Field("from", "First day", "date"), Field("to", "Last day", "date")]
        names = {each.account_name: each.account_name for each in pullable(self.merchant)}
        account = Field("provider_account", "Provider account", "select", choices=names)
        return [*days, account] if len(names) > 1 else days

    async def perform(self) -> str:
        kernel = self.kernel
        merchant = one_to_pull(self.merchant, self.optional("provider_account"))
        start, end = read_period(self.request, self.text("from"), self.text("to"))
        # Today is fetched as far as it has gone.
        until = end and min(end, to_datetime(kernel.clock()))

        async def work(watch: Watcher) -> Run:
            return await reconcile_with_provider(
                kernel, merchant, start=start, end=until, watch=watch
            )

        return await start_run(self.request, Form(self.once), "Started", work)

    async def destination(self, key: KeyRecord) -> str:
        return f"/reconciliation/{key.body}" if key.body else self.page

    async def outcome(self, key: KeyRecord) -> Notice:
        notice = await super().outcome(key)
        return Notice("good", "Fetched the provider's lines.") if key.body else notice


class _OnRun(SignedAction):
    async def read_run(self) -> Run:
        ours = self.kernel.database, self.merchant.id
        return await history.read_run(*ours, self.id, self.kernel.clock())

    async def run_that_allows(self, trigger: str) -> Run:
        stored = await self.read_run()
        if not RUN.allows(trigger, stored.state):
            detail = f"This run is {words(stored.state)}, so there is nothing to {trigger}."
            raise illegal_transition(detail)
        return stored

    async def about(self) -> str:
        files = ", ".join(file.title for file in (await self.read_run()).files)
        return f"Run {self.id} · {files}" if files else f"Run {self.id}"

    async def fields(self) -> Sequence[Field]:
        return [_WHY, *await super().fields()]

    async def start(
        self, action: str, step: Callable[[Signature, Watcher], Coroutine[Any, Any, Run]]
    ) -> None:
        signed = Signature(self.name, self.note, to_datetime(self.kernel.clock()))
        await start_run(self.request, Form(self.once), action, partial(step, signed))


class ConfirmRun(_OnRun):
    path, title = "/reconciliation/{run_id:str}/confirm", "Confirm and post"

    async def preview(self) -> Sequence[Effect]:
        held = await self.run_that_allows("confirm")
        rows = plural(sum(file.rows for file in held.files), "row")
        matched, exceptions = held.summary[Verdict.MATCHED], held.exception_count
        return [
            Effect(f"Takes these files as yours, and posts their {rows}.", "money"),
            *(Effect(doubt, "warn") for doubt in held.doubts),
            Effect(
                f"When they were read, {matched:,} matched and {exceptions:,} did not. "
                "They are matched again, and each exception opens a case."
            ),
            Effect("You can withdraw the run afterwards."),
            *self.signature(),
        ]

    async def perform(self) -> str:
        ours, look_up = (self.kernel, self.merchant.id), looking_up(self.kernel, self.merchant)
        await self.start("Confirmed", partial(run.confirm, *ours, self.id, look_up=look_up))
        return "The run is confirmed."


class WithdrawRun(_OnRun):
    path, title = "/reconciliation/{run_id:str}/withdraw", "Withdraw this run"

    async def preview(self) -> Sequence[Effect]:
        if (await self.run_that_allows("withdraw")).state is NEEDS_CONFIRMATION:
            discards = Effect("Discards these files. Nothing of them was posted.", "money")
            return [discards, *self.signature()]
        lines, entries = await withdrawal.own_rows(self.kernel.database, self.merchant.id, self.id)
        effects = [
            Effect(
                f"Reverses {plural(each.count, 'line')} that no other run lists, "
                f"with a net of {money(each.amount, code)}.",
                "money",
            )
            for code, each in lines.items()
        ] or [Effect("No line is listed by this run alone, so none is removed.")]
        if entries:
            removes = f"Removes the bank's entries that no other run lists: {entries:,}."
            effects.append(Effect(f"{removes} Their payouts wait for a statement again.", "money"))
        return [
            *effects,
            Effect("Any figures that this run corrected go back to what other runs list."),
            Effect("Closes its open cases, unless another run lists them."),
            Effect("A closed day keeps its figures: reversals go to the first open day."),
            *self.signature(),
        ]

    async def perform(self) -> str:
        step = partial(withdrawal.withdraw, self.kernel, self.context, self.id)
        await self.start("Withdrawn", step)
        return "The withdrawal is accepted."


class _OnPayout(SignedAction):
    async def payout(self) -> PayoutDetail:
        return await payouts.read_payout(self.kernel.database, self.merchant.id, self.id)

    async def about(self) -> str:
        payout = await self.payout()
        return f"Payout {payout.provider_payout_id} · {money(payout.amount, payout.currency)}"

    async def describe_entry(self, entry_id: str) -> str:
        entry: BankEntryView = found(
            await find_entry(self.kernel.database, self.merchant.id, entry_id), "bank entry"
        )
        amount = money(entry.amount, entry.currency)
        return f"the bank's entry of {amount} on {entry.booked_on}, “{entry.text}”"


class ConfirmEntry(_OnPayout):
    path, title = "/payouts/{payout_id:str}/confirm", "Confirm this match"

    async def preview(self) -> Sequence[Effect]:
        if (await self.payout()).bank_entry_id:
            raise illegal_transition("This payout has its bank entry already.")
        entry = await self.describe_entry(self.text("entry"))
        return [Effect(f"Ties this payout to {entry}.", "money"), *self.signature()]

    async def perform(self) -> str:
        await self.record(self.id, "Confirmation sent")
        entry_id = self.text("entry")
        await payouts.confirm_credit(self.kernel, self.context, self.id, entry_id, self.name)
        return "The bank's entry is confirmed."


class UntieEntry(_OnPayout):
    path, title = "/payouts/{payout_id:str}/unmatch", "Untie this entry"

    async def fields(self) -> Sequence[Field]:
        return [_WHY._replace(label="Why it is not this payout's"), *await super().fields()]

    async def preview(self) -> Sequence[Effect]:
        if (entry_id := (await self.payout()).bank_entry_id) is None:
            raise illegal_transition("This payout has no bank entry.")
        return [
            Effect(f"Unties this payout from {await self.describe_entry(entry_id)}.", "money"),
            Effect("The entry is free for another payout, and is never suggested for this one."),
            *self.signature(),
        ]

    async def perform(self) -> str:
        await self.record(self.id, "Correction sent")
        await payouts.unmatch_credit(self.kernel, self.context, self.id, self.name, self.note)
        return "The entry is untied."
