"""An exception in plain sentences, for its case."""

from payonce.reconciliation.results import Discrepancy, Kind, Run, Side
from payonce_model.money import Money

_NOUNS = {
    "capture": "charge",
    "refunded_capture": "refunded charge",
    "refund_return": "returned refund",
    "payout_return": "returned payout",
    "adjustment": "balance adjustment",
    "unknown": "line",
}
_SENTENCES = {
    Kind.AMOUNT_MISMATCH: "The provider lists {listed}, but {payment} has {our_money}.",
    Kind.CURRENCY_MISMATCH: "The provider lists {listed}, but {payment} has {our_money}.",
    Kind.STATUS_MISMATCH: "The provider lists {listed}, but for {payment} we have it as {state}.",
    Kind.UNKNOWN_TO_US: "The provider lists {listed}, and we have no record of it.",
    Kind.DUPLICATE: "The provider lists {listed} more than once.",
    Kind.ID_MISMATCH: "The provider lists {listed} for {named}, but {payment} has charge {our_id}.",
    Kind.DOES_NOT_ADD_UP: "The provider lists {listed} whose gross, fees and net do not add up.",
    Kind.UNKNOWN_TYPE: "The provider lists {listed} of a type that we do not know: {type}.",
    Kind.MISSING_AT_PROVIDER: "No file from the provider lists the {missing} of {our_money} "
    "for {payment}.",
    Kind.PAYOUT_UNEXPLAINED: "Payout {id} is for {money}, but its lines come to {our_money}.",
    Kind.BANK_MISMATCH: "Payout {id} is for {money}, but the bank's entries for it come to "
    "{our_money}.",
    Kind.PAYOUT_RETURNED: "Payout {id}, for {money}, was returned to the provider.",
    Kind.BATCH_DOES_NOT_CLOSE: "The lines of batch {id} should come to zero, but leave {money}.",
}
_SECOND_CHARGE = (
    "The customer may have paid twice. The provider lists {listed} for {payment}, "
    "which already has charge {our_id}."
)
_POSTED_OTHERWISE = "The provider lists {listed}, which differs from what it listed before."
_BACKWARDS = " The money went the wrong way."
_NOTHING = Side(None, None, 0, "", "")


def summary(found: Discrepancy, run: Run) -> str:
    place = f"at line {found.line} of {found.file or 'the upload'}, " if found.line else ""
    return f"{_sentence(found).format(**_facts(found))} Found {place}in {run.id}."


def _sentence(found: Discrepancy) -> str:
    ours, theirs, sentence = found.ours, found.theirs, _SENTENCES[found.kind]
    if found.kind is Kind.AMOUNT_MISMATCH:
        if ours is None:
            return _POSTED_OTHERWISE
        return sentence + (_BACKWARDS if theirs and theirs.amount < 0 else "")
    is_other_charge = ours and found.line_kind == "capture" and found.charge_id != ours.charge_id
    return _SECOND_CHARGE if found.kind is Kind.DUPLICATE and is_other_charge else sentence


def _facts(found: Discrepancy) -> dict[str, object]:
    ours, theirs = found.ours or _NOTHING, found.theirs or _NOTHING
    money, our_money = (
        side.currency and Money(side.amount, side.currency) for side in (theirs, ours)
    )
    provider_id = found.source_id or theirs.charge_id or found.subject
    # A refund or chargeback is missing under its kind and our id for it.
    part, _, part_id = found.subject.partition(":")
    return {
        "listed": f"a {_noun(found.line_kind or 'unknown')} of {money} ({provider_id})",
        "missing": _noun(part if part_id else "capture"),
        "payment": f"payment {ours.payment_id}",
        "named": f"payment {theirs.payment_id or ours.payment_id}",
        "state": ours.status.replace("_", " "),
        "type": theirs.status,
        "id": provider_id,
        "our_id": ours.charge_id,
        "money": money,
        "our_money": our_money,
    }


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, kind.replace("_", " "))
