"""Time is whole milliseconds since the Unix epoch, in UTC, and is always passed in."""

from email.utils import formatdate
from typing import TypeAlias

Instant: TypeAlias = int
Duration: TypeAlias = int

SECOND: Duration = 1000
MINUTE: Duration = 60 * SECOND
HOUR: Duration = 60 * MINUTE
DAY: Duration = 24 * HOUR


def in_words(instant: Instant) -> str:
    """As `Sun, 31 Jan 2027 14:05:09 GMT`."""
    return formatdate(instant // SECOND, usegmt=True)
