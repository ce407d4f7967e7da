"""Price catalogs. One admits spend only while a key that the operator trusts vouches for it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256

from payonce_model.billing import nanos
from payonce_model.billing.nanos import Nanos
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode
from payonce_model.core.time import Instant
from payonce_model.lifecycles.catalog import CATALOG, CURRENT, CatalogState

FORMAT = "payonce-catalog-1"
PRICING_ID = "pricing"


@dataclass(frozen=True, order=True)
class Rate:
    sku: str
    currency: str
    unit_price: Nanos


@dataclass(frozen=True)
class Document:
    """A catalog as its author wrote it. Its key and signature are in hexadecimal."""

    merchant: str
    effective_at: Instant
    rates: tuple[Rate, ...]
    public_key: str | None = None
    signature: str | None = None

    @property
    def canonical(self) -> bytes:
        """What is signed: the same bytes however the file was laid out."""
        rates = [[r.sku, r.currency, nanos.to_text(r.unit_price)] for r in sorted(self.rates)]
        parts = [FORMAT, self.merchant, self.effective_at, self.public_key, rates]
        return json.dumps(parts, separators=(",", ":"), ensure_ascii=False).encode()

    @property
    def digest(self) -> str:
        return sha256(self.canonical).hexdigest()


@dataclass(frozen=True)
class Trust:
    """From the operator's settings. Only a sandbox merchant has a `starter`."""

    merchant_id: str
    names_by_key: Mapping[str, str]
    is_authentic: Callable[[Document], bool]
    starter: Document | None


@dataclass(frozen=True, kw_only=True)
class Catalog(Record):
    noun = "catalog"
    lifecycle = CATALOG

    state: CatalogState = CURRENT
    document: Document
    digest: str
    approved_by: str


@dataclass(frozen=True, kw_only=True)
class Pricing(Record):
    """Names the current catalog. Rival uploads both write it, so the older cannot land last."""

    noun = "pricing"

    catalog_id: str


def approver_of(document: Document, trust: Trust, now: Instant) -> str:
    """The name of the key that vouches for it. Refuses, with the reason, if none does."""
    if document.public_key is None or document.signature is None:
        detail = "The catalog is not signed. Sign it with `payonce catalog sign`."
        raise Refusal(RefusalCode.CATALOG_UNSIGNED, detail)
    is_starter = document == trust.starter
    name = "starter" if is_starter else trust.names_by_key.get(document.public_key)
    if name is None:
        detail = f"The catalog's key, {document.public_key}, is not among the `catalog_keys`."
        raise Refusal(RefusalCode.CATALOG_UNTRUSTED, detail)
    if not trust.is_authentic(document):
        detail = "The signature does not match: the catalog was changed after it was signed."
        raise Refusal(RefusalCode.CATALOG_TAMPERED, detail)
    if document.merchant != trust.merchant_id and not is_starter:
        detail = f"The catalog is for {document.merchant}, and this is {trust.merchant_id}."
        raise Refusal(RefusalCode.CATALOG_FOR_ANOTHER_MERCHANT, detail)
    if now < document.effective_at:
        detail = "The catalog's `effective_at` has not come yet."
        raise Refusal(RefusalCode.CATALOG_NOT_EFFECTIVE, detail)
    return name


def install(draft: Draft, document: Document, trust: Trust) -> Catalog:
    name, digest = approver_of(document, trust, draft.now), document.digest
    new = Catalog(id=f"cat_{digest[:26]}", document=document, digest=digest, approved_by=name)
    if pricing := draft.find(Pricing, PRICING_ID):
        old = draft.read(Catalog, pricing.catalog_id)
        if old.id == new.id:
            return old
        if document.effective_at <= old.document.effective_at:
            detail = f"The catalog's `effective_at` is not after that of the current {old.id}."
            raise Refusal(RefusalCode.CATALOG_OUTDATED, detail)
        draft.fire(old, "supersede", f"{new.id} took effect")
        draft.revise(pricing, f"{new.id} took effect", catalog_id=new.id)
    else:
        draft.add(Pricing(id=PRICING_ID, catalog_id=new.id), f"{new.id} took effect")
    return draft.add(new, f"it was signed by {name}")


def install_starter(draft: Draft, trust: Trust) -> None:
    if trust.starter and not draft.find(Pricing, PRICING_ID):
        install(draft, trust.starter, trust)


def quote(draft: Draft, trust: Trust, sku: str, currency: str) -> tuple[Catalog, Nanos]:
    """Verified each time, since its key may have been removed or its row changed."""
    if (pricing := draft.find(Pricing, PRICING_ID)) is None:
        raise Refusal(RefusalCode.CATALOG_MISSING, "No catalog has been sent to /catalogs.")
    catalog = draft.read(Catalog, pricing.catalog_id)
    approver_of(catalog.document, trust, draft.now)
    for rate in catalog.document.rates:
        if (rate.sku, rate.currency) == (sku, currency):
            return catalog, rate.unit_price
    raise Invalid(f"The current catalog, {catalog.id}, has no price for {sku} in {currency}.")
