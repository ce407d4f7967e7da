"""Any bank's or provider's table, read by a layout in which the user has named its columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from hashlib import sha256
from io import BytesIO, TextIOWrapper
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import cells, statements
from payonce.settlement.readers.cells import ANYWHERE, NamedRow, Times, named_rows
from payonce.settlement.readers.files import BUILT_IN, UNNAMED_ROWS, Quota, Reading, in_blocks
from payonce.settlement.readers.statements import Booking, Item, RunningBalance, Statement
from payonce.settlement.readers.table import DateOrder, Layout, Row, Style, Table, column_key
from payonce_model.core.money import currency_code
from payonce_model.settlement.matching import OF_PAYMENTS

MAX_LAYOUT_BYTES = 64 << 10

Text = Annotated[str, Meta(min_length=1, max_length=255, pattern=r"\A[^\x00-\x1f\ud800-\udfff]*\Z")]

# What a row's type can mean. A bank's rows need one only if their amounts are unsigned.
BANK_TYPES = ("credit", "debit")
PROVIDER_TYPES = {
    "payment": LineKind.CAPTURE,
    "refund": LineKind.REFUND,
    "chargeback": LineKind.CHARGEBACK,
    "chargeback_reversal": LineKind.CHARGEBACK_REVERSAL,
    "fee": LineKind.FEE,
    "reserve": LineKind.RESERVE,
    "payout": LineKind.PAYOUT,
    "adjustment": LineKind.ADJUSTMENT,
}
_SIGNS = {
    **dict.fromkeys(("credit", "payment", "chargeback_reversal"), 1),
    **dict.fromkeys(("debit", "refund", "chargeback", "fee", "payout"), -1),
}
_BANK_ONLY = ("account", "balance", "text")
_PROVIDER_ONLY = (
    *("id", "payment", "reference", "payout"),
    *("fee", "net", "paid_amount", "paid_currency"),
)


class Columns(Struct, forbid_unknown_fields=True, omit_defaults=True):
    date: Text | None = None
    amount: Text | None = None
    credit: Text | None = None
    debit: Text | None = None
    currency: Text | None = None
    type: Text | None = None
    account: Text | None = None
    balance: Text | None = None
    text: list[Text] = []
    id: Text | None = None
    payment: Text | None = None
    reference: Text | None = None
    payout: Text | None = None
    fee: Text | None = None
    net: Text | None = None
    paid_amount: Text | None = None
    paid_currency: Text | None = None

    def named(self) -> dict[str, str]:
        """The file's title for each of our names. The texts are numbered."""
        given = {name: getattr(self, name) for name in self.__struct_fields__ if name != "text"}
        given |= {f"text {place}": title for place, title in enumerate(self.text)}
        return {name: title for name, title in given.items() if title}


class CustomLayout(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Without columns, it says only how a file of a known format is written."""

    kind: Literal["bank", "provider"] | None = None
    provider: Text | None = None
    account: Text | None = None
    currency: Text | None = None
    encoding: Text = "utf-8"
    date_order: DateOrder | None = None
    decimal_mark: Literal[".", ","] | None = None
    units: Literal["major", "minor"] = "major"
    amounts: Literal["signed", "reversed", "unsigned"] = "signed"
    fees: Literal["positive", "negative"] | None = None
    columns: Columns = field(default_factory=Columns)
    types: dict[Text, list[Text]] = {}
    skip: dict[Text, list[str]] = {}  # by a column's title, the cells of rows to leave out

    def __post_init__(self) -> None:
        try:
            TextIOWrapper(BytesIO(b"text"), self.encoding, "surrogateescape").read()
        except UnicodeError:
            if not self.encoding.lower().startswith("utf"):
                raise ValueError(f"{self.encoding!r} is not an encoding of text files") from None
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding, such as cp1252") from None
        self.currency = self.currency and currency_code(self.currency)
        if (self.kind or self.columns.named()) and (fault := next(self._faults(), None)):
            raise ValueError(fault)

    def _faults(self) -> Iterator[str]:
        columns, is_bank = self.columns, self.kind == "bank"
        if self.kind is None:
            yield 'say whose file it is: kind = "bank" or "provider"'
        if bool(columns.amount) == bool(columns.credit) or bool(columns.credit) != bool(
            columns.debit
        ):
            yield "name either the amount column, or both the credit and the debit column"
        if bool(columns.currency) == bool(self.currency):
            yield "either name the currency column, or give the currency of all rows"
        for name in _PROVIDER_ONLY if is_bank else _BANK_ONLY:
            if getattr(columns, name):
                yield f"a {self.kind}'s layout has no {name} column"
        if is_bank and not columns.date:
            yield "name the date column"
        if is_bank and bool(columns.account) == bool(self.account):
            yield "either name the account column, or give the IBAN or number of the account"
        if not is_bank and not self.provider:
            yield "give the provider's name"
        if columns.fee and not self.fees:
            yield "say whether the fees that you are charged are positive or negative"
        if bool(columns.paid_amount) != bool(columns.paid_currency):
            yield "name both the paid_amount and the paid_currency column, or neither"
        if bool(columns.type) != bool(self.types):
            yield "a type column and the words for its types go together"
        if self.amounts == "unsigned" and not self.types:
            yield "unsigned amounts need a type column, which says which way each goes"
        if is_bank and self.types and self.amounts != "unsigned":
            yield "a bank's types say which way an amount goes, so its amounts must be unsigned"
        if self.amounts != "signed" and columns.credit:
            yield "credit and debit columns already say which way an amount goes"
        known = BANK_TYPES if is_bank else PROVIDER_TYPES
        for meaning in self.types.keys() - set(known):
            yield f"{meaning!r} is not one of the types {', '.join(known)}"
        words = Counter(_word(each) for own in self.types.values() for each in own)
        yield from (f"the type {word!r} is given twice" for word in words if words[word] > 1)

    @property
    def style(self) -> Style:
        return Style(self.encoding, self.date_order, self.decimal_mark)

    @property
    def header(self) -> Layout:
        """Our names have a prefix, so that none is taken for a column that has the same title."""
        titles = self.columns.named()
        return Layout(
            f"{self.kind}_csv",
            "the layout",
            list(dict.fromkeys([*titles.values(), *self.skip])),
            {_ours(name): [title] for name, title in titles.items()},
            currency=next(
                titles[n] for n in ("date", "currency", "type", "amount", "credit") if n in titles
            ),
        )

    def to_toml(self) -> str:
        def pairs(values: dict[str, object]) -> Iterator[str]:
            for key, value in values.items():
                name = key if re.fullmatch("[a-z_]+", key) else json.dumps(key, ensure_ascii=False)
                yield f"{name} = {json.dumps(value, ensure_ascii=False)}\n"

        given = msgspec.to_builtins(self)
        tables = {name: given.pop(name, {}) for name in ("columns", "types", "skip")}
        sections = [f"\n[{name}]\n{''.join(pairs(own))}" for name, own in tables.items() if own]
        return "".join([*pairs(given), *sections])


def parse_layout(text: bytes) -> CustomLayout:
    """Raises a ValueError that says what is wrong with it."""
    if len(text) > MAX_LAYOUT_BYTES:
        raise ValueError(f"it is over {MAX_LAYOUT_BYTES >> 10} KiB")
    try:
        return msgspec.toml.decode(text.decode("utf-8-sig"), type=CustomLayout)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None
    except UnicodeDecodeError:
        raise ValueError("it must be saved in UTF-8") from None


def _ours(name: str) -> str:
    return f"payonce {name}"


def _word(cell: str) -> str:
    return cells.tidy(cell).casefold()


def read(table: Table, layout: CustomLayout, zone: tzinfo | None, quota: Quota) -> Reading:
    rows = _Rows(table, layout)
    if layout.kind == "bank":
        reading = statements.read(rows.bookings(), quota, table.header.layout.format)
        return reading._replace(skipped=rows.skipped)
    columns, provider = layout.columns, column_key(layout.provider or "")
    can_be_matched = bool(columns.id or columns.payment or columns.reference)
    # These providers' own files give lines other ids, so a layout's lines would post twice.
    is_itemized = bool(columns.id) and provider not in (*BUILT_IN, "sandbox")
    advice = (
        "A layout proves the payments that its rows name. It cannot show that the file is whole."
        if can_be_matched
        else "No column names a payment. To reconcile, name an id, payment or reference column."
    )
    return Reading(
        table.header.layout.format,
        quota.count_lines(in_blocks(rows.lines(provider, zone, quota))),
        can_be_matched,
        advice,
        provider=provider,
        is_itemized=is_itemized,
        skipped=rows.skipped,
    )


def bank_items(table: Table, layout: CustomLayout) -> Iterator[Item]:
    return _Rows(table, layout).bookings()


class _Rows:
    def __init__(self, table: Table, layout: CustomLayout) -> None:
        self._layout = layout
        self._meanings = {_word(each): key for key, own in layout.types.items() for each in own}
        self._skips = [
            (table.header.place(title), set(map(_word, own))) for title, own in layout.skip.items()
        ]
        self._debit_sign = 0
        self.skipped: Counter[str] = Counter()
        counted = table._replace(rows=map(self._count, table.rows))
        self._table = counted.where(self._is_kept)

    def _is_kept(self, row: Row) -> bool:
        return not any(_word("".join(row[1][at : at + 1])) in words for at, words in self._skips)

    def _count(self, row: Row) -> Row:
        if not self._is_kept(row) and any(row[1]):
            self.skipped["skipped"] += 1
        return row

    def _named(self) -> Iterator[NamedRow]:
        names = list({*Columns.__struct_fields__, *self._layout.columns.named()})
        money = map(_ours, ("amount", "credit", "debit", "fee", "net", "balance"))
        titles = {name: self._table.header.title(_ours(name)) for name in names}
        for row in named_rows(self._table, list(map(_ours, names)), list(money)):
            yield row._replace(
                texts=dict(zip(names, row.texts.values(), strict=True)), titles=titles
            )

    def _units(self, row: NamedRow, column: str, code: str) -> int:
        if self._layout.units == "major":
            return row.amount(column, code)
        cell = row.texts[column]
        units = cells.minor_units(cell.removeprefix("-"), row.number, row.titles[column])
        return -units if cell.startswith("-") else units

    def _optional(self, row: NamedRow, column: str, code: str) -> int:
        return self._units(row, column, code) if row.texts[column] else 0

    def _sign(self, row: NamedRow, meaning: str | None, written: int) -> int:
        """What an amount must be multiplied by, for money that comes in to be positive."""
        if self._layout.amounts != "unsigned":
            return 1 if self._layout.amounts == "signed" else -1
        if meaning not in _SIGNS:
            raise row.unexpected("type", "a type that says which way its unsigned amount goes")
        if written < 0:
            raise row.unexpected("amount", "an unsigned amount, as the layout says")
        return _SIGNS[meaning]

    def _money(self, row: NamedRow) -> tuple[str, int, int, str | None]:
        """The currency, the amount as written, its sign, and what the row's type means."""
        code = self._layout.currency or row.currency("currency")
        meaning = self._meanings.get(_word(row.texts["type"]))
        if self._layout.columns.amount:
            written = self._units(row, "amount", code)
            return code, written, self._sign(row, meaning, written), meaning
        if not (row.texts["credit"] or row.texts["debit"]):
            raise row.unexpected("credit", "an amount here or in the debit column")
        # Some banks write every debit with a minus, and some write none.
        debit = self._optional(row, "debit", code)
        if debit * self._debit_sign < 0:
            raise row.unexpected("debit", "the same sign as the debits before it")
        self._debit_sign = self._debit_sign or debit
        return code, self._optional(row, "credit", code) - abs(debit), 1, meaning

    def bookings(self) -> Iterator[Item]:
        layout, balance = self._layout, RunningBalance()
        times = Times(self._table, _ours("date"), None)
        texts = [name for name in layout.columns.named() if name.startswith("text")]
        # Other columns give an entry another text, so they make another format.
        name = "csv" + _digest([column_key(title) for title in layout.columns.text])[:6]
        yield (statement := Statement(self._table.header.line, name, layout.account or ""))
        for row in self._named():
            code, written, sign, _ = self._money(row)
            if (account := layout.account or row.text("account")) != statement.account:
                yield (
                    statement := Statement(row.number, name, account or "", begins_document=False)
                )
            if row.texts["balance"]:
                after = self._units(row, "balance", code)
                balance.add(
                    (account, code), written * (sign if layout.types else 1), after, row.number
                )
            for column in texts:
                if re.search("[\ud800-\udfff]", row.texts[column]):
                    raise row.unexpected(column, f"text in {layout.encoding}, as the layout says")
            text = " ".join(row.texts[column] for column in texts)
            yield Booking(
                row.number, code, written * sign, times.day(row.texts["date"], row.number), text
            )
        yield from balance.notes()

    def lines(self, provider: str, zone: tzinfo | None, quota: Quota) -> Iterator[SettlementLine]:
        times = Times(self._table, _ours("date"), zone)
        seen: Counter[str] = Counter()
        for row in self._named():
            line = self._line(row)
            earliest, latest = times.read(row.texts["date"], row.number, ANYWHERE)
            name = row.optional_id("id")
            # Where all of a payment's rows have its id, only their figures tell refunds apart.
            if name is None or (name == row.texts["payment"] and line.kind is not LineKind.CAPTURE):
                day = row.texts["date"] and times.day(row.texts["date"], row.number)
                name = _digest([day, line.currency, line.gross, line.charge_id, line.reference])
                quota.use(UNNAMED_ROWS, name not in seen, row.number)
                seen[name] += 1
                name = f"{name}/{seen[name]}"
            line_id = f"{provider}/{line.kind}/{name}"
            yield line._replace(id=line_id, earliest_at=earliest, latest_at=latest)

    def _line(self, row: NamedRow) -> SettlementLine:
        layout = self._layout
        code, written, sign, meaning = self._money(row)
        gross = written * sign
        if not layout.types and gross >= 0:
            meaning = "payment"
        kind = PROVIDER_TYPES.get(meaning or "", LineKind.UNKNOWN)
        fee = self._optional(row, "fee", code) * (-1 if layout.fees == "negative" else 1)
        net = self._units(row, "net", code) * sign if layout.columns.net else gross - fee
        fee = fee if layout.columns.fee else gross - net
        paid, paid_code = (abs(gross), code) if kind in OF_PAYMENTS else (None, None)
        if row.texts["paid_amount"]:
            paid_code = row.currency("paid_currency")
            paid = abs(self._units(row, "paid_amount", paid_code))
        own, payment, payout = map(row.optional_id, ("id", "payment", "payout"))
        if kind is LineKind.CAPTURE:
            own, payment = None, payment or own
        elif kind is LineKind.PAYOUT:
            own = payout or own
        return SettlementLine(
            row.number,
            "",
            kind,
            row.text("type") or meaning or "negative amount",
            code,
            gross,
            fee,
            net,
            paid,
            paid_code,
            charge_id=payment,
            source_id=None if own == payment else own,
            reference=row.text("reference"),
            payout_id=payout,
            adds_up=gross - fee == net,
        )


def _digest(values: list[object]) -> str:
    return sha256(msgspec.json.encode(values)).hexdigest()[:32]
