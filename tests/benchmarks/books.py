"""Processor time of balances, a day's report and the calendar as the books grow, on SQLite.

    python -m tests.benchmarks.books 10000 1000000

One order's payment is taken and reconciled. Its row, postings and line are then copied by SQL, a
thousand to a day. Each figure is the first request of a service that has just started.
"""

import sys
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta

from payonce.db.sqlite import connect
from payonce.payments.daily_sums import add_block
from payonce_model.core.time import DAY
from tests.support import shopping
from tests.support.closing import FIRST, days, pull
from tests.support.console import signed_in
from tests.support.world import World

A_DAY = 1000


def grow(path, payment_id, day_count, a_day):
    """Gives the middle day. The copies end on the day before the payment's own."""
    stem, ago = payment_id.removeprefix("pay_"), f"({day_count} - n / {a_day})"
    with closing(connect(path)) as database:
        run = database.execute
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
            run(f"PRAGMA {pragma}").fetchall()
        stride, count = run("SELECT latest FROM positions").get, day_count * a_day

        def copied(name, kind):
            if name == "position":
                return f"position + (n + 1) * {stride}"
            if name == "accounting_date":
                return f"date(accounting_date, -{ago} || ' days')"
            if name in ("created_at", "occurred_at"):
                return f"{name} - {ago} * {DAY}"
            if name in ("reference", "provider_charge_id", "charge_id") or (
                table == "settlement_lines" and name == "id"
            ):
                return f"printf('%08x', n) || {name}"
            renamed = f"replace({name}, '{stem}', printf('%011x{stem[11:]}', n))"
            return renamed if kind == "TEXT" else name

        for table, owner in (
            ("payments", "id"),
            ("postings", "payment_id"),
            ("settlement_lines", "id"),
        ):
            columns = run(f"SELECT name, type FROM pragma_table_info('{table}')").fetchall()
            run(f"""
                CREATE TEMP TABLE originals AS SELECT * FROM {table} WHERE {owner} NOT NULL;
                WITH RECURSIVE copies(n) AS
                    (SELECT 0 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {count})
                INSERT INTO {table} SELECT {", ".join(copied(*column) for column in columns)}
                    FROM copies CROSS JOIN originals;
                DROP TABLE originals""")
        run("UPDATE positions SET latest = latest * ?", (count + 2,))
        database.pragma("journal_mode", "WAL")
    return str(date.fromisoformat(FIRST) - timedelta(day_count // 2))


def milliseconds(work):
    began = time.process_time()
    work()
    return f"{(time.process_time() - began) * 1000:,.0f} ms"


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        world = World(f"sqlite:///{folder}/payonce.db")
        order = shopping.check_out(world, shopping.order(world, shopping.product(world)))
        world.advance(1)
        pull(world)
        person = signed_in(world)
        cookie = f"payonce_session={person.client.cookies['payonce_session']}"
        person.read("/calendar")
        world.get("/report")  # so that Python's own first-time work is in no figure
        world.stop()
        day = grow(world.service.database.path, order["payment_id"], count // A_DAY, A_DAY)
        world.start()

        def sum_all():
            while world.run(add_block(world.service.database, "default")):
                pass

        print(f"{count:,} payments; summing them once, {milliseconds(sum_all)}")
        for name, path, query in (
            ("balances", "/ledger/balances", {}),
            ("balances as of a day", "/ledger/balances", {"as_of": day}),
            ("a day's report", "/report", days(day)),
            ("a day's journal", "/books/journal.csv", days(day)),
            ("the calendar", "/console/calendar", {"month": day[:7]}),
        ):
            world.stop()
            world.start()
            world.advance(1)
            asked = world.begin("GET", path, params=query, headers={"Cookie": cookie})
            print(
                f"  {name}: {milliseconds(lambda asked=asked: world.run(asked).raise_for_status())}"
            )
        world.close()


if __name__ == "__main__":
    for each in sys.argv[1:]:
        measure(int(each))
