"""What staff can do to a payment in the console."""

from collections.abc import Sequence
from typing import Any

from payonce.db.paging import Window
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.kernel.journal import AuditEntryView
from payonce.kernel.receipts import KeyRecord
from payonce.payments import timeline
from payonce.payments.commands import decision_on, sync_before_reissue
from payonce.web.console.confirming import Field, RecordAction
from payonce.web.console.formats import money, words
from payonce.web.console.forms import Notice
from payonce.web.console.handlers import MAX_ROWS
from payonce_model.core.calls import RefundReason
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.refusals import illegal
from payonce_model.payments import debts
from payonce_model.payments.inputs import Cancel, Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import Payment


class _OnPayment(RecordAction):
    subject = Payment

    async def payment(self) -> Payment:
        return await self.kernel.load(self.merchant.id, Payment, self.id)

    async def about(self) -> str:
        payment = await self.payment()
        amount = money(payment.amount_captured or payment.amount, payment.currency)
        return f"Payment {payment.id} · {amount} · {payment.params.customer_id}"

    async def trail(self) -> Sequence[AuditEntryView]:
        """Newest first."""
        return (await self.kernel.journal(self.merchant.id).trail(self.id, Window(MAX_ROWS))).data

    async def command(self) -> Command:
        raise NotImplementedError

    async def decision(self) -> Decision[Any]:
        command = await self.command()
        is_refund = isinstance(command, RequestRefund | Reissue)
        return decision_on(self.merchant, self.id, command, shows_refund=is_refund)

    async def outcome(self, key: KeyRecord) -> Notice:
        return timeline.refund_outcome(await self.payment(), key.object_id)


def _amount_field(verb: str, most: int, currency: str) -> Field:
    label, hint = f"Amount to {verb}, in {currency}", f"Up to {money(most, currency)}."
    return Field("amount", label, "amount", Money(most, currency).major, hint)


class SyncPayment(_OnPayment):
    path = "/payments/{payment_id:str}/sync"
    role, title, asks = Role.SUPPORT, "Sync with the provider", False

    async def command(self) -> Command:
        return Sync()

    async def outcome(self, key: KeyRecord) -> Notice:
        payment, trail = await self.payment(), await self.trail()
        traits = self.merchant.at(payment.account.name).policy.traits
        return timeline.sync_outcome(payment, key, trail, can_look_up=traits.can_look_up)


class RefundPayment(_OnPayment):
    path = "/payments/{payment_id:str}/refund"
    role, title = Role.FINANCE, "Refund"

    async def fields(self) -> Sequence[Field]:
        payment = await self.payment()
        reasons = {"": "None"} | {each.value: words(each).capitalize() for each in RefundReason}
        return (
            _amount_field("refund", payment.amount_refundable, payment.currency),
            Field("reason", "Reason", "select", choices=reasons, is_optional=True),
        )

    async def command(self) -> Command:
        amount = self.amount("amount", (await self.payment()).currency)
        reason = self.optional("reason", RefundReason)
        return RequestRefund(
            self.new_id("ref"), amount, reason=RefundReason(reason) if reason else None
        )

    async def decision(self) -> Decision[Any]:
        refund = await super().decision()

        def unless_owed(draft: Draft) -> Any:
            # A new refund would leave the debt standing, and somebody would then pay that too.
            payment = draft.read(Payment, self.id)
            if debts.unsent(payment):
                raise illegal(
                    f"An earlier refund came back, and {money(payment.debt, payment.currency)} is "
                    "still owed. First send that again, or resolve its case as paid elsewhere."
                )
            return refund(draft)

        return unless_owed


class ReissueRefund(_OnPayment):
    path = "/payments/{payment_id:str}/reissue"
    role, title = Role.FINANCE, "Send the refund again"

    async def command(self) -> Command:
        return Reissue(self.new_id("ref"), self.text("refund"))

    async def commit(self) -> None:
        if not await self.used_key():
            await sync_before_reissue(self.kernel, self.caller, self.id)
        await super().commit()


class CapturePayment(_OnPayment):
    path = "/payments/{payment_id:str}/capture"
    role, title = Role.ADMIN, "Capture"

    async def fields(self) -> Sequence[Field]:
        payment = await self.payment()
        return (_amount_field("capture", payment.amount, payment.currency),)

    async def command(self) -> Command:
        return Capture(self.amount("amount", (await self.payment()).currency))

    async def outcome(self, key: KeyRecord) -> Notice:
        is_unanswered = timeline.is_unanswered(key, await self.trail())
        return timeline.capture_outcome(await self.payment(), is_unanswered=is_unanswered)


class CancelPayment(_OnPayment):
    path = "/payments/{payment_id:str}/cancel"
    role, title = Role.ADMIN, "Cancel the payment"

    async def command(self) -> Command:
        return Cancel()

    async def outcome(self, key: KeyRecord) -> Notice:
        is_unanswered = timeline.is_unanswered(key, await self.trail())
        return timeline.cancel_outcome(await self.payment(), is_unanswered=is_unanswered)


ACTIONS = (SyncPayment, RefundPayment, ReissueRefund, CapturePayment, CancelPayment)
