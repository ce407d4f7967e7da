"""Which method a subscription charges, and at which provider account."""

from dataclasses import replace

import pytest

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Subscription
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import ListedCharge, RetryAdvice
from payonce_model.core.records import Record
from payonce_model.core.time import DAY, HOUR
from payonce_model.lifecycles.saved_method import ACTIVE, REMOVED
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered
from payonce_model.payments.methods import ActiveMethods, SavedMethod
from payonce_model.payments.records import Fallback, PaymentParams
from payonce_model.recovery import catching_up
from tests.support.changes import NOW, POLICY
from tests.support.club import PLAN, Club, calendar
from tests.support.counter import Counter
from tests.support.market import refusal
from tests.support.story import charge
from tests.support.two_accounts import OUTAGE, together


class Member(Counter):
    """A customer with a saved method at each of two accounts, and a trial of an hour."""

    def __init__(self, method="mth_default", second=POLICY, **start):
        super().__init__()
        self.policy = together(POLICY, second)
        for account in ("default", "second"):
            self.stored[Record, f"mth_{account}"] = SavedMethod(
                id=f"mth_{account}",
                state=ACTIVE,
                customer_id="cus",
                provider="sandbox",
                provider_account=account,
                provider_customer_id=f"cus_{account}",
                token=f"pm_{account}",
            )
        self.stored[ActiveMethods, "cus"] = ActiveMethods(("mth_default", "mth_second"))
        command = subscriptions.Subscribe("sub", "cus", PLAN, method, anchor_at=NOW + HOUR, **start)
        self.do(subscriptions.create, command, calendar)

    def tick(self):
        self.now = self["sub"].due_at
        self.do(lambda draft: renewing.tick(draft, draft.read(Subscription, "sub"), calendar))

    def give(self, *method):
        return self.do(subscriptions.give_method, "sub", *method)

    def meet_outage(self):
        self.do(decide, self.latest.id, Answered(self.call, OUTAGE))

    def fail_over(self):
        self.meet_outage()
        assert self.latest.account.name == "second"


@pytest.mark.parametrize(
    ("method", "named", "account"),
    [("pm", None, "default"), ("pm", "second", "second"), ("mth_second", None, "second")],
)
def test_a_method_is_charged_at_its_own_account_or_at_the_one_that_is_named(method, named, account):
    member = Member(method, provider_account=named)
    member.tick()

    assert (member["sub"].provider_account, member.latest.account.name) == (account, account)


def test_a_saved_method_is_taken_only_at_its_own_account_and_while_it_is_active():
    member = Member()
    assert refusal(member.give, "mth_second", None, "default") == "Invalid"
    member.tick()
    member.hear("declined")
    member.stored[Record, "mth_second"] = replace(member["mth_second"], state=REMOVED)
    given = PaymentParams(1000, "USD", "cus", payment_method="mth_second")
    paying = subscriptions.pay_renewal, member["sub"].due_renewal_id, given, calendar

    assert refusal(member.give, "mth_second") == refusal(member.do, *paying) == "NotFound"


@pytest.mark.parametrize(
    ("given", "account", "theirs"),
    [(("pm_new",), "second", "cus_there"), (("pm_new", None, "default"), "default", None)],
)
def test_the_providers_customer_is_kept_only_at_the_same_account(given, account, theirs):
    moved = Member("pm", provider_account="second", provider_customer_id="cus_there").give(*given)

    assert (moved.provider_account, moved.provider_customer_id) == (account, theirs)


def test_a_changed_subscription_takes_the_limits_of_the_account_that_it_moves_to():
    limits = AmountLimits(50, 10)
    member = Member(second=replace(POLICY, limits_of=lambda currency: limits))
    member.stored[Record, "sub"] = replace(member["sub"], is_changed=True)

    assert member.give("mth_second").limits == limits
    member.policy = together(POLICY, POLICY)
    assert member.give("mth_second").limits == member.give("pm_new").limits == limits


def test_a_plan_that_was_never_changed_is_billed_in_full_at_any_account():
    member = Member(second=replace(POLICY, limits_of=lambda currency: AmountLimits(5000)))
    member.give("mth_second")
    member.tick()

    assert member.latest.amount == 1000


def test_each_version_shows_the_method_that_it_had():
    club = Club(trial_days=7)
    first, second = club.sub, club.replace_method("cus_new")
    shown = [second.as_of(each.version) for each in (first, second)]

    assert [(each.payment_method, each.provider_customer_id) for each in shown] == [
        ("pm", "cus_there"),
        ("pm_new", "cus_new"),
    ]
    assert club.replace_method().earlier_methods == second.earlier_methods


@pytest.mark.parametrize("can_charge", [True, False])
def test_a_renewal_falls_back_on_another_account_that_can_take_the_amount(can_charge):
    member = Member(second=replace(POLICY, can_charge=lambda money: can_charge))
    member.tick()

    assert member.latest.params.fallbacks == (Fallback("second", "mth_second"),) * can_charge


@pytest.mark.parametrize(
    ("decline", "days", "barred"),
    [
        ({"failure_reason": "insufficient_funds"}, 1, ()),
        ({"advice": RetryAdvice(wait=4 * DAY)}, 4, ()),
        ({"failure_reason": "expired_card"}, 1, ()),
        ({"failure_reason": "stolen_card"}, 1, ("mth_second",)),
    ],
)
def test_a_fallbacks_decline_uses_up_no_retry_and_leaves_the_own_method(decline, days, barred):
    member = Member()
    member.tick()
    member.fail_over()
    member.hear("declined", **decline)

    sub = member["sub"]
    assert (sub.declines, sub.can_charge, sub.barred_methods) == (0, True, barred)
    assert sub.due_at == member.now + days * DAY


def test_an_outage_at_every_account_is_tried_again_in_an_hour():
    member = Member()
    member.tick()
    member.fail_over()
    member.meet_outage()

    assert (member["sub"].declines, member["sub"].due_at) == (0, member.now + HOUR)


def test_a_customer_who_fails_3d_secure_with_its_saved_method_leaves_the_schedule():
    member = Member()
    member.tick()
    member.hear("declined")
    given = PaymentParams(1000, "USD", "cus", payment_method="mth_default")
    member.do(subscriptions.pay_renewal, member["sub"].due_renewal_id, given, calendar)
    member.hear("declined", failure_reason="authentication_required")

    assert (member["sub"].can_charge, member["sub"].due_at) == (True, member.now + DAY)


def test_a_method_that_was_removed_after_a_lost_decline_is_left_to_the_customer():
    member = Member()
    member.stored[ActiveMethods, "cus"] = ActiveMethods(())
    backup = dict(member.stored)
    member.tick()
    request, member.stored = member.call.request, backup
    seen = charge("declined", payment_id=request.payment_id)
    item = ListedCharge(seen, member.now, provenance=request.provenance)
    member.do(catching_up.rebuild, item, None, calendar, may_wait=False)
    member.stored[Record, "mth_default"] = replace(member["mth_default"], state=REMOVED)
    member.tick()

    assert member["sub"].needs_customer


def test_a_decline_of_its_own_saved_method_uses_up_a_retry():
    member = Member()
    member.tick()
    member.hear("declined")

    assert member["sub"].declines == 1


@pytest.mark.parametrize(
    ("account", "token", "method"),
    [
        ("default", "pm_default", "mth_default"),
        ("default", None, "mth_default"),
        ("default", "pm_other", "pm_other"),
        ("second", "pm_second", "mth_default"),
    ],
)
def test_a_rebuilt_charge_replaces_a_saved_method_only_by_another_at_its_account(
    account, token, method
):
    member = Member()
    backup = dict(member.stored)
    member.tick()
    if account == "second":
        member.fail_over()
    request, member.stored = member.call.request, backup
    seen = charge("captured", payment_id=request.payment_id)
    item = ListedCharge(seen, member.now, provenance=request.provenance, payment_method=token)
    member.policy = member.policy.at(account)
    member.do(catching_up.rebuild, item, None, calendar, may_wait=False)

    assert (member["sub"].state, member["sub"].payment_method) == ("active", method)
