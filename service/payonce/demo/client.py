"""HTTP calls that block, so that a scene reads from top to bottom. Any thread may make them."""

import asyncio
import json
import threading
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import aiohttp

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Answer:
    response: aiohttp.ClientResponse
    content: bytes

    @property
    def status_code(self) -> int:
        return self.response.status

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300

    @property
    def headers(self) -> Mapping[str, str]:
        return self.response.headers

    @property
    def text(self) -> str:
        return self.content.decode()

    def json(self) -> Any:
        return json.loads(self.content)

    def raise_for_status(self) -> Self:
        self.response.raise_for_status()
        return self


class Client:
    """Options are aiohttp's. A call that gets no answer raises one of `NO_ANSWER`."""

    NO_ANSWER = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError)

    def __init__(self, base_url: str, timeout_seconds: float) -> None:
        async def open_session() -> aiohttp.ClientSession:
            return aiohttp.ClientSession(
                base_url,
                connector=aiohttp.TCPConnector(keepalive_timeout=2),
                timeout=aiohttp.ClientTimeout(total=timeout_seconds),
            )

        def run_loop() -> None:
            with runner:  # which ends by cancelling the calls that are still waiting
                self._loop.run_forever()

        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = runner.get_loop()
        self._thread = threading.Thread(target=run_loop, daemon=True)
        self._thread.start()
        self._session = self._wait_for(open_session())
        self.headers = self._session.headers

    def get(self, path: str, **options: Any) -> Answer:
        return self.request("GET", path, **options)

    def post(self, path: str, content: bytes | str | None = None, **options: Any) -> Answer:
        return self.request("POST", path, **{"data": content} | options)

    def request(self, method: str, path: str, **options: Any) -> Answer:
        async def call() -> Answer:
            async with self._session.request(
                method, path, allow_redirects=False, **options
            ) as response:
                return Answer(response, await response.read())

        return self._wait_for(call())

    def close(self) -> None:
        self._wait_for(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
