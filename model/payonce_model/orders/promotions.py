"""Promotions. Their uses are a pool, and so are each customer's."""

from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.money import MAX_AMOUNT
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode
from payonce_model.core.time import Instant
from payonce_model.lifecycles.promotion import ACTIVE, PROMOTION, PromotionState
from payonce_model.orders.allocation import at_rate

USE = "use"
# One without a cap still counts its uses, from more than it can ever have.
UNCAPPED = MAX_AMOUNT


@dataclass(frozen=True, kw_only=True)
class Promotion(Record):
    noun = "promotion"
    lifecycle = PROMOTION

    state: PromotionState = ACTIVE
    code: str
    amount_off: int | None = None
    currency: str | None = None
    rate_off: int | None = None
    max_redemptions: int | None = None
    max_per_customer: int | None = None
    starts_at: Instant | None = None
    expires_at: Instant | None = None
    ended_at: Instant | None = None


def promotion_id_of(code: str) -> str:
    """Customers type codes, so case does not matter."""
    return derived_id("promo", code.casefold())


def create(draft: Draft, promotion: Promotion) -> Promotion:
    promotion_id, expires_at = promotion.id, promotion.expires_at
    if draft.find(Promotion, promotion_id):
        raise Refusal(RefusalCode.ALREADY_EXISTS, f"{promotion_id} has this code.")
    if expires_at is not None and expires_at <= max(draft.now, promotion.starts_at or 0):
        raise Invalid("`expires_at` must be in the future, and after `starts_at`.")
    draft.move(
        Flow.GRANT, Portion(promotion_id, USE, promotion.max_redemptions or UNCAPPED), promotion_id
    )
    return draft.add(evolve(promotion, pool_id=promotion_id, due_at=expires_at), "it was created")


def current(draft: Draft, promotion: Promotion) -> Promotion:
    if not promotion.is_due(draft.now):
        return promotion
    return draft.fire(promotion, "end", "it expired", ended_at=promotion.expires_at, due_at=None)


def end(draft: Draft, promotion_id: str) -> Promotion:
    promotion = current(draft, draft.read(Promotion, promotion_id))
    return draft.fire(promotion, "end", "on request", ended_at=draft.now, due_at=None)


def discount_of(draft: Draft, code: str, subtotal: int, currency: str) -> int:
    promotion = draft.find(Promotion, promotion_id_of(code))
    if promotion is None:
        raise Invalid(f"No promotion has the code {code}.")
    if current(draft, promotion).state is not ACTIVE:
        raise Refusal(RefusalCode.PROMOTION_INACTIVE, f"{promotion.code} has ended.")
    if promotion.starts_at is not None and draft.now < promotion.starts_at:
        raise Refusal(RefusalCode.PROMOTION_INACTIVE, f"{promotion.code} has not started.")
    if promotion.currency not in (None, currency):
        raise Invalid(f"{promotion.code} is for orders in {promotion.currency}.")
    return min(subtotal, promotion.amount_off or at_rate(subtotal, promotion.rate_off or 0))


def hold_use(draft: Draft, code: str, customer_id: str, order_id: str) -> tuple[Portion, ...]:
    promotion = draft.read(Promotion, promotion_id_of(code))
    limits = {promotion.id: "has no use left"}
    if promotion.max_per_customer:
        own = derived_id("uses", promotion.id, customer_id)
        if not draft.has_pool(own):
            draft.move(Flow.GRANT, Portion(own, USE, promotion.max_per_customer), promotion.id)
        limits[own] = "has no use left for this customer"
    uses = tuple(Portion(pool_id, USE, 1) for pool_id in limits)
    for use in uses:
        detail = f"{promotion.code} {limits[use.pool_id]}."
        draft.take(Flow.HOLD, use, order_id, Refusal(RefusalCode.PROMOTION_EXHAUSTED, detail))
    return uses
