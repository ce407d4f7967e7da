"""What a subscription does when the money for a period is disputed, charged back or refunded."""

from dataclasses import replace

import pytest

from payonce_model.billing import resolving, reversals, subscriptions
from payonce_model.billing.records import Renewal, subscription_id_of
from payonce_model.core.cases import Resolution
from payonce_model.core.records import Record
from payonce_model.core.time import HOUR
from payonce_model.orders.records import Tender
from tests.support.changes import NOW
from tests.support.club import PERIOD, Club
from tests.support.market import refusal
from tests.support.stall import Sale
from tests.unit.model.billing.bundles import Bundle, started


def paid_for(periods):
    """The club, and the last change of each period's payment."""
    club, changes = Club(), []
    for period in range(periods):
        if period:
            club.tick()
        club.charge()
        changes.append(club.change)
    return club, changes


def test_a_chargeback_reverses_its_period_and_stops_billing():
    club = Club("captured")
    club.dispute("lost", 1000)
    (renewal,), (case,), sub = club.all(Renewal), club.draft.cases, club.sub

    assert (renewal.state, renewal.reversal_reason) == ("reversed", "charged_back")
    assert (sub.state, sub.end_reason, sub.cancel_at) == ("canceled", "reversed", NOW)
    assert (sub.reversed_periods, sub.paid_through_at, sub.is_signup) == (1, None, False)
    assert (case.kind, case.payment_id) == ("renewal_reversed", club.payment.id)
    assert renewal.case_id == sub.case_id == case.id

    club.look_up()
    assert club.events == []


def test_an_overturned_chargeback_pays_its_period_again_until_another_is_lost():
    club = Club("captured")
    club.dispute("lost", 1000)
    club.dispute("overturned", 1000)
    assert (club.all(Renewal)[0].reinstated_at, club.sub.paid_through_at) == (NOW, NOW + PERIOD)

    club.dispute("lost", 1000, number=2)
    assert (club.sub.paid_through_at, club.sub.reversed_periods) == (None, 1)


@pytest.mark.parametrize(("amount", "reason", "periods"), [(999, None, 3), (1000, "refunded", 2)])
def test_only_a_full_refund_reverses_a_period_and_billing_goes_on(amount, reason, periods):
    club, _ = paid_for(3)
    club.refund_at_provider(amount)

    assert (club.all(Renewal)[2].reversal_reason, club.cases) == (reason, [])
    assert (club.sub.state, club.sub.paid_through_at) == ("active", NOW + periods * PERIOD)


def test_an_open_dispute_holds_back_the_next_charge_until_it_is_decided():
    club = Club("captured")
    club.dispute("open", 1000)
    assert club.draft.audit[-1].reason == f"a dispute of {club.payment.id} is open"
    club.tick()
    assert club.periods == [("paid", 1), ("due", 0)]

    club.dispute("won", 1000)
    assert club.draft.audit[-1].reason == "its disputes are decided"
    club.tick()
    assert club.periods == [("paid", 1), ("due", 1)]


def test_a_partial_chargeback_is_one_case_and_billing_goes_on():
    club = Club("captured")
    club.dispute("lost", 400)
    club.dispute("lost", 100, number=2)

    assert (club.sub.state, club.periods) == ("active", [("paid", 1)])
    assert list(club.open_cases) == [club.sub.case_id] == [club.all(Renewal)[0].case_id]


@pytest.mark.parametrize("amount", [400, 1000])
def test_a_chargeback_after_the_end_needs_nobody(amount):
    club = Club("captured")
    club.cancel()
    club.rewrite(end_reason=None)
    club.dispute("lost", amount)

    assert club.cases == []


def test_a_chargeback_has_the_next_tick_cancel_the_charge_that_is_under_way():
    club, (first,) = paid_for(1)
    club.tick()
    club.change = first
    club.dispute("lost", 1000)
    assert club.sub.due_at == club.now

    club.tick()
    assert (club.payment.pending_action, club.sub.due_at) == ("cancel", None)


def test_a_chargeback_lets_the_collection_of_an_old_period_go_on():
    club, (first,) = paid_for(1)
    club.tick(2 * PERIOD)
    club.charge()
    club.do(subscriptions.collect, club.all(Renewal)[1].id)
    club.change = first
    club.dispute("lost", 1000)

    assert (club.sub.state, club.sub.due_at) == ("canceled", None)


@pytest.mark.parametrize(("after", "ends"), [(HOUR, HOUR), (PERIOD + HOUR, PERIOD)])
def test_a_chargeback_brings_a_cancel_forward_and_never_puts_it_off(after, ends):
    club = Club("captured")
    club.cancel(at_period_end=True)
    club.now += after
    club.dispute("lost", 1000)

    assert club.sub.cancel_at == NOW + ends


def test_an_old_subscription_catches_up_on_every_chargeback_with_one_case():
    club, changes = paid_for(2)
    club.tick()
    club.charge("declined")
    before = {key: each for key, each in club.stored.items() if key[0] is Record}
    for club.change in changes:
        club.dispute("lost", 1000)
    club.stored, club.open_cases = club.stored | before, {}
    club.rewrite(reviewed_at=None)
    club.tick(0)

    first, second, third = club.all(Renewal)
    assert (first.state, second.state, third.reversal_reason) == ("reversed", "reversed", None)
    assert (list(club.open_cases), second.case_id) == ([first.case_id], None)
    assert (club.sub.reversed_periods, club.sub.reviewed_at) == (2, club.now)


def test_an_old_subscription_is_not_decided_again_for_each_of_its_periods():
    def rounds(periods):
        club, _ = paid_for(periods)
        club.rewrite(reviewed_at=None)
        club.rounds = 0
        club.tick(0)
        return club.rounds

    assert rounds(3) == rounds(1)


def test_starting_a_subscription_versions_its_order_and_announces_the_period_as_paid():
    bundle = started()
    (active,) = (each.object for each in bundle.draft.events if each.type == "subscription.active")

    assert (active.paid_through_at, "order.updated" in bundle.events) == (NOW + PERIOD, True)


def test_a_checkout_looks_for_no_subscription():
    assert (Record, subscription_id_of("ord")) not in Bundle().draft.loaded


@pytest.mark.parametrize(
    ("wallet", "undo", "reason"),
    [
        (0, lambda sale: sale.cancel(), "order_canceled"),
        (2000, lambda sale: sale.cancel(), "order_canceled"),
        (0, lambda sale: sale.take_back(4), "order_returned"),
        (0, lambda sale: sale.refund_at_provider(2000), "refunded"),
        (400, lambda sale: sale.dispute("lost", 1600), "charged_back"),
    ],
)
def test_an_order_that_is_undone_ends_its_subscription_or_starts_none(wallet, undo, reason):
    bundle, unstarted = started(wallet), Bundle(wallet)
    undo(bundle)
    undo(unstarted)
    sub = bundle.sub

    assert (sub.state, sub.order_reversal_reason, sub.paid_through_at) == ("canceled", reason, None)
    assert (bundle.cases, sub.is_signup) == (["renewal_reversed"], False)
    assert refusal(unstarted.subscribe, order_id="ord") == "illegal_transition"


def test_an_order_that_was_never_checked_out_starts_no_subscription():
    bundle = Bundle()
    bundle.order("unpaid")

    assert refusal(bundle.subscribe, order_id="unpaid") == "illegal_transition"


@pytest.mark.parametrize(("returned", "reason"), [(399, None), (400, "refunded")])
def test_a_refund_of_the_card_leaves_an_order_paid_while_a_wallets_part_is_kept(returned, reason):
    sale = Sale(wallet=400)
    sale.refund_at_provider(1600)
    order = replace(sale["ord"], tenders=(Tender("wal", 400, returned), Tender(None, 1600)))

    assert sale.do(reversals.reversal_of_order, order) == reason


def test_a_dispute_of_the_order_holds_billing_and_a_partial_loss_is_a_case():
    bundle = started()
    bundle.dispute("open", 400)
    assert bundle.sub.disputed_payment_ids == (bundle.payment.id,)

    bundle.dispute("lost", 400)
    assert (bundle.sub.state, bundle.cases) == ("active", ["renewal_reversed"])


def test_a_refund_of_the_second_period_leaves_the_one_that_the_order_paid():
    bundle = started()
    bundle.tick()
    bundle.charge()
    bundle.refund_at_provider(1000)

    assert (bundle.all(Renewal)[0].state, bundle.sub.paid_through_at) == ("reversed", NOW + PERIOD)
    assert (Record, "ord") not in bundle.draft.records


def test_resolving_the_case_of_an_undone_order_changes_no_subscription():
    bundle = started()
    bundle.cancel()
    ended, ((case_id, kind),) = bundle.sub, bundle.open_cases.items()
    bundle.do(resolving.resolve, ended.id, kind, Resolution(case_id, "finance", "checked"))

    assert (bundle.sub, bundle.cases) == (ended, [])
