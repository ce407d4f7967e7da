"""The oracle: the payments' witness, which after each commit also judges the shop."""

from sqlalchemy import select

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.stores import BALANCES
from payonce_spec.describing import describe_order, describe_prices, describe_returned_refunds
from payonce_spec.invariants import Violation
from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.orders import Owned
from payonce_spec.invariants.pools import Pool, Redemptions
from payonce_spec.invariants.repayments import CardRequest, DebtStep, SaleStep
from tests.stateful.orders import checks
from tests.stateful.orders.rulings import LIMITS, Shelves, reasons
from tests.stateful.payments.witness import ABOUT_THE_KEY, Witness, payments_written

CHECKS = defined_in(checks)

_RECORDS = Statement(select(schema.records).order_by(schema.records.c.position))
_OPEN_CASES = Statement(select(schema.cases).where(schema.cases.c.state == "open"))
_BALANCES = Statement(select(schema.balances))
_POSTINGS = Statement(select(schema.postings).where(schema.postings.c.payment_id.is_(None)))


class Inspector(Witness):
    def __init__(self, database, reached):
        super().__init__(database, reached)
        self.shelves = Shelves()
        self.premises = reached["premise"]
        # Of each commerce request: its instance's clock, and the (shelves, time) that it has met.
        self._running = {}
        self._texts = {}
        self._postings = []
        self._sales = {}
        self._debts = {}
        self._asked_for_in_debt = set()
        self.open_cases = {}

    def judge(self, subject):
        for each in CHECKS:
            if each.subject is type(subject) and each.premise(subject):
                self.count("premise", each.name)
                if not each.holds(subject):
                    self.failure = self.failure or Violation(each, subject)

    def has_work_due(self):
        return super().has_work_due() or any(r.due_at for r in self.shelves.records.values())

    def watch(self, name, clock):
        self._running[name] = clock, [(self.shelves, clock())]

    def something_changed(self):
        for clock, met in self._running.values():
            met.append((self.shelves, clock()))

    def answered(self, request, told):
        super().answered(request, told)
        _, met = self._running.pop(request.name, (None, ()))
        if met and not told.replayed and told.code not in ABOUT_THE_KEY:
            about = request.command, request.path.split("/")[-2], request.body
            meanwhile = tuple(reasons(shelves, now, *about) for shelves, now in met)
            refusal = told.code if told.status >= 400 else None
            self.judge(checks.Answered(request.name, refusal, meanwhile))
            self.count("refusal", refusal)

    async def committed(self, task_name, writes):
        await super().committed(task_name, writes)
        before, had_cases = self.shelves, set(self.open_cases.values())
        changed = await self._read()
        self.something_changed()
        touched = {each for record in changed for each in (record.id, record.parent_id)}
        touched |= {self.records[each].params.owner_id for each in payments_written(writes)}
        touched |= had_cases - set(self.open_cases.values())
        self._check_pools()
        for payment in self.records.values():
            debt, *returned = describe_returned_refunds(payment, self.open_cases)
            for subject in (debt, *returned, self._debt_step(payment, debt.in_open_cases)):
                self.check(subject)
        for record in self.shelves.records.values():
            if record.id in touched:
                self._check_record(record)
        for record in changed:
            if record.noun == "approval" and record.used_at:
                body = self.requests[task_name].body
                found = reasons(before, record.used_at, "checkout", record.parent_id, body)
                self.judge(checks.Committed(record.parent_id, found))

    def _debt_step(self, payment, stated):
        states, before = self._debts.get(payment.id, ({}, 0))
        parts = payment.refunds + payment.disputes
        self._debts[payment.id] = {each.id: each.state for each in parts}, stated
        order = self.shelves.records.get(payment.params.owner_id)
        for refund in payment.refunds if order and before else ():
            is_direct = refund.origin == "api" and refund.id not in order.refund_ids
            if is_direct and refund.id not in states and "pending" not in states.values():
                self._asked_for_in_debt.add(refund.id)
        moved = [each for each in parts if each.state != states.get(each.id)]
        received = sum(
            each.amount
            for each in moved
            if each.state == "lost"
            or (each.state == "succeeded" and each.id in self._asked_for_in_debt)
        )
        taken_back = sum(each.amount for each in moved if each.state in ("returned", "overturned"))
        return DebtStep(before, stated, received, taken_back)

    async def _read(self):
        """Returns the records that have changed."""
        rows = await self.database.query(_RECORDS, {})
        changed = [
            KINDS.records.read(row) for row in rows if self._texts.get(row["id"]) != row["record"]
        ]
        self._texts = {row["id"]: row["record"] for row in rows}
        if changed:
            self.say("now " + ", ".join(f"{r.id} v{r.version} {r.state or ''}" for r in changed))
        balances = {
            row["id"]: BALANCES.read(row) for row in await self.database.query(_BALANCES, {})
        }
        self._postings = await self.database.query(_POSTINGS, {})
        self.open_cases = {
            r["id"]: r["subject"] for r in await self.database.query(_OPEN_CASES, {})
        }
        self.shelves = Shelves(
            self.shelves.records | {r.id: r for r in changed}, balances, dict(self.records)
        )
        return changed

    def _posted(self, is_wanted):
        rows = filter(is_wanted, self._postings)
        return tuple(
            Posting(r["source"], r["destination"], r["amount"], r["currency"]) for r in rows
        )

    def _check_pools(self):
        for promotion in self.shelves.all("promotion"):
            caps = promotion.max_redemptions, promotion.max_per_customer
            uses, redeemers = self.shelves.balances[promotion.id], self.shelves.redeemers(promotion)
            self.check(Redemptions(*caps, tuple(redeemers), uses.held + uses.spent))
        for pool_id, pool in self.shelves.balances.items():
            posted = self._posted(
                lambda row, pool_id=pool_id: row["source"].startswith(f"{pool_id}:")
            )
            self.check(Pool(pool_id, pool.available, pool.held, pool.spent, pool.overrun, posted))

    def _check_record(self, record):
        if record.noun == "product":
            self.check(describe_prices(record, self._children(record)))
        if record.noun == "order":
            sale = self.sale(record)
            for payment_id in self.payments_of(record):
                self.check(Owned(self.ours(payment_id), sale.payment and sale.payment.id))
            self.check(sale)
            self.check(SaleStep(self._sales.get(sale.id, sale), sale))
            self._sales[sale.id] = sale
            minimum, step = LIMITS[sale.currency]
            if sale.payment:
                self.check(CardRequest(sale.payment.amount, minimum, step))
            for repaid in sale.repaid:
                self.check(CardRequest(repaid.to_card, 0, step))
            if sale.state == "canceled" and sale.is_charged and not sale.was_paid:
                self.count("depth", "charge_beat_the_cancellation")

    def _children(self, parent):
        return [each for each in self.shelves.records.values() if each.parent_id == parent.id]

    def payments_of(self, order):
        return [
            each for each, payment in self.records.items() if payment.params.owner_id == order.id
        ]

    def sale(self, order):
        payment = self.records[order.card.payment_id] if order.card else None
        posted = self._posted(lambda row: row["cause_id"] == order.id)
        return describe_order(order, self._children(order), payment, posted, self.open_cases)
