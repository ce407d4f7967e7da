import secrets
from collections.abc import Callable
from typing import TypeAlias

from payonce.clock import Clock

NewId: TypeAlias = Callable[[str], str]


def random_ids(clock: Clock) -> NewId:
    """Ids that begin with the time, so that new rows land together in an index."""
    return lambda prefix: f"{prefix}_{clock():011x}{secrets.token_hex(8)}"
