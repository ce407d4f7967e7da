"""What one worker knows of whether a provider account is answering.

It only orders a payment's accounts, so being wrong costs time and never money.
"""

from payonce_model.core.calls import Answer, NotProcessed, Unknown
from payonce_model.core.time import SECOND, Instant

# More than one payment's tries, so that one bad request is no outage.
FAILURES_IN_A_ROW = 5
# After this long without a failure, a payment tries the account in its usual place again.
DOWN_FOR = 30 * SECOND


class Outage:
    def __init__(self) -> None:
        self._failures = 0
        self._failed_at: Instant = 0

    def note(self, answer: Answer, now: Instant) -> None:
        """Of a request to pay. A provider whose reads work may still be unable to take one."""
        is_refused = isinstance(answer, NotProcessed) and (
            answer.rejection is None or answer.is_account_fault
        )
        if is_refused or isinstance(answer, Unknown):
            self._failures, self._failed_at = self._failures + 1, now
        else:
            self._failures = 0

    def is_on(self, now: Instant) -> bool:
        return self._failures >= FAILURES_IN_A_ROW and 0 <= now - self._failed_at < DOWN_FOR
