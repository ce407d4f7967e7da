from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from payonce.api.commerce import deciding, listing, showing, transfers
from payonce.api.exchange import Exchange
from payonce.api.shapes import ListQuery, Strict, currency, instant
from payonce.commerce import percentages
from payonce.commerce.loop import Decision
from payonce.commerce.percentages import GivenPercent
from payonce.commerce.views import PromotionView
from payonce.fields import Amount, CurrencyText, Name, Time
from payonce_model.commerce import promotions
from payonce_model.commerce.promotions import UNCAPPED, Promotion, promotion_id_of
from payonce_model.lifecycles.promotion import PromotionState

Cap = Annotated[int, Meta(ge=1, le=UNCAPPED)]


class NewPromotion(Strict):
    code: Name
    amount_off: Amount | None = None
    currency: CurrencyText | None = None
    percent_off: GivenPercent | None = None
    max_redemptions: Cap | None = None
    max_per_customer: Cap | None = None
    starts_at: Time | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        self.currency = self.currency and currency(self.currency)
        self.percent_off = percentages.checked(self.percent_off)
        if (self.amount_off is None) == (self.percent_off is None):
            raise ValueError("Expected either `amount_off` or `percent_off`")
        if self.amount_off and not self.currency:
            raise ValueError("`amount_off` needs a `currency`")


class PromotionQuery(ListQuery):
    code: Name | None = None
    state: PromotionState | None = None

    def filters(self) -> dict[str, Any]:
        return {"id": self.code and promotion_id_of(self.code), "state": self.state}


@deciding("/promotions", PromotionView, "already_exists", body=NewPromotion, status=201)
def create_promotion(exchange: Exchange) -> Decision[Promotion]:
    """Add a promotion. Its code is matched in any case."""
    body = exchange.body(NewPromotion)
    promotion = Promotion(
        id=promotion_id_of(body.code),
        code=body.code,
        amount_off=body.amount_off,
        currency=body.currency,
        rate_off=percentages.rate_of(body.percent_off) or None,
        max_redemptions=body.max_redemptions,
        max_per_customer=body.max_per_customer,
        starts_at=instant(body.starts_at),
        expires_at=instant(body.expires_at),
    )
    return partial(promotions.create, promotion=promotion)


list_promotions = listing("/promotions", Promotion, PromotionView, PromotionQuery)
get_promotion = showing("/promotions/{promotion_id}", Promotion, PromotionView)
list_use_postings = transfers("/promotions/{promotion_id}/postings", Promotion)


@deciding("/promotions/{promotion_id}/end", PromotionView, "illegal_transition")
def end_promotion(exchange: Exchange) -> Decision[Promotion]:
    """End a promotion now. A checkout that holds a use keeps it."""
    return partial(promotions.end, promotion_id=exchange.path("promotion_id"))
