"""What staff can do about payment links and saved methods in the console."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from payonce.billing.actions import OnSubscription
from payonce.collecting.routes import NewPaymentLink, link_decision
from payonce.db.paging import Window
from payonce.errors import not_found
from payonce.fields import Prose
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision, Kernel
from payonce.kernel.receipts import KeyRecord
from payonce.kernel.records import list_records
from payonce.orders.actions import OnOrder
from payonce.payments.methods import carry_on
from payonce.web.console.confirming import Field, RecordAction
from payonce.web.console.effects import Effect, effects_of
from payonce.web.console.formats import method_name
from payonce.web.console.forms import Notice
from payonce.web.console.handlers import MAX_ROWS
from payonce_model.billing.records import Renewal, Subscription
from payonce_model.collecting import links
from payonce_model.collecting.records import LONGEST_LIFETIME, PaymentLink
from payonce_model.core.draft import Draft
from payonce_model.core.time import DAY
from payonce_model.lifecycles.payment_link import COMPLETED, EXPIRED
from payonce_model.lifecycles.saved_method import REMOVING
from payonce_model.payments import methods
from payonce_model.payments.methods import SavedMethod

LONGEST_DAYS = LONGEST_LIFETIME // DAY
# Staff send a link by e-mail, where it may lie for a while.
_DAYS = Field("days", "Days until it expires", "count", "7", f"Up to {LONGEST_DAYS}.")


class _MakeLink(RecordAction):
    """It needs no review: a link moves no money, and can be expired."""

    role, title, asks = Role.ADMIN, "Make a payment link", False

    async def fields(self) -> Sequence[Field]:
        return [_DAYS]

    async def wanted(self) -> NewPaymentLink:
        raise NotImplementedError

    async def decision(self) -> Decision[Any]:
        wanted = await self.wanted()
        days = self.number("days", Annotated[int, Meta(ge=1, le=LONGEST_DAYS)])
        return link_decision(self.kernel, self.caller, wanted, self.kernel.clock() + days * DAY)

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        return ()

    async def outcome(self, key: KeyRecord) -> Notice:
        return Notice("good", "The link is made. Send its address to the customer.")

    async def destination(self, key: KeyRecord) -> str:
        return f"/commerce/payment_links/{key.object_id}"


class MakeLink(_MakeLink):
    path = "/commerce/payment_links/new"

    async def about(self) -> str:
        return "Payment links"

    async def fields(self) -> Sequence[Field]:
        only_saves = "Without one, the link only saves a payment method."
        once = "Only one payment can succeed with each, such as an invoice's number."
        return [
            Field("customer", "Customer", hint="Your own id for them."),
            Field("amount", "Amount", "amount", hint=only_saves, is_optional=True),
            Field("currency", "Currency", "code", hint="Such as USD."),
            Field("description", "Description", hint="The customer sees it.", is_optional=True),
            Field("reference", "Reference", hint=once, is_optional=True),
            Field("save", "Save the method for later payments", "checkbox"),
            _DAYS,
        ]

    async def wanted(self) -> NewPaymentLink:
        currency = self.currency("currency")
        amount = self.amount("amount", currency) if self.optional("amount") else None
        return NewPaymentLink(
            amount,
            currency,
            self.text("customer"),
            reference=self.optional("reference"),
            description=self.optional("description", Prose),
            save_method="save" in self.typed or not amount,
        )


class MakeOrderLink(_MakeLink, OnOrder):
    path = "/commerce/orders/{order_id:str}/link"

    async def wanted(self) -> NewPaymentLink:
        return NewPaymentLink(order_id=self.id)


class MakeRenewalLink(_MakeLink, OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/link"

    async def wanted(self) -> NewPaymentLink:
        renewal = await self.kernel.load(self.merchant.id, Renewal, self.text("renewal"))
        if renewal.parent_id != self.id:
            raise not_found("renewal")
        return NewPaymentLink(renewal_id=renewal.id)


class MakeMethodLink(_MakeLink, OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/method-link"
    title = "Make a link for a new method"

    async def wanted(self) -> NewPaymentLink:
        return NewPaymentLink(subscription_id=self.id)


class ExpireLink(RecordAction):
    path = "/commerce/payment_links/{link_id:str}/expire"
    role, title, subject = Role.ADMIN, "Expire the link", PaymentLink

    async def decision(self) -> Decision[Any]:
        return partial(links.expire, link_id=self.id)

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        return [Effect("Nobody can use this link again.", "money"), *effects_of(draft)]

    async def outcome(self, key: KeyRecord) -> Notice:
        state = (await self.kernel.load(self.merchant.id, PaymentLink, self.id)).state
        if state is COMPLETED:
            return Notice("bad", "It was too late: the customer has used the link.")
        if state is EXPIRED:
            return Notice("good", "The link has expired.")
        return Notice("warn", "The link expires once its open payment has ended. That may yet pay.")


async def subscriptions_using(
    kernel: Kernel, merchant_id: str, method: SavedMethod
) -> list[Subscription]:
    theirs = await list_records(
        kernel, merchant_id, Subscription, Window(MAX_ROWS), customer_id=method.customer_id
    )
    return [
        each
        for each in theirs.data
        if isinstance(each, Subscription) and each.payment_method == method.id and not each.ended_at
    ]


class RemoveMethod(RecordAction):
    path = "/commerce/payment_methods/{method_id:str}/remove"
    role, title, subject = Role.ADMIN, "Remove the method", SavedMethod

    async def _method(self) -> SavedMethod:
        return await self.kernel.load(self.merchant.id, SavedMethod, self.id)

    async def decision(self) -> Decision[Any]:
        self._users = await subscriptions_using(self.kernel, self.merchant.id, await self._method())
        return partial(methods.remove, id=self.id)

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        name = f"{result.customer_id}'s {method_name(result.details)}"
        return [
            Effect(f"Removes {name} for good, here and at the provider.", "money"),
            *(Effect(f"{each.id} uses it, and cannot renew.", "warn") for each in self._users),
        ]

    async def commit(self) -> None:
        await super().commit()
        await carry_on(self.kernel, self.merchant, self.caller.actor, await self._method())

    async def outcome(self, key: KeyRecord) -> Notice:
        if (await self._method()).state is REMOVING:
            return Notice("warn", "Nothing more is charged to it. The provider has yet to drop it.")
        return Notice("good", "The method was removed.")


ACTIONS = (MakeLink, MakeOrderLink, MakeRenewalLink, MakeMethodLink, ExpireLink, RemoveMethod)
