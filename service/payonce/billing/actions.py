"""What staff can do to a subscription, a renewal or a budget in the console."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Any

from payonce.billing import commands
from payonce.billing.calendar import period_around, period_end
from payonce.billing.routes import IntervalCount, When
from payonce.db.paging import Window
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.kernel.receipts import KeyRecord
from payonce.kernel.records import list_records
from payonce.payments.timeline import charge_outcome
from payonce.web.console.confirming import Field, RecordAction
from payonce.web.console.effects import Effect, effects_of
from payonce.web.console.formats import cadence, day_in, method_name, money
from payonce.web.console.forms import Notice
from payonce.web.console.handlers import PAGE_ROWS
from payonce_model.billing import budgets, changing, periods, subscriptions
from payonce_model.billing.budgets import Budget
from payonce_model.billing.records import Interval, Plan, Renewal, Subscription
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import Record
from payonce_model.core.refusals import NotFound
from payonce_model.lifecycles.renewal import WAIVED
from payonce_model.lifecycles.saved_method import ACTIVE
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import Payment


def _price(plan: Plan) -> str:
    return f"{money(plan.amount, plan.currency)} {cadence(plan)}"


def _changes(before: Subscription, after: Subscription, zone: tzinfo) -> Iterator[Effect]:
    day = partial(day_in, zone)
    if after.ended_at and not before.ended_at:
        yield Effect("Ends the subscription now, for good. Nothing is refunded.", "money")
        if after.paid_through_at and after.paid_through_at > after.ended_at:
            yield Effect(f"It stays paid through {day(after.paid_through_at)}.")
    elif after.cancel_at and after.cancel_at != before.cancel_at:
        yield Effect(f"Ends the subscription on {day(after.cancel_at)}.", "money")
        yield Effect("Nothing is refunded. Until then it can be resumed.")
    elif before.cancel_at and not after.cancel_at:
        yield Effect("Undoes the cancellation.", "money")
    if after.paused_at and not before.paused_at:
        yield Effect("No period begins until it is resumed.", "money")
        yield Effect(f"What is paid for runs until {day(after.period_ends_at)}.")
    if after.plan != before.plan:
        yield Effect(f"Changes the plan from {_price(before.plan)} to {_price(after.plan)}.")
    elif after.next_plan != before.next_plan:
        plan = after.next_plan or after.plan
        yield Effect(f"From {day(after.period_ends_at)} the plan is {_price(plan)}.", "money")
    if after.credit != before.credit:
        amount = money(abs(after.credit), after.plan.currency)
        verb = "added to" if after.credit < 0 else "taken off"
        yield Effect(f"{amount} is then {verb} later renewals.", "money")


def _what_follows(draft: Draft, after: Subscription, zone: tzinfo) -> Iterator[Effect]:
    if after.unpaid_periods and after.ended_at:
        yield Effect("Its unpaid periods stay owed, until they are collected or waived.", "warn")
    if after.ended_at or after.paused_at:
        return
    if after.due_renewal_id and not after.attempt:
        due = draft.read(Renewal, after.due_renewal_id)
        yield Effect(f"{money(due.amount, due.currency)} is still due for period {due.period}.")
    if not after.cancel_at or after.cancel_at > after.period_ends_at:
        amount = periods.amount_due(after, (after.next_plan or after.plan).amount)
        when = day_in(zone, after.period_ends_at)
        yield Effect(f"The next renewal is {money(amount, after.plan.currency)}, on {when}.")


class OnSubscription(RecordAction):
    subject = Subscription
    role = Role.ADMIN

    async def subscription(self) -> Subscription:
        return await self.kernel.load(self.merchant.id, Subscription, self.id)

    async def about(self) -> str:
        found = await self.subscription()
        return f"Subscription {found.id} · {_price(found.plan)} · {found.customer_id}"

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        before, after = draft.loaded[Record, self.id], draft.read(Subscription, self.id)
        forgiven = [
            Effect(
                f"Forgives {money(each.amount, each.currency)} for period {each.period}.", "money"
            )
            for each in draft.finish(None).records.values()
            if isinstance(each, Renewal) and each.state is WAIVED
        ]
        zone = self.kernel.time_zone(self.merchant.id)
        effects = *_changes(before, after, zone), *forgiven, *effects_of(draft)
        return [*effects, *_what_follows(draft, after, zone)]

    async def outcome(self, key: KeyRecord) -> Notice:
        if key.payment_id:
            payment = await self.kernel.load(self.merchant.id, Payment, key.payment_id)
            tone, text = charge_outcome(payment)
            return Notice(tone, f"{self.done} {text}".strip())
        return Notice("good", self.done)


class CancelSubscription(OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/cancel"
    title, done = "Cancel the subscription", "The cancellation is recorded."

    async def fields(self) -> Sequence[Field]:
        choices = {"period_end": "When the present period ends", "now": "Now"}
        return [Field("when", "When", "radio", "period_end", choices=choices)]

    async def decision(self) -> Decision[Any]:
        later = self.text("when", When) == "period_end"
        return partial(subscriptions.cancel, id=self.id, calendar=period_end, at_period_end=later)


class PauseSubscription(OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/pause"
    title, done = "Pause", "The subscription is paused."

    async def decision(self) -> Decision[Any]:
        return partial(changing.pause, id=self.id, calendar=period_end)


class ResumeSubscription(OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/resume"
    title, done = "Resume", "The subscription goes on."

    async def decision(self) -> Decision[Any]:
        return partial(changing.resume, id=self.id, calendar=period_end)


class ChangePlan(OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/change"
    title, done = "Change the plan", "The plan was changed."

    async def fields(self) -> Sequence[Field]:
        found = await self.subscription()
        plan = found.next_plan or found.plan
        price = Money(plan.amount, plan.currency).major
        units = {each.value: f"{each.capitalize()}s" for each in Interval}
        times = {"period_end": "From the next period", "now": "Now, prorated"}
        return [
            Field("amount", f"Price, in {plan.currency}", "amount", price),
            Field("every", "Billed every", "count", str(plan.interval_count)),
            Field("interval", "Interval", "select", plan.interval, choices=units),
            Field("when", "When", "radio", "period_end", choices=times),
        ]

    async def decision(self) -> Decision[Any]:
        currency, merchant = (await self.subscription()).plan.currency, self.merchant
        amount, self.is_prorated = self.amount("amount", currency), self.text("when", When) == "now"
        every = Interval(self.text("interval", Interval)), self.number("every", IntervalCount)
        command = changing.PlanChange(self.id, not self.is_prorated, amount, *every)
        return partial(commands.change_plan, merchant=merchant, command=command)

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        effects = list(super().describe(draft, result))
        if result.period > draft.loaded[Record, self.id].period and self.is_prorated:
            effects.append(Effect("The proration is worked out to the second when you confirm."))
        return effects


class ReplaceMethod(OnSubscription):
    path = "/commerce/subscriptions/{subscription_id:str}/payment-method"
    title, done = "Use another saved method", "The payment method was replaced."

    async def fields(self) -> Sequence[Field]:
        subscription = await self.subscription()
        theirs = {"customer_id": subscription.customer_id, "state": ACTIVE}
        found = await list_records(
            self.kernel, self.merchant.id, SavedMethod, Window(PAGE_ROWS), **theirs
        )
        day = partial(day_in, self.kernel.time_zone(self.merchant.id))
        choices = {
            each.id: f"{method_name(each.details)}, saved on {day(each.created_at)}"
            for each in found.data
            if isinstance(each, SavedMethod)
        }
        hint = "" if choices else "This customer has none. Send them a link to give one."
        return [Field("method", "Saved method", "radio", hint=hint, choices=choices)]

    async def decision(self) -> Decision[Any]:
        method_id = self.text("method")

        def replace(draft: Draft) -> Subscription:
            draft.read(SavedMethod, method_id)  # so that no provider's token passes unchecked
            return commands.replace_method(draft, self.merchant, self.id, method_id)

        return replace

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        name = method_name(draft.read(SavedMethod, result.payment_method).details)
        return [Effect(f"Renewals are charged to the {name}."), *super().describe(draft, result)]


class _OnRenewal(OnSubscription):
    def renewal_id(self, draft: Draft) -> str:
        renewal = draft.read(Renewal, self.text("renewal"))
        if renewal.parent_id != self.id:
            raise NotFound("renewal")
        return renewal.id


class CollectRenewal(_OnRenewal):
    path = "/commerce/subscriptions/{subscription_id:str}/collect"
    title, done = "Collect", ""

    async def decision(self) -> Decision[Any]:
        return lambda draft: subscriptions.collect(draft, self.renewal_id(draft))

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        return [*effects_of(draft), Effect(f"It is for period {result.period}, and is tried once.")]


class WaiveRenewal(_OnRenewal):
    path = "/commerce/subscriptions/{subscription_id:str}/waive"
    role, title, done = Role.FINANCE, "Waive", "The period was waived."

    async def decision(self) -> Decision[Any]:
        return lambda draft: subscriptions.waive(draft, self.renewal_id(draft))


class CloseBudget(RecordAction):
    path = "/commerce/budgets/{budget_id:str}/close"
    role, title, done = Role.ADMIN, "Close the budget", "The budget is closed."
    subject = Budget

    async def decision(self) -> Decision[Any]:
        return lambda draft: budgets.close(draft, self.id, period_around)

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        return [
            Effect("Every further reservation is refused, for good.", "money"),
            *effects_of(draft),
            Effect("Usage can still be reported."),
        ]


ACTIONS = (
    *(CancelSubscription, PauseSubscription, ResumeSubscription, ChangePlan, ReplaceMethod),
    *(CollectRenewal, WaiveRenewal, CloseBudget),
)
