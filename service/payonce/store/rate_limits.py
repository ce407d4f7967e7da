"""Counting a merchant's requests in the current second, over all instances."""

from sqlalchemy import bindparam, case

from payonce.database.port import Database, Statement, inserting
from payonce.store.tables import rate_windows

# An instance whose clock is this far behind counts into the later second. A window that is
# further ahead was begun by a clock that was wrong, and waiting for it would refuse everybody.
SKEW_SECONDS = 1

_NEW_WINDOW = inserting(rate_windows)
_IS_NEW = ~(rate_windows.c.second - _NEW_WINDOW.excluded.second).between(0, SKEW_SECONDS)
_SPEND = Statement(
    _NEW_WINDOW.on_conflict_do_update(
        index_elements=list(rate_windows.primary_key),
        set_={
            "second": case((_IS_NEW, _NEW_WINDOW.excluded.second), else_=rate_windows.c.second),
            "spent": bindparam("spent") + case((_IS_NEW, 0), else_=rate_windows.c.spent),
        },
    ).returning(rate_windows.c.spent)
)


async def spend_requests(database: Database, merchant_id: str, second: int, count: int) -> int:
    """Returns how many have been spent in this second, by every instance."""
    values = {"merchant_id": merchant_id, "second": second, "spent": count}
    spent: int = (await database.change(_SPEND, values))[0][0]
    return spent
