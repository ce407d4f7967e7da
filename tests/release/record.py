"""Has the release, commit 6d46b8b, write the files in `format_1/`. It refuses any other code.

From the repository's root, with PostgreSQL's `initdb` and `pg_dump` installed:

    git worktree add ../released 6d46b8b
    make -C ../released install
    PYTHONPATH=../released ../released/.venv/bin/python tests/release/record.py

Ids are random, so a run rewrites every file. Run it to add to `history.py`, and never to make a
test pass. For each database it writes a dump, and the API's answers from that dump.
"""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from unittest.mock import patch

import payonce

RELEASE = "6d46b8b"
FOLDER = Path(__file__).resolve().with_name("format_1")


def require_the_release():
    checkout = Path(payonce.__file__).resolve().parents[2]

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, text=True)

    if not git("rev-parse", "HEAD").stdout.startswith(RELEASE) or git("status", "-s").stdout:
        sys.exit(f"This runs only under an unchanged checkout of {RELEASE}.\n\n{__doc__}")
    if checkout not in [Path(entry).resolve() for entry in sys.path]:
        sys.exit(f"Set PYTHONPATH to the checkout of {RELEASE}.\n\n{__doc__}")


# What follows is the release's own code, which later commits need not have.
require_the_release()

from history import SETTINGS, START_MS, Shop  # noqa: E402

from payonce.wiring import open_service  # noqa: E402
from tests.support.postgres import Cluster, RealTime, find_binaries, run_sql  # noqa: E402
from tests.support.processes import run_payonce  # noqa: E402
from tests.support.receivers import StubNetwork  # noqa: E402

BOUND_KEYS = (
    "SELECT merchant_id, key, body IS NOT NULL FROM idempotency_keys"
    " WHERE expires_at IS NULL OR expires_at > {now}"
)
UNRECORDED = ("/health", "/metrics", "/sandbox/calls")
UNPAGED = ("/sandbox/payouts",)
# Objects that have a route of their own, and are listed only under their parent.
LISTED_UNDER = {
    "/products/{product_id}/prices": "/prices",
    "/budgets/{budget_id}/periods": "/budget-periods",
    "/budgets/{budget_id}/reservations": "/reservations",
}
FILTERS = {
    "/payments": ("state", "customer_id", "reference", "provider_charge_id"),
    "/refunds": ("state", "payment_id"),
    "/disputes": ("state", "payment_id"),
    "/cases": ("state", "kind", "payment_id"),
    "/events": ("type", "payment_id", "object_id"),
    "/deliveries": ("state", "endpoint_id", "event_id"),
    "/ledger/postings": ("payment_id", "currency"),
    "/payouts": ("state",),
    "/products": ("sku",),
    "/promotions": ("state", "code"),
    "/wallets": ("state", "customer_id"),
    "/orders": ("state", "customer_id"),
    "/fulfilments": ("state", "order_id"),
    "/returns": ("state", "order_id"),
    "/cancellations": ("state", "order_id"),
    "/subscriptions": ("state", "customer_id"),
    "/renewals": ("state", "customer_id"),
    "/budgets": ("state", "customer_id"),
    "/catalogs": ("state",),
}


class Sqlite:
    name = "sqlite"

    def __init__(self, stack):
        self.url = "sqlite:///payonce.db"

    def rows(self, query):
        with closing(sqlite3.connect("payonce.db")) as connection:
            return connection.execute(query).fetchall()

    def dumps(self):
        done = run_payonce(".", "backup", "backup.db")
        assert done.returncode == 0, done.stderr
        dumps = {"sqlite": self._dump("payonce"), "sqlite-sandbox": self._dump("payonce-sandbox")}
        # So one dump stands for both, and a backup differs only in having no write-ahead log.
        assert list(dumps.values()) == [self._dump("backup"), self._dump("backup-sandbox")]
        return dumps

    def _dump(self, stem):
        with closing(sqlite3.connect(f"{stem}.db")) as connection:
            for uncopied in ("user_version", "application_id", "auto_vacuum"):
                assert connection.execute(f"PRAGMA {uncopied}").fetchone() == (0,)
            return "\n".join(connection.iterdump()) + "\n"


class Postgresql:
    name = "postgresql"

    def __init__(self, stack):
        self.url = stack.enter_context(closing(Cluster())).new_database()
        real_time = stack.enter_context(closing(RealTime()))
        stack.enter_context(patch("payonce.wiring.open_database", real_time.open_database))

    def rows(self, query):
        return run_sql(self.url, query)

    def dumps(self):
        options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
        text = subprocess.check_output([find_binaries() / "pg_dump", *options, self.url], text=True)
        # Comments, blank lines, and commands that only psql knows.
        return {"postgresql": re.sub(r"(?m)^(--.*|\\.*|)\n", "", text)}


def reads(shop, merchant, routes):
    """Each route that reads, for each object that the lists lead to."""
    api_key, listed, ids_under = shop.keys[merchant], {}, defaultdict(list)

    def answer(path, **more):
        return {"merchant": merchant, "path": path, **more}

    def read(path):
        response = shop.get(path, api_key=api_key).raise_for_status()
        if "json" not in response.headers["Content-Type"]:
            return answer(path, text=response.text)
        if set(body := response.json()) != {"data", "has_more"}:
            # The list has it already, so the file need not have it twice.
            known = body == listed.get(body.get("id"))
            return answer(path, same_as=body["id"]) if known else answer(path, body=body)
        items = shop.items(path, api_key=api_key)
        listed.update({item["id"]: item for item in items if "id" in item})
        return answer(path, items=items)

    def selection(path, **query):
        ids = [item["id"] for item in shop.items(path, api_key=api_key, **query)]
        return answer(path, query=query, ids=ids)

    for route in [route for route in routes if "{" not in route]:
        yield (found := read(route))
        if route not in UNPAGED and (items := found.get("items")):
            ids_under[route] = [item["id"] for item in items]
            middle = items[len(items) // 2]
            yield selection(route, starting_after=middle["id"])
            if "created_at" in middle:
                yield selection(route, to=middle["created_at"])
            for field in FILTERS.get(route, ()):
                for value in list(dict.fromkeys(i[field] for i in items if i[field]))[:3]:
                    yield selection(route, **{field: value})
    events = ids_under["/events"]
    yield selection("/events", order="oldest_first", starting_after=events[len(events) // 2])
    # The feed has shown each whole, so a sample is enough here.
    ids_under["/events"] = events[::20]
    for route in [route for route in routes if "{" in route]:
        for object_id in ids_under[route.partition("/{")[0]]:
            yield (found := read(re.sub(r"{\w+}", object_id, route)))
            if route in LISTED_UNDER:
                ids_under[LISTED_UNDER[route]] += [item["id"] for item in found["items"]]


def replays(shop, bound):
    """Each request whose key is still bound, sent again."""
    for request in shop.sent:
        if (is_stored := bound.get((request["merchant"], request["key"]))) is not None:
            api_key = shop.keys[request["merchant"]]
            content = request["content"].encode()
            reply = shop.post(request["path"], content, key=request["key"], api_key=api_key)
            assert reply.status_code == 409 or reply.headers["Idempotent-Replayed"], reply.text
            yield request | {"stored": is_stored, "status": reply.status_code, "reply": reply.text}


def write_json(name, document):
    """With a line for each entry of a list, which keeps the file small and searchable."""

    def compact(value):
        return json.dumps(value, separators=(",", ":"))

    def lines(value):
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return spread(value, compact) if isinstance(value, dict) else compact(value)

    def spread(mapping, show):
        return "{\n" + ",\n".join(f"{compact(k)}:{show(v)}" for k, v in mapping.items()) + "\n}"

    (FOLDER / name).write_text(spread(document, lines) + "\n")


def record(kind):
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        database, network = kind(stack), StubNetwork()
        stack.enter_context(patch("payonce.engine.outbox.courier.Network", lambda: network))
        stack.enter_context(patch("tests.support.virtual_time.START_MS", START_MS))
        stack.enter_context(patch("payonce.cli.keys.system_clock", lambda: START_MS))
        shop = Shop(database.url, network)
        shop.trade_until_the_crash()
        taken_at = shop.loop.now()
        for name, text in database.dumps().items():
            (FOLDER / f"{name}.sql").write_text(text)
        rows = database.rows(BOUND_KEYS.format(now=taken_at))
        audit = run_payonce(".", "audit", database_url=database.url)
        assert audit.returncode == 0, audit.stdout + audit.stderr

        def without_background(settings, background, clock):
            return open_service(settings, background=False, clock=clock)

        stack.enter_context(patch("tests.support.world.open_service", without_background))
        shop.start()
        stack.callback(shop.close)
        openapi = shop.get("/schema/openapi.json").json()
        routes = [path for path, its in openapi["paths"].items() if "get" in its]
        routes = [route for route in routes if route not in UNRECORDED]
        answers = {
            "taken_at": taken_at,
            "settings": SETTINGS,
            "keys": shop.keys,
            "cookies": shop.cookies,
            "ids": shop.ids,
            "files": shop.files,
            "reads": [each for name in ("default", "second") for each in reads(shop, name, routes)],
            "replays": list(replays(shop, {(m, key): bool(stored) for m, key, stored in rows})),
        }
        assert shop.loop.now() == taken_at
        write_json(f"{database.name}.json", answers)
        write_json("openapi.json", openapi)


if __name__ == "__main__":
    record(Sqlite)
    record(Postgresql)
