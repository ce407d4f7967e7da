"""Commerce decisions committed to a dictionary, for tests of the model alone."""

from dataclasses import astuple, replace

import pytest

from payonce_model.billing import renewing
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import Done
from payonce_model.core.cases import Case
from payonce_model.core.draft import Draft, Unloaded
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.core.refusals import Invalid, NotFound, Refusal
from payonce_model.lifecycles.case import RESOLVED
from payonce_model.orders import following
from payonce_model.orders.records import Order
from payonce_model.payments.inputs import Answered, Sync
from payonce_model.payments.records import Payment
from payonce_spec.deciding import decide
from tests.support.changes import NOW, POLICY
from tests.support.story import charge, dispute, refund


def refusal(action, *arguments, **options):
    with pytest.raises((Refusal, Invalid, NotFound)) as raised:
        action(*arguments, **options)
    return getattr(raised.value, "code", raised.typename)


class Market:
    def __init__(self):
        self.now, self.stored, self.open_cases = NOW, {}, {}
        self.draft = self.change = None
        self.policy = POLICY
        self.rounds = 0  # how often a decision was begun

    def __getitem__(self, id):
        return self.stored[Record, id]

    def all(self, kind):
        return [record for record in self.stored.values() if isinstance(record, kind)]

    def balance(self, pool_id):
        """Available, held and spent."""
        return astuple(self.stored.get((Balance, pool_id), Balance()))[:3]

    @property
    def payment(self):
        return self.change.result

    @property
    def events(self):
        return [event.type for event in self.draft.events]

    @property
    def cases(self):
        return list(self.open_cases.values())

    def limit(self, **limits):
        """From now on the provider takes only such amounts."""
        self.policy = replace(self.policy, limits_of=lambda currency: AmountLimits(**limits))

    def do(self, decision, *arguments, **options):
        loaded = {}
        while True:
            self.rounds += 1
            draft = Draft(loaded, self.now, self.policy)
            try:
                result = decision(draft, *arguments, **options)
            except Unloaded as unloaded:
                for key in unloaded.ids:
                    loaded[unloaded.family, key] = self.stored.get((unloaded.family, key))
            else:
                self._commit(draft)
                return result

    def tell(self, input):
        """Give the latest payment an input, which its owner follows."""
        self._keep(decide(self.payment, input, self.now, POLICY))
        owner = self[self.payment.params.owner_id]
        follow = following.follow if isinstance(owner, Order) else renewing.follow
        self.do(lambda draft: follow(draft, draft.read(Record, owner.id), self.payment))

    def answer(self, *reports):
        self.tell(Answered(self.change.call, Done(reports)))

    def look_up(self, *listing):
        self.tell(Sync())
        self.answer(*listing)

    def charge(self, status="captured"):
        if self.change.call is None:
            self.tell(Sync())
        self.answer(charge(status, payment_id=self.payment.id, amount=self.payment.amount))

    def dispute(self, status, amount, number=1):
        self.look_up(dispute(status, amount, payment_id=None, provider_dispute_id=f"dp_{number}"))

    def refund_at_provider(self, amount):
        self.look_up(refund("succeeded", amount, 9, payment_id=None, refund_id=None))

    def _keep(self, change):
        self.change = change
        self.stored[Payment, change.result.id] = change.result

    def _commit(self, draft):
        self.draft = draft
        self.stored |= draft.records
        for pool_id, increment in draft.increments.items():
            before = self.stored.get((Balance, pool_id), Balance())
            totals = [a + b for a, b in zip(astuple(before), astuple(increment), strict=True)]
            assert min(totals) >= 0
            self.stored[Balance, pool_id] = Balance(*totals)
        self.open_cases |= {case.id: case.kind for case in draft.cases}
        self.stored |= {(Case, case.id): case for case in draft.cases}
        for resolution in draft.resolutions:
            del self.open_cases[resolution.case_id]
            if case := self.stored.get((Case, resolution.case_id)):
                self.stored[Case, case.id] = replace(case, state=RESOLVED)
        if draft.payment_id:
            self._keep(draft.finish(draft.records[Payment, draft.payment_id]))
