"""Every list in the API reads by an index, so its cost does not grow with what is stored."""

import re
from contextlib import closing

import pytest

from payonce.db.sqlite import SqliteDatabase, connect
from tests.support.openapi import OPERATIONS

QUERIES = {
    path: [parameter["name"] for parameter in operation["parameters"]]
    for (method, path), operation in OPERATIONS.items()
    if method == "GET" and "{" not in path
}
LISTS = [path for path, names in QUERIES.items() if {"starting_after", "from"} <= set(names)]


def searches(path):
    """Unfiltered, and by each filter that picks a few rows out of many."""
    yield {}
    for name in QUERIES[path]:
        if name.endswith(("_id", "_key", "reference")):
            yield {name: "x"}


@pytest.mark.sqlite
def test_each_list_and_each_search_by_an_id_uses_an_index(world, monkeypatch):
    asked, read_all = [], SqliteDatabase._read_all

    def watched(database, sql, values):
        asked.append((sql, values))
        return read_all(database, sql, values)

    monkeypatch.setattr(SqliteDatabase, "_read_all", watched)
    walks = []
    with closing(connect(world.service.database.path)) as connection:
        for path in LISTS:
            for query in searches(path):
                asked.clear()
                # A run is looked up before its cases are.
                expected = 404 if (path, query) == ("/cases", {"run_id": "x"}) else 200
                assert world.get(path, **query).status_code == expected
                walk = r"SCAN (?!CONSTANT|\(subquery)|.*AUTOMATIC|.*\(merchant_id=\?\)"
                walk += r"|.*\(merchant_id=\? AND (kind=\? AND )?position" if query else ""
                walks += [
                    (path, query, step)
                    for sql, values in asked
                    for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values)
                    if re.match(walk, step) and "endpoints" not in step  # a handful
                ]

    assert len(LISTS) > 15
    assert not walks, "\n".join(map(str, walks))
