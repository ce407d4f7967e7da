"""The feed. Its rows are written by `changes`, in the commit that they tell of."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from sqlalchemy import bindparam, select

from payonce.clock import to_datetime
from payonce.codec import decode, encode, to_text
from payonce.db.bulk import Given
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import disputes, endpoints, events, payments, refunds
from payonce.events.endpoints import BusyEndpoint
from payonce_model.lifecycles.approval import ApprovalState
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.catalog import CatalogState
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.order_return import ReturnState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.payout import PayoutState
from payonce_model.lifecycles.price import PriceState
from payonce_model.lifecycles.promotion import PromotionState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.reservation import ReservationState
from payonce_model.lifecycles.subscription import SubscriptionState
from payonce_model.lifecycles.wallet import WalletState

_ONLY_CHANGE_STATE = (
    "price",
    "promotion",
    "wallet_entry",
    "approval",
    "fulfilment",
    "reservation",
    "catalog",
)
# An object is announced when it is made, when it moves to a state, and when it changes otherwise.
EVENT_TYPES = tuple(
    f"{noun}.{what}"
    for noun, states, first in (
        ("payment", PaymentState, PaymentState.CREATED),
        ("refund", RefundState, RefundState.PENDING),
        ("dispute", DisputeState, DisputeState.INQUIRY),
        ("payout", PayoutState, PayoutState.PAID),
        ("product", (), None),
        ("price", PriceState, PriceState.LISTED),
        ("promotion", PromotionState, PromotionState.ACTIVE),
        ("wallet", WalletState, WalletState.ACTIVE),
        ("wallet_entry", (), None),
        (
            "order",
            (*OrderState, "checkout_started", "checkout_failed", "refund_failed"),
            OrderState.OPEN,
        ),
        ("approval", ApprovalState, ApprovalState.GIVEN),
        ("fulfilment", FulfilmentState, FulfilmentState.UNFULFILLED),
        ("cancellation", CancellationState, CancellationState.REQUESTED),
        ("return", ReturnState, ReturnState.PENDING),
        ("subscription", SubscriptionState, SubscriptionState.PENDING),
        ("subscription_reference", (), None),
        ("renewal", (*RenewalState, "attempt_failed"), RenewalState.DUE),
        ("budget", (*BudgetState, "exhausted", "reset"), BudgetState.ACTIVE),
        ("budget_period", (), None),
        ("reservation", ReservationState, ReservationState.HELD),
        ("catalog", CatalogState, CatalogState.CURRENT),
        ("pricing", (), None),
    )
    for what in ("created", *(state for state in states if state is not first), "updated")
    if what != "updated" or noun not in _ONLY_CHANGE_STATE
)


class EventView(Struct):
    id: str
    type: str
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: dict[str, Any]


async def find_event(database: Database, merchant_id: str, event_id: str) -> EventView | None:
    row = await read_row(database, events, merchant_id, event_id)
    return None if row is None else _view(row)


async def list_events(
    database: Database, merchant_id: str, window: Window, **wanted: str | None
) -> Page[EventView]:
    conditions = matching(events, **wanted)
    if object_id := wanted.get("object_id"):
        # The index by payment serves: one by every object would cost every commit a write.
        payment_id = await _payment_of(database, merchant_id, object_id)
        conditions += [events.c.payment_id == payment_id]
    return await read_page(database, events, merchant_id, conditions, window, _view)


async def _payment_of(database: Database, merchant_id: str, object_id: str) -> Any:
    for table, column in ((payments, "id"), (refunds, "payment_id"), (disputes, "payment_id")):
        if row := await read_row(database, table, merchant_id, object_id):
            return row[column]
    return None


def _view(row: Row) -> EventView:
    return view_row(row, EventView, data=decode(row["data"], dict[str, Any]))


# Events as the outbox reads them: many at once, and as the bytes to send.


_OURS = events.c.merchant_id == bindparam("merchant")
_THIS_ENDPOINT = matching(
    endpoints, merchant_id=bindparam("merchant"), id=bindparam("endpoint"), state="enabled"
)
_FEED_POSITION = select(endpoints.c.feed_position).where(*_THIS_ENDPOINT).scalar_subquery()
_UNSEEN = Statement(
    select(events, _FEED_POSITION.label("feed_position"))
    .where(_OURS, events.c.position > _FEED_POSITION, events.c.position <= bindparam("horizon"))
    .order_by(events.c.position)
    .limit(bindparam("limit"))
)
_NAMED = Statement(select(events).where(_OURS, events.c.id.in_(select(Given().text(0)))))


async def unseen_events(database: Database, endpoint: BusyEndpoint, limit: int) -> Sequence[Row]:
    """Each with the `feed_position` that they follow. None can still appear between them."""
    values = {"merchant": endpoint.merchant_id, "endpoint": endpoint.view.id, "limit": limit}
    horizon = await database.horizon(endpoint.merchant_id)
    return await database.query(_UNSEEN, values | {"horizon": horizon})


async def bodies_by_id(
    database: Database, merchant_id: str, event_ids: Iterable[str]
) -> dict[str, bytes]:
    values = {"merchant": merchant_id, "rows": to_text([[each] for each in event_ids])}
    return {row["id"]: body_of(row) for row in await database.query(_NAMED, values)}


def body_of(event: Row) -> bytes:
    """What `GET /events/{id}` shows. The stored JSON goes in as it is, unparsed."""
    fields = {name: event[name] for name in EventView.__struct_fields__}
    fields["created_at"], fields["data"] = to_datetime(event["created_at"]), Raw(event["data"])
    return encode(fields)
