"""What the console's handlers are written with: dependencies, turns, links and redirects."""

from contextlib import AsyncExitStack
from datetime import tzinfo
from typing import Annotated, Any, TypeAlias, TypeVar, get_args
from urllib.parse import urlencode

from litestar import Request
from litestar.di import NamedDependency
from litestar.params import QueryParameter, SkipValidation
from litestar.response import Redirect

from payonce.db.paging import Window
from payonce.fields import Name
from payonce.kernel.api_keys import ApiKey
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.kernel.merchants import Merchant
from payonce.web.admission import Heavy

ROOT = "/console"
PAGE_ROWS = 50
# Of a table that has no pager.
MAX_ROWS = 500

T = TypeVar("T")

# `user` and `auth` are those of the session.
ConsoleRequest: TypeAlias = Request[Caller, ApiKey, Any]
Injected: TypeAlias = NamedDependency[SkipValidation[T]]

# Litestar would ignore the limits of `Name` in `FromQuery[Name | None]`.
_NAME = get_args(Name)[1]
QueryName: TypeAlias = Annotated[
    str | None, QueryParameter(max_length=_NAME.max_length, pattern=_NAME.pattern)
]


def kernel_of(request: ConsoleRequest) -> Kernel:
    kernel: Kernel = request.app.state.service.kernel
    return kernel


async def provide_kernel(request: ConsoleRequest) -> Kernel:
    return kernel_of(request)


async def provide_merchant(request: ConsoleRequest) -> Merchant:
    return request.user.merchant


async def provide_window(after: QueryName = None) -> Window:
    return Window(PAGE_ROWS, after)


def time_zone(request: ConsoleRequest) -> tzinfo:
    return kernel_of(request).time_zone(request.user.merchant.id)


async def take_turn(request: ConsoleRequest, kind: Heavy) -> None:
    """Not a dependency, which Litestar would end before an export's stream or a background task."""
    held: AsyncExitStack = request.state.held
    admission = request.app.state.service.admission
    await held.enter_async_context(admission.turn(kind, request.user.merchant.id))


def link(path: str = "", **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}{path}?{given}" if given else f"{ROOT}{path}"


def see_other(address: str) -> Redirect:
    return Redirect(address, status_code=303)
