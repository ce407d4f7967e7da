import struct
from zipfile import ZIP_BZIP2, ZIP_STORED

import pytest

from payonce.settlement.readers import archive
from payonce.settlement.readers import camt as camt_reader
from payonce.settlement.readers import mt940 as mt940_reader
from tests.support.export_files import ACTIVITY, bai2, camt, mt940, zipped

ENTRIES = (109650, "STRIPE po_1", "REF1"), (-650, "BAKERY")
MT940, BAI2, CAMT = mt940(*ENTRIES), bai2(*ENTRIES), camt(*ENTRIES)


@pytest.mark.parametrize(
    ("content", "name", "closes"),
    [
        (camt(*ENTRIES, kind="052"), "camt052", True),
        (camt(*ENTRIES, kind="054"), "camt054", None),
        (MT940, "mt940", True),
        ("{1:F01BANK}{2:O940}{4:\r\n" + MT940.replace("\n", "\r\n")[:-2] + "}", "mt940", True),
        (MT940.replace("1090,00", "1090,"), "mt940", True),
        (MT940.replace("1090,00", "1090,01"), "mt940", False),
        (MT940.replace("BAKERY", "BÄCKER").encode("latin-1"), "mt940", True),
        (BAI2, "bai2", True),
        (BAI2.replace("/\n", "/  ").replace("BAKERY", "BAK\nERY"), "bai2", True),
        (BAI2.replace(",015,", ",015,\n88,"), "bai2", True),
        (BAI2.replace(",,,015", ",,/\n88,015"), "bai2", True),
        (BAI2.replace(",,,015", ",,,/\n88,015"), "bai2", True),
        (BAI2.replace("010,0,,,", "100,0,1,V,270115,,010,0,,S,0,0,0,"), "bai2", True),
        (BAI2.replace("650,0,", "650,D,2,0,600,1,50,"), "bai2", True),
        (BAI2.replace("16,165", "16,930").replace("16,451", "16,970"), "bai2", True),
        (BAI2.replace("49,", "16,890,,,,,A NOTE\n49,"), "bai2", True),
        (BAI2.replace("010,0,,,", ""), "bai2", None),
        (BAI2.replace("010,0,,,", "").replace("49,2", "49,3"), "bai2", False),
        (zipped({"a.xml": CAMT, "a.pdf": "%PDF-1.7", "__MACOSX/._a": "x"}), "camt053", True),
        (zipped({"a.sta": mt940(ENTRIES[0]), "b.xml": camt(ENTRIES[1])}), "mt940", True),
        (camt(ENTRIES[0]) + "\ufeff" + camt(ENTRIES[1]) + "<!-- end -->", "camt053", True),
    ],
    ids=lambda value: "" if isinstance(value, str | bytes) and len(value) > 9 else None,
)
def test_every_bank_format_gives_the_same_figures(figures, content, name, closes):
    found = figures(content)
    assert (found["format"], found["rows"], found["closes"]) == (name, 2, closes)
    assert found["totals"] == {"USD": {"net": 109000, "fee": 0}}


def test_a_reversed_credit_is_a_debit(rows_of):
    content = MT940.replace("C1096", "RD1096").replace("D6,50", "RCD6,50")
    assert [entry.amount for entry in rows_of(content)] == [109650, -650]


def test_an_entry_is_dated_by_its_booking_even_across_new_year(rows_of):
    assert rows_of(MT940.replace("2701150115", "2612310102"))[0].booked_on == "2027-01-02"


@pytest.mark.parametrize(
    "content",
    [
        mt940((1, "PAYOUT po_12\n34 END")),
        mt940((1, "166?00GUTSCHRIFT?20SVWZ+po_1?2\n1234?32STRIPE")),
        bai2((1, "PAYOUT po_12\n88,34 END")),
    ],
)
def test_a_reference_that_the_bank_cut_is_whole_again(rows_of, content):
    assert "po_1234 " in rows_of(content)[0].text


@pytest.mark.parametrize("chunk", [1, 7, 150])
def test_documents_are_told_apart_wherever_a_chunk_ends(rows_of, monkeypatch, chunk):
    monkeypatch.setattr(camt_reader, "_CHUNK_BYTES", chunk)
    assert [entry.number for entry in rows_of(CAMT * 3)] == [6, 7, 14, 15, 22, 23]


def test_a_statement_that_a_file_holds_twice_is_pointed_out(figures):
    assert "twice" in figures(MT940 * 2)["advice"][0]
    assert figures(MT940 + mt940(*ENTRIES, opening=109000))["advice"] == []


def test_a_zipped_report_reads_as_the_report_does(figures):
    assert figures(zipped({"report.csv": ACTIVITY})) == figures(ACTIVITY)


def overstated():
    content = bytearray(zipped({"a.xml": CAMT}))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 600 << 20)
    return bytes(content)


REFUSALS = {
    "line 9: a statement ends without": MT940.replace(":62F:C270115USD1090,00", ":64:"),
    "line 5, column :61:": MT940.replace("1096,50", "1096.50"),
    "line 9, column :62:": MT940.replace("1090,00", "1090.00"),
    "at most 2 decimals": MT940.replace("6,50N", "6,505N"),
    "the currency of the opening": MT940.replace("USD1090", "EUR1090"),
    "MT942": MT940.replace(":60F:C270115", ":34F:"),
    "ends before its last record": BAI2.partition("49,")[0],
    "line 4: expected a BAI2 record 16": BAI2.replace("109650", "1096.50"),
    "a credit or a debit": BAI2.replace("16,165", "16,010"),
    "a test or as deleted": BAI2.replace("BANK,1,", "BANK,4,"),
    "a record of type 16 or 49": BAI2.replace("49,", "03,"),
    "line 14, column Amt": CAMT + CAMT.replace("1096.50", "x"),
    "(in 'b.xml' of the archive)": zipped({"a.xml": CAMT, "b.xml": CAMT[:-30]}),
    "packed with other files": zipped({"a.xml": CAMT, "b.csv": ACTIVITY}),
    "inside another": zipped({"a.zip": zipped({"a.xml": CAMT})}),
    "holds no statement": zipped({"a.pdf": "%PDF-1.7"}),
    "damaged": zipped({"a.xml": CAMT}, ZIP_STORED).replace(b"1096", b"1097"),
    "unusual way": zipped({"a.xml": CAMT}, ZIP_BZIP2),
    "over 512 MiB": overstated(),
    "a field is over 100000": MT940.replace("BAKERY", "x" * 90_000 + "\n" + "x" * 90_000),
    "a record is over 100000": BAI2.replace("BAKERY", "x" + ("\n88," + "x" * 60_000) * 2),
    "the line is over 100000": BAI2.replace("BAKERY", "x" * 200_000),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_broken_bank_file_is_refused_with_its_place_and_cause(refused, cause):
    assert cause in refused(REFUSALS[cause])


def test_an_archive_and_a_statement_have_limits(refused, monkeypatch):
    monkeypatch.setattr(archive, "MAX_MEMBERS", 2)
    monkeypatch.setattr(mt940_reader, "MAX_STATEMENT_CHARACTERS", 100)
    monkeypatch.setattr(camt_reader, "MAX_DOCUMENTS", 2)
    assert "over 2 documents" in refused(CAMT * 3)
    assert "over 2 files" in refused(zipped(dict.fromkeys("abc", CAMT)))
    assert "over 100 characters" in refused(MT940)
