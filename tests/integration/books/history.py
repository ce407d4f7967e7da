"""A long history on SQLite: one payment's row, postings and line, copied by SQL."""

from contextlib import closing
from datetime import date, timedelta

from payonce.db.sqlite import connect
from payonce_model.core.time import DAY
from tests.support.closing import FIRST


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
