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
from payonce.web.console.formats import sentence, words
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
    # A payment that it is about, on another record's page.
    payment_id: str | None = None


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
_PAYMENT_ID = re.compile(r"\bpay_[0-9a-f]+\b")
# The audit trail's reasons as staff would say them. Those left empty add nothing to a headline.
_REASONS = {
    r"on request|it was created|what it waits for changed|its first hold began": "",
    r"(by|for) \S+|for a checkout|every tender has paid|its order was paid": "",
    r"an? (order|payment) of .* was (created|requested)|nothing more is owed": "",
    r"(.*) at revision (\d+)": r"\1, as of revision \2",
    r"it is in period \d+": "its next step was scheduled",
    r"a checkout began under \S+": "the checkout began",
    r"pay_\w+ is attempt (\d+) at period (\d+), by .*": r"attempt \1 to charge period \2 began",
    r"\w+ is attempt (\d+)": r"the customer made attempt \1",
    r"\w+ ended: (.*)": r"the attempt failed: \1",
    r"pay_\w+ is (succeeded|failed)(: .*)?": r"the payment \1\2",
    r"pay_\w+ (?:changed, and )?(is|was|saved) (.*)": r"the payment \1 \2",
    r"ref_\w+ was started, for (.*)": r"a refund of \1 was started",
    r"\w+ asks to cancel it": "",
    r"hold of (.*)": r"held \1",
    r"release of (.*)": r"released \1",
    r"(?:post|spend) of (.*)": r"spent \1",
    r"restore of (.*)": r"got back \1",
    r"(?:grant|earn|top_up) of (.*)": r"added \1",
    r"(.*) every 1 (day|week|month|year)": r"\1 every \2",
    r"(.* of \S+ [A-Z]{3}) is (succeeded|failed)": r"\1 has \2",
}


def plain_reason(entry: AuditEntryView) -> str:
    """An audit entry's reason, without the codes that are there for programs."""
    reason = entry.reason
    if entry.type == AuditType.CASE_OPENED:
        # The rest of a summary is advice, which holds only while the case is open.
        return reason.partition(": ")[2].partition(". ")[0]
    if entry.type == AuditType.CASE_RESOLVED:
        return reason  # somebody's own words
    for pattern, wording in _REASONS.items():
        if match := re.fullmatch(pattern, reason):
            reason = match.expand(wording)
            break
    return sentence(_CODE.sub(lambda code: words(code[0]), reason))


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
    trail.sort(key=lambda entry: [int(part) for part in entry.id.split("_")[1:]])
    entries = []
    # One step may be noted on several records, and must not look like two.
    noted: set[tuple[datetime, str]] = set()
    for entry in trail[-MAX_ROWS:]:
        noun, detail = nouns[entry.object_id], plain_reason(entry)
        if entry.type == AuditType.CREATED:
            said = state_headline(headlines, noun, "created")
        elif entry.type == AuditType.TRANSITION:
            said = state_headline(headlines, noun, entry.to_state or "")
        elif entry.type in CASE_HEADLINES:
            said = CASE_HEADLINES[entry.type]
        elif detail and (entry.created_at, detail) not in noted:
            noted.add((entry.created_at, detail))
            said, detail = (detail, "quiet"), ""
        else:
            continue
        about = _PAYMENT_ID.search(entry.reason)
        entries.append(
            TimelineEntry(entry.created_at, *said, detail, entry.actor, about and about[0])
        )
    return Timeline(entries, len(trail) > MAX_ROWS)
