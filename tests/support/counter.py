"""A market in which records follow one another as they do in the kernel, for links and methods."""

from dataclasses import replace

from payonce.billing.kinds import BILLING
from payonce.collecting.kinds import COLLECTING
from payonce.kernel.kinds import Kinds
from payonce.orders.kinds import ORDERS
from payonce.payments.kinds import PAYMENTS
from payonce_model.collecting import links
from payonce_model.core.calls import Done, MethodDetails, SetupSeen, SetupStatus
from payonce_model.payments import methods
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered, Sync
from payonce_model.payments.records import Payment
from tests.support.club import calendar
from tests.support.stall import Stall
from tests.support.story import charge

KINDS = Kinds([PAYMENTS, ORDERS, BILLING, COLLECTING])
CARD = MethodDetails("card", "visa", "4242", 12, 2099, "pm_saved")
BACK = "https://pay.example/back"


class Counter(Stall):
    def __init__(self):
        self.call = self.link_id = None
        self.first_version, self.paused = 1, frozenset()
        super().__init__()

    def do(self, decision, *arguments, **options):
        def followed(draft):
            draft.first_version, draft.paused = self.first_version, self.paused
            result = decision(draft, *arguments, **options)
            KINDS.let_dependents_follow(draft)
            return result

        result = super().do(followed)
        self.call = self.draft.call
        return result

    @property
    def link(self):
        return self[self.link_id]

    @property
    def latest(self):
        return self.all(Payment)[-1]

    def know(self, customer_id="cus"):
        return self.do(methods.keep_provider_customer, customer_id, f"theirs_{customer_id}")

    def new_link(self, **fields):
        if not fields.keys() & {"order_id", "renewal_id", "subscription_id"}:
            fields = {"amount": 1000, "currency": "USD", "customer_id": "cus"} | fields
        self.link_id = self.do(links.create, links.NewLink(**{"seed": "seed"} | fields)).id
        return self.link

    def submit(self, status=None, number=None):
        form = links.Submission(number or self.link.attempts + 1, "token", BACK)
        self.do(links.submit, self.link_id, form, calendar)
        if status:
            self.hear(status)
        return self.link

    def hear(self, status, **fields):
        """The provider's answer about the latest payment."""
        payment = self.latest
        if self.call is None:
            self.do(decide, payment.id, Sync())
        seen = charge(status, payment_id=payment.id, amount=payment.amount)
        seen = replace(seen, **{"method": CARD} | fields)
        return self.do(decide, payment.id, Answered(self.call, Done((seen,))))

    def hear_setup(self, method_id, status, **fields):
        seen = SetupSeen(**{"id": "seti", "status": SetupStatus(status), "method": CARD} | fields)
        return self.do(methods.hear_setup, method_id, seen)
