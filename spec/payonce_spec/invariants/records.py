"""What the invariants talk about, in the contract's own words."""

from dataclasses import dataclass

UNFINISHED = (
    "created",
    "processing",
    "requires_action",
    "authorized",
    "pending",
    "inquiry",
    "open",
)


@dataclass(frozen=True, slots=True)
class Part:
    """A refund or a dispute, as payonce holds it."""

    id: str
    state: str
    amount: int
    provider_id: str | None
    version: int = 0


@dataclass(frozen=True, slots=True)
class Ours:
    """A payment, as payonce shows it."""

    id: str
    state: str
    amount: int
    currency: str
    reference: str | None
    provider_charge_id: str | None
    pending_action: str | None
    amount_captured: int
    amount_refunded: int
    amount_refundable: int
    amount_owed: int
    amount_disputed: int
    amount_charged_back: int
    net: int
    refunds: tuple[Part, ...]
    disputes: tuple[Part, ...]
    version: int = 0
    amount_paid_elsewhere: int = 0
    amount_cleared: int = 0

    @property
    def is_ended(self) -> bool:
        return self.state in ("failed", "canceled")

    @property
    def is_paid(self) -> bool:
        return self.state in ("succeeded", "partially_refunded", "refunded")

    @property
    def unfinished(self) -> set[str]:
        """The ids of the objects that have no outcome yet."""
        return {part.id for _, part in self.objects if part.state in UNFINISHED}

    @property
    def objects(self) -> "tuple[tuple[str, Ours | Part], ...]":
        """Each object with the name of its lifecycle."""
        return (
            ("payment", self),
            *(("refund", refund) for refund in self.refunds),
            *(("dispute", dispute) for dispute in self.disputes),
        )


@dataclass(frozen=True, slots=True)
class Charge:
    id: str
    captured: int
    can_still_pay: bool


@dataclass(frozen=True, slots=True)
class TheirPart:
    """A refund or a dispute, as the provider holds it."""

    id: str
    state: str
    amount: int
    our_id: str | None = None


@dataclass(frozen=True, slots=True)
class Theirs:
    """The provider's own books for one payment."""

    charges: tuple[Charge, ...] = ()
    refunds: tuple[TheirPart, ...] = ()
    disputes: tuple[TheirPart, ...] = ()

    @property
    def captured(self) -> int:
        return sum(charge.captured for charge in self.charges)


def total(parts: tuple[Part, ...] | tuple[TheirPart, ...], *states: str) -> int:
    return sum(part.amount for part in parts if part.state in states)
