"""PayPal's activity download, in its common languages, and its settlement report (STL).

Both give a movement the line id that PayPal's API does, so it counts once wherever it is listed.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import lru_cache

from payonce.providers.paypal.lines import (
    CHARGEBACK,
    FEE,
    HOLD,
    OTHER,
    PAYMENT,
    REFUND,
    REVERSAL,
    UNKNOWN,
    WITHDRAWAL,
    Kinds,
    Names,
    kinds_of,
    line_of,
)
from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import cells
from payonce.settlement.readers.cells import ANYWHERE, DoubtfulDate, NamedRow, Times, named_rows
from payonce.settlement.readers.files import Malformed, Reading, in_blocks
from payonce.settlement.readers.statements import RunningBalance
from payonce.settlement.readers.table import Layout, Row, Table, column_key, legible
from payonce_model.core.money import EXPONENTS
from payonce_model.core.time import Instant

_CODE = "Transaction Event Code"
# In German, French, Spanish, Italian, Dutch and Portuguese. The monthly statement has a
# description where the activity download has a type.
_TITLES = {
    "Date": "Datum|Fecha|Data",
    "Time": "Uhrzeit|Zeit|Heure|Hora|Orario|Ora|Tijd",
    "TimeZone": "Zeitzone|Fuseau horaire|Zona horaria|Fuso orario|Tijdzone|Fuso horário",
    "Type": "Typ|Tipo|Description|Beschreibung|Descripción|Descrizione|Omschrijving|Descrição",
    "Status": "État|Estado|Stato",
    "Currency": "Währung|Devise|Divisa|Valuta|Moeda|Moneda",
    "Gross": "Brutto|Avant commission|Brut|Bruto|Lordo",
    "Fee": "Gebühr|Entgelt|Commission|Frais|Comisión|Tarifa|Tariffa|Kosten|Taxa",
    "Net": "Netto|Neto|Líquido",
    "Transaction ID": (
        "Transaktionscode|Numéro de transaction|Id. de transacción|Id. de la transacción"
        "|Codice transazione|Transactiereferentie|ID da transação|Código da transação"
    ),
    "Reference Txn ID": (
        "Zugehöriger Transaktionscode|Txn-Referenzkennung|Numéro de la transaction de référence"
        "|Id. de referencia de trans.|Id. de transacción de referencia"
        "|Codice transazione di riferimento|ID de referência da transação"
    ),
    "Invoice Number": (
        "Invoice ID|Rechnungsnummer|Numéro de facture|Número de factura|Id. de factura"
        "|N° ordine commerciante|Numero fattura|Factuurnummer|Factuurreferentie|Número da fatura"
    ),
    "Balance": "Guthaben|Solde|Saldo",
    "Balance Impact": (
        "Auswirkung auf Guthaben|Impact sur le solde|Repercusiones en el saldo"
        "|Impacto en el saldo|Impatto sul saldo|Effect op saldo|Impacto no saldo"
    ),
    "Bank Reference ID": "Bankreferenz",
    _CODE: "Transaktionsereigniscode",
}


def _spellings(titles: str) -> list[str]:
    """A file in a Windows encoding is read without its accented letters."""
    return [*titles.split("|"), *titles.encode("ascii", "ignore").decode().split("|")]


ACTIVITY = Layout(
    "paypal_activity",
    "PayPal's activity download",
    ("Date", "TimeZone", "Type", "Currency", "Gross", "Fee", "Net", "Transaction ID"),
    {column: _spellings(titles) for column, titles in _TITLES.items()},
    currency="Currency",
)
_WAY, _GROSS = "Transaction Debit or Credit", "Gross Transaction Amount"
_CURRENCY, _FEE_WAY = "Gross Transaction Currency", "Fee Debit or Credit"
SETTLEMENT = Layout(
    "paypal_settlement",
    "PayPal's settlement report",
    ("CH", "Transaction ID", _CODE, _WAY, _GROSS, _CURRENCY, _FEE_WAY, "Fee Amount"),
    {
        "Reference Txn ID": ("PayPal Reference ID",),
        "Invoice Number": ("Invoice ID",),
        "Date": ("Transaction Completion Date", "Transaction Initiation Date"),
    },
    currency=_CURRENCY,
)
_IDS = ("Transaction ID", "Reference Txn ID", "Invoice Number", "Bank Reference ID")

# By words of the type; the first that fits counts. A dot stands for an accented letter.
_BY_WORDS = (
    (OTHER, "conversi.n|conversione|convers.o|umrechnung|omrekening|omzetting"),
    (
        HOLD,
        r"\bhold\b|release|reserve|einbehalt|freigabe|zur.ckgehalten|retenue|suspension|blocage"
        r"|bloqu|r.serve|retenci.n|retenid|liberaci.n|reserva|blocc|trattenut|riserva|vastgehouden"
        r"|vrijgave|vrijgegeven|blokkering|reten..o|libera..o",
    ),
    (FEE, r"\bfees?\b|geb.hr|\bfrais\b|commission|comisi.n|tarif|kosten|\btaxa\b"),
    (
        WITHDRAWAL,
        r"withdraw|auto-?sweep|transfer to bank|abbuchung(?!.*(zahlung|debitkarte))|retrait"
        r"|^virement (standard|bancaire|instantan|g.n.ral|.*utilisateur)|retirada|retiro|prelievo"
        r"|trasferimento .*(bancario|utente|generico)|opname|overschrijving naar bank|saque",
    ),
    (
        OTHER,
        r"deposit|funding|add funds|gutschrift|approvisionnement|d.p.t\b|dep.sito|versamento"
        r"|bonifico|ricarica|storting|bonus|cash ?back|debit card|debitkarte",
    ),
    (
        CHARGEBACK,
        "chargeback|r.ckbuchung|r.trofacturation|contracargo|devoluci.n de cargo|terugvordering",
    ),
    (REFUND, "refund|r.ckzahlung|erstattung|rembours|reembolso|rimborso|terugbetaling|restitutie"),
    (REVERSAL, "payment reversal|zahlungsr.ckruf|annulation de paiement|storno di pagamento"),
    (UNKNOWN, "revers|cancel|storn|annul|anulaci|terugboeking"),
    (
        PAYMENT,
        r"payment|donation|zahlung|spende|paiement|\bdon\b|pago|pagamento|dona[cz]i|betaling|donatie",
    ),
)
# These tell a row that moves nothing, where no column says so.
_MEMO_TYPE = re.compile(
    r"(general |allgemeine |void of )?(authori[sz]ation|autori[sz][a-z]*.n?e?|autorisierung)"
    r"( standard| general| generica)?|order|bestellung|(invoice|request) (sent|received|item)"
    r"|(rechnung|anforderung) (gesendet|erhalten)|shopping cart item|warenkorbartikel"
)
_UNPAID = re.compile(
    "pending|denied|cancel|unclaimed|uncleared|expired|ausstehend|abgelehnt|storniert|en attente"
    "|refus|annul|pendi?ente|denegad|in sospeso|rifiutat|in behandeling|geweigerd|geannuleerd"
)
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?( ?[AaPp][Mm])?")
_ADVICE = (
    "PayPal does not say which payments a withdrawal holds, so this file cannot prove that. "
    "A bank statement can show that a withdrawal arrived."
)


@lru_cache(maxsize=1000)
def _kinds_of_type(word: str) -> Kinds:
    return next((kinds for kinds, words in _BY_WORDS if re.search(words, word.lower())), UNKNOWN)


def _line(
    row: NamedRow, kinds: Kinds, word: str, code: str, gross: int, fee: int
) -> SettlementLine:
    names = Names(row.id("Transaction ID"), row.optional_id("Reference Txn ID"), row.text)
    return line_of(row.number, names, kinds, word, code, gross, fee)


def read_activity(table: Table, zone: tzinfo | None) -> Reading:
    notes: list[str] = []
    skipped: Counter[str] = Counter()
    blocks = in_blocks(_activity(table, zone, notes, skipped))
    return Reading(
        ACTIVITY.format, blocks, advice=_ADVICE, provider="paypal", notes=notes, skipped=skipped
    )


def _activity(
    table: Table, zone: tzinfo | None, notes: list[str], skipped: Counter[str]
) -> Iterator[SettlementLine]:
    times, balance, has_times = Times(table, "Date", zone), RunningBalance(), True
    for row in named_rows(table, list(_TITLES), ("Gross", "Fee", "Net", "Balance")):
        word = cells.identifier(
            cells.tidy(legible(row.texts["Type"])), row.number, row.titles["Type"]
        )
        event, impact = row.texts[_CODE], row.texts["Balance Impact"].lower()
        if re.match("m.{1,2}mo|promemoria|nota", impact) or (
            not impact and _MEMO_TYPE.fullmatch(word.lower())
        ):
            skipped["memo"] += 1
            continue
        code, kinds = (
            row.currency("Currency"),
            kinds_of(event) if event else _kinds_of_type(word),
        )
        gross, fee = row.amount("Gross", code), -row.amount_or_zero("Fee", code)
        line, net = _line(row, kinds, word, code, gross, fee), row.amount("Net", code)
        # A withdrawal or a deposit moves the balance while it is pending. A payment does not.
        if (
            line.kind is LineKind.CAPTURE
            and not impact
            and _UNPAID.match(row.texts["Status"].lower())
        ):
            skipped["not completed"] += 1
            continue
        if row.texts["Balance"]:
            balance.add(code, net, row.amount("Balance", code), row.number)
        try:
            earliest, latest = _time(row, times)
        except DoubtfulDate:
            earliest, latest, has_times = None, None, False
        yield line._replace(
            net=net, adds_up=line.net == net, earliest_at=earliest, latest_at=latest
        )
    notes += balance.notes()
    if not has_times:
        notes.append(
            "No date shows whether the day or the month comes first, so rows are read without "
            "their dates. Download a longer period, or give the order in a layout."
        )


def _time(row: NamedRow, times: Times) -> tuple[Instant | None, Instant | None]:
    """A time of day that cannot be read leaves the whole day."""
    day, clock = row.texts["Date"], row.texts["Time"]
    cell = f"{day.removesuffix(' 00:00:00')} {clock}" if day and _CLOCK.fullmatch(clock) else day
    return times.read_in(cell, row.number, row.texts["TimeZone"])


def read_settlement(table: Table, zone: tzinfo | None) -> Reading:
    notes: list[str] = []
    blocks = in_blocks(_settlement(table, zone, notes))
    return Reading(SETTLEMENT.format, blocks, advice=_ADVICE, provider="paypal", notes=notes)


def _settlement(table: Table, zone: tzinfo | None, notes: list[str]) -> Iterator[SettlementLine]:
    place, header = table.header.place("CH"), table.header
    footers: dict[str, Sequence[str]] = {}  # the report's count, and its totals by currency

    def is_entry(row: Row) -> bool:
        number, texts = row
        kind, *rest = [text.strip().upper() for text in texts[place:]] or [""]
        if kind == "CH" and list(filter(None, map(column_key, texts))) != list(
            filter(None, header.names)
        ):
            raise Malformed("this section has other columns than the first; split the file", number)
        if kind == "RC" or (kind == "RF" and rest and rest[0] in EXPONENTS):
            footers[kind if kind == "RC" else rest[0]] = rest
        return kind not in ("RH", "FH", "SH", "CH", "SF", "SC", "RF", "RC", "FF")

    table = table.where(is_entry)
    times, rows = Times(table, "Date", zone), 0
    nets: Counter[str] = Counter()
    for row in named_rows(table, (*SETTLEMENT.required, *_IDS, "Date", "Fee Currency"), [_GROSS]):
        if row.texts["CH"].upper() != "SB":
            raise row.unexpected("CH", "the type of a row, such as SB")
        code, event = row.currency(_CURRENCY), row.id(_CODE)
        gross = _hundredths(row, _GROSS, _WAY, code)
        fee = -_hundredths(row, "Fee Amount", _FEE_WAY, code) if row.texts["Fee Amount"] else 0
        if fee and row.texts["Fee Currency"] and row.currency("Fee Currency") != code:
            raise row.unexpected("Fee Currency", f"the transaction's currency, {code}")
        earliest, latest = times.read(row.texts["Date"], row.number, ANYWHERE)
        line = _line(row, kinds_of(event), event, code, gross, fee)
        nets[code] += line.net * 100 // 10 ** EXPONENTS[code]
        rows += 1
        yield line._replace(earliest_at=earliest, latest_at=latest)
    notes += _against_footers(footers, rows, nets)


def _hundredths(row: NamedRow, column: str, way: str, code: str) -> int:
    """Every currency is written in hundredths, even the yen."""
    whole, part = divmod(cells.minor_units(row.texts[column], row.number, column), 100)
    units = cells.standard_amount(f"{whole}.{part:02}", code, row.number, column)
    sign = {"CR": 1, "DR": -1}.get(row.texts[way].upper())
    if units and sign is None:
        raise row.unexpected(way, "CR or DR")
    return units * (sign or 0)


def _against_footers(footers: dict[str, Sequence[str]], rows: int, nets: Counter[str]) -> list[str]:
    notes = []
    if (count := footers.pop("RC", None)) is None:
        notes.append("The report's count of rows is missing, so this may be only a part of it.")
    elif list(count[:1]) != [str(rows)]:
        notes.append(f"The report's own count of rows is not the {rows:,} that this file has.")
    for code, (_, *totals) in sorted(footers.items()):
        # Credits and debits, of gross amounts and then of fees.
        numbers = [int(each) for each in totals[:4] if re.fullmatch("[0-9]{1,30}", each)]
        if len(numbers) < 4 or sum(numbers[0::2]) - sum(numbers[1::2]) != nets[code]:
            notes.append(f"The report's own totals in {code} are not those of its rows.")
    return notes
