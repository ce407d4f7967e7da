"""A Change, as the rows that it writes. Nothing else inserts a posting, an event or a case.

Every commit locks in one order, so that two cannot deadlock: its receipts, then records by family
and id, then balances by id. New records keep the order of their making, which lists then show.
"""

from datetime import tzinfo
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, bindparam, or_, update

from payonce.clock import to_datetime
from payonce.db.port import TEXT, Statement, Write, first_open_date, inserting
from payonce.db.schema import cases, journal, postings
from payonce.kernel.journal import journal_rows
from payonce.kernel.kinds import Kinds
from payonce.kernel.stores import Rows, incrementing
from payonce_model.core.cases import PROVISIONAL, SELF, Case, Resolution
from payonce_model.core.draft import Change, Key
from payonce_model.core.ledger import Posting
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.case import CASE, OPEN, RESOLVED

ERASED_NOTE = "(erased)"
WAS_EXPLAINED = (cases.c.resolved_by == SELF) & or_(*(cases.c.note == each for each in PROVISIONAL))

_APPEND_TO_JOURNAL = Statement(inserting(journal, "event_id"))
# The database moves the date out of a locked period, so no commit can race a lock.
_POST = Statement(
    inserting(postings).values(
        accounting_date=first_open_date(
            bindparam("merchant_id", type_=TEXT), bindparam("own_date", type_=TEXT)
        )
    )
)
_RESOLUTION = ("resolved_at", "resolved_by", "note")
_NEW_CASE = inserting(cases, *_RESOLUTION)
_OPEN_CASE = Statement(
    _NEW_CASE.on_conflict_do_update(
        index_elements=cases.primary_key,
        set_={name: _NEW_CASE.excluded[name] for name in ("summary", *_RESOLUTION)}
        | {"state": CASE.fire("reopen", RESOLVED, None).value},
        # What a person resolved stays resolved; what a file explained can be unexplained again.
        where=WAS_EXPLAINED,
    )
)
_CLOSE_CASE = Statement(
    update(cases)
    .where(cases.c.merchant_id == bindparam("merchant"), cases.c.id == bindparam("case_id"))
    .where(cases.c.state == OPEN.value)
    .values({name: bindparam(name) for name in ("state", *_RESOLUTION)})
)
# Of two people who resolve one case, the second is told so.
_RESOLVE_CASE = Statement(_CLOSE_CASE.clause, must_change_row=True)


def writes_of(
    change: Change[Any], actor: str, rows: Rows, kinds: Kinds, time_zone: tzinfo
) -> list[Write]:
    merchant_id = rows.merchant_id
    writes: list[Write] = []

    def lock_order(key: Key) -> tuple[int, str]:
        return kinds.lock_rank(key[0]), key[1] if key in rows.versioned else ""

    for key in sorted((*change.records, *change.guarded), key=lock_order):
        store, loaded = rows.stores[key[0]], rows.versioned.get(key)
        if key in change.records:
            writes += store.writes(merchant_id, change.records[key], loaded, change)
        elif loaded:
            writes += store.guards(merchant_id, loaded)
    for pool_id, increment in sorted(change.increments.items()):
        is_new = rows.loaded.get((Balance, pool_id), True) is None
        writes.append(incrementing(merchant_id, pool_id, increment, is_new=is_new))
    stamp = {"merchant_id": merchant_id, "created_at": change.now}
    writes += [(_APPEND_TO_JOURNAL, stamp | row) for row in journal_rows(change, actor, kinds)]
    writes += [(_POST, stamp | _dated(posting, time_zone)) for posting in change.postings]
    writes += [(_OPEN_CASE, stamp | _columns(case)) for case in change.cases]
    writes += [_resolving(merchant_id, each, change.now) for each in change.resolutions]
    return writes


def erasing_notes(merchant_id: str, chosen: ColumnElement[bool]) -> ClauseElement:
    """Of the cases that a person resolved. It returns their ids."""
    theirs = cases.c.merchant_id == merchant_id, chosen, cases.c.resolved_by != SELF
    return update(cases).where(*theirs).values(note=ERASED_NOTE).returning(cases.c.id)


def _columns(effect: Posting | Case) -> dict[str, Any]:
    return {name: getattr(effect, name) for name in effect.__dataclass_fields__}


def _dated(posting: Posting, time_zone: tzinfo) -> dict[str, Any]:
    at = posting.created_at if posting.occurred_at is None else posting.occurred_at
    day = to_datetime(at).astimezone(time_zone).date().isoformat()
    return _columns(posting) | {"occurred_at": at, "own_date": day}


def _resolving(merchant_id: str, resolution: Resolution, now: int) -> Write:
    return _CLOSE_CASE if resolution.is_automatic else _RESOLVE_CASE, {
        "merchant": merchant_id,
        "case_id": resolution.case_id,
        "state": CASE.fire("resolve", OPEN, resolution),
        "resolved_at": now,
        "resolved_by": resolution.name,
        "note": resolution.note,
    }
