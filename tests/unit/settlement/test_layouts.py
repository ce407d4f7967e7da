from pathlib import Path

import pytest

from payonce.settlement.readers.layouts import parse_layout
from tests.support.export_files import BANK_CSV, BANK_LAYOUT, PROVIDER_CSV, PROVIDER_LAYOUT
from tests.support.reader_files import STRIPE

EXAMPLES = sorted((Path(__file__).parents[3] / "docs" / "layouts").glob("*.toml"))
BANK = 'kind = "bank"\naccount = "1"\ncurrency = "USD"\n{}\n[columns]\ndate = "Day"\n{}'


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_banks_file_is_read_in_the_layouts_encoding(rows_of, encoding):
    found = rows_of(BANK_CSV.encode(encoding), f'encoding = "{encoding}"\n{BANK_LAYOUT}')
    assert [(each.amount, each.booked_on, each.text) for each in found] == [
        (109650, "2027-01-15", "Stripe po_1"),
        (-650, "2027-01-15", "Bäckerei Brötchen"),
    ]


@pytest.mark.parametrize(
    ("settings", "columns", "rows"),
    [
        ("", 'credit = "A"\ndebit = "B"', "2027-02-01;12.50;\n2027-02-01;;3.00"),
        ("", 'credit = "A"\ndebit = "B"', "20270201;12.50;0\n20270201;0;-3.00"),
        ('amounts = "reversed"', 'amount = "A"', "1.2.2027;-12,50;\n1.2.2027;3;\nTotal;-9,50;"),
        ('units = "minor"\ndate_order = "mdy"', 'amount = "A"', "02/01/27;1250;\n02/01/27;-300;"),
        ('decimal_mark = "."\ndate_order = "ymd"', 'amount = "A"', "27/2/1;12.500;\n27/2/1;-3;"),
        (
            'amounts = "unsigned"\ndate_order = "dmy"',
            'amount = "A"\ntype = "B"\n[types]\ncredit = ["Bij"]\ndebit = ["Af"]',
            "01/02/2027;12,50;BIJ\n01/02/2027;3,00;Af",
        ),
        (
            "",
            'amount = "A"\n[skip]\nDay = ["Balance"]',
            "2027-02-01;12.5;\n2027-02-01;-3;\nBalance",
        ),
    ],
)
def test_signs_units_and_dates_follow_the_layout(rows_of, settings, columns, rows):
    found = rows_of(f"Day;A;B\n{rows}", BANK.format(settings, columns))
    assert [(each.amount, each.booked_on) for each in found] == [
        (1250, "2027-02-01"),
        (-300, "2027-02-01"),
    ]


@pytest.mark.parametrize(
    ("columns", "rows", "cause"),
    [
        ('amount = "A"', "01/02/2027;1;", "line 2, column Day: in 01/02/2027 the day or the month"),
        ('amount = "A"', "2027-02-01;1,234;", "between thousands"),
        ('amount = "A"', "2027-02-01;€1.00;", "an amount"),
        ('credit = "A"\ndebit = "B"', "2027-02-01;;1\n2027-02-01;;-1", "the same sign"),
        ('credit = "A"\ndebit = "B"', "2027-02-01;;", "here or in the debit column"),
        ('amount = "A"\ntext = ["B"]', "2027-02-01;1;Café", "text in utf-8"),
        ('amount = "Sum"', "2027-02-01;1;", "column Sum: the header lacks"),
    ],
)
def test_what_a_layout_leaves_in_doubt_is_refused(refused, columns, rows, cause):
    content = f"Day;A;B\n{rows}".encode("cp1252" if "é" in rows else "utf-8")
    assert cause in refused(content, BANK.format("", columns))


def test_a_providers_file_gives_lines(rows_of, figures):
    sale, refund = rows_of(PROVIDER_CSV, PROVIDER_LAYOUT)
    assert (sale.kind, sale.charge_id, sale.reference, sale.fee) == ("capture", "T1", "A-1", 3510)
    assert (refund.kind, refund.charge_id, refund.source_id) == ("refund", "T1", "T2")
    found = figures(PROVIDER_CSV, PROVIDER_LAYOUT)
    assert (found["rows"], found["totals"]) == (3, {"USD": {"net": 96490, "fee": 3510}})


def test_a_wrong_sign_for_fees_shows_as_rows_that_do_not_add_up(figures):
    layout = PROVIDER_LAYOUT.replace("negative", "positive")
    assert figures(PROVIDER_CSV, layout)["lines_not_adding_up"] == [2]


def test_a_type_that_the_layout_lacks_is_not_guessed(figures):
    assert figures(PROVIDER_CSV.replace("Return", "Gift"), PROVIDER_LAYOUT)["unknown_types"] == [
        "Gift"
    ]


def test_a_layout_leaves_other_files_as_they_are(figures):
    assert figures(STRIPE, BANK_LAYOUT) == figures(STRIPE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('kind = "provider"', "", "whose file"),
        ('fees = "negative"', "", "positive or negative"),
        ('fees = "negative"', 'fees = "negative"\nencoding = "base64"', "not an encoding"),
        ('currency = "USD"', "", "currency column"),
        ('"USD"', '"DOLLAR"', "ISO 4217"),
        ("amount =", "amuont =", "unknown field `amuont`"),
        ("refund =", "return =", "not one of the types"),
        ('"Return"', '"sale"', "given twice"),
        ("[columns]", "[columns", "line 6"),
    ],
)
def test_a_mistake_in_a_layout_is_named(refused, old, new, cause):
    assert cause in refused(PROVIDER_CSV, PROVIDER_LAYOUT.replace(old, new))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_layout_is_the_same_when_written_again(path):
    layout = parse_layout(path.read_bytes())
    assert parse_layout(layout.to_toml().encode()) == layout
