"""Limits on what a run keeps in memory. Rows go to disk, but each of these is held to the end."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from payonce.providers.port import LineKind
from payonce.settlement.readers.adyen import BEFORE_AMOUNT
from payonce.settlement.readers.files import Block, Malformed


class Limit(NamedTuple):
    most: int
    noun: str


TYPES = Limit(1000, "different types of row")
BATCHES = Limit(20_000, "different batches or payouts")
PAYOUT_ROWS = Limit(20_000, "rows of payouts")
UNNAMED_ROWS = Limit(100_000, "rows that only their amount identifies")
BALANCES = Limit(100_000, "statement balances")
ENTRIES = Limit(1_500_000, "bank entries")
ENTRY_TEXT = Limit(64_000_000, "bytes of text in bank entries")


class Quota:
    """What the files of one run have used so far, together."""

    def __init__(self) -> None:
        self._used: Counter[Limit] = Counter()
        self._seen: dict[Limit, set[object]] = {TYPES: set(), BATCHES: set()}

    def use(self, limit: Limit, amount: int, line: int) -> None:
        self._used[limit] += amount
        if self._used[limit] > limit.most:
            cause = f"there are over {limit.most:,} {limit.noun}; use a shorter period"
            raise Malformed(cause, line)

    def count_lines(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            columns, line = block.columns, block.columns["number"][-1]
            # A format without batches has only a few fixed types.
            if "payout_id" in columns:
                batches = set(zip(columns["payout_id"], columns["currency"], strict=True))
                self._use_distinct(BATCHES, {each for each in batches if each[0]}, line)
                self._use_distinct(TYPES, set(columns["type"]), line)
                payouts = map(columns["kind"].count, (LineKind.PAYOUT, LineKind.PAYOUT_RETURN))
                self.use(PAYOUT_ROWS, sum(payouts), line)
                self.use(UNNAMED_ROWS, "".join(columns["id"]).count(BEFORE_AMOUNT), line)
            yield block

    def _use_distinct(self, limit: Limit, values: set[object], line: int) -> None:
        self.use(limit, len(values - self._seen[limit]), line)
        self._seen[limit] |= values
