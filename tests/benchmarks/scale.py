"""The processor time of everything that only reads, with few payments stored and with many.

    python -m tests.benchmarks.scale sqlite|postgresql [10000 1000000]

The service runs in this process. On PostgreSQL, a figure includes the database server's time.
"""

import re
import sys
import time
from contextlib import ExitStack, closing, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from unittest.mock import patch
from urllib.parse import urlencode

import psutil

from payonce.cli.common import collect_less_garbage
from payonce.logs import configure_logging
from tests.benchmarks.history import REAL_DAY, SETTINGS, History
from tests.support.closing import FIRST, command
from tests.support.console import console_routes, signed_in
from tests.support.openapi import DOCUMENT, OPERATIONS
from tests.support.postgres import SHORT_LIVED, Cluster, RealTime, run_sql
from tests.support.world import World

A_DAY = 1000
# The smaller database fills a page of this size with anything that happens daily.
PAGE = 10
ROUNDS = 5
# The list in which to find the id that a path or a filter names.
LISTED_AT = {
    "link_id": "/payment-links",
    "method_id": "/payment-methods",
    "run_id": "/reconciliation",
    "delivery_id": "/deliveries",
    "price_id": "/products/{product_id}/prices",
    "reservation_id": "/budgets/{budget_id}/reservations",
    "period_id": "/budgets/{budget_id}/periods",
    "object_id": "/refunds",
}
# Common, rare and absent.
VALUES = {
    "type": ["payment.succeeded", "payment.canceled", "payout.returned"],
    "currency": ["USD", "EUR", "JPY"],
    "provider_account": ["default"],
    "amount": [1000, 1001],
    "q": ["heirloom"],
    "idempotency_key": ["key-2"],
    "as_of": [FIRST],
    "day": ["EARLY"],
}
NEED_A_PERIOD = re.compile(r"/report|/books/journal")


class Reads:
    """Every GET of the API and the console, and the commands that read a day, by name."""

    def __init__(self, history):
        self._history, self._world = history, history.world
        self._oldest = {}
        self._api = list(self._of_the_api())
        self._console = list(self._of_the_console())

    def all(self):
        world, person = self._world, signed_in(self._world)
        days = {"EARLY": self._history.day(1), "LATE": self._history.day(self._history.days - 1)}

        def dated(text):
            return re.sub("EARLY|LATE", lambda found: days[found[0]], text)

        def run(arguments):
            result = command(world, *dated(arguments).split())
            assert result.exit_code in (0, 1), result.output

        for name, url in self._api:
            yield name, lambda url=url: world.get(dated(url)).raise_for_status()
        for name, url in self._console:
            yield f"/console{name}", lambda url=url: person.get(dated(url)).raise_for_status()
        for each in ("report", "export"):
            line = f"{each} --from EARLY --to EARLY"
            yield f"payonce {line}", lambda line=line: run(line)
        for line in ("keys list", "recovery status"):
            yield f"payonce {line}", lambda line=line: run(line)

    def _first_in(self, path):
        if path not in self._oldest:
            items = self._world.items(path, to=FIRST) or self._world.items(path, to=REAL_DAY)
            self._oldest[path] = items[-1] if items else {}
        return self._oldest[path]

    def _id(self, name):
        if name == "day":
            return "EARLY"
        path = self._filled(LISTED_AT.get(name, f"/{name.removesuffix('_id')}s"))
        is_listed = path and self._world.get(path, limit=1).is_success
        return self._first_in(path).get("id") if is_listed else None

    def _filled(self, path):
        """None if the history has no such object."""
        ids = {name: self._id(name) for name in re.findall(r"{(\w+)}", path)}
        return path.format(**ids) if all(ids.values()) else None

    def _of_the_api(self):
        for (method, template), operation in OPERATIONS.items():
            is_ours = method == "GET" and not template.startswith("/sandbox")
            if is_ours and (path := self._filled(template)):
                parameters = operation.get("parameters", ())
                schemas = {p["name"]: p["schema"] for p in parameters if p["in"] == "query"}
                size = {"limit": PAGE} if "limit" in schemas else {}
                for query in self._queries(path, schemas):
                    shown = re.sub(r"_[0-9a-f]{12,}", "_…", urlencode(query))
                    yield f"{template}?{shown}".rstrip("?"), f"{path}?{urlencode(query | size)}"

    def _queries(self, path, schemas):
        early = {"from": "EARLY", "to": "EARLY"}
        if NEED_A_PERIOD.match(path):
            yield from (early, {"from": "LATE", "to": "LATE"})
            return
        yield {}
        if "from" in schemas:
            yield from (early, {"from": "EARLY"}, {"to": "EARLY"}, {"from": "LATE"})
        item = self._first_in(path) if "starting_after" in schemas and "from" in schemas else {}
        if item:
            yield {"starting_after": item["id"]}
        filters = [
            {name: value}
            for name, described in schemas.items()
            if name not in ("limit", "starting_after", "from", "to", "days")
            for value in self._values(name, described, item)
        ]
        yield from filters
        if state := item.get("state") if "state" in schemas else None:
            yield from (each | {"state": state} for each in filters if "state" not in each)
            yield early | {"state": state}
            yield {"from": "EARLY", "state": state}

    def _values(self, name, described, item):
        if name in VALUES:
            return VALUES[name]
        if choices := _choices(described):
            return choices
        return [item.get(name) or (name.endswith("_id") and self._id(name)) or "absent"]

    def _of_the_console(self):
        # One with a subscription could not be erased.
        customer = self._world.items("/payments", reference="key-6")[0]["customer_id"]
        routes = console_routes()
        # An action's form refuses an object that is in no state for it.
        actions = {each.path for each in routes if each.method == "POST" and "{" in each.path}
        queries = {
            "/search": ["q=heirloom", "q=10.00", "q=nothing"],
            "/customer": [f"id={customer}"],
            "/customer/erase": [f"customer={customer}"],
            "/payments": ["", "state=canceled", "amount=10.00", "from=EARLY&to=EARLY"],
            "/cases": ["", "state=resolved"],
        }
        for route in routes:
            is_page = route.method == "GET" and route.needs_session and route.path not in actions
            if is_page and (path := self._filled(route.path or "/")):
                is_daily = NEED_A_PERIOD.match(path)
                for query in ["from=EARLY&to=EARLY"] if is_daily else queries.get(path, [""]):
                    yield f"{route.path}?{query}".rstrip("?"), f"{path}?{query}"


def _choices(described):
    if reference := described.get("$ref"):
        return _choices(DOCUMENT["components"]["schemas"][reference.rpartition("/")[2]])
    parts = described.get("oneOf") or described.get("anyOf") or ()
    own = [each for each in described.get("enum", ()) if each]
    return own + [each for part in parts for each in _choices(part)]


def postgres_seconds(postmaster):
    """Linux counts a living process's time in nanoseconds, and an ended one's in ticks."""
    ended = postmaster.cpu_times()
    seconds = ended.children_user + ended.children_system
    for pid in Path(f"/proc/{postmaster.pid}/task/{postmaster.pid}/children").read_text().split():
        with suppress(OSError):
            seconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def milliseconds(read, database_seconds):
    times = []
    while len(times) < ROUNDS and sum(times) < 1:
        before = database_seconds() + time.process_time()
        read()
        times.append(time.process_time() - before + database_seconds())
    return 1000 * median(times)


def open_world(stack, database):
    """Also gives what says how much processor time the database's own processes have used."""
    url, seconds = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/payonce.db", lambda: 0
    if database == "postgresql":
        options = f"{SHORT_LIVED} -c shared_buffers=1GB -c max_wal_size=8GB"
        url = stack.enter_context(closing(Cluster(options=options))).url
        ((checkpointer,),) = run_sql(
            url, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
        )
        seconds = partial(postgres_seconds, psutil.Process(checkpointer).parent())
        real_time = stack.enter_context(closing(RealTime()))
        for module in ("storage", "wiring"):
            stack.enter_context(patch(f"payonce.{module}.open_database", real_time.open_database))
    return stack.enter_context(closing(World(url, **SETTINGS))), seconds


def show(few, many):
    print(f"{'few':>8}{'many':>9}{'ratio':>7}  in milliseconds, worst first")
    ratios = {name: many[name] / few[name] for name in few}
    for name in sorted(ratios, key=ratios.get, reverse=True):
        print(f"{few[name]:8.1f}{many[name]:9.1f}{ratios[name]:7.1f}  {name}")
    within = sum(ratio <= 2 for ratio in ratios.values())
    print(
        f"{within} of {len(ratios)} are within twice; the median is {median(ratios.values()):.2f}"
    )


def main(database, few=10_000, many=1_000_000):
    with ExitStack() as stack:
        configure_logging()
        stack.enter_context(redirect_stderr(stack.enter_context(TemporaryFile("w"))))
        world, database_seconds = open_world(stack, database)
        history = History(world, A_DAY)
        reads, times = Reads(history), []
        collect_less_garbage()
        for size in (few, many):
            history.grow_to(int(size) // A_DAY)
            times.append({name: milliseconds(read, database_seconds) for name, read in reads.all()})
        show(*times)


if __name__ == "__main__":
    main(*sys.argv[1:])
