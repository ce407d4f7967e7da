"""Time and memory of the migration from format 1, on SQLite.

    python -m tests.benchmarks.migration 100000

The release's database is grown by copying each payment, with all of its rows, under new ids.
"""

import math
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import apsw

from payonce.demo.server import PAYONCE, environment
from tests.release.upgrade import load

TABLES = ("audit_entries", "events", "postings", "idempotency_keys", "refunds", "disputes")
# What must differ between copies, besides the ids of payments.
MARKED = ("key", "reference", "provider_charge_id")


def grow(connection, payments):
    stride = connection.execute("SELECT last FROM positions").get
    copies = math.ceil(payments / connection.execute("SELECT count(*) FROM payments").get)
    connection.execute("PRAGMA journal_mode = OFF").fetchall()
    for table in ("payments", *TABLES):
        values = []
        for name, kind in connection.execute(
            f"SELECT name, type FROM pragma_table_info('{table}')"
        ):
            if name == "position":
                values.append(f"position + n * {stride}")
            elif name in MARKED or (name == "id" and table != "payments"):
                values.append(f"mark || {name}")
            else:
                values.append(f"replace({name}, 'pay_', mark)" if kind == "TEXT" else name)
        owner = "id" if table == "payments" else "payment_id"
        connection.execute(f"""
            CREATE TEMP TABLE originals AS SELECT * FROM {table} WHERE {owner} IS NOT NULL;
            WITH RECURSIVE numbers (n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {copies}
            ), copies AS (SELECT n, printf('pay_%05x', n) AS mark FROM numbers)
            INSERT INTO {table} SELECT {", ".join(values)} FROM copies CROSS JOIN originals;
            DROP TABLE originals""")
    connection.execute(f"UPDATE positions SET last = last * {copies}")
    connection.pragma("journal_mode", "WAL")


def main(payments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "payonce.db")
        load(url := f"sqlite:///{path}", is_backup=True)
        with closing(apsw.Connection(str(path))) as connection:
            grow(connection, payments)
            for table in ("payments", *TABLES):
                print(table, connection.execute(f"SELECT count(*) FROM {table}").get)
        size, log_size, began_at = path.stat().st_size, 0, time.monotonic()
        command, settings = [*PAYONCE, "keys", "list"], environment({"database_url": url})
        with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                log_size = max(
                    [log_size, *(log.stat().st_size for log in path.parent.glob("*-wal"))]
                )
                time.sleep(0.2)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"exit {run.returncode} after {time.monotonic() - began_at:.0f} s")
        print(f"processor {used.ru_utime + used.ru_stime:.0f} s")
        print(f"peak memory {used.ru_maxrss >> 10} MiB")
        print(f"file {size >> 20} MiB, then {path.stat().st_size >> 20}; log {log_size >> 20} MiB")


if __name__ == "__main__":
    main(int(sys.argv[1]))
