"""What the commerce routes share."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from payonce.db.paging import Page
from payonce.kernel import records
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.kernel.idempotency import Reply, answer
from payonce.kernel.journal import AuditEntryView
from payonce.kernel.records import show_page
from payonce.web.exchange import Exchange
from payonce.web.operations import Handler, KeyUse, Route, route
from payonce.web.schemas import ListQuery, NoFields
from payonce_model.core.records import Record
from payonce_model.core.refusals import Refusal


def deciding(
    path: str,
    returns: type[Struct],
    *refusals: str,
    body: type[Struct] = NoFields,
    status: int = 200,
    role: Role = Role.ADMIN,
    key: KeyUse = KeyUse.OPTIONAL,
) -> Callable[[Callable[[Exchange], Decision[Record | Refusal]]], Route]:
    """A POST whose function turns the request into a decision. That may be run many times."""
    declare = route(
        "POST",
        path,
        role=role,
        body=body,
        key=key,
        status=status,
        returns=returns,
        refusals=refusals,
    )

    def define(decision_for: Callable[[Exchange], Decision[Record | Refusal]]) -> Route:
        async def handler(exchange: Exchange) -> Reply:
            decision = decision_for(exchange)
            return await answer(exchange.kernel, exchange.caller, decision, status)

        return declare(_named(handler, decision_for.__name__, decision_for.__doc__))

    return define


def showing(path: str, kind: type[Record], view: type[Struct]) -> Route:
    """A GET of the record whose id is in the path."""

    async def handler(exchange: Exchange) -> Struct:
        return await records.show(exchange.kernel, exchange.caller.merchant, kind, _id(exchange))

    declare = route("GET", path, role=Role.SUPPORT, returns=view)
    return declare(_named(handler, f"get_{kind.noun}", f"Read one {_words(kind)}."))


def listing(
    path: str,
    kind: type[Record],
    view: Any,
    query: type[ListQuery] = ListQuery,
    *,
    parent: type[Record] | None = None,
) -> Route:
    """A GET of a list. With a `parent`, of the records that belong to the one in the path."""

    async def handler(exchange: Exchange) -> Page[Struct]:
        kernel, merchant, asked = exchange.kernel, exchange.caller.merchant, exchange.query(query)
        wanted = asked.filters()
        if parent:
            wanted["parent_id"] = (await records.load(kernel, merchant, parent, _id(exchange))).id
        return await show_page(kernel, merchant, kind, asked.window(), **wanted)

    name = path.rpartition("/")[2]
    whose = f"one {_words(parent)}'s " if parent else ""
    declare = route("GET", path, role=Role.SUPPORT, query=query, returns=Page[view])
    operation_id = f"list_{parent.noun}_{name}" if parent else f"list_{name}"
    return declare(_named(handler, operation_id, f"List {whose}{name}, newest first."))


def trail(path: str, kind: type[Record]) -> Route:
    async def handler(exchange: Exchange) -> Page[AuditEntryView]:
        record = await records.load(exchange.kernel, exchange.caller.merchant, kind, _id(exchange))
        window = exchange.query(ListQuery).window(oldest_first=True)
        return await exchange.kernel.journal(exchange.merchant_id).trail(record.id, window)

    declare = route("GET", path, role=Role.SUPPORT, query=ListQuery, returns=Page[AuditEntryView])
    summary = f"Read one {_words(kind)}'s audit trail, oldest first."
    return declare(_named(handler, f"list_{kind.noun}_trail", summary))


def transfers(path: str, kind: type[Record]) -> Route:
    async def handler(exchange: Exchange) -> Page[records.TransferView]:
        record = await records.load(exchange.kernel, exchange.caller.merchant, kind, _id(exchange))
        pool_id, window = record.pool_id or record.id, exchange.query(ListQuery).window()
        return await records.list_transfers(
            exchange.database, exchange.merchant_id, pool_id, window
        )

    returns = Page[records.TransferView]
    declare = route("GET", path, role=Role.SUPPORT, query=ListQuery, returns=returns)
    summary = f"List one {_words(kind)}'s postings, newest first."
    return declare(_named(handler, f"list_{kind.noun}_postings", summary))


def _id(exchange: Exchange) -> str:
    (name,) = exchange.scope["path_params"]
    return exchange.path(name)


def _words(kind: type[Record]) -> str:
    return kind.noun.replace("_", " ")


def _named(handler: Handler, name: str, summary: str | None) -> Handler:
    """The OpenAPI document reads both."""
    handler.__name__, handler.__doc__ = name, summary
    return handler
