"""What waits during the hold, and which order takes a checkout that a restore lost."""

import pytest

from payonce_model.core import recovery
from payonce_model.core.cases import Case, CaseKind
from payonce_model.core.draft import Work
from payonce_model.orders import rebuilding, wallets
from payonce_model.orders.records import Approval, Order, Tender
from payonce_model.orders.wallets import EntryType
from tests.support.changes import NOW, POLICY
from tests.support.counter import Counter
from tests.support.market import refusal
from tests.support.stall import Stall


def test_during_the_hold_a_card_pays_and_nothing_is_spent_from_a_wallet():
    stall = Stall()
    stall.wallet(500)
    stall.order()
    stall.do(recovery.hold, POLICY.install, NOW)

    assert refusal(stall.checkout, "wal") == "recovery_hold"
    assert (
        refusal(stall.do, wallets.enter, "wal", "went", EntryType.SPEND, 1, None) == "recovery_hold"
    )
    assert stall.checkout().card.is_open


def test_a_wallet_does_not_expire_while_the_clock_is_in_doubt():
    shop = Counter()
    shop.wallet(500, expires_at=NOW + 1)
    shop.now, shop.paused = NOW + 1, frozenset({Work.DEADLINES})

    assert shop.do(wallets.read, "wal").state == "active"


def test_an_order_whose_lost_payment_stands_alone_is_not_paid_again():
    shop, case_id = Counter(), recovery.lost_owner_case_id("ord")
    shop.order()
    shop.first_version = recovery.RESTORED_VERSION
    shop.stored[Case, case_id] = Case(case_id, CaseKind.OWNER_LOST, "ord", "", "pay_lost")

    assert refusal(shop.checkout) == "lost_in_restore"


def lost_checkout():
    """The backup has the order and its approval."""
    stall = Stall()
    stall.order()
    backup = dict(stall.stored)
    stall.checkout()
    stall.stored = backup
    return stall, stall.change.call.request.provenance.terms


def hold_again(stall, terms):
    return stall.do(
        lambda draft: rebuilding.hold_again(draft, draft.read(Order, "ord"), terms, 1000)
    )


@pytest.mark.parametrize("is_approval_lost", [True, False])
def test_a_lost_checkout_uses_its_approval_which_is_made_again_if_it_was_lost(is_approval_lost):
    stall, terms = lost_checkout()
    if is_approval_lost:
        del stall.stored[Approval.family(), stall.approval_id]

    assert hold_again(stall, terms).tenders == (Tender(None, 1000),)
    assert stall.events == ["approval.created"] * is_approval_lost + ["approval.used"]
    assert stall[stall.approval_id].customer_id == "cus"


def test_a_charge_that_does_not_say_what_was_bought_is_given_to_no_order():
    stall, terms = lost_checkout()

    assert refusal(hold_again, stall, terms[:1]) == "approval_mismatch"


@pytest.mark.parametrize("status", ["captured", "pending", "declined"])
def test_an_order_takes_a_lost_checkout_only_if_a_later_one_has_failed(status):
    stall, terms = lost_checkout()
    stall.approve()
    stall.checkout()
    stall.charge(status)

    if status == "declined":
        assert hold_again(stall, terms).is_holding
    else:
        assert refusal(hold_again, stall, terms) == "illegal_transition"
