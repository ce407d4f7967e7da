import gc
from datetime import datetime
from io import BytesIO
from zoneinfo import ZoneInfo

import pytest

from payonce.clock import to_instant
from payonce.settlement.readers import files, open_reading
from payonce.settlement.readers.books import read_books
from payonce.settlement.readers.files import Malformed
from tests.support.reader_files import ADYEN, DASHBOARD, STRIPE, entry, statement, xlsx


def read(content, zone=None):
    content = content.encode() if isinstance(content, str) else content
    return list(open_reading(BytesIO(content), zone and ZoneInfo(zone)).rows)


def refusal(content):
    with pytest.raises(Malformed) as caught:
        read(content)
    return caught.value


def report(*rows):
    """A Stripe report of (time, currency, amount)."""
    header = "balance_transaction_id;created;currency;gross;fee;net;reporting_category\n"
    return header + "".join(
        f"txn_1;{at};{code};{cell};0;{cell};charge\n" for at, code, cell in rows
    )


def utc(text):
    return to_instant(datetime.fromisoformat(text + "Z"))


def test_a_stripe_report_gives_ids_and_what_the_customer_paid():
    charge, refund, dispute, novel = read(STRIPE)
    assert charge[1:10] == ("txn_1", "capture", "charge", "USD", 1000, 59, 941, 1500, "JPY")
    assert charge[10:16] == ("pi_1", "ch_1", None, "pay_1", None, "po_1")
    assert charge.earliest_at == charge.latest_at == utc("2027-01-15T09:30:00")
    assert (refund.kind, refund.source_id, refund.amount) == ("refund", "re_1", 600)
    assert (dispute.kind, dispute.net) == ("chargeback", -2100)
    assert (novel.kind, novel.type, novel.adds_up) == ("unknown", "novelty", False)


def test_the_dashboard_tells_disputes_from_adjustments_by_their_source():
    payout, charge, *rest = read(DASHBOARD)
    assert (payout.kind, payout.payout_id, payout.net) == ("payout", "po_1", -1900)
    assert (charge.settlement_charge_id, charge.payment_id) == ("py_1", "pay_1")
    assert charge.latest_at - charge.earliest_at == 59_999
    assert [line.kind for line in rest] == ["chargeback", "chargeback_reversal", "adjustment"]


@pytest.mark.parametrize(
    ("cell", "code", "amount"),
    [
        ("26.2", "usd", 2620), (".91", "usd", 91), ("75", "usd", 7500), ("-0,05", "eur", -5),
        ("1,234.50", "usd", 123450), ("1.234,50", "eur", 123450), ("1'234.50", "chf", 123450),
        ("1\u202f234,50", "eur", 123450), ("1,23,456.00", "inr", 12345600), ("(4.10)", "usd", -410),
        ("\u22124.10", "usd", -410), ("-$4.10", "usd", -410), ("4,10 €", "eur", 410),
        ("500.00", "jpy", 500), ("500", "isk", 500), ("1.250", "kwd", 1250),
        ("900719925474099.31", "usd", 90071992547409931),
    ],
)  # fmt: skip
def test_amounts_are_exact_however_they_are_written(cell, code, amount):
    assert [line.gross for line in read(report(*[("", code, cell)] * 2))] == [amount] * 2


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("1,234", "thousands"), ("1.234", "thousands"), ("0.125", "2 decimals")]
    + [
        (cell, "an amount")
        for cell in ("", "-", ".", "NaN", "1E+3", "1,2,3", "--1", "€1", "9" * 16)
    ],
)
def test_a_doubtful_amount_is_refused(cell, cause):
    error = refusal(report(("", "usd", cell)))
    assert (error.line, error.column) == (2, "gross")
    assert cause in error.cause


def test_a_later_row_settles_a_mark_and_an_order_without_losing_the_place():
    rows = [("02/01/2027 10:00", "usd", "1,234")] * 500 + [("13/01/2027 10:00", "usd", "1.50")]
    found = read(report(*rows), "UTC")
    assert [line.gross for line in found] == [123400] * 500 + [150]
    assert found[0].earliest_at == utc("2027-01-02T10:00")


def test_two_decimal_marks_in_one_file_are_refused():
    assert refusal(report(("", "usd", "1.50"), ("", "usd", "1,50"))).line == 3


@pytest.mark.parametrize(
    ("cell", "zone", "earliest", "latest"),
    [
        ("2027-01-15 12:00:00", None, "2027-01-14T22:00", "2027-01-16T00:00"),
        ("2027-01-15 12:00:00", "Europe/Zurich", "2027-01-15T11:00", "2027-01-15T11:00"),
        ("2027-10-31 02:30:00", "Europe/Zurich", "2027-10-31T00:30", "2027-10-31T01:30"),
        ("2027-01-15T12:00:00+02:00", "Asia/Tokyo", "2027-01-15T10:00", "2027-01-15T10:00"),
        ("1/15/27 12:05 AM", "UTC", "2027-01-15T00:05", "2027-01-15T00:05:59.999"),
        ("02.01.2027", "UTC", "2027-01-02T00:00", "2027-01-02T23:59:59.999"),
        ("Jan 2, 2027 13:00:00", "UTC", "2027-01-02T13:00", "2027-01-02T13:00"),
    ],
)
def test_a_time_is_no_more_exact_than_its_text(cell, zone, earliest, latest):
    (line,) = read(report((cell, "usd", "1")), zone)
    assert (line.earliest_at, line.latest_at) == (utc(earliest), utc(latest))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("02/01/2027", "day or the month"), ("2027-02-30 00:00:00", "a time"), ("46083.5", "a time")],
)
def test_a_doubtful_time_is_refused(cell, cause):
    assert cause in refusal(report((cell, "usd", "1"))).cause


def test_adyen_takes_direction_from_net_and_fees():
    found = read(ADYEN)
    assert [(line.kind, line.gross, line.fee, line.net, line.amount) for line in found] == [
        ("capture", 2645, 25, 2620, 2645),
        ("capture", 11, 14, -3, 1000),
        ("chargeback", -500, 100, -600, 500),
        ("chargeback_reversal", 500, 0, 500, 500),
        ("fee", -100, 0, -100, None),
        ("fee", -100, 0, -100, None),
        ("payout", -2317, 0, -2317, None),
    ]
    assert all(line.adds_up for line in found)
    assert len({line.id for line in found}) == 7
    assert found[0].earliest_at == found[0].latest_at == utc("2027-01-15T08:30")
    assert (found[-1].bank_text, found[-1].payout_id) == ("TX1XT batch 7", "Shop/7/USD")


def test_a_repeated_adyen_capture_keeps_its_id():
    found = read(ADYEN + ADYEN.splitlines()[1])
    assert found[0].id == found[-1].id


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("8.81E+15", "scientific"),
        ("8810000000000001.0", "as a number"),
        ("8.810.000", "as a number"),
    ],
)
def test_a_mangled_id_is_named(saved, cause):
    error = refusal(ADYEN.replace("8810000000000001", saved))
    assert (error.line, error.column) == (2, "Psp Reference")
    assert cause in error.cause


def test_a_workbook_reads_as_its_csv_does():
    found = read(xlsx(ADYEN))
    assert [line[1:] for line in found] == [line[1:] for line in read(ADYEN)]
    assert found[0].number == 5


def test_a_long_id_in_a_numeric_cell_is_named():
    assert "scientific" in refusal(xlsx(ADYEN, numeric_digits=16)).cause


def test_a_workbook_that_was_cut_short_is_refused():
    assert "damaged" in refusal(xlsx(ADYEN)[:400]).cause


def test_a_statement_gives_booked_entries_and_tells_look_alikes_apart():
    content = statement(
        "15.00", entry("10"), entry("10"), entry("99", status="PDNG"), entry("5", "DBIT")
    )
    found = read(content)
    assert [row.amount for row in found] == [1000, 1000, -500]
    assert found[0][2:7] == ("CH01", "CHF", 1000, "2027-01-15", "REF TX12345XT batch")
    assert len({row.id for row in found}) == 3
    assert read(content) == found


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + statement("0"), "DOCTYPE"),
        (statement("1", entry("1"))[:-20], "broken"),
        (statement("0").replace("BkToCstmrStmt", "Other"), "not a bank statement"),
        (statement("1", entry("1.005")), "decimals"),
        (statement("1", entry("1", "UP")), "CRDT or DBIT"),
        ("<a>" * 60, "nested"),
    ],
)
def test_a_broken_statement_is_refused(content, cause):
    assert cause in refusal(content).cause


def test_an_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    assert "limit" in refusal(STRIPE).cause


def test_the_file_stays_open():
    content = BytesIO(STRIPE.encode())
    list(open_reading(content).rows)
    gc.collect()
    assert not content.closed


@pytest.mark.parametrize(
    ("title", "cells", "amounts"),
    [
        ("Total", "12 $7.50", [1200, 750]),
        ("amount_cents", "12 750", [12, 750]),
        ("Amount (major)", "12 7", [1200, 700]),
    ],
)
def test_books_take_their_units_from_the_header_or_the_values(title, cells, amounts):
    first, second = cells.split()
    text = f"Order ID,PSP Reference,{title},Currency\nA-1,,{first},usd\n,P2,{second},USD\n"
    assert list(read_books(BytesIO(text.encode()))) == [
        (2, None, "A-1", amounts[0], "USD"),
        (3, "P2", None, amounts[1], "USD"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reference,amount,currency\nA,1050,USD", "amount_minor"),
        ("name,amount,currency\nA,10.50,USD", "provider_id or a reference"),
        ("reference,amount,currency\n,10.50,USD", "neither"),
        ("reference,amount,currency\nA,-10.50,USD", "not negative"),
    ],
)
def test_doubtful_books_are_refused_with_the_fix(text, cause):
    with pytest.raises(Malformed, match=cause):
        list(read_books(BytesIO(text.encode())))
