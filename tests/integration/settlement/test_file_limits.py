"""No file can end the server or take its memory. Each is refused with the limit that it passed."""

import asyncio
import json
import struct
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from unicodedata import normalize
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.demo.server import PAYONCE, ServerProcess
from payonce.settlement import matching
from payonce.settlement.readers import open_reading, workbook
from tests.support.console import fields_of, signed_in, text_of
from tests.support.processes import run_payonce
from tests.support.reader_files import ADYEN, entry, statement, xlsx
from tests.support.settlements import accept

PLAIN = "charge_id,payment_id,amount,currency,status\n"
REPORT = "balance_transaction_id,currency,gross,fee,net,reporting_category,source_id\n"
SHEET = "xl/worksheets/sheet1.xml"
ADYEN_HEADER, *_, ADYEN_FEE, _ = ADYEN.splitlines(keepends=True)


@pytest.fixture
def world(quiet_world):
    return quiet_world


@pytest.fixture
def command(tmp_path):
    """Runs a command in which FILE stands for a file with this content."""

    def run(content, *arguments):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, [str(path) if a == "FILE" else a for a in arguments])

    return run


def repacked(content, parts, compression=ZIP_DEFLATED):
    result = BytesIO()
    with ZipFile(BytesIO(content)) as old, ZipFile(result, "w", compression) as new:
        for name, part in ({name: old.read(name) for name in old.namelist()} | parts).items():
            new.writestr(name, part)
    return result.getvalue()


def sharing_one_string(cells=100_000):
    content = xlsx(ADYEN, more='<row><c t="s"><v>0</v></c></row>' * cells)
    return repacked(content, {"xl/sharedStrings.xml": f"<sst><si><t>{'x' * 32_000}</t></si></sst>"})


def understating_its_size():
    content = bytearray(xlsx(ADYEN, more=" " * 1_000_000))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 100)
    return bytes(content)


def in_entry(xml):
    return statement("1", entry("1").replace("</Ntry>", f"{xml}</Ntry>"))


def repeated(template, times):
    return "".join(template.replace("#", str(number)) for number in range(times))


FILES = {
    "shared string": (sharing_one_string, "1024 MiB of memory"),
    "sparse sheet": (
        lambda: xlsx(ADYEN, more='<row r="5000"><c r="XFD5000"><v>1</v></c></row>'),
        "1024 MiB of memory",
    ),
    "far cell": (
        lambda: xlsx(ADYEN, more='<row r="999999"><c r="XFD999999"><v>1</v></c></row>'),
        "1024 MiB of memory",
    ),
    "missing shared string": (
        lambda: xlsx(ADYEN, more='<row><c t="s"><v>9</v></c></row>'),
        "damaged",
    ),
    "understated size": (understating_its_size, "damaged"),
    "changed digit": (
        lambda: repacked(xlsx(ADYEN), {}, ZIP_STORED).replace(b"Monthly", b"M0nthly"),
        "damaged",
    ),
    "large part": (lambda: repacked(xlsx(ADYEN), {"xl/styles.xml": bytes(257 << 20)}), "256 MiB"),
    "many parts": (
        lambda: repacked(xlsx(ADYEN), dict.fromkeys(map(str, range(1000)), "")),
        "1000 parts",
    ),
    "inline string": (lambda: xlsx(ADYEN + "x" * 500_000), "400000 bytes"),
    "no line end": (lambda: "x" * 5_000_000, "100000 characters"),
    "row of many lines": (lambda: PLAIN + '"a\n",' * 100_000 + "\n", "100000 characters"),
    "types": (lambda: REPORT + repeated("txn_#,usd,1,0,1,t#,\n", 1001), "1,000 different types"),
    "batches": (
        lambda: ADYEN_HEADER + repeated(ADYEN_FEE.replace(",7,", ",#,"), 20_001),
        "20,000 different batches",
    ),
    "payouts": (
        lambda: REPORT + repeated("txn_#,usd,-1,0,-1,payout,po_#\n", 20_001),
        "20,000 rows of payouts",
    ),
    "fees": (lambda: ADYEN_HEADER + ADYEN_FEE * 100_001, "100,000 rows"),
    "attribute": (lambda: in_entry(f'<a b="{"x" * 40_000_000}"/>'), "1 MiB"),
    "comment": (lambda: in_entry(f"<!--{'x' * 2_000_000}-->"), "1 MiB"),
    "attributes": (lambda: in_entry("<a" + repeated(' b#=""', 3000) + "/>"), "2000 different"),
    "names": (lambda: f"<Document>{repeated('<a#/>', 3000)}</Document>", "2000 different names"),
    "long name": (lambda: in_entry(f"<{'a' * 101}/>"), "100 characters"),
    "paths": (
        lambda: in_entry(repeated(f"<a#>{repeated('<b#>x</b#>', 50)}</a#>", 50)),
        "2000 different fields",
    ),
    "text": (lambda: in_entry(f"<Nm>{'x' * 11_000_000}</Nm>"), "10,000,000 characters"),
    "lines of text": (lambda: in_entry("<Nm>" + "\n" * 2_100_000 + "</Nm>"), "2,000,000 values"),
    "text of all entries": (
        lambda: statement("7", *[entry("1").replace("REF", "x" * 9_900_000)] * 7),
        "64,000,000 bytes",
    ),
    "account": (lambda: statement("1", entry("1")).replace("CH01", "x" * 256), "255 characters"),
}


@pytest.mark.parametrize("name", FILES)
def test_an_upload_past_a_limit_is_refused_with_that_limit(world, name):
    make, limit = FILES[name]
    content = make()
    answer = world.post(
        "/reconciliation", content.encode() if isinstance(content, str) else content
    )
    assert (answer.status_code, answer.json()["code"]) == (400, "malformed_settlement")
    assert limit in answer.json()["detail"]
    assert world.items("/cases") == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_server_with_2_gb_outlives_several_workbooks_that_need_more(tmp_path):
    capped = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *PAYONCE]
    with ServerProcess(tmp_path, program=capped) as server:
        server.start()
        made = run_payonce(tmp_path, "keys", "create")
        made.check_returncode()
        (key,) = made.stdout.split()

        def upload(number):
            headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": str(number)}
            return server.client.post("/reconciliation", content=content, headers=headers)

        content = sharing_one_string()
        with ThreadPoolExecutor(4) as pool:
            assert [answer.status_code for answer in pool.map(upload, range(4))] == [400] * 4
        content = xlsx(ADYEN)
        assert upload(4).json()["files"][0]["rows"] == 7


@pytest.mark.parametrize(
    ("limit", "most", "said"),
    [
        ("MAX_MEMORY_BYTES", 64 << 20, "64 MiB of memory"),
        ("MAX_PROCESSOR_SECONDS", 0, "0 seconds"),
        ("MAX_FILE_BYTES", 1 << 20, "1 MiB of text"),
    ],
)
def test_the_parent_holds_a_limit_that_the_system_does_not(command, monkeypatch, limit, most, said):
    # The child reads its own limits, so only the parent knows of this one.
    monkeypatch.setattr(workbook, limit, most)
    result = command(sharing_one_string(10_000), "inspect", "FILE")
    assert result.exit_code == 2
    assert said in result.stderr


def test_the_console_refuses_a_workbook_that_needs_too_much_memory(world):
    person = signed_in(world)
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    answer = person.post("/reconciliation", form, files={"files": ("a.xlsx", sharing_one_string())})
    assert answer.status_code == 400
    assert "In a.xlsx, line 1: the workbook needs over 1024 MiB" in text_of(answer)


@pytest.mark.parametrize("files", [None, {"files": ("a.csv", PLAIN)}])
def test_only_the_files_of_an_upload_may_be_large(world, files):
    person = signed_in(world)
    form = fields_of(person.get("/reconciliation"), "/reconciliation") | {"note": "x" * 70_000}
    answer = person.post("/reconciliation", form, files=files)
    assert answer.status_code == 413
    assert "65,536 bytes" in text_of(answer)


def test_the_files_of_an_upload_are_not_held_in_memory(world, tmp_path):
    person, path = signed_in(world), tmp_path / "large"
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    path.write_bytes(b"x" * 900_000)
    with path.open("rb") as file:
        tracemalloc.start()
        answer = person.post("/reconciliation", form, files=[("files", ("a", file))] * 100)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert answer.status_code == 400
    assert peak < 20_000_000


def test_uploads_take_turns_and_leave_one_for_another_merchant(world, monkeypatch):
    judge, judging, go_on = matching.judge, [], asyncio.Event()

    async def held(sheet, database, merchant_id, *rest):
        judging.append(merchant_id)
        await go_on.wait()
        await judge(sheet, database, merchant_id, *rest)

    monkeypatch.setattr(matching, "judge", held)
    keys = [*[world.key] * 5, world.new_key("second"), world.new_key("third")]
    uploads = []
    for key in keys:
        uploads.append(world.begin("POST", "/reconciliation", PLAIN.encode(), api_key=key))
        world.advance(0.1)
    assert judging == ["default", "second"]
    go_on.set()
    assert [answer.status_code for answer in world.finish(*uploads)] == [200] * 7


def test_long_cells_are_not_held_a_thousand_rows_at_a_time(command):
    content = (PLAIN + repeated(f"ch_#,,1,USD,captured{' ' * 90_000}\n", 1000)).encode()
    tracemalloc.start()
    result = command(content, "inspect", "FILE", "--json")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert json.loads(result.stdout)["totals"]["USD"]["net"] == 1000
    assert peak < 20_000_000


def test_a_row_of_your_books_has_the_same_limit(command, tmp_path):
    (day := tmp_path / "day.csv").write_text(PLAIN)
    books = "reference,amount_minor,currency\n" + '"a\n",' * 100_000
    result = command(books, "reconcile", str(day), "--books", "FILE")
    assert result.exit_code == 2
    assert "100000 characters" in result.stderr


def test_a_catalog_has_a_limit(command):
    result = command(b" " * (5 << 20), "catalog", "sign", "FILE", "--key", "FILE")
    assert result.exit_code == 2
    assert "4 MiB" in result.stderr


def test_an_error_in_a_cell_is_not_read_as_zero(command):
    content = xlsx(ADYEN.replace("23.17", "#REF!"))
    sheet = ZipFile(BytesIO(content)).read(SHEET).decode()
    sheet = sheet.replace('t="inlineStr"><is><t>#REF!</t></is>', 't="e"><v>#REF!</v>')
    result = command(repacked(content, {SHEET: sheet}), "inspect", "FILE")
    assert result.exit_code == 2
    assert (
        "column Net Debit (NC): expected an amount such as -1234.50, found '#REF!'" in result.stderr
    )


def test_a_long_text_of_an_entry_is_tidied_as_a_short_one_is():
    text = "Cafe\u0301 \u00a0\n Zu\u0308rich " * 1000
    content = statement("1", entry("1").replace("REF", text)).encode()
    (found,) = open_reading(BytesIO(content)).rows
    assert found.text == " ".join(normalize("NFC", text).split()) + " TX12345XT batch"


def test_a_run_lists_a_few_of_the_entries_that_may_be_a_payout(world):
    accept(world, ADYEN.replace("USD", "CHF").encode())
    alike = [entry("23.17").replace("REF", "x" * 1000)] * 20
    run = world.post("/reconciliation", statement("463.40", *alike).encode()).json()
    (payout,) = run["payouts"]
    assert [len(each["text"]) for each in payout["proofs"]["bank"]["entries"]] == [300] * 10
    whole = world.get(f"/payouts/{payout['id']}").json()
    assert [len(each["text"]) for each in whole["proofs"]["bank"]["entries"]] == [1016] * 20


def test_a_lone_comma_in_a_currency_with_three_decimals_is_not_guessed_at(command):
    result = command(REPORT + 'txn_1,kwd,"1,250",0,"1,250",charge,ch_1\n', "inspect", "FILE")
    assert result.exit_code == 2
    assert "before decimals or between thousands" in result.stderr


def test_fewer_exceptions_are_listed_when_their_ids_are_long(command, tmp_path):
    (books := tmp_path / "books.csv").write_text("reference,amount_minor,currency\n")
    rows = repeated(f"ch_#{'x' * 240},pay_#{'x' * 240},1,USD,captured\n", 10_001)
    result = command(PLAIN + rows, "reconcile", "FILE", "--books", str(books), "--json")
    run = json.loads(result.stdout)
    assert (len(run["exceptions"]), run["exceptions_omitted"]) == (10_000, 1)
