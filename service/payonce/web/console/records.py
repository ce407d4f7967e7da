"""What the pages of every kind of record share: a filtered list, and a timeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from litestar.params import QueryParameter

from payonce.db.paging import Window
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.web.console.formats import who, words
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
        noun, detail = nouns[entry.object_id], entry.reason
        if entry.type == AuditType.CREATED:
            said = state_headline(headlines, noun, "created")
        elif entry.type == AuditType.TRANSITION:
            said = state_headline(headlines, noun, entry.to_state or "")
        elif entry.type in CASE_HEADLINES:
            said = CASE_HEADLINES[entry.type]
        else:
            said, detail = (f"{words(noun).capitalize()}: {detail}", "quiet"), ""
        entries.append(TimelineEntry(entry.created_at, *said, detail, who(entry.actor)))
    return Timeline(entries, len(trail) > MAX_ROWS)
