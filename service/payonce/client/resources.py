"""A method for each route of the API.

Generated from the server's schemas by `make docs`. Do not edit.
"""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal

from payonce.client.calls import OMIT, File, Items, Steps
from payonce.client.groups import D, Group, call, listing
from payonce.client.types import (
    Account,
    Approval,
    ApprovalEvent,
    AuditEntry,
    Balances,
    Behaviour,
    Budget,
    BudgetEvent,
    BudgetPeriod,
    BudgetPeriodEvent,
    BudgetState,
    Cancellation,
    CancellationEvent,
    CancellationState,
    CaptureMode,
    Case,
    CaseKind,
    CaseState,
    Catalog,
    CatalogEvent,
    CatalogState,
    Clock,
    Closing,
    ClosingReport,
    Conversion,
    Delivery,
    DeliveryState,
    Dispute,
    DisputeEvent,
    DisputeState,
    Endpoint,
    EntryType,
    Erasure,
    ErasureEvent,
    Event,
    EventType,
    Fulfilment,
    FulfilmentEvent,
    FulfilmentState,
    Health,
    Interval,
    LayoutEvent,
    LinkState,
    ListedPayout,
    Lock,
    LowestPrice,
    MethodState,
    NewAdjustment,
    NewCatalogPrice,
    NewFallback,
    NewLine,
    Order,
    OrderEvent,
    OrderState,
    Payment,
    PaymentEvent,
    PaymentLink,
    PaymentLinkEvent,
    PaymentMethod,
    PaymentMethodEvent,
    PaymentState,
    PayoutDetail,
    PayoutEvent,
    PayoutState,
    Posting,
    Price,
    PriceEvent,
    PriceState,
    PricingEvent,
    Product,
    ProductEvent,
    Promotion,
    PromotionEvent,
    PromotionState,
    ProviderCustomerEvent,
    ReconciliationRun,
    Recovery,
    RecoveryEvent,
    Refund,
    RefundEvent,
    RefundReason,
    RefundState,
    RegisteredEndpoint,
    Renewal,
    RenewalEvent,
    RenewalState,
    Reservation,
    ReservationEvent,
    ReservationState,
    Reset,
    Return,
    ReturnEvent,
    ReturnState,
    SandboxBalance,
    SandboxCalls,
    SandboxCharge,
    SandboxLine,
    SandboxObject,
    SandboxPayout,
    SettlementLine,
    Subscription,
    SubscriptionEvent,
    SubscriptionReferenceEvent,
    SubscriptionState,
    Transfer,
    Wallet,
    WalletEntry,
    WalletEntryEvent,
    WalletEvent,
    WalletKind,
    WalletState,
)


class BooksApi(Group[D]):
    @call
    def close(
        self, *, through: date, name: str | None = OMIT, idempotency_key: str | None = None
    ) -> Steps[Closing]:
        """Lock the books through a day that has ended. A lock is never lifted."""
        return self._send("POST /books/close", Closing, locals(), is_slow=True)

    @call
    def export_beancount(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        provider_account: str | None = None,
        by: Literal["day", "posting"] | None = None,
        accounts: str | None = None,
    ) -> Steps[str]:
        """The journal, for Beancount."""
        return self._send("GET /books/journal.beancount", str, locals(), is_slow=True)

    @call
    def export_csv(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        provider_account: str | None = None,
        by: Literal["day", "posting"] | None = None,
        accounts: str | None = None,
    ) -> Steps[str]:
        """The journal: a debit and a credit for each posting, or for each day's sums."""
        return self._send("GET /books/journal.csv", str, locals(), is_slow=True)

    @call
    def list_locks(self) -> Steps[Sequence[Lock]]:
        """List every lock, newest first, with who made it."""
        return self._send("GET /books/locks", list[Lock], locals())


class BudgetPeriodsApi(Group[D]):
    @listing
    def list_postings(
        self,
        period_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Transfer]:
        """List one budget period's postings, newest first."""
        return self._list("GET /budget-periods/{period_id}/postings", Transfer, locals())


class BudgetsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: BudgetState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Budget]:
        """List budgets, newest first."""
        return self._list("GET /budgets", Budget, locals())

    @call
    def create(
        self,
        *,
        limit: int,
        currency: str,
        customer_id: str | None = OMIT,
        reset: Reset | None = OMIT,
        time_zone: str = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Budget]:
        """Limit what metered calls may cost, in all or in each day, week or month."""
        return self._send("POST /budgets", Budget, locals())

    @call
    def get(self, budget_id: str) -> Steps[Budget]:
        """Read one budget."""
        return self._send("GET /budgets/{budget_id}", Budget, locals())

    @call
    def close(self, budget_id: str, *, idempotency_key: str | None = None) -> Steps[Budget]:
        """Admit no more reservations, and stop resetting. Usage can still be reported."""
        return self._send("POST /budgets/{budget_id}/close", Budget, locals())

    @listing
    def list_events(
        self,
        budget_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one budget's audit trail, oldest first."""
        return self._list("GET /budgets/{budget_id}/events", AuditEntry, locals())

    @listing
    def list_periods(
        self,
        budget_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[BudgetPeriod]:
        """List one budget's periods, newest first."""
        return self._list("GET /budgets/{budget_id}/periods", BudgetPeriod, locals())

    @listing
    def list_postings(
        self,
        budget_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Transfer]:
        """List one budget's postings, newest first."""
        return self._list("GET /budgets/{budget_id}/postings", Transfer, locals())

    @listing
    def list_reservations(
        self,
        budget_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        state: ReservationState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Reservation]:
        """List one budget's reservations, newest first."""
        return self._list("GET /budgets/{budget_id}/reservations", Reservation, locals())

    @call
    def create_reservation(
        self,
        budget_id: str,
        *,
        sku: str,
        quantity: int,
        expires_in: int = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Reservation]:
        """Before a call, hold its estimate at the current catalog's price."""
        return self._send("POST /budgets/{budget_id}/reservations", Reservation, locals())


class CancellationsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        order_id: str | None = None,
        state: CancellationState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Cancellation]:
        """List cancellations, newest first."""
        return self._list("GET /cancellations", Cancellation, locals())

    @call
    def get(self, cancellation_id: str) -> Steps[Cancellation]:
        """Read one cancellation."""
        return self._send("GET /cancellations/{cancellation_id}", Cancellation, locals())

    @call
    def accept(
        self, cancellation_id: str, *, idempotency_key: str | None = None
    ) -> Steps[Cancellation]:
        """Cancel the order, and void or refund its payment. Then it is `completed`."""
        return self._send("POST /cancellations/{cancellation_id}/accept", Cancellation, locals())

    @call
    def reject(
        self, cancellation_id: str, *, idempotency_key: str | None = None
    ) -> Steps[Cancellation]:
        """Leave the order as it is."""
        return self._send("POST /cancellations/{cancellation_id}/reject", Cancellation, locals())


class CasesApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        state: CaseState | None = None,
        kind: CaseKind | None = None,
        payment_id: str | None = None,
        run_id: str | None = None,
        day: date | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Case]:
        """List what needs, or needed, a person, newest first."""
        return self._list("GET /cases", Case, locals())

    @call
    def get(self, case_id: str) -> Steps[Case]:
        """Read a case."""
        return self._send("GET /cases/{case_id}", Case, locals())

    @call
    def resolve(
        self,
        case_id: str,
        *,
        note: str,
        name: str | None = OMIT,
        paid_elsewhere: bool = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Case]:
        """Close a case with a note. This moves no money and frees no reservation. A debt that
        still stands gets a further case, unless it is a refund `paid_elsewhere`."""
        return self._send("POST /cases/{case_id}/resolve", Case, locals())


class CatalogsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        state: CatalogState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Catalog]:
        """List catalogs, newest first."""
        return self._list("GET /catalogs", Catalog, locals())

    @call
    def create(
        self,
        *,
        merchant: str,
        effective_at: datetime,
        prices: Sequence[NewCatalogPrice],
        public_key: str | None = OMIT,
        signature: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Catalog]:
        """Make a signed catalog the current one."""
        return self._send("POST /catalogs", Catalog, locals())

    @call
    def get(self, catalog_id: str) -> Steps[Catalog]:
        """Read one catalog."""
        return self._send("GET /catalogs/{catalog_id}", Catalog, locals())


class CustomersApi(Group[D]):
    @call
    def erase(self, customer_id: str, *, idempotency_key: str | None = None) -> Steps[Erasure]:
        """Remove a customer's personal data for good, and detach their saved methods."""
        return self._send("POST /customers/{customer_id}/erase", Erasure, locals())


class DeliveriesApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        endpoint_id: str | None = None,
        event_id: str | None = None,
        state: DeliveryState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Delivery]:
        """List deliveries of events to endpoints, newest first."""
        return self._list("GET /deliveries", Delivery, locals())

    @call
    def get(self, delivery_id: str) -> Steps[Delivery]:
        """Read a delivery."""
        return self._send("GET /deliveries/{delivery_id}", Delivery, locals())

    @call
    def resend(self, delivery_id: str, *, idempotency_key: str | None = None) -> Steps[Delivery]:
        """Send the same event to the same endpoint again. The answer is the new delivery."""
        return self._send("POST /deliveries/{delivery_id}/resend", Delivery, locals())


class DisputesApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        payment_id: str | None = None,
        state: DisputeState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Dispute]:
        """List disputes, newest first."""
        return self._list("GET /disputes", Dispute, locals())

    @call
    def get(self, dispute_id: str) -> Steps[Dispute]:
        """Read a dispute."""
        return self._send("GET /disputes/{dispute_id}", Dispute, locals())


class EndpointsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Endpoint]:
        """List endpoints, newest first."""
        return self._list("GET /endpoints", Endpoint, locals())

    @call
    def create(
        self,
        *,
        url: str,
        description: str | None = OMIT,
        event_types: Sequence[EventType] | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[RegisteredEndpoint]:
        """Have events from now on sent to a URL. Only this answer shows the signing secret."""
        return self._send("POST /endpoints", RegisteredEndpoint, locals())

    @call
    def delete(self, endpoint_id: str) -> Steps[Endpoint]:
        """Remove an endpoint for good. Its pending deliveries fail."""
        return self._send("DELETE /endpoints/{endpoint_id}", Endpoint, locals())

    @call
    def get(self, endpoint_id: str) -> Steps[Endpoint]:
        """Read an endpoint."""
        return self._send("GET /endpoints/{endpoint_id}", Endpoint, locals())

    @call
    def disable(self, endpoint_id: str, *, idempotency_key: str | None = None) -> Steps[Endpoint]:
        """Pause an endpoint. Its events wait for it."""
        return self._send("POST /endpoints/{endpoint_id}/disable", Endpoint, locals())

    @call
    def enable(self, endpoint_id: str, *, idempotency_key: str | None = None) -> Steps[Endpoint]:
        """Resume an endpoint from where it was paused."""
        return self._send("POST /endpoints/{endpoint_id}/enable", Endpoint, locals())


class EventsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        order: Literal["newest_first", "oldest_first"] | None = None,
        type: EventType | None = None,
        payment_id: str | None = None,
        object_id: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Event]:
        """List events, newest first. A poller that asks for `order=oldest_first` misses none."""
        return self._list("GET /events", Event, locals())

    @call
    def get(
        self, event_id: str
    ) -> Steps[
        PaymentEvent
        | RefundEvent
        | DisputeEvent
        | PayoutEvent
        | LayoutEvent
        | ProductEvent
        | PriceEvent
        | PromotionEvent
        | WalletEvent
        | WalletEntryEvent
        | OrderEvent
        | ApprovalEvent
        | FulfilmentEvent
        | CancellationEvent
        | ReturnEvent
        | SubscriptionEvent
        | SubscriptionReferenceEvent
        | RenewalEvent
        | BudgetEvent
        | BudgetPeriodEvent
        | ReservationEvent
        | CatalogEvent
        | PricingEvent
        | PaymentLinkEvent
        | PaymentMethodEvent
        | ProviderCustomerEvent
        | RecoveryEvent
        | ErasureEvent
    ]:
        """Read an event."""
        return self._send(
            "GET /events/{event_id}",
            PaymentEvent
            | RefundEvent
            | DisputeEvent
            | PayoutEvent
            | LayoutEvent
            | ProductEvent
            | PriceEvent
            | PromotionEvent
            | WalletEvent
            | WalletEntryEvent
            | OrderEvent
            | ApprovalEvent
            | FulfilmentEvent
            | CancellationEvent
            | ReturnEvent
            | SubscriptionEvent
            | SubscriptionReferenceEvent
            | RenewalEvent
            | BudgetEvent
            | BudgetPeriodEvent
            | ReservationEvent
            | CatalogEvent
            | PricingEvent
            | PaymentLinkEvent
            | PaymentMethodEvent
            | ProviderCustomerEvent
            | RecoveryEvent
            | ErasureEvent,
            locals(),
        )


class FulfilmentsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        order_id: str | None = None,
        state: FulfilmentState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Fulfilment]:
        """List fulfilments, newest first."""
        return self._list("GET /fulfilments", Fulfilment, locals())

    @call
    def get(self, fulfilment_id: str) -> Steps[Fulfilment]:
        """Read one fulfilment."""
        return self._send("GET /fulfilments/{fulfilment_id}", Fulfilment, locals())


class HealthApi(Group[D]):
    @call
    def get(self) -> Steps[Health]:
        """200 while the database takes a write, and 503 while it is away, locked or full."""
        return self._send("GET /health", Health, locals())


class LedgerApi(Group[D]):
    @call
    def get_balances(
        self,
        *,
        payment_id: str | None = None,
        account: Account | None = None,
        currency: str | None = None,
        as_of: datetime | date | None = None,
        provider_account: str | None = None,
    ) -> Steps[Balances]:
        """Each account's balance, and each currency's closing equation, now or as of a time."""
        return self._send("GET /ledger/balances", Balances, locals(), is_slow=True)

    @listing
    def list_postings(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        payment_id: str | None = None,
        account: Account | None = None,
        currency: str | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Posting]:
        """List postings, newest first."""
        return self._list("GET /ledger/postings", Posting, locals())


class MetricsApi(Group[D]):
    @call
    def get(self) -> Steps[str]:
        """This merchant's figures, for Prometheus."""
        return self._send("GET /metrics", str, locals())


class OrdersApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: OrderState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Order]:
        """List orders, newest first."""
        return self._list("GET /orders", Order, locals())

    @call
    def create(
        self,
        *,
        customer_id: str,
        lines: Sequence[NewLine],
        promotion_code: str | None = OMIT,
        adjustments: Sequence[NewAdjustment] | None = OMIT,
        metadata: dict[str, str] | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Order]:
        """Price an order. It holds nothing until checkout."""
        return self._send("POST /orders", Order, locals())

    @call
    def get(self, order_id: str) -> Steps[Order]:
        """Read one order."""
        return self._send("GET /orders/{order_id}", Order, locals())

    @listing
    def list_approvals(
        self,
        order_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Approval]:
        """List one order's approvals, newest first."""
        return self._list("GET /orders/{order_id}/approvals", Approval, locals())

    @call
    def approve(
        self,
        order_id: str,
        *,
        customer_id: str,
        revision: int,
        total: int,
        idempotency_key: str | None = None,
    ) -> Steps[Approval]:
        """Record that the customer agreed to this revision and total. It serves one checkout."""
        return self._send("POST /orders/{order_id}/approvals", Approval, locals())

    @call
    def request_cancellation(
        self, order_id: str, *, reason: str | None = OMIT, idempotency_key: str | None = None
    ) -> Steps[Cancellation]:
        """Ask to cancel an order that has not shipped."""
        return self._send("POST /orders/{order_id}/cancellations", Cancellation, locals())

    @call
    def checkout(
        self,
        order_id: str,
        *,
        approval_id: str,
        wallet_ids: Sequence[str] = OMIT,
        payment_method: str | None = OMIT,
        return_url: str | None = OMIT,
        off_session: bool = OMIT,
        save_method: bool = OMIT,
        provider_account: str | None = OMIT,
        fallbacks: Sequence[NewFallback] | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Order]:
        """Pay from the wallets, then by card. It is 200 whatever came of it: read `state`."""
        return self._send("POST /orders/{order_id}/checkout", Order, locals())

    @call
    def deliver(self, order_id: str, *, idempotency_key: str | None = None) -> Steps[Fulfilment]:
        """Record that a shipped order has arrived."""
        return self._send("POST /orders/{order_id}/deliver", Fulfilment, locals())

    @call
    def edit(
        self,
        order_id: str,
        *,
        lines: Sequence[NewLine] | None = OMIT,
        promotion_code: str | None = OMIT,
        adjustments: Sequence[NewAdjustment] | None = OMIT,
        metadata: dict[str, str] | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Order]:
        """Replace whatever is given, and price the order again. Its revision rises."""
        return self._send("POST /orders/{order_id}/edit", Order, locals())

    @listing
    def list_events(
        self,
        order_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one order's audit trail, oldest first."""
        return self._list("GET /orders/{order_id}/events", AuditEntry, locals())

    @call
    def retry_refund(self, order_id: str, *, idempotency_key: str | None = None) -> Steps[Order]:
        """Start again the refund of a return or cancellation, after it failed."""
        return self._send("POST /orders/{order_id}/retry-refund", Order, locals())

    @call
    def create_return(
        self,
        order_id: str,
        *,
        lines: Sequence[NewLine],
        restock: bool = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Return]:
        """Take units back, and repay what they cost to the tenders that paid."""
        return self._send("POST /orders/{order_id}/returns", Return, locals())

    @call
    def ship(
        self, order_id: str, *, tracking: str | None = OMIT, idempotency_key: str | None = None
    ) -> Steps[Fulfilment]:
        """Record that a paid order has left. From then on it can be returned, and not canceled."""
        return self._send("POST /orders/{order_id}/ship", Fulfilment, locals())


class PaymentLinksApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: LinkState | None = None,
        order_id: str | None = None,
        renewal_id: str | None = None,
        subscription_id: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[PaymentLink]:
        """List payment links, newest first."""
        return self._list("GET /payment-links", PaymentLink, locals())

    @call
    def create(
        self,
        *,
        amount: int | None = OMIT,
        currency: str | None = OMIT,
        customer_id: str | None = OMIT,
        order_id: str | None = OMIT,
        renewal_id: str | None = OMIT,
        subscription_id: str | None = OMIT,
        reference: str | None = OMIT,
        description: str | None = OMIT,
        metadata: dict[str, str] | None = OMIT,
        capture: CaptureMode = OMIT,
        save_method: bool | None = OMIT,
        return_url: str | None = OMIT,
        locale: str | None = OMIT,
        expires_at: datetime | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[PaymentLink]:
        """Make a URL at which a customer pays once, or saves a method."""
        return self._send("POST /payment-links", PaymentLink, locals())

    @call
    def get(self, link_id: str) -> Steps[PaymentLink]:
        """Read a payment link."""
        return self._send("GET /payment-links/{link_id}", PaymentLink, locals())

    @listing
    def list_events(
        self,
        link_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one payment link's audit trail, oldest first."""
        return self._list("GET /payment-links/{link_id}/events", AuditEntry, locals())

    @call
    def expire(self, link_id: str, *, idempotency_key: str | None = None) -> Steps[PaymentLink]:
        """End a link now. A payment on its way may win: read `state`."""
        return self._send("POST /payment-links/{link_id}/expire", PaymentLink, locals())


class PaymentMethodsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: MethodState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[PaymentMethod]:
        """List saved methods, newest first: the active ones, unless `state` names others."""
        return self._list("GET /payment-methods", PaymentMethod, locals())

    @call
    def create(
        self,
        *,
        customer_id: str,
        payment_method: str,
        return_url: str | None = OMIT,
        provider_account: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[PaymentMethod]:
        """Save a method without a payment. The answer is 201 whatever came of it: read `state`."""
        return self._send("POST /payment-methods", PaymentMethod, locals())

    @call
    def delete(self, method_id: str) -> Steps[PaymentMethod]:
        """Remove a method for good, here and at the provider. Nothing more is charged to it."""
        return self._send("DELETE /payment-methods/{method_id}", PaymentMethod, locals())

    @call
    def get(self, method_id: str) -> Steps[PaymentMethod]:
        """Read a saved method."""
        return self._send("GET /payment-methods/{method_id}", PaymentMethod, locals())

    @call
    def confirm(
        self,
        method_id: str,
        *,
        action_result: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[PaymentMethod]:
        """Finish saving a method once the customer is back from 3-D Secure."""
        return self._send("POST /payment-methods/{method_id}/confirm", PaymentMethod, locals())

    @listing
    def list_events(
        self,
        method_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one payment method's audit trail, oldest first."""
        return self._list("GET /payment-methods/{method_id}/events", AuditEntry, locals())


class PaymentsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        reference: str | None = None,
        state: PaymentState | None = None,
        provider_charge_id: str | None = None,
        settlement_id: str | None = None,
        idempotency_key: str | None = None,
        amount: int | None = None,
        q: str | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Payment]:
        """List payments, newest first."""
        return self._list("GET /payments", Payment, locals())

    @call
    def create(
        self,
        *,
        amount: int,
        currency: str,
        customer_id: str,
        reference: str | None = OMIT,
        description: str | None = OMIT,
        metadata: dict[str, str] | None = OMIT,
        payment_method: str | None = OMIT,
        return_url: str | None = OMIT,
        capture: CaptureMode = OMIT,
        save_method: bool = OMIT,
        off_session: bool = OMIT,
        provider_customer_id: str | None = OMIT,
        provider_account: str | None = OMIT,
        fallbacks: Sequence[NewFallback] | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Payment]:
        """Charge a customer. The answer is 201 whatever came of it: read `state`."""
        return self._send("POST /payments", Payment, locals())

    @call
    def get(self, payment_id: str) -> Steps[Payment]:
        """Read a payment."""
        return self._send("GET /payments/{payment_id}", Payment, locals())

    @call
    def cancel(self, payment_id: str, *, idempotency_key: str | None = None) -> Steps[Payment]:
        """Stop a payment that has captured nothing. A charge on its way may win: read `state`."""
        return self._send("POST /payments/{payment_id}/cancel", Payment, locals())

    @call
    def capture(
        self, payment_id: str, *, amount: int | None = OMIT, idempotency_key: str | None = None
    ) -> Steps[Payment]:
        """Capture an authorized payment, in full or in part. The rest of the hold is released."""
        return self._send("POST /payments/{payment_id}/capture", Payment, locals())

    @call
    def confirm(
        self,
        payment_id: str,
        *,
        action_result: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Payment]:
        """Finish a payment once the customer is back from 3-D Secure."""
        return self._send("POST /payments/{payment_id}/confirm", Payment, locals())

    @listing
    def list_events(
        self,
        payment_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read a payment's audit trail, oldest first: who did what, and why."""
        return self._list("GET /payments/{payment_id}/events", AuditEntry, locals())

    @call
    def refund(
        self,
        payment_id: str,
        *,
        reason: RefundReason | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Payment]:
        """Refund all that is left: see `latest_refund`. For a part, `POST /refunds`."""
        return self._send("POST /payments/{payment_id}/refund", Payment, locals())

    @call
    def list_settlement_lines(self, payment_id: str) -> Steps[Sequence[SettlementLine]]:
        """The provider's lines for a payment: what each movement settled as, and at what rate."""
        return self._send(
            "GET /payments/{payment_id}/settlement-lines", list[SettlementLine], locals()
        )

    @call
    def sync(self, payment_id: str, *, idempotency_key: str | None = None) -> Steps[Payment]:
        """Ask the provider about this payment now, and apply what it says."""
        return self._send("POST /payments/{payment_id}/sync", Payment, locals())


class PayoutsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        state: PayoutState | None = None,
        payment_id: str | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[ListedPayout]:
        """List payouts, newest first. `payment_id` finds the one that lists a payment's capture."""
        return self._list("GET /payouts", ListedPayout, locals())

    @call
    def get(self, payout_id: str) -> Steps[PayoutDetail]:
        """Read a payout, with its three proofs."""
        return self._send("GET /payouts/{payout_id}", PayoutDetail, locals())

    @call
    def confirm(
        self,
        payout_id: str,
        *,
        bank_entry_id: str,
        name: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[PayoutDetail]:
        """Confirm, in your name, that a bank entry of the same amount is this payout."""
        return self._send("POST /payouts/{payout_id}/confirm", PayoutDetail, locals())

    @call
    def unmatch(
        self,
        payout_id: str,
        *,
        name: str | None = OMIT,
        note: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[PayoutDetail]:
        """Untie a payout from a bank entry that is not its own. Then confirm the right one."""
        return self._send("POST /payouts/{payout_id}/unmatch", PayoutDetail, locals())


class PricesApi(Group[D]):
    @call
    def get(self, price_id: str) -> Steps[Price]:
        """Read one price."""
        return self._send("GET /prices/{price_id}", Price, locals())

    @call
    def withdraw(self, price_id: str, *, idempotency_key: str | None = None) -> Steps[Price]:
        """Withdraw a price that has not taken effect."""
        return self._send("POST /prices/{price_id}/withdraw", Price, locals())


class ProductsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        sku: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Product]:
        """List products, newest first."""
        return self._list("GET /products", Product, locals())

    @call
    def create(
        self,
        *,
        sku: str,
        price: int,
        currency: str,
        stock: int | None = OMIT,
        cost: int | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Product]:
        """Add a product. Without `stock`, its stock is not counted."""
        return self._send("POST /products", Product, locals())

    @call
    def get(self, product_id: str) -> Steps[Product]:
        """Read one product."""
        return self._send("GET /products/{product_id}", Product, locals())

    @call
    def get_lowest_price(self, product_id: str, *, days: str | None = None) -> Steps[LowestPrice]:
        """The lowest price in the `days` up to now, and in those before the current price began."""
        return self._send("GET /products/{product_id}/lowest-price", LowestPrice, locals())

    @listing
    def list_postings(
        self,
        product_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Transfer]:
        """List one product's postings, newest first."""
        return self._list("GET /products/{product_id}/postings", Transfer, locals())

    @listing
    def list_prices(
        self,
        product_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        state: PriceState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Price]:
        """List one product's prices, newest first."""
        return self._list("GET /products/{product_id}/prices", Price, locals())

    @call
    def create_price(
        self,
        product_id: str,
        *,
        list_price: int,
        percent_off: Decimal | float | None = OMIT,
        cost: int | None = OMIT,
        effective_at: datetime | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Price]:
        """Change a product's price, now or at `effective_at`."""
        return self._send("POST /products/{product_id}/prices", Price, locals())

    @call
    def adjust_stock(
        self, product_id: str, *, change: int, idempotency_key: str | None = None
    ) -> Steps[Product]:
        """Add stock, or take away some that no checkout holds."""
        return self._send("POST /products/{product_id}/stock", Product, locals())


class PromotionsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        code: str | None = None,
        state: PromotionState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Promotion]:
        """List promotions, newest first."""
        return self._list("GET /promotions", Promotion, locals())

    @call
    def create(
        self,
        *,
        code: str,
        amount_off: int | None = OMIT,
        currency: str | None = OMIT,
        percent_off: Decimal | float | None = OMIT,
        max_redemptions: int | None = OMIT,
        max_per_customer: int | None = OMIT,
        starts_at: datetime | None = OMIT,
        expires_at: datetime | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Promotion]:
        """Add a promotion. Its code is matched in any case."""
        return self._send("POST /promotions", Promotion, locals())

    @call
    def get(self, promotion_id: str) -> Steps[Promotion]:
        """Read one promotion."""
        return self._send("GET /promotions/{promotion_id}", Promotion, locals())

    @call
    def end(self, promotion_id: str, *, idempotency_key: str | None = None) -> Steps[Promotion]:
        """End a promotion now. A checkout that holds a use keeps it."""
        return self._send("POST /promotions/{promotion_id}/end", Promotion, locals())

    @listing
    def list_postings(
        self,
        promotion_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Transfer]:
        """List one promotion's postings, newest first."""
        return self._list("GET /promotions/{promotion_id}/postings", Transfer, locals())


class ReconciliationApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[ReconciliationRun]:
        """List runs, newest first, with their progress and without their exceptions."""
        return self._list("GET /reconciliation", ReconciliationRun, locals())

    @call
    def create(
        self,
        file: File,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        lag_hours: int | None = None,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[ReconciliationRun]:
        """Reconcile a settlement file or bank statement. A bad one is `malformed_settlement`."""
        return self._send(
            "POST /reconciliation",
            ReconciliationRun,
            locals(),
            ["from", "to", "lag_hours", "provider_account"],
            is_slow=True,
        )

    @call
    def create_from_provider(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        lag_hours: int | None = None,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[ReconciliationRun]:
        """Reconcile a period's lines from one account's API. An incomplete listing is a 503."""
        return self._send(
            "POST /reconciliation/provider",
            ReconciliationRun,
            locals(),
            ["from", "to", "lag_hours", "provider_account"],
            is_slow=True,
        )

    @call
    def get(self, run_id: str) -> Steps[ReconciliationRun]:
        """Read a run."""
        return self._send("GET /reconciliation/{run_id}", ReconciliationRun, locals())

    @call
    def confirm(
        self,
        run_id: str,
        *,
        name: str | None = OMIT,
        note: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[ReconciliationRun]:
        """Post a run that waits in `needs_confirmation`: its files are yours."""
        return self._send(
            "POST /reconciliation/{run_id}/confirm", ReconciliationRun, locals(), is_slow=True
        )

    @call
    def withdraw(
        self,
        run_id: str,
        *,
        name: str | None = OMIT,
        note: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[ReconciliationRun]:
        """Reverse the lines that only this run lists, and close their cases."""
        return self._send(
            "POST /reconciliation/{run_id}/withdraw", ReconciliationRun, locals(), is_slow=True
        )


class RecoveryApi(Group[D]):
    @call
    def get(self) -> Steps[Recovery]:
        """Read whether the database was restored, what time it lost, and what to check."""
        return self._send("GET /recovery", Recovery, locals())


class RefundsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        payment_id: str | None = None,
        state: RefundState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Refund]:
        """List refunds, newest first."""
        return self._list("GET /refunds", Refund, locals())

    @call
    def create(
        self,
        *,
        payment_id: str,
        amount: int,
        reason: RefundReason | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Refund]:
        """Refund part of a payment, in its currency. The answer is 201 whatever came of it."""
        return self._send("POST /refunds", Refund, locals())

    @call
    def get(self, refund_id: str) -> Steps[Refund]:
        """Read a refund."""
        return self._send("GET /refunds/{refund_id}", Refund, locals())

    @call
    def reissue(self, refund_id: str, *, idempotency_key: str | None = None) -> Steps[Refund]:
        """Send again a refund that came back from the bank. The answer is the new refund."""
        return self._send("POST /refunds/{refund_id}/reissue", Refund, locals())


class RenewalsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: RenewalState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Renewal]:
        """List renewals, newest first."""
        return self._list("GET /renewals", Renewal, locals())

    @call
    def get(self, renewal_id: str) -> Steps[Renewal]:
        """Read one renewal."""
        return self._send("GET /renewals/{renewal_id}", Renewal, locals())

    @call
    def collect(self, renewal_id: str, *, idempotency_key: str | None = None) -> Steps[Renewal]:
        """Try once to charge an unpaid period. It is 200 whatever came of it: read `state`."""
        return self._send("POST /renewals/{renewal_id}/collect", Renewal, locals())

    @listing
    def list_events(
        self,
        renewal_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one renewal's audit trail, oldest first."""
        return self._list("GET /renewals/{renewal_id}/events", AuditEntry, locals())

    @call
    def waive(self, renewal_id: str, *, idempotency_key: str | None = None) -> Steps[Renewal]:
        """Forgive an unpaid period."""
        return self._send("POST /renewals/{renewal_id}/waive", Renewal, locals())


class ReportApi(Group[D]):
    @call
    def get(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        provider_account: str | None = None,
    ) -> Steps[ClosingReport]:
        """The closing report: a period's figures, whether it is closed, and what is left to do."""
        return self._send("GET /report", ClosingReport, locals(), is_slow=True)

    @call
    def get_csv(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        provider_account: str | None = None,
    ) -> Steps[str]:
        """The closing report, for a spreadsheet."""
        return self._send("GET /report.csv", str, locals(), is_slow=True)


class ReservationsApi(Group[D]):
    @call
    def get(self, reservation_id: str) -> Steps[Reservation]:
        """Read one reservation."""
        return self._send("GET /reservations/{reservation_id}", Reservation, locals())

    @call
    def settle(
        self,
        reservation_id: str,
        *,
        quantity: int,
        sku: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Reservation]:
        """After a call, book what it used: in full, and once under any key."""
        return self._send("POST /reservations/{reservation_id}/settle", Reservation, locals())


class ReturnsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        order_id: str | None = None,
        state: ReturnState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Return]:
        """List returns, newest first."""
        return self._list("GET /returns", Return, locals())

    @call
    def get(self, return_id: str) -> Steps[Return]:
        """Read one return."""
        return self._send("GET /returns/{return_id}", Return, locals())


class SandboxApi(Group[D]):
    @call
    def add_activity(
        self,
        *,
        kind: Literal["adjustment", "capture", "chargeback", "refund"],
        amount: int,
        currency: str,
        fee: int = OMIT,
        install_id: str | None = OMIT,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[SandboxLine]:
        """Put another program's charge, refund or chargeback on the account, or an adjustment."""
        return self._send("POST /sandbox/activity", SandboxLine, locals(), ["provider_account"])

    @call
    def list_balances(
        self, *, provider_account: str | None = None
    ) -> Steps[Sequence[SandboxBalance]]:
        """What the provider holds for the merchant, in each currency."""
        return self._send("GET /sandbox/balance", list[SandboxBalance], locals())

    @call
    def get_balance_history(self, *, provider_account: str | None = None) -> Steps[str]:
        """Every movement of the balance, with its payout, as Stripe's Dashboard would export it."""
        return self._send("GET /sandbox/balance-history.csv", str, locals())

    @call
    def get_bank_statement(self, *, provider_account: str | None = None) -> Steps[str]:
        """The merchant's bank statement, in camt.053, with every payout."""
        return self._send("GET /sandbox/bank-statement.xml", str, locals())

    @call
    def list_calls(
        self, *, provider_account: str | None = None, payment_id: str
    ) -> Steps[Sequence[SandboxCalls]]:
        """How many times the provider was called for a payment, under each key."""
        return self._send("GET /sandbox/calls", list[SandboxCalls], locals())

    @listing
    def list_charges(
        self,
        *,
        payment_id: str | None = None,
        provider_account: str | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[SandboxCharge]:
        """The charges in the provider's own books, one sandbox account after another."""
        return self._list("GET /sandbox/charges", SandboxCharge, locals())

    @call
    def authenticate_charge(
        self, charge_id: str, *, passed: bool = OMIT, idempotency_key: str | None = None
    ) -> Steps[SandboxObject]:
        """Pass or fail 3-D Secure."""
        return self._send("POST /sandbox/charges/{charge_id}/authenticate", SandboxObject, locals())

    @call
    def dispute_charge(
        self,
        charge_id: str,
        *,
        amount: int | None = OMIT,
        inquiry: bool = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[SandboxObject]:
        """Open a dispute, or an inquiry."""
        return self._send("POST /sandbox/charges/{charge_id}/dispute", SandboxObject, locals())

    @call
    def lapse_charge(
        self, charge_id: str, *, idempotency_key: str | None = None
    ) -> Steps[SandboxObject]:
        """Let a hold lapse now."""
        return self._send("POST /sandbox/charges/{charge_id}/lapse", SandboxObject, locals())

    @call
    def refund_charge(
        self, charge_id: str, *, amount: int | None = OMIT, idempotency_key: str | None = None
    ) -> Steps[SandboxObject]:
        """Refund at the provider, without payonce."""
        return self._send("POST /sandbox/charges/{charge_id}/refund", SandboxObject, locals())

    @call
    def script_charge(
        self,
        charge_id: str,
        *,
        operation: Literal["cancel", "capture", "confirm", "refund"],
        behaviour: Behaviour,
        idempotency_key: str | None = None,
    ) -> Steps[SandboxObject]:
        """Choose how the next operation of a kind goes."""
        return self._send("POST /sandbox/charges/{charge_id}/script", SandboxObject, locals())

    @call
    def get_clock(self) -> Steps[Clock]:
        """The install's time, and how far that is ahead of the real one."""
        return self._send("GET /sandbox/clock", Clock, locals())

    @call
    def advance_clock(
        self, *, advance_seconds: int, idempotency_key: str | None = None
    ) -> Steps[Clock]:
        """Move the install's clock forward, and answer once the work that fell due is done."""
        return self._send("POST /sandbox/clock", Clock, locals())

    @call
    def convert(
        self,
        *,
        currency: str,
        settlement_currency: str,
        rate: str,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[Conversion]:
        """From now on, settle one currency in another, at a rate."""
        return self._send("POST /sandbox/conversions", Conversion, locals(), ["provider_account"])

    @call
    def decide_dispute(
        self,
        dispute_id: str,
        *,
        outcome: Literal["lost", "open", "won"],
        idempotency_key: str | None = None,
    ) -> Steps[SandboxObject]:
        """Decide a dispute, turn an inquiry into one, or overturn a loss with `won`."""
        return self._send("POST /sandbox/disputes/{dispute_id}/decide", SandboxObject, locals())

    @call
    def list_payouts(
        self, *, provider_account: str | None = None
    ) -> Steps[Sequence[SandboxPayout]]:
        """The payouts in the provider's own books."""
        return self._send("GET /sandbox/payouts", list[SandboxPayout], locals())

    @call
    def pay_out(
        self,
        *,
        fee: int = OMIT,
        reserve: int = OMIT,
        quoted: bool = OMIT,
        debit: bool = OMIT,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[Sequence[SandboxPayout]]:
        """Pay out, for each currency, all that has settled and has not been paid out."""
        return self._send(
            "POST /sandbox/payouts", list[SandboxPayout], locals(), ["provider_account"]
        )

    @call
    def return_payout(
        self,
        payout_id: str,
        *,
        provider_account: str | None = None,
        idempotency_key: str | None = None,
    ) -> Steps[SandboxPayout]:
        """Have the merchant's bank send a payout back."""
        return self._send(
            "POST /sandbox/payouts/{payout_id}/return",
            SandboxPayout,
            locals(),
            ["provider_account"],
        )

    @call
    def return_refund(
        self, refund_id: str, *, idempotency_key: str | None = None
    ) -> Steps[SandboxObject]:
        """Have the customer's bank send a refund back."""
        return self._send("POST /sandbox/refunds/{refund_id}/return", SandboxObject, locals())

    @call
    def get_settlement(self, *, provider_account: str | None = None) -> Steps[str]:
        """Every captured charge, in the plain settlement format."""
        return self._send("GET /sandbox/settlement.csv", str, locals())


class SubscriptionsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: SubscriptionState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Subscription]:
        """List subscriptions, newest first."""
        return self._list("GET /subscriptions", Subscription, locals())

    @call
    def create(
        self,
        *,
        customer_id: str,
        amount: int,
        currency: str,
        interval: Interval,
        payment_method: str | None = OMIT,
        provider_customer_id: str | None = OMIT,
        interval_count: int = OMIT,
        time_zone: str = OMIT,
        anchor_at: datetime | None = OMIT,
        order_id: str | None = OMIT,
        reference: str | None = OMIT,
        description: str | None = OMIT,
        trial_days: int | None = OMIT,
        paid_through_at: datetime | None = OMIT,
        retry_days: Sequence[int] = OMIT,
        metadata: dict[str, str] | None = OMIT,
        provider_account: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Subscription]:
        """Start a subscription. Its first period is charged as it begins, unless an order paid."""
        return self._send("POST /subscriptions", Subscription, locals())

    @call
    def get(self, subscription_id: str) -> Steps[Subscription]:
        """Read one subscription."""
        return self._send("GET /subscriptions/{subscription_id}", Subscription, locals())

    @call
    def cancel(
        self,
        subscription_id: str,
        *,
        when: Literal["now", "period_end"],
        idempotency_key: str | None = None,
    ) -> Steps[Subscription]:
        """Cancel now, or when the present period ends. Nothing is refunded."""
        return self._send("POST /subscriptions/{subscription_id}/cancel", Subscription, locals())

    @call
    def change(
        self,
        subscription_id: str,
        *,
        when: Literal["now", "period_end"],
        amount: int | None = OMIT,
        interval: Interval | None = OMIT,
        interval_count: int | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Subscription]:
        """Change the price or the interval, and keep the billing day. `now` is prorated."""
        return self._send("POST /subscriptions/{subscription_id}/change", Subscription, locals())

    @listing
    def list_events(
        self,
        subscription_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one subscription's audit trail, oldest first."""
        return self._list("GET /subscriptions/{subscription_id}/events", AuditEntry, locals())

    @call
    def pause(
        self, subscription_id: str, *, idempotency_key: str | None = None
    ) -> Steps[Subscription]:
        """Begin no more periods until it is resumed. What is paid for runs on."""
        return self._send("POST /subscriptions/{subscription_id}/pause", Subscription, locals())

    @call
    def replace_payment_method(
        self,
        subscription_id: str,
        *,
        payment_method: str,
        provider_customer_id: str | None = OMIT,
        provider_account: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Subscription]:
        """Replace the saved payment method. A period that is due is charged to it at once."""
        return self._send(
            "POST /subscriptions/{subscription_id}/payment-method", Subscription, locals()
        )

    @listing
    def list_renewals(
        self,
        subscription_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Renewal]:
        """List one subscription's renewals, newest first."""
        return self._list("GET /subscriptions/{subscription_id}/renewals", Renewal, locals())

    @call
    def resume(
        self, subscription_id: str, *, idempotency_key: str | None = None
    ) -> Steps[Subscription]:
        """End a pause, or undo a cancellation. If its paid time is over, a period begins now."""
        return self._send("POST /subscriptions/{subscription_id}/resume", Subscription, locals())


class WalletsApi(Group[D]):
    @listing
    def list(
        self,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        customer_id: str | None = None,
        state: WalletState | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Wallet]:
        """List wallets, newest first."""
        return self._list("GET /wallets", Wallet, locals())

    @call
    def create(
        self,
        *,
        kind: WalletKind,
        currency: str,
        amount: int,
        customer_id: str | None = OMIT,
        expires_at: datetime | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[Wallet]:
        """Issue a gift card, credit or points."""
        return self._send("POST /wallets", Wallet, locals())

    @call
    def get(self, wallet_id: str) -> Steps[Wallet]:
        """Read one wallet."""
        return self._send("GET /wallets/{wallet_id}", Wallet, locals())

    @listing
    def list_entries(
        self,
        wallet_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[WalletEntry]:
        """List one wallet's entries, newest first."""
        return self._list("GET /wallets/{wallet_id}/entries", WalletEntry, locals())

    @call
    def create_entry(
        self,
        wallet_id: str,
        *,
        type: EntryType,
        amount: int,
        reference: str | None = OMIT,
        idempotency_key: str | None = None,
    ) -> Steps[WalletEntry]:
        """Earn, top up or spend. A `reference` counts once, under any key."""
        return self._send("POST /wallets/{wallet_id}/entries", WalletEntry, locals())

    @listing
    def list_events(
        self,
        wallet_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[AuditEntry]:
        """Read one wallet's audit trail, oldest first."""
        return self._list("GET /wallets/{wallet_id}/events", AuditEntry, locals())

    @listing
    def list_postings(
        self,
        wallet_id: str,
        *,
        from_: datetime | date | None = None,
        to: datetime | date | None = None,
        limit: int | None = None,
        starting_after: str | None = None,
    ) -> Items[Transfer]:
        """List one wallet's postings, newest first."""
        return self._list("GET /wallets/{wallet_id}/postings", Transfer, locals())


class Resources(Group[D]):
    @cached_property
    def books(self) -> BooksApi[D]:
        return BooksApi(self._driver)

    @cached_property
    def budget_periods(self) -> BudgetPeriodsApi[D]:
        return BudgetPeriodsApi(self._driver)

    @cached_property
    def budgets(self) -> BudgetsApi[D]:
        return BudgetsApi(self._driver)

    @cached_property
    def cancellations(self) -> CancellationsApi[D]:
        return CancellationsApi(self._driver)

    @cached_property
    def cases(self) -> CasesApi[D]:
        return CasesApi(self._driver)

    @cached_property
    def catalogs(self) -> CatalogsApi[D]:
        return CatalogsApi(self._driver)

    @cached_property
    def customers(self) -> CustomersApi[D]:
        return CustomersApi(self._driver)

    @cached_property
    def deliveries(self) -> DeliveriesApi[D]:
        return DeliveriesApi(self._driver)

    @cached_property
    def disputes(self) -> DisputesApi[D]:
        return DisputesApi(self._driver)

    @cached_property
    def endpoints(self) -> EndpointsApi[D]:
        return EndpointsApi(self._driver)

    @cached_property
    def events(self) -> EventsApi[D]:
        return EventsApi(self._driver)

    @cached_property
    def fulfilments(self) -> FulfilmentsApi[D]:
        return FulfilmentsApi(self._driver)

    @cached_property
    def health(self) -> HealthApi[D]:
        return HealthApi(self._driver)

    @cached_property
    def ledger(self) -> LedgerApi[D]:
        return LedgerApi(self._driver)

    @cached_property
    def metrics(self) -> MetricsApi[D]:
        return MetricsApi(self._driver)

    @cached_property
    def orders(self) -> OrdersApi[D]:
        return OrdersApi(self._driver)

    @cached_property
    def payment_links(self) -> PaymentLinksApi[D]:
        return PaymentLinksApi(self._driver)

    @cached_property
    def payment_methods(self) -> PaymentMethodsApi[D]:
        return PaymentMethodsApi(self._driver)

    @cached_property
    def payments(self) -> PaymentsApi[D]:
        return PaymentsApi(self._driver)

    @cached_property
    def payouts(self) -> PayoutsApi[D]:
        return PayoutsApi(self._driver)

    @cached_property
    def prices(self) -> PricesApi[D]:
        return PricesApi(self._driver)

    @cached_property
    def products(self) -> ProductsApi[D]:
        return ProductsApi(self._driver)

    @cached_property
    def promotions(self) -> PromotionsApi[D]:
        return PromotionsApi(self._driver)

    @cached_property
    def reconciliation(self) -> ReconciliationApi[D]:
        return ReconciliationApi(self._driver)

    @cached_property
    def recovery(self) -> RecoveryApi[D]:
        return RecoveryApi(self._driver)

    @cached_property
    def refunds(self) -> RefundsApi[D]:
        return RefundsApi(self._driver)

    @cached_property
    def renewals(self) -> RenewalsApi[D]:
        return RenewalsApi(self._driver)

    @cached_property
    def report(self) -> ReportApi[D]:
        return ReportApi(self._driver)

    @cached_property
    def reservations(self) -> ReservationsApi[D]:
        return ReservationsApi(self._driver)

    @cached_property
    def returns(self) -> ReturnsApi[D]:
        return ReturnsApi(self._driver)

    @cached_property
    def sandbox(self) -> SandboxApi[D]:
        return SandboxApi(self._driver)

    @cached_property
    def subscriptions(self) -> SubscriptionsApi[D]:
        return SubscriptionsApi(self._driver)

    @cached_property
    def wallets(self) -> WalletsApi[D]:
        return WalletsApi(self._driver)
