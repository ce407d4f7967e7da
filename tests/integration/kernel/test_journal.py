"""The journal: who writes it, what it leaves out, and how much room a payment takes."""

import ast
import re
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

import payonce
from payonce.db import schema
from payonce.db.sqlite import connect
from tests.support.books import refund

SERVICE = Path(payonce.__file__).parent
OF_THE_KERNEL = {"journal", "postings", "cases"}
PERSONAL = {
    "customer_id": "ada@example.com",
    "description": "A gift for Grace",
    "metadata": {"phone": "+44 20 7946 0000"},
}


def tables_written_in(path):
    source = path.read_text()
    tree = ast.parse(source)
    imported = {each.asname: each.name for each in ast.walk(tree) if isinstance(each, ast.alias)}
    names = re.findall(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)", source)
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        *owner, function = ast.unparse(call.func).split(".")
        if function.startswith(("insert", "update", "delete")):
            names += owner[-1:] + [ast.unparse(each).split(".")[-1] for each in call.args[:1]]
    return {imported.get(name, name) for name in names}


def test_one_file_writes_postings_events_and_cases():
    paths = (path for path in SERVICE.rglob("*.py") if "migrations" not in path.parts)
    written = {path: tables_written_in(path) & OF_THE_KERNEL for path in paths}

    assert {path: tables for path, tables in written.items() if tables} == {
        SERVICE / "kernel" / "commit.py": OF_THE_KERNEL
    }


@pytest.mark.each_database
def test_personal_fields_are_in_no_append_only_row_or_stored_reply(world):
    body = world.payment_body(1000, **PERSONAL)
    first = world.post("/payments", body, key="once")
    refund(world, first.json(), 100)
    world.advance(5)

    for table in (*schema.APPEND_ONLY, schema.idempotency_keys):
        rows = world.run(world.service.database.query(select(table)))
        assert rows
        assert not re.search("ada@|Grace|7946", str([tuple(row) for row in rows])), table.name
    assert world.post("/payments", body, key="once").content == first.content
    for event in world.items("/events", object_id=first.json()["id"]):
        assert event["data"].items() >= PERSONAL.items()


@pytest.mark.each_database
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_cursor_can_stop_inside_one_commits_events_and_entries(world, limit):
    payment = world.pay()
    refund(world, payment, 100)
    world.advance(5)

    for path in ("/events", f"/payments/{payment['id']}/events"):
        whole, walked, cursor = world.get(path, limit=100).json()["data"], [], {}
        while True:
            page = world.get(path, limit=limit, **cursor).json()
            walked += page["data"]
            if not page["has_more"]:
                break
            cursor = {"starting_after": walked[-1]["id"]}
        assert len(whole) > 6
        assert walked == whole


@pytest.mark.sqlite
def test_a_payment_takes_at_most_three_and_a_half_kilobytes(world):
    def bytes_used():
        with closing(connect(world.service.database.path)) as connection:
            pages = connection.pragma("page_count") - connection.pragma("freelist_count")
            return pages * connection.pragma("page_size")

    before, count = bytes_used(), 200
    for _ in range(count):
        world.pay()
    world.advance(10)

    assert len(world.run(world.service.database.query(select(schema.webhook_events)))) == count
    assert (bytes_used() - before) / count <= 3500
