from collections.abc import Callable
from random import Random
from typing import TypeAlias

from payonce.clock import Clock

NewId: TypeAlias = Callable[[str], str]


def random_ids(clock: Clock) -> NewId:
    """Ids that begin with the time, so that new rows land together in an index."""
    # An id must be unique and need not be secret, so one seed from the system is enough.
    chance = Random()
    return lambda prefix: f"{prefix}_{clock():011x}{chance.getrandbits(64):016x}"
