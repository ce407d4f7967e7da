"""Connections between two requests. A TLS handshake costs many times what a request does."""

import asyncio

from payonce.engine.outbox.connection import Connection

# Many servers close a connection that has been idle for five seconds.
IDLE_SECONDS = 2
# So that a busy endpoint's name is looked up again, and its traffic follows it when it moves.
LIFETIME_SECONDS = 60


class Pool:
    def __init__(self) -> None:
        self._idle: dict[str, list[Connection]] = {}
        self._sweeper: asyncio.TimerHandle | None = None

    def take(self, url: str) -> Connection | None:
        """The one used last, so that those which are not needed expire."""
        idle = self._idle.get(url)
        return idle.pop() if idle else None

    def put(self, url: str, connection: Connection) -> None:
        if connection.used_at - connection.opened_at > LIFETIME_SECONDS:
            connection.close()
        if connection.is_open:
            self._idle.setdefault(url, []).append(connection)
            if self._sweeper is None:
                self._sweeper = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._sweep)

    def close(self) -> None:
        for _, connection in self._take_all():
            connection.close()

    def _sweep(self) -> None:
        now = asyncio.get_running_loop().time()
        for url, connection in self._take_all():
            if now - connection.used_at >= IDLE_SECONDS:
                connection.close()
            self.put(url, connection)

    def _take_all(self) -> list[tuple[str, Connection]]:
        if self._sweeper:
            self._sweeper.cancel()
        idle, self._idle, self._sweeper = self._idle, {}, None
        return [(url, each) for url, connections in idle.items() for each in connections]
