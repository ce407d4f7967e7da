import asyncio
import inspect
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from payonce.client import AsyncClient, Client
from payonce.client.groups import Group
from tests.support.front import Front


class Awaited:
    """Lets one test drive either client: it awaits what an AsyncClient returns."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if isinstance(member, Group):
            return Awaited(member, self._runner)
        return lambda *args, **kwargs: self._finish(member(*args, **kwargs))

    def __repr__(self):
        return repr(self._target)

    def _finish(self, result):
        if isinstance(result, AsyncIterator):
            return iter(lambda: self._runner.run(_next(result)), None)
        assert inspect.iscoroutine(result)
        return self._runner.run(result)


async def _next(items):
    return await anext(items, None)


@pytest.fixture
def front(world):
    with closing(Front(world)) as server:
        yield server


@pytest.fixture
def pauses(front, monkeypatch):
    """The client's pauses. They take no real time, and the service lives through each."""
    taken = []

    def sleep(seconds):
        taken.append(seconds)
        front.advance(seconds)

    async def sleep_async(seconds):
        sleep(seconds)

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: sum(taken), time=time.time)
    for module in ("calls", "clients", "drivers"):
        monkeypatch.setattr(f"payonce.client.{module}.time", clock)
    awaiting = SimpleNamespace(**vars(asyncio) | {"sleep": sleep_async})
    monkeypatch.setattr("payonce.client.drivers.asyncio", awaiting)
    return taken


@pytest.fixture(params=["blocking", "async"])
def connect(request, front, pauses):
    with asyncio.Runner() as runner, ExitStack() as stack:

        def new(url=front.url, key=front.world.key, **options):
            if request.param == "blocking":
                return stack.enter_context(Client(url, key, **options))
            return stack.enter_context(closing(Awaited(AsyncClient(url, key, **options), runner)))

        yield new


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def blocking(front, pauses):
    """For what the two clients do in the same code."""
    with Client(front.url, front.world.key) as client:
        yield client
