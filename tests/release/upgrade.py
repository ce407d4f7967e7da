"""The current code on a database that the release wrote, and how its answers are compared."""

import asyncio
import csv
import json
import selectors
import socket
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import apsw
import asyncpg
from aiohttp import web
from sqlalchemy import make_url

from tests.support import world
from tests.support.postgres import run_sql
from tests.support.processes import run_payonce

FORMAT_1 = Path(__file__).with_name("format_1")
RECORDED_ORIGIN = "http://shop.example"
MERCHANTS = ("default", "second")


def dump(name):
    return (FORMAT_1 / f"{name}.sql").read_text(encoding="utf-8")


def load_sqlite(path, script, *, is_backup):
    """A crash leaves its last commits in the write-ahead log. A backup has no log."""
    with closing(apsw.Connection(str(path))) as connection:
        if not is_backup:
            connection.pragma("journal_mode", "wal")
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.execute(script).fetchall()


async def load_postgresql(url, script):
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(script)
    finally:
        await connection.close()


def load(database_url, edit="", *, is_backup=False):
    """The release's database, with the SQL of `edit` run on it."""
    url = make_url(database_url)
    if url.drivername == "sqlite":
        path = Path(url.database)
        load_sqlite(path, dump("sqlite") + edit, is_backup=is_backup)
        books = path.with_stem(f"{path.stem}-sandbox")
        load_sqlite(books, dump("sqlite-sandbox"), is_backup=is_backup)
    else:
        script = f"{dump('postgresql')} RESET search_path; {edit}"
        asyncio.run(load_postgresql(database_url, script))


class Upgraded(world.World):
    """It starts at the instant of the dump, and does no background work until `settle`.

    `old` is what `record.py` noted. The endpoints lead to a receiver on loopback, which accepts
    everything and keeps it in `received`. The database is empty, unless it `is_migrated`.
    """

    def __init__(self, database_url, folder, *, edit="", is_backup=False, is_migrated=False):
        url = make_url(database_url)
        self._folder, self._background, self.received = folder, False, []
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        redirect = f"UPDATE endpoints SET url = replace(url, '{RECORDED_ORIGIN}', '{self.origin}');"
        if is_migrated:
            run_sql(database_url, "SET payonce.format = 2", redirect)
        else:
            load(database_url, redirect + edit, is_backup=is_backup)
        self.old = SimpleNamespace(**json.loads((FORMAT_1 / f"{url.drivername}.json").read_text()))
        self.ids = SimpleNamespace(**self.old.ids)
        self._settings = {"database_url": database_url, **self.old.settings}
        super().__init__(**self._settings)
        self.key = self.old.keys["default"]
        self.run(self._listen(listener))

    def start(self):
        def opening(*arguments, open_service=world.open_service, **options):
            return open_service(*arguments, **options | {"background": self._background})

        if not self._background:
            self.loop.seconds += (self.old.taken_at - self.loop.now()) / 1000
        with patch.object(world, "open_service", opening):
            super().start()

    async def _listen(self, listener):
        async def receive(request):
            body = await request.read()
            self.received.append(
                SimpleNamespace(url=request.url, headers=request.headers, body=body)
            )
            return web.Response()

        # The virtual loop looks at no socket. Here it does so before it lets any time pass.
        selector, let_time_pass = self.loop._selector, self.loop._selector.select
        selector.select = lambda wait: (
            selectors.SelectSelector.select(selector, 0) or let_time_pass(wait)
        )
        self._receiver = web.ServerRunner(web.Server(receive))
        await self._receiver.setup()
        await web.SockSite(self._receiver, listener).start()

    def close(self):
        self.run(self._receiver.cleanup())
        super().close()

    def begin(self, method, path, body=None, *, key=world.FRESH, **options):
        if method == "POST" and key is world.FRESH:
            key = f"new-{next(self._numbers)}"  # The release was sent World's own keys.
        return super().begin(method, path, body, key=key, **options)

    def settle(self):
        """Run the background work, in growing steps, for a little over four hours."""
        if not self._background:
            self._background = True
            self.stop()
            self.start()
        with patch("payonce.background.POLL_SECONDS", 0.5):
            for power in range(14):
                self.jump(2**power)

    def read(self, path):
        return self.get(path).raise_for_status().json()

    def do(self, path, body=None, **options):
        response = self.post(path, body, **options)
        assert response.is_success, response.text
        return response.json()

    def replay(self, request):
        content, api_key = request["content"].encode(), self.old.keys[request["merchant"]]
        return self.post(request["path"], content, key=request["key"], api_key=api_key)

    def old_items(self, path, merchant="default"):
        reads = (read for read in self.old.reads if "items" in read)
        return next(r["items"] for r in reads if (r["merchant"], r["path"]) == (merchant, path))

    def assert_audited(self):
        done = run_payonce(self._folder, "audit", **self._settings)
        assert done.returncode == 0, done.stdout + done.stderr

    def lost_answers(self):
        """How the answers to the recorded reads fall short of the release's."""
        text = json.dumps(self.old.reads).replace(RECORDED_ORIGIN, self.origin)
        reads = json.loads(text)
        listed = {item["id"]: item for read in reads for item in read.get("items", ())}
        # The release promised to retry a declined signup, which no customer asked for.
        del listed[self.ids.declined_signup]["next_attempt_at"]
        found = []
        for read in reads:
            path, query = read["path"], read.get("query", {})
            api_key = self.old.keys[read["merchant"]]
            if "items" in read or "ids" in read:
                old = read["items"] if "items" in read else [{"id": i} for i in read["ids"]]
                # An old object that turns up in another list, or twice, is no addition.
                new = [i for i in self.items(path, api_key=api_key, **query) if i["id"] in listed]
                if len(new) > len(old):
                    found.append(f"{path}{query or ''} has {len(new)} old items, not {len(old)}")
            elif "text" in read:
                new, old = self.get(path, api_key=api_key).raise_for_status().text, read["text"]
                if path.endswith(".csv"):
                    old, new = (list(csv.DictReader(text.splitlines())) for text in (old, new))
            else:
                old = read["body"] if "body" in read else listed[read["same_as"]]
                new = self.get(path, api_key=api_key).raise_for_status().json()
            if path.startswith("/report"):
                old, new = map(with_cases_sorted, (old, new))
            found += losses(old, new, f"{path}{query or ''}")
        return found


def with_cases_sorted(report):
    """The release counted open cases in whichever order PostgreSQL's plan gave."""
    if isinstance(report, dict):
        return report | {"open_cases": sorted(report["open_cases"], key=itemgetter("kind"))}
    return sorted(report, key=lambda row: row["item"] if row["section"] == "open cases" else "")


def losses(old, new, where=""):
    """All that `old` says and `new` does not. Objects may gain fields, and lists items."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from losses(value, new[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list):
        start = 0
        for number, item in enumerate(old):
            has_id = isinstance(item, dict) and "id" in item
            identity = {"id": item["id"]} if has_id else item
            places = (at for at in range(start, len(new)) if not any(losses(identity, new[at])))
            if (place := next(places, None)) is None:
                yield f"{where}[{number}] is gone or out of order: {identity}"
            else:
                yield from losses(item, new[place], f"{where}[{number}]")
                start = place + 1
    elif (type(old), old) != (type(new), new):
        yield f"{where} was {old!r}, and is {new!r}"
