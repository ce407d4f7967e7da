"""The fields that we read of PayPal's objects. Payers' names and addresses are never read."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from yarl import URL

from payonce.clock import to_instant
from payonce.providers.paypal.amounts import Amount
from payonce_model.core.time import Instant

# Both go into audit trails and addresses, so neither may be any text.
Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,255}\Z")]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_]{1,100}\Z")]


def instant(text: str | None) -> Instant | None:
    """Transaction Search writes offsets without a colon, which RFC 3339 forbids."""
    return to_instant(datetime.fromisoformat(text)) if text else None


class Link(Struct):
    href: str
    rel: str


class Linked(Struct, kw_only=True):
    links: list[Link] = []

    def link(self, *rels: str) -> str | None:
        return next((link.href for link in self.links if link.rel in rels), None)

    def parent_in(self, collection: str) -> str | None:
        """The id that its `up` link names, if that is in this collection."""
        start, _, parent_id = URL(self.link("up") or "").path.rpartition("/")
        return parent_id if start.endswith(collection) else None

    @property
    def next_query(self) -> str | None:
        """Only the query of the next page is used, so that no answer chooses where we send."""
        return URL(href).raw_query_string if (href := self.link("next")) else None


class _Reason(Struct):
    reason: Word | None = None


class ProcessorResponse(Struct):
    response_code: str | None = None
    payment_advice_code: str | None = None


class _RelatedIds(Struct):
    order_id: Id | None = None


class _Supplement(Struct):
    related_ids: _RelatedIds = field(default_factory=_RelatedIds)


class _Breakdown(Struct):
    paypal_fee: Amount | None = None


class Transaction(Linked, kw_only=True):
    """An authorization, a capture or a refund."""

    id: Id
    status: Word
    amount: Amount
    custom_id: str | None = None
    invoice_id: str | None = None
    create_time: str | None = None
    update_time: str | None = None
    status_details: _Reason = field(default_factory=_Reason)
    processor_response: ProcessorResponse = field(default_factory=ProcessorResponse)
    seller_receivable_breakdown: _Breakdown = field(default_factory=_Breakdown)
    supplementary_data: _Supplement = field(default_factory=_Supplement)

    @property
    def order_id(self) -> str | None:
        """Not on a refund, nor on what was made through PayPal's older APIs."""
        return self.supplementary_data.related_ids.order_id or self.parent_in("/orders")

    @property
    def capture_id(self) -> str | None:
        """Of a refund."""
        return self.parent_in("/captures")


class Payments(Struct):
    authorizations: list[Transaction] = []
    captures: list[Transaction] = []
    refunds: list[Transaction] = []


class PurchaseUnit(Struct):
    # The answer to a call that pays may have it only on the authorization.
    amount: Amount | None = None
    reference_id: str | None = None
    custom_id: str | None = None
    invoice_id: str | None = None
    description: str | None = None
    payments: Payments = field(default_factory=Payments)


class _VaultCustomer(Struct):
    merchant_customer_id: str | None = None


class _Vaulted(Struct):
    id: Id | None = None  # missing until PayPal has saved the method
    customer: _VaultCustomer = field(default_factory=_VaultCustomer)


class _Attributes(Struct):
    vault: _Vaulted = field(default_factory=_Vaulted)


class PaymentSource(Struct):
    brand: Word | None = None
    last_digits: Word | None = None
    attributes: _Attributes = field(default_factory=_Attributes)


class Order(Linked, kw_only=True):
    id: Id
    status: Word
    purchase_units: Annotated[list[PurchaseUnit], Meta(min_length=1)]
    payment_source: dict[Word, PaymentSource] = {}
    create_time: str | None = None

    @property
    def unit(self) -> PurchaseUnit:
        """Ours have only one."""
        return self.purchase_units[0]

    @property
    def payments(self) -> Payments:
        return self.unit.payments


class Named(Struct):
    id: Id


class _Disputed(Struct):
    seller_transaction_id: Id | None = None


class _Outcome(Struct):
    outcome_code: Word | None = None
    amount_refunded: Amount | None = None


class Movement(Struct):
    affected_party: str | None = None
    type: str | None = None
    reason: str | None = None
    amount: Amount | None = None
    initiated_time: str | None = None


class Dispute(Struct):
    dispute_id: Id
    status: Word
    dispute_amount: Amount
    disputed_transactions: list[_Disputed] = []
    reason: Word | None = None
    dispute_life_cycle_stage: Word = "INQUIRY"
    dispute_channel: Word | None = None
    dispute_outcome: _Outcome = field(default_factory=_Outcome)
    money_movements: list[Movement] = []
    create_time: str | None = None
    update_time: str | None = None
    seller_response_due_date: str | None = None

    @property
    def capture_id(self) -> str | None:
        return next((each.seller_transaction_id for each in self.disputed_transactions), None)


class _DisputeSummary(Struct):
    dispute_id: Id


class DisputePage(Linked):
    items: list[_DisputeSummary] = []


class Event(Struct):
    id: Id
    event_type: str
    create_time: str | None = None
    resource: dict[str, Any] = {}


class EventPage(Linked):
    events: list[Event] = []


class Row(Struct):
    """Of Transaction Search."""

    transaction_id: Id
    transaction_event_code: Word
    transaction_initiation_date: str
    transaction_amount: Amount
    transaction_status: str = "S"
    fee_amount: Amount | None = None
    paypal_reference_id: str | None = None
    bank_reference_id: str | None = None
    invoice_id: str | None = None
    custom_field: str | None = None

    @property
    def at(self) -> Instant:
        return instant(self.transaction_initiation_date) or 0
