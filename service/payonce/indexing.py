"""Keeping the search index in step: a record's terms change in the commit that changes it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sqlalchemy import Table

from payonce.db import schema
from payonce.db.port import Write
from payonce.db.search import reindexing, words_of
from payonce.kernel.stores import Store, Versioned
from payonce.payments.search import (
    AMOUNT,
    CARD,
    FAILOVER,
    PROVIDER_ID,
    Searchable,
    amount_term,
    searchable_payment,
)
from payonce_model.billing.records import Subscription
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.draft import Change
from payonce_model.core.money import EXPONENTS
from payonce_model.core.records import Record
from payonce_model.orders.records import Fulfilment, Order
from payonce_model.orders.wallets import Wallet, WalletEntry
from payonce_model.payments.methods import ProviderCustomer, SavedMethod
from payonce_model.payments.records import Payment

# Begins the terms of every record but a payment, so that a search of payments never meets them.
RECORD = "/"


def searchable_record(record: Record) -> Searchable:
    match record:
        case Order():
            total = amount_term(AMOUNT, record.total, EXPONENTS[record.currency])
            return Searchable(record.customer_id, metadata=record.metadata, labels=(total,))
        case Fulfilment(tracking=str(tracking)):
            # A carrier prints it in groups, and a customer may type it without them.
            joined = words_of("".join(words_of(tracking)))
            return Searchable(description=tracking, labels=tuple(joined))
        case Subscription():
            texts = record.reference, record.plan.description, record.metadata
            return Searchable(record.customer_id, *texts)
        case PaymentLink():
            texts = record.reference, record.description, record.metadata
            # Each has its number, since a link can make the same move twice.
            moves = (("", *route, str(number)) for number, route in enumerate(record.failovers))
            return Searchable(record.customer_id, *texts, tuple(map(FAILOVER.join, moves)))
        case WalletEntry():
            return Searchable(reference=record.reference)
        case SavedMethod(details=details) if details and details.last4:
            return Searchable(record.customer_id, labels=(CARD + details.last4,))
        case ProviderCustomer():
            labels = (PROVIDER_ID + record.provider_customer_id,)
            return Searchable(record.customer_id, labels=labels)
        case Wallet() | SavedMethod():
            return Searchable(record.customer_id)
    return Searchable()


class _IndexedStore:
    def __init__(
        self, store: Store, table: Table, searchable: Callable[[Any], Searchable], prefix: str = ""
    ) -> None:
        self._store, self._table, self._searchable, self._prefix = store, table, searchable, prefix
        self.load, self.guards = store.load, store.guards

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def writes(
        self, merchant_id: str, value: Any, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        yield from self._store.writes(merchant_id, value, loaded, change)
        before = self._searchable(loaded.value) if loaded else Searchable()
        if (after := self._searchable(value)) != before:
            old, new = before.terms(self._prefix), after.terms(self._prefix)
            yield reindexing(merchant_id, self._table, value.id, old, new)


def indexed(stores: Mapping[type, Store]) -> dict[type, Store]:
    return {
        Payment: _IndexedStore(stores[Payment], schema.payments, searchable_payment),
        Record: _IndexedStore(stores[Record], schema.records, searchable_record, RECORD),
    }
