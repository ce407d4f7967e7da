"""The routes of the closing report, locked periods and the journal."""

from collections.abc import AsyncIterator
from datetime import date
from typing import Annotated, Any, cast

from litestar import MediaType, Response, get, post
from litestar.params import JSONBody
from litestar.response import Stream
from msgspec import Meta

from payonce.books.closing import Closing, close_through
from payonce.books.export import MEDIA_TYPES, Export, Format, Grouping, chosen_names
from payonce.books.locks import LockView, lock_view, read_locks
from payonce.books.report_formats import WholeReport
from payonce.books.schemas import ClosingReport
from payonce.db.paging import Page
from payonce.fields import Name
from payonce.kernel.api_keys import signer
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.idempotency import Caller
from payonce.periods import Period
from payonce.web import schemas
from payonce.web.admission import Heavy
from payonce.web.console.formats import saved_as
from payonce.web.controller import ApiController, CallerDep, KernelDep, Once, Query, Turn
from payonce.web.guards import finance, support
from payonce.web.problems import ILLEGAL
from payonce.web.schemas import NoFields, Strict


class CloseRequest(Strict):
    through: date
    name: Name | None = None


class JournalQuery(schemas.Period):
    by: Grouping = "posting"
    accounts: Annotated[str, Meta(max_length=4000, description="As sales=4000,bank=1200")] = ""


class BooksController(ApiController):
    tags = ("Books",)

    @get("/report", guards=[support])
    async def get_report(
        self, params: Query[schemas.Period], kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> Response[ClosingReport]:
        """The closing report: a period's figures, whether it is closed, and what is left to do."""
        report = await _report(kernel, caller, turn, params)
        return cast("Response[ClosingReport]", Stream(report.as_json(), media_type=MediaType.JSON))

    @get("/report.csv", guards=[support], media_type="text/csv")
    async def get_report_as_csv(
        self, params: Query[schemas.Period], kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> Response[str]:
        """The closing report, for a spreadsheet."""
        report = await _report(kernel, caller, turn, params)
        return cast("Response[str]", Stream(report.as_csv(), media_type="text/csv"))

    @post("/books/close", guards=[finance], status_code=200, refusals=[ILLEGAL])
    async def close_books(
        self,
        data: JSONBody[CloseRequest],
        kernel: KernelDep,
        caller: CallerDep,
        turn: Turn,
        once: Once,
    ) -> Response[Closing]:
        """Lock the books through a day that has ended. A lock is never lifted."""

        async def work() -> Closing:
            async with turn(Heavy.REPORT):
                context = CommandContext(caller.merchant, caller.actor)
                name = data.name or await signer(kernel.database, caller.merchant.id, caller.actor)
                return await close_through(kernel, context, data.through, name)

        return await once(work)

    @get("/books/locks", guards=[support])
    async def list_locks(
        self, params: Query[NoFields], kernel: KernelDep, caller: CallerDep
    ) -> Page[LockView]:
        """List every lock, newest first, with who made it."""
        locks = await read_locks(kernel.database, caller.merchant.id)
        return Page([lock_view(lock) for lock in reversed(locks)], False)

    @get("/books/journal.csv", guards=[support], media_type=MEDIA_TYPES["csv"])
    async def export_csv(
        self, params: Query[JournalQuery], kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> Response[str]:
        """The journal: a debit and a credit for each posting, or for each day's sums."""
        return _journal(kernel, caller, turn, params, "csv")

    @get("/books/journal.beancount", guards=[support], media_type=MEDIA_TYPES["beancount"])
    async def export_beancount(
        self, params: Query[JournalQuery], kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> Response[str]:
        """The journal, for Beancount."""
        return _journal(kernel, caller, turn, params, "beancount")


def _period(kernel: Kernel, caller: Caller, params: schemas.Period) -> Period:
    return Period.between(params.start, params.end, kernel.time_zone(caller.merchant.id))


async def _report(
    kernel: Kernel, caller: Caller, turn: Turn, params: schemas.Period
) -> WholeReport:
    period = _period(kernel, caller, params)
    async with turn(Heavy.REPORT):
        return await WholeReport.of(kernel, caller.merchant.id, period)


def _journal(
    kernel: Kernel, caller: Caller, turn: Turn, params: JournalQuery, format: Format
) -> Response[Any]:
    names = chosen_names(caller.merchant.account_names, params.accounts)
    export = Export(caller.merchant.id, _period(kernel, caller, params), format, params.by, names)

    async def chunks() -> AsyncIterator[str]:
        pages = export.text(kernel)
        while True:
            # A turn for each page, so that a client who reads slowly holds up nobody.
            async with turn(Heavy.EXPORT):
                text = await anext(pages, None)
            if text is None:
                return
            yield text

    return Stream(chunks(), media_type=MEDIA_TYPES[format], headers=saved_as(export.file_name))
