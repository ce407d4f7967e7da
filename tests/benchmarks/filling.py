"""A database with many payments: one real payment's rows, copied under other ids."""

from contextlib import closing

from payonce.db.sqlite import connect
from payonce.demo.server import ServerProcess, wait_until

SEED = "seed-of-the-copies"


def fill(folder, count):
    """Returns the Authorization header for it."""
    with ServerProcess(folder) as server:
        server.start()
        body = {"amount": 1000, "currency": "USD", "customer_id": SEED}
        payment = server.client.post("/payments", json=body, headers={"Idempotency-Key": SEED})
        trail = f"/payments/{payment.json()['id']}/events"
        assert wait_until(lambda: "webhook_received" in server.client.get(trail).text)
        server.stop()
    for name in ("payonce.db", "payonce-sandbox.db"):
        _copy_rows(folder / name, payment.json()["id"].removeprefix("pay_"), count)
    return server.client.headers["Authorization"]


def _copy_rows(path, stem, count):
    with closing(connect(path)) as database:
        run = database.execute
        for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -1000000"):
            run(f"PRAGMA {pragma}").fetchall()
        stride = run("SELECT latest FROM positions").fetchall()[0][0]
        for (table,) in run("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if (
                stem not in (rows := str(run(f"SELECT * FROM {table}").fetchall()))
                and SEED not in rows
            ):
                continue
            columns = run(f"SELECT name, type FROM pragma_table_info('{table}')").fetchall()
            values = ", ".join(_copied(table, name, kind, stem, stride) for name, kind in columns)
            run(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
            run(
                "WITH RECURSIVE copies(n) AS"
                f" (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {count - 1})"
                f" INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN originals"
            )
            run("DROP TABLE originals")
        if "sandbox" in path.name:
            # Or they would all seem new, and a server would begin by catching up with them.
            run("UPDATE sandbox_dossiers SET created_at = 1")
        run("UPDATE positions SET latest = latest * ?", (count,))
        database.pragma("journal_mode", "WAL")


def _copied(table, name, kind, stem, stride):
    if name == "position":
        return f"position + n * {stride}"
    if kind != "TEXT":
        return f'"{name}"'
    # Our ids are scattered, as are the merchant's keys and customer ids.
    scattered = "n * 679535556991 % (1 << 40) * 16"
    renamed = f"""replace("{name}", '{stem}', printf('%011x{stem[11:]}', {scattered}))"""
    return f"replace({renamed}, '{SEED}', printf('%08x-stored', n * 2654435761 % 4294967296))"
