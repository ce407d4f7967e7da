"""This feature's records, as the kernel needs to know them, and as merchants see them."""

from datetime import datetime

from msgspec import Struct

from payonce.kernel.kinds import Feature, Kind, shaped
from payonce.kernel.receipts import REBUILT_KEYS
from payonce_model.core.pools import Balance
from payonce_model.core.recovery import TO_CHECK, RebuiltKey, Recovery, Sign
from payonce_model.lifecycles.recovery import NORMAL, RecoveryState


class RecoveryView(Struct):
    id: str
    version: int
    state: RecoveryState
    sign: Sign | None
    lost_from_at: datetime | None
    lost_until_at: datetime | None
    is_elsewhere: bool
    case_id: str | None
    to_check: tuple[str, ...]


def recovery_view(recovery: Recovery, balance: Balance | None = None) -> RecoveryView:
    return shaped(RecoveryView, recovery, to_check=() if recovery.state is NORMAL else TO_CHECK)


RECOVERY = Feature(kinds=[Kind(Recovery, recovery_view)], stores={RebuiltKey: REBUILT_KEYS})
