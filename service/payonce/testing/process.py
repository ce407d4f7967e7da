"""The process that serves a test session: one test at a time, each on a new database and port.

It is apart from pytest's, so that a test's mocks, frozen time, logging and event loop cannot reach
it. Each line on stdin calls a method of `Host`, and is answered by a line on stdout. It ends when
stdin does, so it cannot outlive the tests.
"""

import asyncio
import gc
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import uvicorn
from litestar.types import Receive, Send

from payonce.cli.common import collect_less_garbage
from payonce.cli.keys import issue_key
from payonce.cli.servers import UVICORN_OPTIONS
from payonce.clock import system_clock
from payonce.errors import CannotRun
from payonce.events.deliveries import Result
from payonce.events.sender import WebhookSender
from payonce.kernel.api_keys import Role
from payonce.logs import configure_logging
from payonce.monitoring.health import WriteProbe
from payonce.monitoring.latency import Latency
from payonce.sandbox.clock import announce_moves
from payonce.server import create_app
from payonce.settings import DEFAULT_MERCHANT, Settings, load_settings
from payonce.storage import open_store, sandbox_books_url
from payonce.web.app import THREADS
from payonce.web.protocol import HttpProtocol
from payonce.wiring import open_service, open_simulator

DEFAULTS = {
    "PAYONCE_CONFIG": os.devnull,
    "PAYONCE_ENDPOINT_ALLOWED_HOSTS": "127.0.0.1,localhost,[::1]",
}
# With either, one test would see what another did.
FIXED = ("PAYONCE_DATABASE_URL", "PAYONCE_SANDBOX_URL")
# The test calls these, as itself or as a customer, and the application does not.
NEVER_LOST = ("/sandbox/*", "/pay/*", "/deliveries/*/resend")


def _settings(given: dict[str, str], folder: Path) -> Settings:
    for name in given:
        if name in FIXED or not name.startswith("PAYONCE_"):
            raise CannotRun(f"{name} cannot be set.")
    database = {"PAYONCE_DATABASE_URL": f"sqlite:///{folder / 'payonce.db'}"}
    settings = load_settings(DEFAULTS | given | database)
    if real := settings.providers - {"sandbox"}:
        raise CannotRun(f"Every account must be a sandbox, and one is at {min(real)}.")
    return settings


class Faults:
    """What a test has asked the network to do, between payonce and the application."""

    def __init__(self, sender: WebhookSender) -> None:
        self.to_lose: list[dict[str, Any]] = []
        self.copies = 1
        self.reorders = False
        self.held_back: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        self._send = sender.send

    def loses_reply_to(self, method: str, path: str) -> bool:
        if method == "POST" and not any(fnmatchcase(path, each) for each in NEVER_LOST):
            for wanted in self.to_lose:
                if wanted["lost"] < wanted["times"] and fnmatchcase(path, wanted["path"]):
                    wanted["lost"] += 1
                    return True
        return False

    async def send(self, url: str, secret: str, event_id: str, body: bytes) -> Result:
        """An event that is held back seems delivered. It is resent later, with real retries."""
        is_first = (secret, event_id) not in self._seen
        self._seen.add((secret, event_id))
        if self.reorders and is_first:
            self.held_back.append(event_id)
            return Result(200, None)
        for _ in range(self.copies):
            if (result := await self._send(url, secret, event_id, body)).error:
                break
        return result


class Host:
    def __init__(self, folder: Path) -> None:
        self._folder, self._tests = folder, 0
        self._app = create_app(None)  # type: ignore[arg-type]
        self._running = AsyncExitStack()

    async def prepare(self) -> None:
        """Each test gets a copy of these databases, which is quicker than migrating its own."""
        (self._folder / "empty").mkdir()
        settings = _settings({}, self._folder / "empty")
        books_url = sandbox_books_url(settings.database_url)
        async with (
            open_store(settings) as database,
            open_simulator(settings, books_url, None, system_clock),
        ):
            # There is no other worker for the first move of the clock to wait for.
            await announce_moves(database)

    async def start(self, variables: dict[str, str]) -> dict[str, str]:
        self._tests += 1
        folder = self._folder / f"test-{self._tests}"
        settings = _settings(variables, folder)
        async with AsyncExitStack() as stack:
            shutil.copytree(self._folder / "empty", folder)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            service = await stack.enter_async_context(open_service(settings, background=True))
            assert service.dispatcher
            self._faults = Faults(service.dispatcher.sender)
            service.dispatcher.sender.send = self._faults.send  # type: ignore[method-assign]
            self._app.state.update(service=service, latency=Latency(None), probe=WriteProbe())
            key = await issue_key(service.database, settings, DEFAULT_MERCHANT, Role.ADMIN)
            port = await self._listen()
            stack.push_async_callback(self._server.shutdown)
            self._running = stack.pop_all()
        return {"url": f"http://127.0.0.1:{port}", "api_key": key}

    async def _listen(self) -> int:
        config = uvicorn.Config(
            self._serve,
            host="127.0.0.1",
            port=0,
            interface="asgi3",
            http=HttpProtocol,
            lifespan="off",
            timeout_graceful_shutdown=1,
            **UVICORN_OPTIONS,
        )
        # What `Server.serve` does, less its signal handlers and its polling for a reason to stop.
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        await self._server.startup()
        return int(self._server.servers[0].sockets[0].getsockname()[1])

    async def _serve(self, scope: Any, receive: Receive, send: Send) -> None:
        if not self._faults.loses_reply_to(scope["method"], scope["path"]):
            await self._app(scope, receive, send)
            return

        async def discard(message: object) -> None:
            pass

        await self._app(scope, receive, discard)
        for connection in list(self._server.server_state.connections):
            if isinstance(connection, HttpProtocol) and connection.client == scope["client"]:
                connection.transport.abort()
        # Until uvicorn has noticed, it would take our silence for a fault and log that.
        while (await receive())["type"] != "http.disconnect":
            pass

    async def stop(self) -> None:
        await self._running.aclose()
        gc.collect()

    async def lose_reply(self, path: str, times: int) -> None:
        self._faults.to_lose.append({"path": path, "times": times, "lost": 0})

    async def losses(self) -> list[dict[str, Any]]:
        return self._faults.to_lose

    async def repeat_deliveries(self, times: int) -> None:
        self._faults.copies = times

    async def reorder_deliveries(self) -> None:
        self._faults.reorders = True

    async def take_held_back(self) -> list[str]:
        held_back, self._faults.held_back = self._faults.held_back, []
        return held_back


async def _answer_calls(folder: Path) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    host = Host(folder)
    await host.prepare()
    collect_less_garbage()
    gc.enable()
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        try:
            answer = {"result": await getattr(host, name)(*arguments)}
        except CannotRun as error:
            answer = {"refusal": str(error)}
        print(json.dumps(answer), flush=True)
    await host.stop()


def main() -> None:
    configure_logging()
    asyncio.run(_answer_calls(Path(sys.argv[1])))
