"""A night's files, written from the sandbox's own books: its payout report, and the bank's."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from payonce.clock import to_datetime
from payonce.demo.stage import Stage
from payonce.settings import DEFAULT_MERCHANT
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.money import Money
from payonce_model.payments.observations import ChargeSeen, DisputeSeen, Observation, RefundSeen

_HEADER = (
    "balance_transaction_id,created_utc,reporting_category,currency,gross,fee,net,"
    "payment_intent_id,source_id,automatic_payout_id"
)


class Movement(NamedTuple):
    category: str
    currency: str
    gross: int
    fee: int
    charge_id: str
    source_id: str


class Statements:
    def __init__(self, stage: Stage, folder: Path) -> None:
        self._stage, self._folder = stage, folder
        self._listed: dict[tuple[str, str, str], Movement] = {}

    async def write(self, *planted: Movement, quotes_reference: bool = True) -> list[Path]:
        """All that has moved since the last files, paid out in one payout for each currency."""
        movements = [*await self._unlisted(), *planted]
        now = to_datetime(self._stage.clock())
        totals: Counter[str] = Counter()
        for each in movements:
            totals[each.currency] += each.gross - each.fee
        payouts = {code: f"po_{now:%Y%m%d}_{code.lower()}" for code in totals if totals[code] > 0}
        movements += [Movement("payout", c, -totals[c], 0, "", name) for c, name in payouts.items()]
        rows, entries = [_HEADER], []
        for number, (category, code, gross, fee, *ids) in enumerate(movements):
            amounts = (Money(amount, code).major for amount in (gross, fee, gross - fee))
            line = f"txn_{now:%Y%m%d}_{number}", f"{now:%Y-%m-%d %H:%M:%S}", category, code
            rows.append(",".join([*line, *amounts, *ids, payouts.get(code, "")]))
        for code, name in payouts.items():
            text = f"SANDBOX PAYOUT {name}" if quotes_reference else "SANDBOX PAYOUT"
            entries.append(_entry(Money(totals[code], code), f"{now:%Y-%m-%d}", text))
        report = self._folder / f"payouts-{now:%Y-%m-%d}.csv"
        statement = self._folder / f"bank-{now:%Y-%m-%d}.xml"
        report.write_text("\n".join(rows) + "\n")
        statement.write_text(_statement(entries))
        return [report, statement]

    async def _unlisted(self) -> list[Movement]:
        known = len(self._listed)
        for payment_id in self._stage.payment_ids:
            for seen in await self._stage.sandbox.look_up(DEFAULT_MERCHANT, payment_id, ()):
                for each in _movements(seen):
                    self._listed.setdefault((each.category, each.charge_id, each.source_id), each)
        return list(self._listed.values())[known:]


def _movements(seen: Observation) -> Iterator[Movement]:
    def moved(category: str, gross: int, fee: Money | None = None) -> Movement:
        source = "" if isinstance(seen, ChargeSeen) else seen.subject
        cost = fee.amount if fee else 0
        return Movement(category, seen.currency, gross, cost, seen.charge_id or "", source)

    match seen:
        case ChargeSeen(amount_captured=int(captured)) if captured:
            yield moved("charge", captured, seen.fee)
        case RefundSeen(status=RefundState.SUCCEEDED | RefundState.RETURNED):
            yield moved("refund", -seen.amount)
            if seen.status is RefundState.RETURNED:
                yield moved("refund_failure", seen.amount)
        case DisputeSeen(status=DisputeState.OPEN | DisputeState.LOST):
            yield moved("dispute", -seen.amount, seen.fee)


def _entry(money: Money, day: str, text: str) -> str:
    return (
        f'<Ntry><Amt Ccy="{money.currency}">{money.major}</Amt><CdtDbtInd>CRDT</CdtDbtInd>'
        f"<Sts>BOOK</Sts><BookgDt><Dt>{day}</Dt></BookgDt>"
        f"<AddtlNtryInf>{text}</AddtlNtryInf></Ntry>\n"
    )


def _statement(entries: list[str]) -> str:
    return (
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>\n'
        f"<Acct><Id><Othr><Id>DEMO-0001</Id></Othr></Id></Acct>\n{''.join(entries)}"
        "</Stmt></BkToCstmrStmt></Document>\n"
    )
