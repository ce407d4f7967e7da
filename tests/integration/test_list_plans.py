"""Every list in the API reads by an index, so its cost does not grow with what is stored."""

import re
from contextlib import closing

import pytest
from msgspec.structs import fields

from payonce.db.sqlite import SqliteDatabase, connect
from payonce.routes import ROUTES
from payonce.web.schemas import ListQuery

LISTS = [
    route.operation
    for routes in ROUTES.values()
    for route in routes
    if route.operation.method == "GET"
    and "{" not in route.operation.path
    and issubclass(route.operation.query or object, ListQuery)
]


def searches(operation):
    """Unfiltered, and by each filter that picks a few rows out of many."""
    yield {}
    for field in fields(operation.query):
        if field.name.endswith(("_id", "_key", "reference")):
            yield {field.encode_name: "x"}


@pytest.mark.sqlite
def test_each_list_and_each_search_by_an_id_uses_an_index(world, monkeypatch):
    asked, read_all = [], SqliteDatabase._read_all

    def watched(database, sql, values):
        asked.append((sql, values))
        return read_all(database, sql, values)

    monkeypatch.setattr(SqliteDatabase, "_read_all", watched)
    walks = []
    with closing(connect(world.service.database.path)) as connection:
        for operation in LISTS:
            for query in searches(operation):
                asked.clear()
                world.get(operation.path, **query).raise_for_status()
                walk = r"SCAN (?!CONSTANT|\(subquery)|.*AUTOMATIC|.*\(merchant_id=\?\)"
                walk += r"|.*\(merchant_id=\? AND (kind=\? AND )?position" if query else ""
                walks += [
                    (operation.path, query, step)
                    for sql, values in asked
                    for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values)
                    if re.match(walk, step) and "endpoints" not in step  # a handful
                ]

    assert len(LISTS) > 15
    assert not walks, "\n".join(map(str, walks))
