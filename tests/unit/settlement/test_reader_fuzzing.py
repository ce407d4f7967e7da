"""Whatever is done to a file, it is read or refused. PAYONCE_FUZZ_EXAMPLES makes the run longer."""

import os
import re
from contextlib import suppress
from io import BytesIO

import msgspec
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from payonce.settlement.inspection import inspect_reading
from payonce.settlement.readers import Described, open_reading
from payonce.settlement.readers.books import read_books
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.layouts import parse_layout
from tests.support import export_files as files
from tests.support.reader_files import ADYEN, DASHBOARD, STRIPE

ENTRIES = (109650, "166?20po_1?21x", "REF1"), (-650, "BAKERY")
FILES = {
    "plain": "charge_id,payment_id,amount,currency,status\nch_1,pay_1,1050,USD,captured\n",
    "stripe": STRIPE,
    "dashboard": DASHBOARD,
    "adyen": ADYEN,
    "payments": files.PAYMENTS,
    "payouts": files.PAYOUTS,
    "one payout": files.ONE_PAYOUT,
    "activity": files.ACTIVITY,
    "stl": files.STL,
    "camt": files.camt(*ENTRIES) + files.camt(*ENTRIES, kind="054"),
    "mt940": files.mt940(*ENTRIES) * 2,
    "bai2": files.bai2(*ENTRIES).replace(",,,015", ",,/\n88,100,0,1,D,1,0,0,015"),
    "archive": files.zipped({"a": files.camt(*ENTRIES), "b": files.mt940(*ENTRIES)}),
    "bank csv": files.BANK_CSV,
    "provider csv": files.PROVIDER_CSV,
}
LAYOUTS = files.BANK_LAYOUT, files.PROVIDER_LAYOUT
DESCRIBED = [Described(parse_layout(each.encode())) for each in LAYOUTS]
ODD = [
    *[
        "0",
        "-",
        ",",
        ".",
        "/",
        ";",
        '"',
        "'",
        "(",
        "<",
        ">",
        "&",
        ":",
        "?",
        "D",
        "V",
        "S",
        "RC",
        "88,",
        ":61:",
        ":20:",
        "99",
        "JPY",
        "KWD",
        "XAU",
        "1E+9",
        "²",
        "٣",
        "İ",
        "ß",
    ],
    *("", " ", "\n", "\r", "\0", "\ufeff", "9" * 19, "9" * 5000, "1," * 300, "a " * 300),
    *("0000-00-00", "9999-12-31", "31/02/2027", "23:59:59+99", "24:00", "Europe/", "</Document>"),
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 999),
        st.sampled_from([1, 1, 1, 0, 2, 30]),
        st.sampled_from([each.encode() for each in ODD])
        | st.binary(max_size=4)
        | st.integers(0, 999),
    ),
    min_size=1,
    max_size=4,
)
fuzzing = settings(
    max_examples=int(os.environ.get("PAYONCE_FUZZ_EXAMPLES", "40")),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def edited(content, edits):
    """Each edit replaces some words or marks with odd text, or with another part of the file."""
    content = content.encode() if isinstance(content, str) else content
    parts = re.findall(rb"(?s)[A-Za-z]+|[0-9]+|.", content)
    for place, length, new in edits:
        start = place * len(parts) // 1000
        parts[start : start + length] = [new] if isinstance(new, bytes) else parts[new:][:9]
    return b"".join(parts)


def read_or_refuse(content, described):
    try:
        reading = open_reading(BytesIO(content), described=described)
        blocks = list(reading.blocks)
    except Malformed as refusal:
        msgspec.json.encode(refusal.detail)
        return
    rows = [row for block in blocks for row in block.rows()]
    assert inspect_reading(reading._replace(blocks=iter(blocks))).rows <= len(content)
    # Both databases must be able to store what was read.
    assert rb"\u0000" not in msgspec.json.encode(rows).replace(b"\\\\", b"")
    assert all(abs(cell) < 2**63 for row in rows for cell in row if isinstance(cell, int))


@pytest.mark.parametrize("name", FILES)
@seed(1)
@fuzzing
@given(EDITS)
def test_a_damaged_file_is_read_or_refused(name, edits):
    read_or_refuse(edited(FILES[name], edits), DESCRIBED if "csv" in name else ())


@seed(1)
@fuzzing
@given(st.sampled_from([(LAYOUTS[0], files.BANK_CSV), (LAYOUTS[1], files.PROVIDER_CSV)]), EDITS)
def test_a_damaged_layout_is_used_or_refused(pair, edits):
    try:
        layout = parse_layout(edited(pair[0], edits))
    except ValueError:
        return
    assert parse_layout(layout.to_toml().encode()) == layout
    read_or_refuse(pair[1].encode(), [Described(layout)])


@seed(1)
@fuzzing
@given(EDITS)
def test_damaged_books_are_read_or_refused(edits):
    content = edited("reference,provider_id,amount,currency\nA-1,ch_1,10.50,USD\n", edits)
    with suppress(Malformed):
        assert all(row.amount >= 0 for row in read_books(BytesIO(content)))
