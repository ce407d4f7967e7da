from io import BytesIO

import pytest

from payonce.settlement.readers import open_reading, table
from payonce.settlement.readers.files import Malformed

HEADER = b"charge_id,payment_id,amount,currency,status\n"
CLEAN = HEADER + b"ch_1,pay_1,1050,USD,captured\nch_2,,7,JPY,refunded\n"
SAVED = {
    "clean": CLEAN,
    "bom": b"\xef\xbb\xbf" + CLEAN,
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(b",", b";"),
    "tabs": CLEAN.replace(b",", b"\t"),
    "spaces": CLEAN.replace(b",", b" , "),
    "quotes": b'"' + CLEAN.rstrip().replace(b",", b'","').replace(b"\n", b'"\n"') + b'"',
    "blank rows": CLEAN.replace(b"\n", b"\n\n,,,,\n"),
    "total row": CLEAN + b"Total,,1057,,\n",
    "title": b'Settlement; "January, 2027\n\n' + CLEAN,
    "other columns, order and case": (
        b"Status,Note,Amount,CURRENCY,Payment ID,Charge ID\n"
        b'Captured,"two\nlines, caf\xe9",1050,usd,pay_1,ch_1\nREFUNDED,,7,jpy,,ch_2\n'
    ),
}


def read(content):
    return list(open_reading(BytesIO(content)).rows)


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(way):
    assert [
        (line.charge_id, line.payment_id, line.amount, line.currency, line.kind, line.net)
        for line in read(SAVED[way])
    ] == [
        ("ch_1", "pay_1", 1050, "USD", "capture", 1050),
        ("ch_2", None, 7, "JPY", "refunded_capture", 0),
    ]


@pytest.mark.parametrize(
    ("way", "numbers"), [("title", [4, 5]), ("other columns, order and case", [2, 4])]
)
def test_lines_are_numbered_as_in_an_editor(way, numbers):
    assert [line.number for line in read(SAVED[way])] == numbers


@pytest.mark.parametrize(
    ("content", "line", "column", "cause"),
    [
        (b"", 1, None, "empty"),
        (CLEAN.decode().encode("utf-16"), 1, None, "UTF-8"),
        (b"Title\ncharge_id,payment_id,amount,status\n", 2, "currency", "lacks"),
        (b"amount," + HEADER, 1, "amount", "twice"),
        (CLEAN + b"c,p,10.00,USD,captured", 4, "amount", "'10.00'"),
        (CLEAN + b'c,p,"1,000",USD,captured', 4, "amount", "minor units"),
        (CLEAN + b"c,p,-5,USD,refunded", 4, "amount", "'-5'"),
        (CLEAN + b"c,p," + b"9" * 19 + b",USD,captured", 4, "amount", "minor units"),
        (CLEAN + b"c,p,1,000,USD,captured", 4, "6", "6 cells"),
        (CLEAN + b"c,p,1,ZZZ,captured", 4, "currency", "ISO 4217"),
        (CLEAN + b"c,p,1,USD,pending", 4, "status", "'pending'"),
        (CLEAN + b"c,p,1", 4, "currency", "ends before"),
        (CLEAN + b"c,p,,USD,captured", 4, "amount", "empty"),
        (CLEAN + "c,p,\u0661,USD,captured".encode(), 4, "amount", "minor units"),
        (CLEAN + b"8.81E+15,p,1,USD,captured", 4, "charge_id", "scientific"),
        (CLEAN + b"c" * 256 + b",p,1,USD,captured", 4, "charge_id", "255"),
        (HEADER + b"c,p,1,USD,captured\nc,1.0,1,USD,captured", 3, "payment_id", "as a number"),
        (CLEAN + b",p,1,USD,captured", 4, "charge_id", "empty"),
        (CLEAN + b"c\xff,p,1,USD,captured", 4, "charge_id", "UTF-8"),
        (CLEAN + b"c,\x1b[2J,1,USD,captured", 4, "payment_id", r"\x1b[2J"),
        (CLEAN + b'c,p,1,USD,"captured\nd,q,1,USD,captured', 4, None, "quote"),
        pytest.param(b"x," * 1001, 1, None, "1000 columns", id="wide line"),
        pytest.param(CLEAN + b"x" * 100_001, 4, None, "100000", id="long line"),
    ],
)
def test_a_broken_file_is_refused_with_its_line_column_and_cause(content, line, column, cause):
    with pytest.raises(Malformed) as caught:
        read(content)
    assert (caught.value.line, caught.value.column) == (line, column)
    assert cause in caught.value.detail


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_it_does_not_matter_where_a_chunk_or_a_block_ends(monkeypatch, ending, chunk):
    monkeypatch.setattr(table, "_CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(table, "BLOCK_ROWS", 3)
    rows = [f'ch_{n},,{n},USD,captured,"two\nlines"\n' for n in range(10)]
    content = f"{HEADER.decode().strip()},note\n{''.join(rows)}".replace("\n", ending)
    found = [(line.number, line.id, line.amount) for line in read(content.encode())]
    assert found == [(2 + 2 * n, f"ch_{n}", n) for n in range(10)]
