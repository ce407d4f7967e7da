"""The routes of the closing report, locked periods and the journal."""

from datetime import date

from litestar import Response, post
from litestar.params import JSONBody

from payonce.books.locks import LockView, lock_period, lock_view
from payonce.fields import Name
from payonce.kernel.execute import CommandContext
from payonce.web.controller import ApiController, CallerDep, KernelDep, Once
from payonce.web.guards import finance
from payonce.web.problems import ILLEGAL
from payonce.web.schemas import Strict


class CloseRequest(Strict):
    through: date
    name: Name | None = None


class BooksController(ApiController):
    tags = ("Books",)

    @post("/books/close", guards=[finance], status_code=200, refusals=[ILLEGAL])
    async def close_books(
        self, data: JSONBody[CloseRequest], kernel: KernelDep, caller: CallerDep, once: Once
    ) -> Response[LockView]:
        """Lock the books through a day that has ended. A lock is never lifted."""

        async def work() -> LockView:
            context = CommandContext(caller.merchant, caller.actor)
            return lock_view(await lock_period(kernel, context, data.through, data.name))

        return await once(work)
