"""The hold that follows a restore.

The provider remembers every charge and refund, so those are rebuilt. It cannot know that a
subscription was canceled, or a gift card spent. So once a database is known to have gone back,
renewals and wallet spending wait until a person has checked the time that was lost.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from payonce_model.core.cases import Case, CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.provenance import Cause, Install, Provenance
from payonce_model.core.records import Record, Stored, derived_id, evolve
from payonce_model.core.refusals import PassingRefusal, RefusalCode, illegal
from payonce_model.core.time import SECOND, Instant, in_words
from payonce_model.lifecycles.case import OPEN
from payonce_model.lifecycles.recovery import CATCHING_UP, HELD, NORMAL, RECOVERY, RecoveryState

RECOVERY_ID = "recovery"
# After a restore, versions go on from this, plus ten for each second of the install's age. That is
# above any that was lost, even if the same backup has been restored before.
RESTORED_VERSION = 1_000_000

TO_CHECK = (
    "subscriptions that were canceled or changed",
    "gift cards and credit that were spent or issued",
    "API keys that were revoked, and endpoints that were removed",
    "orders that were shipped, returned or canceled",
    "debts that were paid some other way",
    "customers who were erased (once the hold has ended)",
)


class Sign(StrEnum):
    """How the restore became known."""

    PROVIDER = "provider"
    BACKUP = "backup"
    COMMITS_GONE = "commits_gone"
    ELSEWHERE = "elsewhere"
    REQUESTED = "requested"


SAYINGS = {
    Sign.PROVIDER: "The provider has work of this install's that the database lacks",
    Sign.BACKUP: "This database is a restored backup",
    Sign.COMMITS_GONE: "Commits that a running instance had seen are gone from the database",
    Sign.ELSEWHERE: "This database is not where it was, so it may be a copy",
    Sign.REQUESTED: "A hold was asked for",
}


@dataclass(frozen=True, kw_only=True)
class Recovery(Record):
    """A merchant has one, from its first restore on."""

    noun = "recovery"
    lifecycle = RECOVERY

    id: str = RECOVERY_ID
    state: RecoveryState = NORMAL
    sign: Sign | None = None
    # What was committed between these two may be missing.
    lost_from_at: Instant | None = None
    lost_until_at: Instant | None = None
    # Its original may be running, so it does nothing that it was not asked to.
    is_elsewhere: bool = False
    first_version: int = 1
    # While it is catching up: the provider accounts whose listings have been read.
    caught_up: tuple[str, ...] = ()
    case_id: str | None = None


@dataclass(frozen=True)
class RebuiltKey(Stored):
    """An Idempotency-Key that was lost. Its id is its digest."""

    noun = "rebuilt_key"

    id: str
    request: str
    payment_id: str
    # The payment or refund that it made. None if the order or subscription it was for is lost.
    object_id: str | None


def current(draft: Draft) -> Recovery:
    found = draft.get(Record, RECOVERY_ID)
    return found if isinstance(found, Recovery) else Recovery()


def is_holding(draft: Draft) -> bool:
    return current(draft).state is not NORMAL


def require_no_hold(draft: Draft) -> None:
    if is_holding(draft):
        raise PassingRefusal(
            RefusalCode.RECOVERY_HOLD,
            "The database was restored, so this wallet's balance may be out of date. Nothing is "
            "spent from wallets until `payonce recovery resume`.",
        )


def is_ours(draft: Draft, provenance: Provenance | None) -> bool:
    return provenance is not None and provenance.install_id == draft.policy.install.id


def notice_missing(draft: Draft, provenance: Provenance, since: Instant) -> bool:
    """The database lacks something of this install's. Returns whether that is to be rebuilt."""
    install = draft.policy.install
    if provenance.site_id == install.site_id:
        notice(draft, install, Sign.PROVIDER, since)
    elif not is_holding(draft):
        summary = (
            "A copy of this database is making payments or refunds at the provider. Stop it, or "
            "give it another account. To take that work in here, run `payonce recovery hold`, and "
            f"then `payonce import` from {in_words(since)}."
        )
        case_id = derived_id("case", CaseKind.COPY_AT_WORK, provenance.site_id)
        open_once(draft, Case(case_id, CaseKind.COPY_AT_WORK, provenance.site_id, summary))
        return False
    return True


def open_once(draft: Draft, case: Case) -> None:
    if draft.get(Case, case.id) is None:
        draft.cases.append(case)


def notice(draft: Draft, install: Install, sign: Sign, since: Instant) -> Recovery:
    record = current(draft)
    if record.state is not CATCHING_UP:
        return _begin(draft, install, "notice", sign, since)
    if sign is not Sign.PROVIDER:
        return _extend(draft, install, sign)
    # Catching up finds one lost object after another, all of the same restore.
    draft.first_version = record.first_version
    return record


def hold(draft: Draft, install: Install, since: Instant) -> Recovery:
    if current(draft).state is NORMAL:
        return _begin(draft, install, "hold", Sign.REQUESTED, since)
    return _extend(draft, install, Sign.REQUESTED)


def _raise_versions(draft: Draft, install: Install) -> int:
    age = max(0, draft.now - install.created_at)
    draft.first_version = max(RESTORED_VERSION + 10 * age // SECOND, current(draft).first_version)
    return draft.first_version


def _extend(draft: Draft, install: Install, sign: Sign) -> Recovery:
    """This may be a backup that was taken during the hold, and so a further restore."""
    record = draft.read(Recovery, RECOVERY_ID)
    fields: dict[str, Any] = {
        "first_version": _raise_versions(draft, install),
        "lost_until_at": draft.now,
        "caught_up": (),
        "is_elsewhere": record.is_elsewhere or sign is Sign.ELSEWHERE,
    }
    if evolve(record, **fields) == record:
        return record
    return draft.revise(record, SAYINGS[sign], **fields)


def _begin(draft: Draft, install: Install, trigger: str, sign: Sign, since: Instant) -> Recovery:
    first_version = _raise_versions(draft, install)
    record = draft.find(Recovery, RECOVERY_ID) or draft.add(Recovery(), "its first hold began")
    if record.case_id:
        draft.close_case(record.case_id, "A further case covers this span and more.")
    since = min(since, draft.now, record.lost_from_at or since)
    is_elsewhere = record.is_elsewhere or sign is Sign.ELSEWHERE
    waiting = "Renewals, expiries, deliveries" if is_elsewhere else "Renewals"
    summary = (
        f"{SAYINGS[sign]}. What was done between {in_words(since)} and {in_words(draft.now)} may "
        "be missing. Payments and refunds are rebuilt from the provider. Do again whatever else "
        f"is missing: {'; '.join(TO_CHECK)}. {waiting} and wallet spending wait until you end the "
        "hold, on the console's Recovery page or with `payonce recovery resume`."
    )
    return draft.fire(
        record,
        trigger,
        SAYINGS[sign],
        sign=sign,
        lost_from_at=since,
        lost_until_at=draft.now,
        is_elsewhere=is_elsewhere,
        first_version=first_version,
        case_id=draft.open_case(record, CaseKind.DATABASE_RESTORED, summary),
    )


def finish_catching_up(draft: Draft, noticed_at: Instant | None, reason: str) -> Recovery:
    """At one account. Unless that is done, or a later restore has been noticed meanwhile."""
    record = draft.read(Recovery, RECOVERY_ID)
    if record.state is not CATCHING_UP or record.lost_until_at != noticed_at:
        return record
    caught_up = tuple(sorted({*record.caught_up, draft.policy.account.name}))
    if set(draft.policy.accounts) <= set(caught_up):
        return draft.fire(record, "catch_up", reason, caught_up=())
    if caught_up == record.caught_up:
        return record
    return draft.revise(record, f"{draft.policy.account}: {reason}", caught_up=caught_up)


def resume(draft: Draft) -> Recovery:
    if (state := current(draft).state) is not HELD:
        still = "payonce is still catching up with the provider"
        raise illegal(
            f"There is no hold to end: {still if state is CATCHING_UP else 'all is normal'}."
        )
    record = draft.read(Recovery, RECOVERY_ID)
    assert record.case_id
    draft.close_case(record.case_id, "The hold was ended.")
    cleared = dict.fromkeys(("sign", "lost_from_at", "lost_until_at", "case_id"))
    return draft.fire(record, "resume", "on request", is_elsewhere=False, **cleared)


def rebuild_key(draft: Draft, cause: Cause | None, payment_id: str, object_id: str | None) -> None:
    if cause:
        draft.put(RebuiltKey(cause.key, cause.request, payment_id, object_id))


def lost_owner_case_id(claim: str) -> str:
    """`claim` is what a client would pay for again: an order, or a subscription's reference."""
    return derived_id("case", CaseKind.OWNER_LOST, claim)


def require_not_paid_before(draft: Draft, claim: str) -> None:
    # Only a merchant that has had a restore pays for this read.
    case = draft.get(Case, lost_owner_case_id(claim)) if draft.first_version > 1 else None
    if case and case.state is OPEN:
        assert case.payment_id
        detail = f"{case.payment_id} paid for this before the database was restored. See {case.id}."
        raise PassingRefusal(RefusalCode.LOST_IN_RESTORE, detail, payment_id=case.payment_id)
