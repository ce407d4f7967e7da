"""What a row of PayPal's is as a settlement line, whether it comes from a file or from the API."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from payonce.providers.port import LineKind, SettlementLine
from payonce_model.settlement.matching import OF_PAYMENTS

# Each is the kind of a row when its money comes in, and when it goes out. What the merchant buys
# with PayPal, and gets back, belongs to none of their payments.
Kinds: TypeAlias = tuple[LineKind, LineKind]
PAYMENT = LineKind.CAPTURE, LineKind.ADJUSTMENT
REFUND = LineKind.ADJUSTMENT, LineKind.REFUND
CHARGEBACK = LineKind.CHARGEBACK_REVERSAL, LineKind.CHARGEBACK
REVERSAL = LineKind.UNKNOWN, LineKind.CHARGEBACK
WITHDRAWAL = LineKind.PAYOUT_RETURN, LineKind.PAYOUT
FEE, HOLD, OTHER, UNKNOWN = (
    (kind, kind) for kind in (LineKind.FEE, LineKind.RESERVE, LineKind.ADJUSTMENT, LineKind.UNKNOWN)
)
# By event code, or by its group: the first three characters.
_BY_CODE = {
    "T00": PAYMENT,
    **dict.fromkeys(("T01", "T1108", "T1109"), FEE),
    **dict.fromkeys(("T02", "T03", "T05", "T07", "T08", "T1104"), OTHER),
    **dict.fromkeys(("T04", "T06", "T17", "T1101"), WITHDRAWAL),
    **dict.fromkeys(("T15", "T21", "T1105", "T1110", "T1111"), HOLD),
    "T1106": REVERSAL,
    "T1107": REFUND,
    **dict.fromkeys(("T1201", "T1202"), CHARGEBACK),
}


def kinds_of(code: str) -> Kinds:
    return _BY_CODE.get(code) or _BY_CODE.get(code[:3], UNKNOWN)


INVOICE, BANK_REFERENCE = "Invoice Number", "Bank Reference ID"


class Names(NamedTuple):
    """A row's own id, that of the transaction before it, and its two references by name."""

    own: str
    parent: str | None
    reference: Callable[[str], str | None]


def line_of(
    number: int, names: Names, kinds: Kinds, word: str, currency: str, gross: int, fee: int
) -> SettlementLine:
    is_out = (gross or -fee) < 0
    own, parent, kind = names.own, names.parent, kinds[is_out]
    is_own = kind in OF_PAYMENTS
    return SettlementLine(
        number,
        # A hold and its release, or the two sides of a conversion, can share a transaction's id.
        f"{own}/{currency}/{'out' if is_out else 'in'}" + ("/hold" if kinds is HOLD else ""),
        kind,
        word,
        currency,
        gross,
        fee,
        gross - fee,
        abs(gross) if is_own else None,
        currency if is_own else None,
        settlement_charge_id=own if kind is LineKind.CAPTURE else parent if is_own else None,
        # A chargeback's row does not name its dispute.
        source_id={LineKind.REFUND: own, LineKind.PAYOUT: own, LineKind.PAYOUT_RETURN: parent}.get(
            kind
        ),
        reference=names.reference(INVOICE) if is_own else None,
        bank_text=names.reference(BANK_REFERENCE) if kind is LineKind.PAYOUT else None,
    )
