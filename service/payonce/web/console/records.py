"""What the pages of every kind of record share: a filtered list, and a timeline."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from litestar.params import QueryParameter

from payonce.db.paging import Window
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.journal import AuditEntryView
from payonce.kernel.merchants import Merchant
from payonce.web.console.formats import sentence, who, words
from payonce.web.console.forms import checked
from payonce.web.console.handlers import MAX_ROWS, Injected, QueryName
from payonce_model.core.records import AuditType, Record


@dataclass(frozen=True, slots=True)
class RecordListing:
    """A dependency: the request's filters, for a list of any kind of record."""

    kernel: Injected[Kernel]
    merchant: Injected[Merchant]
    window: Injected[Window]
    state_: Annotated[str | None, QueryParameter(name="state")] = None
    customer: QueryName = None

    async def context(self, kind: type[Record], states: type[StrEnum] | None) -> dict[str, Any]:
        """For `records.html`. A kind without `states` has no filters."""
        state = states and self.state_ and checked("state", self.state_, states)
        wanted = {"state": state, "customer_id": states and self.customer}
        found = await records.show_page(self.kernel, self.merchant, kind, self.window, **wanted)
        return {"noun": kind.noun, "found": found, "states": states, **wanted}


class TimelineEntry(NamedTuple):
    at: datetime
    headline: str
    tone: str
    detail: str
    actor: str


class Timeline(NamedTuple):
    entries: list[TimelineEntry]
    is_cut: bool  # older entries are left out


CASE_HEADLINES = {
    AuditType.CASE_OPENED: ("A case was opened", "bad"),
    AuditType.CASE_RESOLVED: ("A case was resolved", "good"),
}

# A headline and its tone, by a noun and the state that it reached, or "created".
Headlines = Mapping[tuple[str, str], tuple[str, str]]


# Such as `insufficient_funds`. An id has digits, or begins with a prefix of up to three letters.
_CODE = re.compile(r"(?<![\w/-])(?:[a-z]{4,}|no|not|too|top|do)(?:_[a-z]+)+(?![\w-])")
# They say nothing that the headline does not.
_UNSAID = ("on request", "it was created", "what it waits for changed")


def plain_reason(entry: AuditEntryView) -> str:
    """An audit entry's reason, without the codes that are there for programs."""
    if entry.type == AuditType.CASE_OPENED:
        return entry.reason.partition(": ")[2]
    if entry.type == AuditType.CASE_RESOLVED:
        return entry.reason  # somebody's own words
    if entry.reason in _UNSAID:
        return ""
    return sentence(_CODE.sub(lambda code: words(code[0]), entry.reason))


def state_headline(headlines: Headlines, noun: str, state: str) -> tuple[str, str]:
    verb = "was" if state == "created" else "is"
    return headlines.get((noun, state), (f"The {words(noun)} {verb} {words(state)}", "plain"))


async def timeline_of(
    kernel: Kernel, merchant: Merchant, nouns: Mapping[str, str], headlines: Headlines
) -> Timeline:
    """The audit trails of several records as one. `nouns` gives the kind of each id."""
    trail, window = [], Window(MAX_ROWS + 1)
    for record_id in nouns:
        trail += (await kernel.journal(merchant.id).trail(record_id, window)).data
    # By position, since the clocks of two instances may disagree.
    trail.sort(key=lambda entry: int(entry.id.partition("_")[2]))
    entries = []
    for entry in trail[-MAX_ROWS:]:
        noun, detail = nouns[entry.object_id], plain_reason(entry)
        if entry.type == AuditType.CREATED:
            said = state_headline(headlines, noun, "created")
        elif entry.type == AuditType.TRANSITION:
            said = state_headline(headlines, noun, entry.to_state or "")
        elif entry.type in CASE_HEADLINES:
            said = CASE_HEADLINES[entry.type]
        elif detail:
            whose = f"{words(noun).capitalize()}: " if len(nouns) > 1 else ""
            said, detail = (f"{whose}{detail}", "quiet"), ""
        else:
            continue
        entries.append(TimelineEntry(entry.created_at, *said, detail, who(entry.actor)))
    return Timeline(entries, len(trail) > MAX_ROWS)
