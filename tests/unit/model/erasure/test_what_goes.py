"""What each kind of record becomes when its customer is erased."""

from dataclasses import replace

import pytest

from payonce_model.billing.records import SubscriptionReference, reference_id_of
from payonce_model.core.calls import CaptureMode, MethodDetails, NextAction
from payonce_model.core.provenance import Install
from payonce_model.core.records import Record
from payonce_model.erasure import decide
from payonce_model.erasure.decide import Belonging, NotErasable, Progress
from payonce_model.erasure.records import Erasure, erasure_id
from payonce_model.erasure.rewriting import erased_payment, erased_record
from payonce_model.orders import wallets
from payonce_model.orders.records import Cancellation, Fulfilment
from payonce_model.payments import methods
from payonce_model.payments.decide import digest_of
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import PaymentParams
from tests.support.club import PLAN, Club
from tests.support.counter import Counter
from tests.support.market import Market
from tests.support.stall import Sale, Stall
from tests.support.story import PAID, Story

ERASURE = Erasure(id="era_1", customer_id="cus", last_position=10)
TOMBSTONE = ERASURE.tombstone
NOTES = (("name", "A Customer"),)


def erased(market, record):
    return market.do(erased_record, record, TOMBSTONE)


def rewrite(market, *records, position=10):
    batch = [Belonging(each.noun, each.id, position) for each in records]
    return market.do(decide.rewrite, ERASURE, batch)


@pytest.fixture
def shop():
    shop = Counter()
    shop.know()
    return shop


def test_a_payment_keeps_its_money_and_its_ties_and_nothing_that_its_merchant_wrote():
    ties = {"capture": CaptureMode.MANUAL, "off_session": True, "link_id": "plink_1"}
    ties["saved_method_id"] = "mth_1"
    written = {"description": "Tea", "metadata": NOTES, "payment_method": "pm", "return_url": "u"}
    market, payment = Market(), Story(PAID, reference="r", **ties, **written).payment
    payment = replace(payment, next_action=NextAction("redirect_to_url", "https://bank.example"))

    after = market.do(erased_payment, payment, TOMBSTONE)

    assert after.params == PaymentParams(1000, "USD", TOMBSTONE, market.do(digest_of, "r"), **ties)
    assert after.next_action is None


def test_a_renewals_payment_keeps_the_reference_that_it_holds():
    club = Club("captured")
    club.stored[decide.ReferenceHolder, "payonce:sub:1"] = decide.ReferenceHolder(club.payment.id)
    params = club.do(erased_payment, club.payment, TOMBSTONE).params

    assert (params.reference, params.owner_id) == ("payonce:sub:1", club.sub.renewal_id(1))


def test_an_order_loses_the_metadata_of_every_version():
    sale = Sale()
    order = replace(sale["ord"], metadata=NOTES, earlier_metadata=((1, NOTES),))

    assert erased(sale, order) == replace(sale["ord"], customer_id=TOMBSTONE)


@pytest.mark.parametrize(("kind", "text"), [(Fulfilment, "tracking"), (Cancellation, "reason")])
def test_an_orders_own_records_lose_their_text(kind, text):
    bare = kind(id="id", parent_id="ord")

    assert erased(Market(), replace(bare, **{text: "A Customer"})) == bare


def test_a_subscription_loses_every_method_that_it_had_and_all_that_its_merchant_wrote():
    club = Club(trial_days=7, reference="pro", metadata=NOTES)
    assert club.sub.metadata == NOTES
    club.replace_method()
    club.rewrite(next_plan=PLAN, barred_methods=("pm",))
    after, digest = erased(club, club.sub), club.do(digest_of, "pro")

    assert (after.payment_method, after.as_of(1).payment_method) == (None, None)
    assert (after.provider_customer_id, after.barred_methods, after.metadata) == (None, (), ())
    assert after.plan == after.next_plan == replace(PLAN, description=None)
    assert (after.customer_id, after.reference) == (TOMBSTONE, digest)
    assert club[reference_id_of("pro")].reference == digest


def test_a_reference_that_has_passed_to_another_subscription_stays_with_that_one():
    club = Club(trial_days=7, reference="pro")
    erased(club, replace(club.sub, id="earlier"))

    assert [each.reference for each in club.all(SubscriptionReference)] == ["pro"]


def test_an_erased_subscriptions_reference_can_be_taken_again():
    club = Club(trial_days=7, reference="pro")
    rewrite(club, club.cancel())
    club.stored[Record, "earlier"] = club.stored.pop((Record, "sub"))
    held = club[reference_id_of("pro")]
    club.stored[Record, held.id] = replace(held, subscription_id="earlier")
    club.subscribe(reference="pro")

    assert club[held.id].reference == "pro"


@pytest.mark.parametrize(("status", "state"), [(None, "expired"), ("captured", "completed")])
def test_a_link_loses_what_its_merchant_wrote_and_an_open_one_expires(shop, status, state):
    link = shop.new_link(reference="r", description="Tea", metadata=NOTES, return_url="u")
    after = erased(shop, shop.submit(status) if status else link)

    assert (after.state, after.reference) == (state, shop.do(digest_of, "r"))
    assert (after.description, after.metadata, after.return_url) == (None, (), None)


def test_a_saved_method_keeps_its_token_only_until_the_provider_has_detached_it(shop):
    shop.do(methods.begin_setup, "mth_1", "cus", "token", None)
    rewrite(shop, shop.hear_setup("mth_1", "succeeded"))
    method = shop["mth_1"]
    assert (method.state, method.details, method.setup_id) == (
        "removing",
        MethodDetails("card"),
        None,
    )
    assert (method.token, method.provider_customer_id) == ("pm_saved", "theirs_cus")

    rewrite(shop, shop.do(methods.note_detached, "mth_1"))
    assert (shop["mth_1"].token, shop["mth_1"].provider_customer_id) == ("erased", "erased")


def test_a_method_that_is_being_saved_fails_and_the_providers_customer_is_forgotten(shop):
    method = erased(shop, shop.do(methods.begin_setup, "mth_1", "cus", "token", None))

    assert (method.state, method.token) == ("failed", "erased")
    assert erased(shop, shop.know()).provider_customer_id == "erased"


def test_beginning_rewrites_the_first_batch_and_says_so_in_each_trail():
    sale = Sale()
    sale.do(decide.begin, ERASURE, [Belonging("order", "ord", 10)])

    assert sale["ord"].customer_id == TOMBSTONE
    assert [each.subject_id for each in sale.draft.audit] == ["era_1", "ord"]


def test_a_refusal_lists_each_obstacle():
    stall = Stall()
    stall.wallet(1, customer_id="cus")
    with pytest.raises(NotErasable) as refused:
        stall.do(decide.begin, ERASURE, [Belonging("wallet", "wal", 1)])

    assert refused.value.code == "customer_not_erasable"
    assert [(each.id, each.reason) for each in refused.value.obstacles] == [
        ("wal", "wallet_has_balance")
    ]


def test_a_later_method_is_theirs_once_the_payment_that_saved_it_is_erased(shop):
    shop.new_link(save_method=True)
    shop.submit("captured")
    (method,) = shop.all(SavedMethod)
    assert rewrite(shop, method, position=11) == Progress(False, ())

    rewrite(shop, shop.latest)
    assert rewrite(shop, method, position=11) == Progress(True, ())


def test_a_later_method_is_theirs_once_the_link_that_it_was_given_at_is_erased(shop):
    shop.new_link(amount=None, currency=None)
    method = shop.hear_setup(shop.submit().open_attempt_id, "succeeded")
    rewrite(shop, shop.link)

    assert rewrite(shop, method, position=11).has_changed


def test_a_later_record_that_comes_from_nothing_of_theirs_is_a_new_customers():
    stall = Stall()

    assert rewrite(stall, stall.order(), position=11) == Progress(False, ())


def test_an_entrys_reference_becomes_a_digest_once_its_wallet_is_erased():
    stall = Stall()
    stall.wallet(1, customer_id="cus")
    entry = stall.do(wallets.enter, "wal", "went", wallets.EntryType.SPEND, 1, "r")
    assert not rewrite(stall, entry).has_changed

    rewrite(stall, stall["wal"], entry)
    assert stall[entry.id] == replace(entry, reference=stall.do(digest_of, "r"))


def test_a_batch_is_not_decided_again_for_each_of_its_records():
    def rounds(count):
        shop, records = Counter(), []
        for name in map(str, range(count)):
            shop.new_link(seed=name, reference=name)
            shop.submit("captured")
            club = Club(trial_days=7, reference=name)
            ended = replace(club.cancel(), id=f"sub_{name}")
            shop.stored[Record, ended.id] = ended
            records += [shop.latest, ended, shop.wallet(0, f"wal_{name}", customer_id="cus")]
        shop.rounds = 0
        rewrite(shop, *records, position=11)
        later = shop.rounds
        rewrite(shop, *records)
        return later, shop.rounds

    assert rounds(3) == rounds(1)


@pytest.mark.parametrize(("whose", "is_left"), [("cus", True), (TOMBSTONE, False), (None, False)])
def test_records_are_left_while_an_erasure_names_its_customer(whose, is_left):
    assert replace(ERASURE, customer_id=whose).has_records_left == is_left


def test_each_erasure_of_an_id_has_its_own_tombstone():
    named = [("cus", 1), ("cus", 2), ("other", 1), ("cus", 1)]

    assert len({erasure_id(Install(), *each) for each in named}) == 3
