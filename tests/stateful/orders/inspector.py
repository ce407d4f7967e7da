"""The oracle: the payments' witness, which after each commit also judges the shop."""

from sqlalchemy import select

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.stores import BALANCES
from payonce_spec import subjects
from payonce_spec.describing import describe_prices, describe_returned_refunds
from payonce_spec.invariants.answers import Answered, Committed
from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.orders import Owned
from payonce_spec.invariants.pools import Pool
from payonce_spec.invariants.repayments import CardRequest, Owing, PurchaseStep, SaleStep
from tests.stateful.orders.rulings import LIMITS, Shelves, predict
from tests.stateful.payments.witness import ABOUT_THE_KEY, Witness, payments_written

_RECORDS = Statement(select(schema.records).order_by(schema.records.c.position))
_CASES = Statement(select(schema.cases).order_by(schema.cases.c.position))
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
        self._last_seen = {}
        self._debts = {}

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
            meanwhile = tuple(predict(*each, request.path, request.body) for each in met)
            refusal = told.code if told.status >= 400 else None
            self.check(Answered(request.name, refusal, meanwhile))
            self.count("refusal", refusal)
            if request.command == "resolve":
                kind = self.shelves.cases[request.path.split("/")[-2]]["kind"]
                self.count("resolution", refusal or kind)

    async def committed(self, task_name, writes):
        await super().committed(task_name, writes)
        before = self.shelves
        changed = await self._read()
        self.something_changed()
        open_cases = self.shelves.open_cases
        closed = [row for case_id, row in before.open_cases.items() if case_id not in open_cases]
        payment_ids = {*payments_written(writes), *(row["payment_id"] for row in closed)}
        payments = [each for each in self.records.values() if each.id in payment_ids]
        touched = {each for record in changed for each in (record.id, record.parent_id)}
        touched |= {each.params.owner_id for each in payments}
        self._check_pools(before)
        for payment in payments:
            debt, *returned = describe_returned_refunds(payment, open_cases)
            for subject in (debt, *returned, self._debt_step(payment, debt.in_open_cases)):
                self.check(subject)
        for record in self.shelves.records.values():
            if record.id in touched:
                self._check_record(record)
        for record in changed:
            if record.noun == "approval" and record.used_at:
                sent = self.requests[task_name]
                prediction = predict(before, record.used_at, sent.path, sent.body)
                self.check(Committed(sent.name, prediction))

    def _debt_step(self, payment, stated):
        ours, order = self.ours(payment.id), self.shelves.records.get(payment.params.owner_id)
        asked = {each.id for each in payment.refunds if each.origin == "api"}
        direct_ids = asked - set(order.refund_ids) if order else ()
        before = self._debts.get(payment.id, Owing())
        step = before.then(stated, ours.refunds + ours.disputes, direct_ids)
        self._debts[payment.id] = step.after
        return step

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
        cases = {row["id"]: row for row in await self.database.query(_CASES, {})}
        records = self.shelves.records | {each.id: each for each in changed}
        self.shelves = Shelves(records, balances, dict(self.records), cases)
        return changed

    def _posted(self, is_wanted):
        rows = filter(is_wanted, self._postings)
        return tuple(
            Posting(r["source"], r["destination"], r["amount"], r["currency"]) for r in rows
        )

    def _check_pools(self, before):
        shelves = self.shelves
        for promotion in shelves.all("promotion"):
            uses = shelves.balances[promotion.id]
            self.check(subjects.of_promotion(promotion, uses, shelves.redeemers(promotion)))
        for pool_id, pool in shelves.balances.items():
            # The closing audit finds a posting that changed no balance.
            if pool != before.balances.get(pool_id):
                posted = self._posted(lambda row, own=pool_id: row["source"].startswith(f"{own}:"))
                figures = pool.available, pool.held, pool.spent, pool.overrun
                self.check(Pool(pool_id, *figures, posted))

    def _check_record(self, record):
        if record.noun == "product":
            self.check(describe_prices(record, self._children(record)))
        if record.noun == "wallet":
            self.check(subjects.of_wallet(record, self.shelves.balances[record.id]))
        if record.noun == "order":
            sale, purchase, owed = self.subjects_of(record)
            for payment_id in self.payments_of(record):
                self.check(Owned(self.ours(payment_id), sale.payment and sale.payment.id))
            last_sale, last_purchase = self._last_seen.get(sale.id, (sale, purchase))
            self._last_seen[sale.id] = sale, purchase
            steps = SaleStep(last_sale, sale), PurchaseStep(last_purchase, purchase)
            for subject in (sale, owed, *steps, purchase):
                self.check(subject)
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

    def subjects_of(self, order):
        payment = self.records[order.card.payment_id] if order.card else None
        posted = self._posted(lambda row: row["cause_id"] == order.id)
        children, open_cases = self._children(order), self.shelves.open_cases
        return subjects.of_order(order, children, payment, posted, open_cases)
