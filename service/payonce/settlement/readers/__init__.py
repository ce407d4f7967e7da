"""Turns a file into settlement lines or bank entries.

`plain`, `stripe`, `stripe_exports`, `adyen`, `paypal` and `books` each read a provider's or the
merchant's table, and `layouts` reads any other. They get their rows from `table` (CSV) or
`workbook` (XLSX). `camt`, `mt940` and `bai2` read a bank's formats, through `statements`. All read
values with `cells`, and give what `files` defines. `unreadable` names the files that none can read.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import tzinfo
from functools import partial
from typing import BinaryIO, NamedTuple, TypeAlias
from zipfile import ZipInfo

from payonce.settlement.readers import (
    adyen,
    archive,
    bai2,
    camt,
    layouts,
    mt940,
    paypal,
    plain,
    statements,
    stripe,
    stripe_exports,
    unreadable,
)
from payonce.settlement.readers.archive import Archive
from payonce.settlement.readers.files import (
    Block,
    Malformed,
    Quota,
    Reading,
    StatementBalance,
    refuse_oversized,
)
from payonce.settlement.readers.layouts import CustomLayout
from payonce.settlement.readers.statements import Item
from payonce.settlement.readers.table import Layout, NoHeader, Style, Table, column_key, open_text
from payonce.settlement.readers.workbook import Workbook

_TABLES = (
    (stripe.REPORT, stripe.read_report),
    (stripe.DASHBOARD, stripe.read_dashboard),
    (adyen.LAYOUT, adyen.read),
    (plain.LAYOUT, plain.read),
    (stripe_exports.PAYMENTS, stripe_exports.read_payments),
    (stripe_exports.PAYOUTS, stripe_exports.read_payouts),
    (stripe_exports.ONE_PAYOUT, stripe_exports.read_one_payout),
    (paypal.ACTIVITY, paypal.read_activity),
    (paypal.SETTLEMENT, paypal.read_settlement),
    *((layout, unreadable.refuse_table) for layout in unreadable.LAYOUTS),
)
_START_BYTES = 4096

_OpenTable: TypeAlias = Callable[[Sequence[Layout], Style], Table]


class Described(NamedTuple):
    """A layout to try. One that was remembered is only for files with the same `header`."""

    layout: CustomLayout
    header: Sequence[str] | None = None


class _Options(NamedTuple):
    zone: tzinfo | None
    quota: Quota
    described: Sequence[Described]

    @property
    def style(self) -> Style:
        styles = (each.layout.style for each in self.described if each.layout.kind is None)
        return next(styles, Style())


class _Reader(NamedTuple):
    """Each call begins the file again. Only a bank's file has `items`."""

    reading: Callable[[], Reading]
    items: Callable[[], Iterator[Item]] | None = None


def open_reading(
    content: BinaryIO,
    zone: tzinfo | None = None,
    quota: Quota | None = None,
    described: Sequence[Described] = (),
) -> Reading:
    """Recognises a seekable file, which stays open. `zone` is for times that state none.

    The file is opened once more when its rows are wanted, so one that waits holds no memory.
    """
    refuse_oversized(content)
    reader = _choose_reader(content, _Options(zone, quota or Quota(), described)).reading
    return _deferred(reader(), lambda: nullcontext(reader()))


def _deferred(first: Reading, reopen: Callable[[], AbstractContextManager[Reading]]) -> Reading:
    balances: list[StatementBalance] = []
    notes: list[str] = []
    gaps: list[str] = []
    skipped: Counter[str] = Counter()

    def blocks() -> Iterator[Block]:
        with reopen() as reading:
            yield from reading.blocks
        balances.extend(reading.balances)
        notes.extend(reading.notes)
        gaps.extend(reading.gaps)
        skipped.update(reading.skipped)

    return first._replace(
        blocks=blocks(), balances=balances, notes=notes, skipped=skipped, gaps=gaps
    )


def header_key(titles: Sequence[str]) -> list[str]:
    """The same for the same columns, in any order."""
    return sorted(set(filter(None, map(column_key, titles))))


def _start(content: BinaryIO) -> bytes:
    start = content.read(_START_BYTES)
    content.seek(0)
    return start.removeprefix(BOM_UTF8)


def _choose_reader(content: BinaryIO, options: _Options, is_packed: bool = False) -> _Reader:
    start = _start(content)
    unreadable.refuse_by_beginning(start, is_whole=len(start) < _START_BYTES - len(BOM_UTF8))
    if start.startswith(archive.BEGINNINGS):
        packed = Archive(content)
        if is_packed:
            raise Malformed("an archive or a workbook cannot be read inside another", 1)
        if packed.is_workbook:
            return _table_reader(Workbook(content).open_table, options)
        return _archive_reader(packed, options)
    if start.lstrip().startswith(b"<"):
        items = partial(camt.read, content)
    elif bai2.BEGINNING.match(start):
        items = partial(bai2.read, content, options.style.encoding)
    elif mt940.BEGINNING.search(start):
        items = partial(mt940.read, content, options.style.encoding)
    else:
        try:
            return _table_reader(partial(open_text, content), options)
        except NoHeader as error:
            raise unreadable.utf_16() if unreadable.is_utf_16(start) else error from None
    return _Reader(lambda: statements.read(items(), options.quota), items)


def _table_reader(open_table: _OpenTable, options: _Options) -> _Reader:
    """The user's layouts are tried before the formats that we know."""
    zone, quota, described = options
    misfit = None
    for layout, header in described:
        if layout.kind is None:
            continue
        table = partial(open_table, [layout.header], layout.style)
        try:
            names = table().header.names
        except NoHeader as error:
            misfit = misfit or (error if header is None else None)
            continue
        if header is None or header_key(names) == header_key(header):
            return _layout_reader(table, layout, options)

    def reading() -> Reading:
        table = open_table([layout for layout, _ in _TABLES], options.style)
        read = next(read for layout, read in _TABLES if layout is table.header.layout)
        found = read(table, zone)
        return found._replace(blocks=quota.count_lines(found.blocks))

    try:
        reading()
    except Malformed as error:
        # Whoever gives a layout for a file wants to hear why it does not fit.
        raise misfit or error from None
    return _Reader(reading)


def _layout_reader(table: Callable[[], Table], layout: CustomLayout, options: _Options) -> _Reader:
    return _Reader(
        lambda: layouts.read(table(), layout, options.zone, options.quota),
        (lambda: layouts.bank_items(table(), layout)) if layout.kind == "bank" else None,
    )


def _archive_reader(packed: Archive, options: _Options) -> _Reader:
    """Any number of a bank's statements, or one report of a provider's."""
    members = [each for each in packed.members() if not _is_for_the_eye(packed, each)]
    if not members:
        raise Malformed(f"the archive holds no statement or report. {unreadable.FETCH}", 1)

    @contextmanager
    def first_file() -> Iterator[Reading]:
        with packed.opened(members[0]) as file:
            yield _choose_reader(file, options, is_packed=True).reading()

    def items() -> Iterator[Item]:
        for member in members:
            with packed.opened(member) as file:
                own = _choose_reader(file, options, is_packed=True).items
                if own is None:
                    cause = "a provider's report is packed with other files; unpack the archive"
                    raise Malformed(cause, 1)
                yield from own()

    with first_file() as first:
        if len(members) == 1:
            return _Reader(partial(_deferred, first, first_file))
    return _Reader(lambda: statements.read(items(), options.quota, first.format))


def _is_for_the_eye(packed: Archive, member: ZipInfo) -> bool:
    with packed.opened(member) as file:
        start = _start(file)
    return any(re.match(pattern, start) for pattern in unreadable.FOR_THE_EYE)
