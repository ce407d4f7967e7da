"""The page for an address under the console that no route takes.

A catch-all route would not do: the router never goes back from a path that began to match.
"""

from typing import Any

from litestar import Response
from litestar.types import Receive, Scope, Send

from payonce.errors import Problem
from payonce.web.console.routing import holding, page, serve
from payonce.web.console.visit import Answer, Visit


@page("GET", "/*")
async def _no_such_page(visit: Visit) -> Answer:
    raise Problem(404, "not_found", "There is no such page.")


class NoSuchPage(Response[bytes]):
    """Made as it is sent, because an exception handler cannot wait for the session to be read."""

    def __init__(self, visit: Visit) -> None:
        super().__init__(b"")
        self._visit = visit

    def to_asgi_response(self, *arguments: Any, **options: Any) -> Any:
        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            answer = await serve(_no_such_page, self._visit)
            await answer.to_asgi_response(*arguments, **options)(scope, receive, send)

        return holding(respond)
