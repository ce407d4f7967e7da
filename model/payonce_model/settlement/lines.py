"""A settlement line on record, and the runs that list it.

Files may give one line different figures. Each set is a version, held by the runs that gave it, and
one is current. So an old file cannot undo a newer one, and withdrawing a run restores what it hid.
"""

from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any, TypeAlias

from payonce_model.core.ledger import Account
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.records import Stored, evolve
from payonce_model.core.time import Instant
from payonce_model.settlement.matching import OUTGOING, Verdict, at_account

# Nothing of ours can say which of two versions is right, so a file does not replace the first.
UNCHECKABLE = ("fee", "reserve", "payout", "payout_return")

# An account, a currency, and what the account has given to `provider`. Negative if it received.
Share: TypeAlias = tuple[Account, str, int]


@dataclass(frozen=True, kw_only=True)
class Version:
    kind: str
    type: str
    currency: str
    fee: int
    net: int
    # What the customer paid or got back, where that is not the line's own gross or currency.
    amount: int | None = None
    amount_currency: str | None = None
    verdict: Verdict = Verdict.MATCHED
    runs: tuple[str, ...] = ()

    @property
    def gross(self) -> int:
        return self.net + self.fee

    @property
    def paid(self) -> Money:
        """In the customer's currency. Negative if it went the other way than `kind` says."""
        amount = abs(self.gross) if self.amount is None else self.amount
        goes_backwards = self.gross > 0 if self.kind in OUTGOING else self.gross < 0
        return Money(-amount if goes_backwards else amount, self.amount_currency or self.currency)

    def has_figures_of(self, other: "Version") -> bool:
        """A format that leaves out the customer's amount does not contradict one that has it."""
        if other.amount not in (None, self.amount):
            return False
        names = ("kind", "currency", "fee", "net")
        return all(getattr(self, name) == getattr(other, name) for name in names)


@dataclass(frozen=True, kw_only=True)
class StoredLine(Version, Stored):
    """Its own figures are those of its current version. It is deleted when no run lists it."""

    noun = "settlement_line"

    merchant_id: str
    id: str  # as `at_account` gives it
    provider_account: str = DEFAULT_ACCOUNT
    charge_id: str | None = None
    source_id: str | None = None
    part_id: str | None = None  # our refund or dispute
    batch: str | None = None
    bank_text: str | None = None
    occurred_at: Instant | None = None
    created_at: Instant = 0
    is_ours: bool = False  # by the provider's tags, even if we have no record of it
    other_versions: tuple[Version, ...] = ()  # the latest last
    # What its own postings come to, and whether that may be out of date.
    posted: tuple[Share, ...] = ()
    is_due: bool = False
    open_cases: tuple[str, ...] = ()

    @property
    def provider_id(self) -> str | None:
        """Of the charge, refund, dispute or payout that it is about, as `at_account` gives it."""
        named = self.charge_id or self.source_id
        return at_account(self.provider_account, named) if named else None


class Restatement(Enum):
    """What comes of a run that gives a stored line other figures."""

    REPLACES = auto()
    IS_OUTDATED = auto()
    IS_REFUSED = auto()


def weigh(line: StoredLine, told: Version, *, is_live: bool) -> Restatement:
    """`is_live` is for the provider's API, which is never out of date."""
    if is_live:
        return Restatement.REPLACES
    if line.kind in UNCHECKABLE:
        return Restatement.IS_REFUSED
    was_replaced = any(each.has_figures_of(told) for each in line.other_versions)
    return Restatement.IS_OUTDATED if was_replaced else Restatement.REPLACES


def restated(line: StoredLine, told: Version, *, is_live: bool) -> StoredLine:
    if line.has_figures_of(told):
        return evolve(line, runs=_joined(line.runs, told.runs))
    others = list(line.other_versions)
    place = next((n for n, each in enumerate(others) if each.has_figures_of(told)), len(others))
    same = others[place : place + 1]
    told = evolve(told, runs=_joined(same[0].runs if same else (), told.runs))
    if weigh(line, told, is_live=is_live) is Restatement.REPLACES:
        rest = (each for each in others if each not in same)
        return _with_current(line, told, (*rest, Version(**_figures(line))))
    others[place : place + 1] = [evolve(same[0], runs=told.runs) if same else told]
    return evolve(line, other_versions=tuple(others))


def without_run(line: StoredLine, run: str) -> StoredLine:
    def others(runs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in runs if each != run)

    versions = [evolve(v, runs=runs) for v in line.other_versions if (runs := others(v.runs))]
    if others(line.runs) or not versions:
        return evolve(line, runs=others(line.runs), other_versions=tuple(versions))
    return _with_current(line, versions[-1], tuple(versions[:-1]))


def _with_current(line: StoredLine, current: Version, others: tuple[Version, ...]) -> StoredLine:
    return evolve(line, **_figures(current), other_versions=others, is_due=True)


def _figures(version: Version) -> dict[str, Any]:
    return {each.name: getattr(version, each.name) for each in fields(Version)}


def _joined(runs: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(runs + more))
