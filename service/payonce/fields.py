"""The shapes of values that come from outside, with their limits."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from payonce_model.core.money import MAX_AMOUNT

# Searching for a forbidden character, since `$` would let a final newline through.
_NO_CONTROLS = r"^(?![\s\S]*[\x00-\x1f\x7f-\x9f])"
_NO_CONTROLS_BUT_LINES = r"^(?![\s\S]*[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f])"

Amount = Annotated[int, Meta(ge=1, le=MAX_AMOUNT, description="In the currency's minor units.")]
Total = Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
Name = Annotated[str, Meta(min_length=1, max_length=255, pattern=_NO_CONTROLS)]
Prose = Annotated[str, Meta(max_length=2000, pattern=_NO_CONTROLS_BUT_LINES)]
# A token, or the encrypted fields that a provider's form gives.
MAX_METHOD_LENGTH = 32_000
Method = Annotated[str, Meta(min_length=1, max_length=MAX_METHOD_LENGTH, pattern=_NO_CONTROLS)]
ActionResult = Annotated[str, Meta(min_length=1, max_length=20_000)]
Url = Annotated[str, Meta(min_length=1, max_length=2048, pattern=_NO_CONTROLS)]
CurrencyText = Annotated[
    str, Meta(max_length=3, pattern="^[A-Za-z]{3}$", description="ISO 4217, in any case.")
]
Time = Annotated[datetime, Meta(tz=True, description="RFC 3339, with an offset.")]
_MetadataKey = Annotated[str, Meta(min_length=1, max_length=40, pattern=_NO_CONTROLS)]
_MetadataValue = Annotated[str, Meta(max_length=500, pattern=_NO_CONTROLS_BUT_LINES)]
Metadata = Annotated[dict[_MetadataKey, _MetadataValue], Meta(max_length=50)]


def metadata_pairs(given: Metadata | None) -> tuple[tuple[str, str], ...]:
    """As the model keeps it."""
    return tuple(sorted((given or {}).items()))
