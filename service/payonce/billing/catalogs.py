"""Price catalogs as JSON files, their Ed25519 signatures, and whose a merchant accepts."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct

from payonce.clock import to_datetime, to_instant
from payonce.fields import CurrencyText, Name, Time
from payonce.kernel.merchants import Merchant
from payonce_model.billing import nanos
from payonce_model.billing.catalogs import Document, Rate, Trust
from payonce_model.core.money import currency_code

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


# No merchant can have this name, and the private key was not kept.
STARTER = Document(
    merchant="(sandbox)",
    effective_at=0,
    rates=(
        Rate("demo-call", "USD", nanos.from_text("1")),
        Rate("demo-token", "USD", nanos.from_text("0.0003")),
    ),
    public_key="38b981e715f08e220865ade4d4bf4ce499183ad962b99c22307f81a6a81b718f",
    signature="d8412063874ec3273da85c9569141a6d8aa234c984011f915a1bb951f447c29b"
    "519a94e14ed6b45d1555a7458383f0bf0b1f263666ad659732d24a731f579e06",
)


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def signed(document: Document, key: Ed25519PrivateKey) -> Document:
    document = replace(document, public_key=public_key_of(key))
    return replace(document, signature=key.sign(document.canonical).hex())


# Every reservation asks, and checking a signature costs as much as the rest of its decision.
@lru_cache(maxsize=32)
def is_authentic(document: Document) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(document.public_key or ""))
        key.verify(bytes.fromhex(document.signature or ""), document.canonical)
    except (InvalidSignature, ValueError):
        return False
    return True


def trust_of(merchant: Merchant) -> Trust:
    starter = STARTER if merchant.is_sandbox else None
    return Trust(merchant.id, merchant.catalog_keys, is_authentic, starter)
