"""How long a search takes among few payments and among many, a minute apart.

    python -m tests.benchmarks.search sqlite|postgresql 10000 1000000

One real payment is copied by SQL, and each copy is given its terms.
"""

import asyncio
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from payonce.db import schema
from payonce.db.paging import Window
from payonce.db.sqlite import connect
from payonce.payments.queries import list_payments
from payonce.settings import load_settings
from payonce.storage import open_store
from payonce_model.core.time import DAY, MINUTE
from tests.support.changes import NOW, creating, rows_of
from tests.support.postgres import run_sql, shared_server

FIRST = 100
EARLY_DAY = Window(50, None, NOW + DAY, NOW + 2 * DAY)
SEARCHES = {
    "A word that one payment has": {"q": "n5000"},
    "A word that all have": {"q": "order"},
    "A word that all have, and one that one has": {"q": "order n5000"},
    "Two words that half have each": {"q": "odd half"},
    "An amount and a state": {"amount": 1007, "state": "processing"},
    "A word that all have, on an early day": {"q": "order", "window": EARLY_DAY},
}
TERMS = (
    "'order'",
    "'n' || n",
    "CASE n % 2 WHEN 1 THEN 'odd' ELSE 'even' END",
    "CASE WHEN n % 4 < 2 THEN 'half' ELSE 'rest' END",
    "'=' || (1000 + n % 100)",
)


def growing(first, last):
    numbers = (
        f"WITH RECURSIVE numbers (n) AS (SELECT CAST({first} AS bigint)"
        f" UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})"
    )
    fixed = {"id": "'pay_' || n", "position": "n", "created_at": f"{NOW} + n * {MINUTE}"}
    cells = ", ".join(fixed.get(column.name, column.name) for column in schema.payments.c)
    yield f"{numbers} INSERT INTO payments SELECT {cells} FROM numbers, payments WHERE id = 'first'"
    for term in TERMS:
        yield f"{numbers} INSERT INTO search_terms SELECT 'm', {term}, n FROM numbers"


def grow(url, first, last):
    if url.startswith("postgresql"):
        run_sql(url, *growing(first, last), "VACUUM ANALYZE payments, search_terms")
        return
    with closing(connect(Path(url.removeprefix("sqlite:///")))) as connection:
        connection.pragma("synchronous", "OFF")
        connection.execute(";".join(growing(first, last)))


async def milliseconds(database, window=Window(50), **query):  # noqa: B008
    times = []
    for _ in range(21):
        began = time.perf_counter()
        assert (await list_payments(database, "m", window, **query)).data
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


async def measure(url, sizes):
    async with open_store(load_settings({"PAYONCE_DATABASE_URL": url})) as database:
        await database.write(rows_of(creating("first")))
        for first, last in zip([FIRST, *sizes], sizes, strict=False):
            await asyncio.to_thread(grow, url, first + 1, last)
            await database.skip_to(last)
            for name, query in SEARCHES.items():
                print(f"{last:>9,} {await milliseconds(database, **query):6.1f} ms  {name}")


if __name__ == "__main__":
    with ExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/payonce.db"
        if sys.argv[1] == "postgresql":
            url = stack.enter_context(closing(shared_server())).new_database()
        asyncio.run(measure(url, [int(size) for size in sys.argv[2:]]))
