"""What a subscription takes from the charges that are rebuilt after a restore."""

from dataclasses import replace

import pytest

from payonce_model.billing import rebuilding, subscriptions
from payonce_model.billing.records import Renewal, Subscription, reference_id_of
from payonce_model.core import recovery
from payonce_model.core.calls import ListedCharge
from payonce_model.core.draft import Work
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.records import PaymentParams
from payonce_model.recovery import catching_up
from tests.support.changes import NOW, POLICY
from tests.support.club import PERIOD, PLAN, Club, calendar
from tests.support.market import refusal
from tests.support.story import charge
from tests.unit.model.billing.bundles import started
from tests.unit.model.billing.plans import change, pause, resume, ten_days_in

BILLED = "period kind starts_at ends_at amount currency unused parent_id customer_id"
PLANNED = "state plan next_plan period period_starts_at period_ends_at counts_from_at credit due_at"


def fields(record, names):
    return {name: getattr(record, name) for name in names.split()}


def listed(club, status="captured", **seen):
    """The charge that its latest call would make."""
    request, params = club.change.call.request, club.payment.params
    return ListedCharge(
        charge(status, payment_id=request.payment_id, amount=request.amount, **seen),
        club.now,
        provenance=request.provenance,
        reference=request.reference,
        payment_method=params.payment_method,
        provider_customer_id=params.provider_customer_id,
    )


def rebuild(club, item, may_wait=False):
    club.do(catching_up.rebuild, item, None, calendar, may_wait=may_wait)


def restore(club, backup, status="captured", **seen):
    """The database goes back, and only the latest charge is rebuilt."""
    item, club.stored = listed(club, status, **seen), dict(backup)
    rebuild(club, item)


def upgraded(club):
    change(club, 3000, 60, limits=(50, 10))


def changed_at_the_periods_end(club):
    change(club, 2000, 7, later=True)
    club.tick()


def downgraded_and_renewed(club):
    change(club, 700)
    club.tick()


def downgraded_and_upgraded(club):
    change(club, 700)
    club.now += DAY
    change(club, 2000)


def resumed_late(club):
    pause(club)
    club.now += 25 * DAY
    resume(club)


@pytest.mark.parametrize(
    "lost",
    [
        upgraded,
        changed_at_the_periods_end,
        downgraded_and_renewed,
        downgraded_and_upgraded,
        resumed_late,
    ],
)
def test_a_lost_change_comes_back_with_the_first_charge_that_followed(lost):
    club = ten_days_in()
    if lost is upgraded:
        change(club, 5000, later=True)
    backup = dict(club.stored)
    lost(club)
    item = listed(club)
    club.charge()
    subscription, renewal = club.sub, club.all(Renewal)[-1]

    club.stored = backup
    rebuild(club, item)

    assert fields(club.sub, PLANNED) == fields(subscription, PLANNED)
    assert fields(club.all(Renewal)[-1], BILLED) == fields(renewal, BILLED)
    assert (club.sub.is_changed, club.sub.cycle_starts_at) == (True, subscription.cycle_starts_at)
    assert ({each.state for each in club.all(Renewal)}, club.cases) == ({"paid"}, [])


def test_a_lost_renewal_uses_up_the_credit_that_paid_a_part_of_it():
    club = ten_days_in()
    change(club, 700)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup)

    renewal = club.all(Renewal)[-1]
    assert (renewal.price, renewal.amount, club.sub.credit) == (700, 500, 0)


def test_a_lost_change_that_charged_nothing_fills_the_time_up_to_the_next_renewal():
    club = ten_days_in()
    backup = dict(club.stored)
    change(club, 800, 45)
    club.tick()
    restore(club, backup)

    between = club.all(Renewal)[1]
    assert (between.kind, between.amount, between.state) == ("proration", 0, "paid")
    assert (between.starts_at, between.ends_at) == (NOW + PERIOD, NOW + 45 * DAY)


@pytest.mark.parametrize(("earlier", "lost"), [(700, (560, 45)), (1030, (560, 45)), (700, (730,))])
def test_a_lost_change_that_charged_nothing_has_the_price_that_the_next_one_shows(earlier, lost):
    club = ten_days_in()
    change(club, earlier, limits=(50, 1))
    backup = dict(club.stored)
    change(club, *lost)
    club.tick()
    billed = [(each.amount, each.price) for each in club.all(Renewal)]
    restore(club, backup)

    assert [(each.amount, each.price) for each in club.all(Renewal)] == billed


def test_a_lost_change_is_never_billed_on_the_word_of_a_later_charge():
    club = ten_days_in()
    backup = dict(club.stored)
    change(club, 1030, limits=(50, 1))
    club.tick()
    restore(club, backup)

    assert [each.amount for each in club.all(Renewal)] == [1000, 0, 1050]


@pytest.mark.parametrize(("earlier", "price"), [(700, 0), (1030, -20)])
def test_a_lost_change_before_a_proration_leaves_credit_and_no_debt(earlier, price):
    club = ten_days_in()
    change(club, earlier, limits=(50, 1))
    backup = dict(club.stored)
    change(club, 560)
    change(club, 1200)
    restore(club, backup)

    assert (club.all(Renewal)[2].amount, club.all(Renewal)[2].price) == (0, price)


@pytest.mark.parametrize(
    ("start", "prepaid_until_at"), [(started, NOW + PERIOD), (lambda: Club("captured"), None)]
)
def test_a_lost_proration_keeps_the_end_of_what_an_order_paid_for(start, prepaid_until_at):
    club = start()
    backup = dict(club.stored)
    club.now += 10 * DAY
    change(club, 2000)
    restore(club, backup)

    assert club.sub.prepaid_until_at == prepaid_until_at


def test_a_trial_is_still_one_once_its_first_charge_is_rebuilt():
    club = Club(trial_days=1)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup)

    assert (club.sub.state, club.sub.trial_ends_at) == ("active", NOW + DAY)


def test_a_cancellation_stands_if_it_is_for_the_end_of_the_period_that_was_lost():
    club = Club("captured")
    club.rewrite(cancel_at=NOW + 2 * PERIOD)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup)

    assert club.sub.cancel_at == NOW + 2 * PERIOD


def test_an_attempt_that_is_counted_already_changes_no_renewal():
    club = Club()
    terms = club.change.call.request.provenance.terms

    def find(draft):
        return rebuilding.renewal_for(draft, draft.read(Subscription, "sub"), terms, calendar)

    assert (club.do(find).attempts, club.events) == (1, [])


def test_a_whole_period_that_left_no_charge_is_begun_and_is_owed():
    club = ten_days_in()
    backup = dict(club.stored)
    change(club, 2000, later=True)
    club.tick(20 * DAY + PERIOD)
    restore(club, backup)

    assert club.periods == [("paid", 1), ("missed", 0), ("paid", 1)]
    assert club.all(Renewal)[1].kind == "regular"


@pytest.mark.parametrize("stop", [pause, lambda club: club.cancel(at_period_end=True)])
def test_a_later_charge_shows_that_a_pause_or_a_cancellation_was_undone(stop):
    club = ten_days_in()
    stop(club)
    backup = dict(club.stored)
    resume(club)
    club.tick()
    restore(club, backup)

    assert (club.sub.state, club.sub.paused_at, club.sub.cancel_at) == ("active", None, None)
    assert club.sub.due_at == NOW + 2 * PERIOD


def test_a_charge_for_the_present_period_undoes_no_cancellation():
    club = Club.after_a_trial("declined")
    club.cancel(at_period_end=True)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup)

    assert (club.sub.cancel_at, club.periods) == (NOW + HOUR + PERIOD, [("paid", 2)])
    assert club.all(Renewal)[0].failure_reason is None


def test_a_lost_proration_does_not_pay_a_period_that_has_its_number_and_another_amount():
    club = ten_days_in()
    backup = dict(club.stored)
    change(club, 2000)
    item, club.stored = listed(club), backup
    club.tick()
    club.charge("declined")
    rebuild(club, replace(item, seen=replace(item.seen, payment_id="pay_lost")))

    assert (club.all(Renewal)[1].state, club.cases) == ("due", ["owner_lost"])


@pytest.mark.parametrize("first", ["captured", "pending"])
def test_a_lost_retry_stands_alone_if_its_period_is_paid_or_being_paid(first):
    club = Club.after_a_trial()
    backup, opening = dict(club.stored), club.change
    club.charge("declined")
    club.tick()
    item, club.stored, club.change = listed(club), backup, opening
    club.charge(first)
    if first == "pending":
        with pytest.raises(catching_up.InTheWay):
            rebuild(club, item, may_wait=True)
    rebuild(club, item)

    assert (club.cases, club.payment.params.owner_id) == (["owner_lost"], None)


def test_a_lost_collection_pays_its_period_though_the_subscription_has_ended():
    club = Club("captured")
    club.now += 2 * PERIOD
    club.cancel()
    backup = dict(club.stored)
    club.do(subscriptions.collect, club.sub.renewal_id(2))
    restore(club, backup)

    assert (club.all(Renewal)[1].state, club.sub.unpaid_periods) == ("paid", 0)


def test_a_lost_change_of_method_comes_back_with_its_charge():
    club = Club.after_a_trial()
    club.refuse("expired_card")
    backup = dict(club.stored)
    club.replace_method("cus_new")
    restore(club, backup, "pending")

    assert (club.sub.payment_method, club.sub.provider_customer_id) == ("pm_new", "cus_new")
    assert (club.sub.can_charge, club.sub.attempt.payment_method) == (True, "pm_new")


def test_a_method_that_a_lost_charge_has_tried_is_not_tried_again_at_once():
    club = Club.after_a_trial("declined")
    club.do(subscriptions.give_method, "sub", "pm_new")
    backup = dict(club.stored)
    club.tick(0)
    restore(club, backup, "pending")
    club.charge("declined")

    assert club.sub.due_at == club.now + DAY


def test_a_customers_own_lost_payment_replaces_no_method():
    club = Club.after_a_trial("declined")
    backup, given = dict(club.stored), PaymentParams(1000, "USD", "cus", payment_method="pm_typed")
    club.do(subscriptions.pay_renewal, club.sub.renewal_id(1), given, calendar)
    restore(club, backup)

    assert (club.sub.state, club.sub.payment_method) == ("active", "pm")


@pytest.mark.parametrize(
    ("method", "reason", "attempts"),
    [("pm", "stolen_card", 1), ("pm", "insufficient_funds", 2), ("pm_other", "stolen_card", 2)],
)
def test_a_lost_decline_that_forbids_a_retry_is_heeded_for_its_own_method(method, reason, attempts):
    club = Club("captured")
    backup = dict(club.stored)
    club.rewrite(payment_method=method)
    club.tick()
    restore(club, backup, "declined", failure_reason=reason)
    club.tick(0)

    assert (club.periods[1], club.sub.needs_customer) == (("due", attempts), attempts == 1)


@pytest.mark.parametrize(("reason", "barred"), [("stolen_card", ("pm",)), ("do_not_honor", ())])
def test_a_signup_whose_decline_was_lost_is_not_charged_again_unasked(reason, barred):
    club = Club(anchor_at=NOW + 1)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup, "declined", failure_reason=reason)
    club.tick(0)

    assert (club.periods, club.sub.barred_methods) == ([("due", 1)], barred)
    assert (club.sub.state, club.sub.lapse_at) == ("past_due", club.now + DAY)


def test_a_signup_whose_decline_was_lost_is_charged_when_it_is_given_a_new_method():
    club = Club(anchor_at=NOW + 1)
    backup = dict(club.stored)
    club.tick()
    restore(club, backup, "declined")

    assert (club.replace_method().attempt.prompt, club.periods) == ("new_method", [("due", 2)])


def test_a_signups_charge_names_its_reference_which_is_refused_while_the_signup_is_lost():
    club = Club(reference="pro")
    assert club.change.call.request.provenance.terms[-1] == reference_id_of("pro")
    restore(club, {})
    again = subscriptions.Subscribe("sub", "cus", PLAN, "pm", reference="pro")

    def sign_up(draft):
        draft.first_version = recovery.RESTORED_VERSION
        subscriptions.create(draft, again, calendar)

    assert refusal(club.do, sign_up) == "lost_in_restore"


def test_during_the_hold_a_new_method_is_kept_and_not_charged():
    club = Club.after_a_trial("declined")
    club.do(recovery.hold, POLICY.install, NOW)

    assert (club.replace_method().payment_method, club.periods) == ("pm_new", [("due", 1)])


def test_under_a_clock_that_is_in_doubt_only_a_signups_own_period_begins():
    class Doubting(Club):
        def do(self, decision, *arguments, **options):
            def in_doubt(draft):
                draft.paused = frozenset({Work.DEADLINES})
                return decision(draft, *arguments, **options)

            return super().do(in_doubt)

    club = Doubting("captured")
    club.tick()

    assert club.periods == [("paid", 1)]
