"""Percentages as JSON numbers, read and written digit by digit and never through a float."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Raw

from payonce_model.commerce.allocation import WHOLE

_STEP = Decimal(100) / WHOLE

GivenPercent = Annotated[
    Decimal,
    Meta(
        description="Above 0 and at most 100, with up to four decimal places.",
        extra_json_schema={"type": ["number", "string"]},
    ),
]
ShownPercent = Annotated[Raw, Meta(extra_json_schema={"type": ["number", "null"]})]


def checked(percent: Decimal | None) -> Decimal | None:
    """In one form, so that 12.5 and 12.50 are the same request."""
    if percent is None:
        return None
    if not percent.is_finite() or not 0 < percent <= 100 or percent != percent.quantize(_STEP):
        raise ValueError("`percent_off` is above 0 and at most 100, with up to 4 decimal places")
    return percent.quantize(_STEP)


def rate_of(percent: Decimal | None) -> int:
    return int(percent / _STEP) if percent else 0


def shown(rate: int | None) -> Raw:
    return Raw(f"{(rate * _STEP).normalize():f}" if rate else "null")
