"""A catalog as JSON: what `payonce catalog sign` reads and writes, and what the API takes."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from payonce.clock import to_datetime, to_instant
from payonce.fields import CurrencyText, Name, Time
from payonce_model.commerce import nanos
from payonce_model.commerce.catalogs import Document, Rate
from payonce_model.money import currency_code

# A catalog is loaded and verified whole for each reservation.
MAX_PRICES = 1000
_YEARS = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)

Exact = Annotated[str, Meta(description="Minor units, as a decimal with up to nine places.")]


class CatalogPrice(Struct, forbid_unknown_fields=True):
    sku: Name
    currency: CurrencyText
    unit_price: Annotated[Exact, Meta(max_length=50, examples=["0.0003"])]

    def __post_init__(self) -> None:
        self.currency = currency_code(self.currency)
        self.unit_price = nanos.to_text(nanos.from_text(self.unit_price))
        if self.sku != self.sku.strip():
            raise ValueError(f"The SKU {self.sku!r} begins or ends with a space")


class CatalogFile(Struct, forbid_unknown_fields=True):
    merchant: Name
    effective_at: Time
    prices: Annotated[list[CatalogPrice], Meta(min_length=1, max_length=MAX_PRICES)]
    public_key: Name | None = None
    signature: Name | None = None

    def __post_init__(self) -> None:
        if not _YEARS[0] <= self.effective_at < _YEARS[1]:
            raise ValueError("`effective_at` is in the years 1970 to 9998")
        counts = Counter((price.sku, price.currency) for price in self.prices)
        for (sku, currency), count in counts.items():
            if count > 1:
                raise ValueError(f"{sku} has {count} prices in {currency}")

    def document(self) -> Document:
        rates = (Rate(p.sku, p.currency, nanos.from_text(p.unit_price)) for p in self.prices)
        effective_at = to_instant(self.effective_at)
        return Document(self.merchant, effective_at, tuple(rates), self.public_key, self.signature)


def file_of(document: Document) -> CatalogFile:
    prices = [CatalogPrice(r.sku, r.currency, nanos.to_text(r.unit_price)) for r in document.rates]
    effective_at = to_datetime(document.effective_at)
    return CatalogFile(
        document.merchant, effective_at, prices, document.public_key, document.signature
    )
