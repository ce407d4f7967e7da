"""What staff can do to an order or a wallet in the console."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from payonce.errors import invalid_request
from payonce.fields import Prose
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.kernel.receipts import KeyRecord
from payonce.payments.timeline import refund_outcome
from payonce.web.console.confirming import Field, RecordAction
from payonce.web.console.effects import Effect, effects_of
from payonce.web.console.formats import money, words
from payonce.web.console.forms import Notice
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.core.refusals import illegal
from payonce_model.lifecycles.refund import RefundState
from payonce_model.orders import aftersales, repaying, wallets
from payonce_model.orders.records import Order, Units
from payonce_model.orders.wallets import EntryType, Wallet, WalletKind
from payonce_model.payments.records import Payment


class OnOrder(RecordAction):
    subject = Order

    async def order(self) -> Order:
        return await self.kernel.load(self.merchant.id, Order, self.id)

    async def about(self) -> str:
        order = await self.order()
        return f"Order {order.id} · {money(order.total, order.currency)} · {order.customer_id}"

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        before, after = draft.loaded[Record, self.id], draft.read(Order, self.id)
        effects = []
        for old, new in zip(before.lines, after.lines, strict=True):
            if units := new.returned - old.returned:
                stock = "into stock" if new.restocked > old.restocked else "without restocking"
                text = f"Takes back {units} \N{MULTIPLICATION SIGN} {new.sku}"
                effects.append(Effect(f"{text}, {stock}." if new.stock_pool_id else f"{text}."))
        effects += effects_of(draft)
        if after.due_to_card > before.due_to_card and after.card:
            owed = money(after.left_to_refund, after.currency)
            if after.left_to_refund:
                until = "its dispute is won" if after.card.is_disputed else "it is tried again"
                effects.append(
                    Effect(f"The card is owed {owed}, which waits until {until}.", "warn")
                )
            elif after.refund_ids == before.refund_ids:
                effects.append(Effect("Nothing is sent to the card, which has its part already."))
        if (more := after.amount_withheld - before.amount_withheld) > 0:
            text = f"{money(more, after.currency)} is withheld from its wallets"
            effects.append(Effect(f"{text}, because the card has had too much back.", "warn"))
        return effects

    async def outcome(self, key: KeyRecord) -> Notice:
        order = await self.order()
        if key.payment_id:
            payment = await self.kernel.load(self.merchant.id, Payment, key.payment_id)
            ours = [each for each in payment.refunds if each.id in order.refund_ids]
            if refund := next((each for each in ours if each.created_at >= key.created_at), None):
                if refund.state is RefundState.FAILED and not order.case_id:
                    refund = ours[-1]  # it has been tried again since
                tone, text = refund_outcome(payment, refund.id)
                return Notice(tone, f"{self.done} {text}")
        return Notice("warn" if order.amount_owed or order.is_holding else "good", self.done)


class TakeReturn(OnOrder):
    path = "/commerce/orders/{order_id:str}/returns"
    role, title, done = Role.FINANCE, "Take a return", "The return was taken."

    async def fields(self) -> Sequence[Field]:
        # By position, since a SKU is the merchant's own text.
        fields = [
            Field(f"units_{at}", f"Units of {line.sku}", "count", "0", f"Up to {kept}.", {}, True)
            for at, line in enumerate((await self.order()).lines)
            if (kept := line.quantity - line.returned)
        ]
        return [*fields, Field("restock", "Put them back in stock", "checkbox", "yes")]

    async def decision(self) -> Decision[Any]:
        lines = []
        for at, line in enumerate((await self.order()).lines):
            typed = self.typed.get(f"units_{at}", "").strip() or "0"
            if not re.fullmatch(r"[0-9]{1,10}", typed):
                raise invalid_request(f"Give the units of {line.sku} as a whole number.")
            if int(typed):
                lines.append(Units(line.sku, int(typed)))
        if not lines:
            raise invalid_request("Give at least one unit to take back.")
        return partial(
            aftersales.take_back,
            order_id=self.id,
            id=self.new_id("ret"),
            lines=lines,
            restock="restock" in self.typed,
        )


class CancelOrder(OnOrder):
    """Asks for a cancellation and accepts it, in one commit."""

    path = "/commerce/orders/{order_id:str}/cancellations"
    role, title, done = Role.ADMIN, "Cancel the order", "The order is canceled."

    async def fields(self) -> Sequence[Field]:
        return [Field("reason", "Reason", "prose", is_optional=True)]

    async def decision(self) -> Decision[Any]:
        new_id, reason = self.new_id("can"), self.optional("reason", Prose)

        def cancel(draft: Draft) -> Record:
            aftersales.request_cancellation(draft, self.id, new_id, reason)
            return aftersales.accept_cancellation(draft, new_id)

        return cancel


def _cancellation_id(draft: Draft, order_id: str) -> str:
    if (found := draft.read(Order, order_id).cancellation_id) is None:
        raise illegal("Nobody has asked to cancel this order.")
    return found


class AcceptCancellation(OnOrder):
    path = "/commerce/orders/{order_id:str}/accept"
    role, title, done = Role.FINANCE, "Accept the cancellation", "The order is canceled."

    async def decision(self) -> Decision[Any]:
        return lambda d: aftersales.accept_cancellation(d, _cancellation_id(d, self.id))


class RejectCancellation(OnOrder):
    path = "/commerce/orders/{order_id:str}/reject"
    role, title, done = Role.FINANCE, "Reject the cancellation", "The cancellation was rejected."

    async def decision(self) -> Decision[Any]:
        return lambda d: aftersales.reject_cancellation(d, _cancellation_id(d, self.id))

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        return [*effects_of(draft), Effect("The order stays as it is, and no money moves.")]


class RetryRefund(OnOrder):
    path = "/commerce/orders/{order_id:str}/retry-refund"
    role, title, done = Role.FINANCE, "Retry the refund", "The refund was asked for again."

    async def decision(self) -> Decision[Any]:
        return partial(repaying.retry_refund, order_id=self.id)


class ShipOrder(OnOrder):
    path = "/commerce/orders/{order_id:str}/ship"
    role, title, done = Role.ADMIN, "Mark as shipped", "The order is marked as shipped."

    async def fields(self) -> Sequence[Field]:
        return [Field("tracking", "Tracking number", is_optional=True)]

    async def decision(self) -> Decision[Any]:
        return partial(aftersales.ship, order_id=self.id, tracking=self.optional("tracking"))

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        tracked = [Effect(f"Its tracking number is {result.tracking}.")] if result.tracking else []
        return [*effects_of(draft), *tracked, Effect("It can then be returned, but not canceled.")]


class DeliverOrder(OnOrder):
    path = "/commerce/orders/{order_id:str}/deliver"
    role, title, done = Role.ADMIN, "Mark as delivered", "The order is marked as delivered."

    async def decision(self) -> Decision[Any]:
        return partial(aftersales.deliver, order_id=self.id)


class IssueWallet(RecordAction):
    path = "/commerce/wallets/new"
    role, title, done = Role.ADMIN, "Issue a gift card or credit", "The wallet was issued."

    async def about(self) -> str:
        return "Wallets"

    async def fields(self) -> Sequence[Field]:
        kinds = {each.value: words(each).capitalize() for each in WalletKind}
        anyone = "Without one, anyone may spend it."
        return [
            Field("kind", "Kind", "radio", WalletKind.CREDIT, choices=kinds),
            Field("customer", "Customer", hint=anyone, is_optional=True),
            Field("amount", "Amount", "amount"),
            Field("currency", "Currency", "code", hint="Such as USD."),
        ]

    async def decision(self) -> Decision[Any]:
        wallet = Wallet(
            id=self.new_id("wal"),
            kind=WalletKind(self.text("kind", WalletKind)),
            currency=self.currency("currency"),
            customer_id=self.optional("customer"),
        )
        return partial(wallets.create, wallet=wallet, amount=self.amount("amount", wallet.currency))

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        amount = money(draft.balance(result.id).available, result.currency)
        whose = result.customer_id or "whoever has its id"
        return [Effect(f"Issues {amount} as {words(result.kind)} to {whose}.", "money")]

    async def destination(self, key: KeyRecord) -> str:
        return f"{self.page}/{key.object_id}"


class AdjustWallet(RecordAction):
    path = "/commerce/wallets/{wallet_id:str}/entries"
    role, title, done = Role.ADMIN, "Add or take money", "The wallet's balance was changed."
    subject = Wallet

    async def _currency(self) -> str:
        return (await self.kernel.load(self.merchant.id, Wallet, self.id)).currency

    async def fields(self) -> Sequence[Field]:
        ways = {EntryType.TOP_UP.value: "Add to it", EntryType.SPEND.value: "Take from it"}
        return [
            Field("type", "Which way", "radio", EntryType.TOP_UP, choices=ways),
            Field("amount", f"Amount, in {await self._currency()}", "amount"),
            Field("reference", "Reference", hint="Each counts once.", is_optional=True),
        ]

    async def decision(self) -> Decision[Any]:
        return partial(
            wallets.enter,
            wallet_id=self.id,
            new_id=self.new_id("went"),
            type=EntryType(self.text("type", EntryType)),
            amount=self.amount("amount", await self._currency()),
            reference=self.optional("reference"),
        )

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        if draft.loaded.get((Record, result.id)):
            raise illegal(f"{result.id} has this reference, so it has been counted already.")
        left = money(draft.balance(self.id).free, result.currency)
        return [*effects_of(draft), Effect(f"{left} is then available.")]


ACTIONS = (
    *(TakeReturn, CancelOrder, AcceptCancellation, RejectCancellation, RetryRefund),
    *(ShipOrder, DeliverOrder, IssueWallet, AdjustWallet),
)
