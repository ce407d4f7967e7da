"""The feed. Its rows are written by `changes`, in the commit that they tell of."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from payonce.codec import decode
from payonce.database.port import Database, Row
from payonce.store.paging import Window, matching, read_page, read_row, view_row
from payonce.store.tables import disputes, events, payments, refunds
from payonce.views import Page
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
