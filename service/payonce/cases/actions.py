"""Resolving cases in the console: one, which leads to the next, or many with one note."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

import msgspec

from payonce.cases.queries import CaseFilter, CaseView, Selection, further_cases, select_cases
from payonce.cases.resolve import OWED_TO_CUSTOMER, load_case, resolve, resolve_case
from payonce.db.paging import Window
from payonce.db.schema import cases
from payonce.errors import Problem, invalid_request
from payonce.kernel.execute import Decision
from payonce.kernel.receipts import KeyRecord
from payonce.web.console.confirming import Field
from payonce.web.console.effects import Effect, effects_of
from payonce.web.console.formats import plural, words
from payonce.web.console.forms import Notice, invalid_field
from payonce.web.console.signing import SignedAction
from payonce_model.core.cases import OF_RECONCILIATION, CaseKind, Resolution
from payonce_model.core.draft import Draft

MAX_AT_ONCE = 1000
SUMMARIES_SHOWN = 5
# A debt would get a further case at once, and a hold is ended by resuming. Resolving a failure
# makes it final, which changes what is owed.
NOT_IN_BULK = (
    *OWED_TO_CUSTOMER,
    *(CaseKind.RENEWAL_MISSED, CaseKind.DATABASE_RESTORED, CaseKind.FAILED_FOR_NOW),
)

_NOTE = Field("note", "What you found, and what you did", "prose")
_PAID = "We have paid the customer this amount another way, so never send it"
_FILTERED_BY = ("kind", "run_id", "day", "provider_account")


def carried_filter(given: Mapping[str, str]) -> dict[str, str]:
    """It goes from the list to each case and form, so that the next case is one of that list."""
    return {name: given[name] for name in _FILTERED_BY if given.get(name)}


def read_filter(given: Mapping[str, str], state: str | None = "open") -> CaseFilter:
    values: dict[str, Any] = {}
    for name, text in carried_filter(given).items():
        try:
            values[name] = msgspec.convert(text, CaseFilter.__annotations__[name])
        except msgspec.ValidationError as error:
            raise invalid_field(name, str(error)) from None
    return CaseFilter(state, **values)


class _Resolving(SignedAction):
    def with_filter(self, path: str) -> str:
        return f"{path}?{urlencode(carried_filter(self.typed))}".rstrip("?")

    async def still_open(self) -> Selection:
        return await select_cases(self.kernel, self.merchant.id, read_filter(self.typed))

    def after_the_last(self, otherwise: str) -> str:
        day = read_filter(self.typed).day
        return f"/calendar/{day}" if day else self.with_filter(otherwise)

    async def destination(self, key: KeyRecord) -> str:
        return key.body.partition(" ")[0] if key.body else self.page

    async def outcome(self, key: KeyRecord) -> Notice:
        """`perform` gives the next page's address, a space and the notice."""
        notice = await super().outcome(key)
        return Notice("good", key.body.partition(" ")[2]) if key.body else notice


class ResolveCase(_Resolving):
    path, title = "/cases/{case_id:str}/resolve", "Resolve the case"

    @property
    def page(self) -> str:
        return self.with_filter(f"/cases/{self.id}")

    async def case(self) -> CaseView:
        return await load_case(self.kernel, self.caller, self.id)

    async def about(self) -> str:
        return f"{words((await self.case()).kind).capitalize()} · {self.id}"

    async def fields(self) -> Sequence[Field]:
        is_owed = (await self.case()).kind in OWED_TO_CUSTOMER
        paid = [Field("paid_elsewhere", _PAID, "checkbox")] if is_owed else []
        return [_NOTE, *paid, *await super().fields()]

    async def decision(self) -> Decision[Any]:
        is_paid = bool(self.typed.get("paid_elsewhere"))
        return partial(resolve, resolution=Resolution(self.id, self.name, self.note, is_paid))

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        for_good = Effect("No money is sent, and a resolved case stays resolved.")
        return [*effects_of(draft), for_good, *self.signature()]

    async def perform(self) -> str:
        selection, case = await self.still_open(), await self.case()
        await self.record(self.id, "Resolution sent")
        await super().perform()
        further = await further_cases(self.kernel.database, self.merchant.id, case)
        if further and case.kind not in OF_RECONCILIATION:
            return f"{self.page} Resolved."
        if following := await selection.next_after(self.id):
            there = self.with_filter(f"/cases/{following.id}")
            return f"{there} Resolved {self.id}. This is the next case."
        return f"{self.after_the_last(f'/cases/{self.id}')} Resolved. That was the last one."


class ResolveCases(_Resolving):
    """Those that are ticked, each in a field of its own name, or `all` that pass the filter."""

    path, title = "/cases/resolve", "Resolve cases"
    chosen: Sequence[CaseView] = ()

    @property
    def page(self) -> str:
        return self.with_filter("/cases")

    async def selection(self) -> Selection:
        selection = await self.still_open()
        ticked = [name for name in self.typed if name.startswith("case_") and name.isprintable()]
        return selection if self.typed.get("all") else selection.only(cases.c.id.in_(ticked))

    async def about(self) -> str:
        return plural(sum((await (await self.selection()).counts()).values()), "open case")

    async def fields(self) -> Sequence[Field]:
        return [_NOTE._replace(hint="Each case gets this note."), *await super().fields()]

    async def preview(self) -> Sequence[Effect]:
        selection, signature = await self.selection(), self.signature()
        allowed = selection.only(cases.c.kind.not_in([each.value for each in NOT_IN_BULK]))
        self.chosen = (await allowed.page(Window(MAX_AT_ONCE, oldest_first=True))).data
        counts, taken = await selection.counts(), Counter(each.kind for each in self.chosen)
        if not counts:
            raise invalid_request("No open case is chosen. Go back, and tick some.")
        if not self.chosen:
            raise invalid_request(
                "Each of these needs its own decision. Open it to see what to do."
            )
        kinds = ", ".join(f"{count:,} {words(kind)}" for kind, count in taken.items())
        effects = [Effect(f"Resolves {plural(len(self.chosen), 'case')}: {kinds}.", "money")]
        effects += [Effect(each.summary) for each in self.chosen[:SUMMARIES_SHOWN]]
        if more := len(self.chosen[SUMMARIES_SHOWN:]):
            effects.append(Effect(f"And {more:,} more."))
        if taken[CaseKind.STRAY_CHARGE]:
            effects.append(Effect("A stray charge that the provider never listed leaves suspense."))
        for kind, count in counts.items():
            if left := count - taken[CaseKind(kind)]:
                why = "each needs its own decision" if kind in NOT_IN_BULK else "over the limit"
                text = f"Leaves open {left:,} {words(kind)}: {why}."
                effects.append(Effect(text, "warn"))
        return [*effects, Effect("No money is sent, and they stay resolved."), *signature]

    def digest(self, effects: Sequence[Effect]) -> str:
        """The review does not name every case, but it holds for these and no others."""
        return super().digest([*effects, *(Effect(each.id) for each in self.chosen)])

    async def perform(self) -> str:
        done = 0
        for case in self.chosen:
            await self.record(case.id, "Resolution sent")
            try:
                resolution = Resolution(case.id, self.name, self.note)
                await resolve_case(self.kernel, self.caller, resolution)
                done += 1
            except Problem as problem:
                if problem.status != 409:
                    raise
        notice = f"Resolved {plural(done, 'case')}."
        if missed := len(self.chosen) - done:
            notice += f" Another {missed:,} had just been resolved, and kept that note."
        is_finished = not await (await self.still_open()).counts()
        return f"{self.after_the_last('/cases') if is_finished else self.page} {notice}"
