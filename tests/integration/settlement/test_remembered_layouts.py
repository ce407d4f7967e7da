import json

import pytest

from payonce.settlement.readers.layouts import parse_layout
from tests.support.books import audit
from tests.support.command_line import invoke
from tests.support.console import fields_of, signed_in, text_of
from tests.support.export_files import BANK_CSV, BANK_LAYOUT, IBAN, PROVIDER_CSV, PROVIDER_LAYOUT
from tests.support.settlements import upload

LAYOUTS = "/reconciliation/layouts"
FILE = BANK_CSV.encode("cp1252")
CHOICES = {
    "name": "Main account",
    "kind": "bank",
    "encoding": "cp1252",
    "account": IBAN,
    "currency": "usd",
    "date_column": "0",
    "amount_column": "3",
    "balance_column": "4",
    "text_1": "on",
    "text_2": "on",
}


def sending(person, content, path="/reconciliation"):
    form = fields_of(person.get(path.removesuffix("/new")), path)
    return person.post(path, form, files={"files": ("bank.csv", content)})


def describing(person, page, action, **choices):
    fields = fields_of(page, LAYOUTS) | CHOICES | choices | {"action": action}
    return person.post(LAYOUTS, fields, files={"files": ("", b"")})


@pytest.mark.each_database
def test_a_described_header_is_read_from_then_on_in_the_console_and_the_api(world):
    person = signed_in(world, "finance")
    page = sending(person, FILE)
    assert (page.status_code, "Betrag" in text_of(page)) == (400, True)
    tried = describing(person, page, "try")
    assert "Net $1,090.00" in text_of(tried)
    assert "Empfänger" in text_of(tried)
    assert world.post("/reconciliation", FILE).status_code == 400
    assert "Main account" in text_of(describing(person, tried, "save"))

    assert sending(person, FILE).url.path.startswith("/console/reconciliation/run_")
    (file,) = upload(world, FILE.replace(b"Export for January\n", b""))["files"]
    assert (file["format"], file["rows"]) == ("bank_csv", 2)
    other_header = FILE.replace(b"Saldo", b"Saldo;Notiz")
    assert world.post("/reconciliation", other_header).status_code == 400
    assert world.post("/reconciliation", FILE, api_key=world.new_key("second")).status_code == 400
    assert audit(world)[0] == []


def test_describing_a_header_again_replaces_its_layout_which_can_be_downloaded(world):
    person = signed_in(world)
    for account in ("1", IBAN):
        describing(person, sending(person, FILE, f"{LAYOUTS}/new"), "save", account=account)
    (event,) = world.items("/events", type="layout.updated")
    saved = person.get(f"{LAYOUTS}/{event['data']['id']}/layout.toml").content
    assert parse_layout(saved) == parse_layout(f'encoding = "cp1252"\n{BANK_LAYOUT}'.encode())
    assert person.read(LAYOUTS).count("Main account") == 1


def test_a_header_that_holds_a_card_number_is_not_saved(world):
    person = signed_in(world)
    page = sending(person, FILE.replace(b"Saldo", b"Saldo 4242 4242 4242 4242"))

    assert "looks like a card number" in text_of(describing(person, page, "save"))
    assert world.items("/events", type="layout.created") == []


def test_a_providers_file_is_described_with_its_own_words_for_types(world):
    person = signed_in(world)
    page = sending(person, PROVIDER_CSV.encode())
    choices = {"kind": "provider", "provider": "Tills", "encoding": "utf-8", "currency": "USD"}
    places = {"date": 0, "type": 1, "id": 2, "amount": 5, "fee": 6, "net": 7, "skip": 8}
    choices |= {f"{name}_column": str(place) for name, place in places.items()}
    choices |= {"fees": "negative", "payment_words": "Sale", "refund_words": "Void; Return"}
    tried = person.post(LAYOUTS, fields_of(page, LAYOUTS) | choices | {"skip_words": "Declined"})
    assert "Net $964.90, fees $35.10" in text_of(tried)


@pytest.mark.parametrize(
    ("choices", "said"),
    [
        ({"encoding": ""}, "Choose the encoding"),
        ({"amount_column": ""}, "name either the amount column"),
        ({"amount_column": "2"}, "Row 1, column Zweck, does not fit"),
        ({"name": ""}, "“name” is needed"),
        ({"start": "AAAA"}, "no header"),
    ],
)
def test_a_layout_that_does_not_fit_is_not_saved(world, choices, said):
    person = signed_in(world)
    answer = describing(person, sending(person, FILE), "save", **choices)
    assert (answer.status_code, said in text_of(answer)) == (400, True)
    assert "No layout has been saved" in person.read(LAYOUTS)


def test_a_files_titles_stay_text_and_a_pdf_gets_no_form(world):
    person = signed_in(world)
    assert "<script>" not in sending(person, FILE.replace(b"Zweck", b'"><script>')).text
    page = sending(person, b"%PDF-1.7 a,b", f"{LAYOUTS}/new")
    assert "this is a PDF" in text_of(page)


def test_the_command_uses_saved_layouts_and_those_that_it_is_given(world, tmp_path):
    person = signed_in(world)
    describing(person, sending(person, FILE), "save")
    files = {"bank": FILE, "till": PROVIDER_CSV.encode(), "layout": PROVIDER_LAYOUT.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    bank, till, layout = (str(tmp_path / name) for name in files)
    url = world.environ["PAYONCE_DATABASE_URL"]
    run = json.loads(invoke(url, "reconcile", bank, till, "--layout", layout, "--json").stdout)
    assert [file["format"] for file in run["files"]] == ["bank_csv", "provider_csv"]
