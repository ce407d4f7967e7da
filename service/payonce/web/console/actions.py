"""Who asked for what, for objects that have no audit trail of their own."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import select

from payonce.db.paging import matching, view_row
from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import console_actions as actions

MAX_LISTED = 100

_RECORD = Statement(inserting(actions).on_conflict_do_nothing())


class RecordedAction(Struct):
    action: str
    actor: str
    created_at: datetime


async def record_action(database: Database, merchant_id: str, **columns: object) -> None:
    await database.write([(_RECORD, {"merchant_id": merchant_id, **columns})])


async def actions_on(database: Database, merchant_id: str, object_id: str) -> list[RecordedAction]:
    query = select(actions).where(*matching(actions, merchant_id=merchant_id, object_id=object_id))
    rows = await database.query(query.order_by(actions.c.created_at).limit(MAX_LISTED))
    return [view_row(row, RecordedAction) for row in rows]
