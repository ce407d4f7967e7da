"""The GET handlers that differ only in their kind of record. A controller assigns those it has."""

# Litestar reads annotations at run time, so here they may be variables.
# mypy: disable-error-code="valid-type, name-defined"

import re
from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import PathParameter
from msgspec import Struct

from payonce.db.paging import Page
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.kernel.journal import AuditEntryView
from payonce.web.controller import CallerDep, KernelDep, Query
from payonce.web.guards import support
from payonce.web.schemas import ListQuery
from payonce_model.core.records import Record


def showing(path: str, kind: type[Record], view: type[Struct]) -> HTTPRouteHandler:
    @_get(path, f"get_{kind.noun}", f"Read one {_words(kind)}.")
    async def show(self: object, id: _id_in(path), kernel: KernelDep, caller: CallerDep) -> view:
        return await records.show(kernel, caller.merchant, kind, id)

    return show


def listing(
    path: str, kind: type[Record], view: type[Struct], query: type[ListQuery] = ListQuery
) -> HTTPRouteHandler:
    name = path.rpartition("/")[2]

    @_get(path, f"list_{name}", f"List {name}, newest first.")
    async def list_all(
        self: object, params: Query[query], kernel: KernelDep, caller: CallerDep
    ) -> Page[view]:
        return await _page(kernel, caller, kind, params)

    return list_all


def children(
    path: str,
    parent: type[Record],
    kind: type[Record],
    view: type[Struct],
    query: type[ListQuery] = ListQuery,
) -> HTTPRouteHandler:
    name = path.rpartition("/")[2]

    @_get(path, f"list_{parent.noun}_{name}", f"List one {_words(parent)}'s {name}, newest first.")
    async def list_children(
        self: object, id: _id_in(path), params: Query[query], kernel: KernelDep, caller: CallerDep
    ) -> Page[view]:
        record = await records.load(kernel, caller.merchant, parent, id)
        return await _page(kernel, caller, kind, params, parent_id=record.id)

    return list_children


def trail(path: str, kind: type[Record]) -> HTTPRouteHandler:
    @_get(path, f"list_{kind.noun}_trail", f"Read one {_words(kind)}'s audit trail, oldest first.")
    async def list_trail(
        self: object,
        id: _id_in(path),
        params: Query[ListQuery],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Page[AuditEntryView]:
        record = await records.load(kernel, caller.merchant, kind, id)
        window = params.window(oldest_first=True)
        return await kernel.journal(caller.merchant.id).trail(record.id, window)

    return list_trail


def postings(path: str, kind: type[Record]) -> HTTPRouteHandler:
    @_get(path, f"list_{kind.noun}_postings", f"List one {_words(kind)}'s postings, newest first.")
    async def list_postings(
        self: object,
        id: _id_in(path),
        params: Query[ListQuery],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Page[records.TransferView]:
        record = await records.load(kernel, caller.merchant, kind, id)
        pool_id, window = record.pool_id or record.id, params.window()
        return await records.list_transfers(kernel.database, caller.merchant.id, pool_id, window)

    return list_postings


async def _page(
    kernel: Kernel, caller: Caller, kind: type[Record], params: ListQuery, **wanted: str
) -> Page[Any]:
    filters = params.filters() | wanted
    return await records.show_page(kernel, caller.merchant, kind, params.window(), **filters)


def _get(path: str, operation_id: str, summary: str) -> HTTPRouteHandler:
    return get(path, guards=[support], operation_id=operation_id, summary=summary)


def _id_in(path: str) -> Any:
    (name,) = re.findall(r"{(\w+):", path)
    return Annotated[str, PathParameter(name=name)]


def _words(kind: type[Record]) -> str:
    return kind.noun.replace("_", " ")
