"""Group commit, on a real file."""

import asyncio
from contextlib import closing

import apsw
import pytest
from sqlalchemy import Column, Integer, MetaData, Table, bindparam, make_url, update

from payonce.db.opening import open_database
from payonce.db.port import Conflict, Statement, Unavailable, inserting
from payonce.db.sqlite import connect

metadata = MetaData()
numbers = Table("numbers", metadata, Column("number", Integer, primary_key=True))
INSERT = Statement(inserting(numbers))
NEGATE = Statement(
    update(numbers).where(numbers.c.number == bindparam("old")).values(number=-numbers.c.number),
    must_change_row=True,
)


@pytest.fixture
def database(tmp_path):
    url = make_url(f"sqlite:///{tmp_path}/numbers.db")
    opened = asyncio.run(open_database(url, metadata.create_all))
    yield opened
    asyncio.run(opened.close())


def inserts(*values):
    return [(INSERT, {"number": value}) for value in values]


def write_together(database, *writes):
    async def work():
        return await asyncio.gather(*map(database.write, writes), return_exceptions=True)

    return [result and type(result) for result in asyncio.run(work())]


def committed(database):
    with closing(connect(database.path)) as other:
        return [number for (number,) in other.execute("SELECT number FROM numbers ORDER BY 1")]


@pytest.mark.parametrize("loser", [inserts(1), [(NEGATE, {"old": 99})]], ids=["taken", "stale"])
def test_a_conflict_undoes_all_of_its_own_write_and_no_other(database, loser):
    results = write_together(database, inserts(1), inserts(2) + loser, inserts(3))

    assert results == [None, Conflict, None]
    assert committed(database) == [1, 3]


def test_writes_that_wait_together_share_one_commit(database):
    statements = []
    database._writer.trace_v2(apsw.SQLITE_TRACE_STMT, lambda event: statements.append(event["sql"]))

    write_together(database, *map(inserts, range(100)))

    assert statements.count("COMMIT") == 1
    assert committed(database) == list(range(100))


def test_every_commit_is_flushed_to_disk(database):
    full = 2
    assert database._writer.execute("PRAGMA synchronous").fetchone()[0] == full
    assert database._writer.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def test_a_full_disk_acknowledges_nothing_of_the_batch(database):
    database._writer.execute("PRAGMA max_page_count = 1")  # no more than it has
    batch = (inserts(-1), inserts(*range(5000)))
    assert write_together(database, *batch) == [Unavailable, Unavailable]
    assert committed(database) == []

    database._writer.execute("PRAGMA max_page_count = 1000")
    assert write_together(database, *batch) == [None, None]
    assert len(committed(database)) == 5001


def test_closing_leaves_everything_in_the_one_file(tmp_path):
    url = make_url(f"sqlite:///{tmp_path}/closed.db")
    database = asyncio.run(open_database(url, metadata.create_all))
    write_together(database, inserts(1), inserts(1))
    write_together(database, inserts(1))
    asyncio.run(database.close())

    assert [path.name for path in tmp_path.iterdir()] == ["closed.db"]
