"""What becomes of each object in the provider's listings."""

from dataclasses import replace

import pytest

from payonce_model.billing.records import Renewal, reference_id_of
from payonce_model.core import recovery
from payonce_model.core.calls import CaptureMode, ListedCharge, LookUp, Unrecognized
from payonce_model.core.provenance import Cause, Provenance
from payonce_model.core.recovery import RebuiltKey
from payonce_model.core.refusals import PassingRefusal
from payonce_model.core.time import HOUR
from payonce_model.orders.records import Approval
from payonce_model.payments import rebuilding
from payonce_model.payments.decide import ChargeOwner, ReferenceHolder
from payonce_model.payments.inputs import Cancel, Capture
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.recovery import catching_up
from payonce_model.recovery.catching_up import Finding, InTheWay
from tests.support.changes import NOW, POLICY
from tests.support.club import PERIOD, Club, calendar
from tests.support.counter import Counter
from tests.support.market import Market
from tests.support.stall import MUG, Stall, units
from tests.support.story import PAID, TWO_STEP, Story, charge, dispute, refund, refunding
from tests.support.two_accounts import BY_ID, HELD, OUTAGE

EARLIER = NOW - HOUR
OURS = Provenance("", "", Cause("key", "body"), customer="c0ffee")
CAPTURE = Provenance("", "", Cause("capture", "body"))
STRANGERS = Provenance("another", "")


def listed(seen=PAID, provenance=OURS, **fields):
    return ListedCharge(seen, EARLIER, provenance=provenance, **fields)


def referenced(seen=PAID, reference="r-1", shown="r-1"):
    digest = POLICY.install.digest("reference", reference)
    return listed(seen, replace(OURS, reference=digest), reference=shown)


def holding(story):
    market = Market()
    market.policy, market.stored[Payment, "pay_1"] = story.policy, story.payment
    return market


def look_at(market, item):
    return market.do(catching_up.look_at, item, EARLIER)


def rebuild(market, item, customer_id=None, may_wait=True):
    market.do(catching_up.rebuild, item, customer_id, calendar, may_wait=may_wait)
    return market.stored[Payment, item.seen.payment_id]


def keys(market):
    return {each.id: each.object_id for each in market.all(RebuiltKey)}


def as_listed(market, status="captured"):
    """The charge that its latest call would make."""
    request = market.change.call.request
    seen = charge(status, payment_id=request.payment_id, amount=request.amount)
    provenance = replace(request.provenance, cause=OURS.cause)
    return listed(seen, provenance, reference=request.reference, payment_method="pm_listed")


@pytest.mark.parametrize(
    ("item", "finding", "cases"),
    [
        (listed(), Finding.LOST, ["database_restored"]),
        (listed(provenance=replace(OURS, site_id="staging")), Finding.FOREIGN, ["copy_at_work"]),
        (listed(provenance=STRANGERS), Finding.FOREIGN, []),
        (listed(provenance=None), Finding.FOREIGN, ["unclaimed_charges"]),
        (listed(charge("declined"), None), Finding.FOREIGN, []),
        (listed(replace(PAID, payment_id=None), None), Finding.FOREIGN, []),
        (refund("succeeded"), Finding.FOREIGN, []),
    ],
)
def test_what_the_database_lacks_is_lost_only_if_it_is_ours(item, finding, cases):
    market = Market()

    assert (look_at(market, item), market.cases) == (finding, cases)


@pytest.mark.parametrize(
    ("story", "item", "finding"),
    [
        (Story(), listed(), Finding.NEWS),
        (Story(charge("pending")), listed(charge("pending")), Finding.KNOWN),
        (Story(PAID), listed(), Finding.KNOWN),
        (Story(PAID), listed(replace(PAID, charge_id="pi_2")), Finding.NEWS),
        (Story(charge("pending")), listed(charge("declined", charge_id="pi_2")), Finding.KNOWN),
        (Story(charge("declined")), listed(), Finding.NEWS),
        (Story(charge("declined"), policy=BY_ID), listed(charge("declined")), Finding.KNOWN),
        (refunding("succeeded", amount=1000), listed(charge("refunded")), Finding.KNOWN),
        (refunding("succeeded"), refund("succeeded"), Finding.KNOWN),
        (refunding("succeeded"), refund("succeeded", number=2), Finding.NEWS),
        (refunding("succeeded"), refund("returned"), Finding.NEWS),
        (refunding("succeeded", "returned"), refund("failed"), Finding.KNOWN),
        (Story(PAID), dispute("open"), Finding.NEWS),
    ],
)
def test_only_news_changes_a_payment_that_we_hold(story, item, finding):
    market = holding(story)

    assert look_at(market, item) is finding
    assert (market.stored[Payment, "pay_1"] != story.payment) == (finding is Finding.NEWS)
    assert not market.do(recovery.is_holding)


def test_a_stray_charge_and_a_dispute_are_news_once():
    story, stray = Story(PAID), replace(PAID, charge_id="pi_2")
    story.look_up(PAID, dispute("open"))
    story.notify(stray, PAID, stray, dispute("open"))
    market, another = holding(story), dispute("open", provider_dispute_id="dp_2")

    assert {look_at(market, each) for each in (listed(stray), dispute("open"))} == {Finding.KNOWN}
    assert look_at(market, another) is Finding.NEWS
    assert isinstance(market.change.call, LookUp)


@pytest.mark.parametrize(
    ("seen", "captured_by", "is_lost"),
    [(PAID, CAPTURE, True), (PAID, STRANGERS, False), (charge("authorized"), CAPTURE, False)],
)
def test_a_capture_that_we_never_asked_for_was_lost(seen, captured_by, is_lost):
    market = holding(Story(charge("authorized"), capture=CaptureMode.MANUAL))

    look_at(market, listed(seen, captured_by=captured_by))

    assert market.do(recovery.is_holding) == is_lost
    assert keys(market) == ({"capture": "pay_1"} if is_lost else {})


def test_a_capture_that_we_did_ask_for_is_no_sign_of_a_restore():
    story = Story(HELD, capture=CaptureMode.MANUAL)
    story.take(Capture())
    market = holding(story)

    findings = [look_at(market, listed(captured_by=CAPTURE)) for _ in range(2)]

    assert (findings, market.cases, keys(market)) == ([Finding.NEWS, Finding.KNOWN], [], {})


def never_arrived():
    story = Story()
    story.meet(OUTAGE)
    return story


def with_a_stray():
    story = never_arrived()
    story.notify(PAID, PAID)
    return story


@pytest.mark.parametrize(
    ("story", "item", "is_lost"),
    [
        (Story(policy=TWO_STEP), listed(), True),
        (Story(policy=TWO_STEP), listed(charge("pending")), True),
        (Story(policy=TWO_STEP), listed(charge("created")), False),
        (Story(policy=TWO_STEP), listed(charge("canceled")), False),
        (Story(policy=TWO_STEP), listed(provenance=STRANGERS), False),
        (Story(charge("created"), policy=TWO_STEP), listed(), False),
        (never_arrived(), listed(), True),
        (never_arrived(), listed(charge("declined")), False),
        (with_a_stray(), listed(), False),
    ],
)
def test_a_charge_that_we_cannot_have_asked_to_pay_shows_a_restore(story, item, is_lost):
    market = holding(story)

    look_at(market, item)

    assert market.do(recovery.is_holding) == is_lost


def test_a_status_that_we_do_not_know_is_news_once():
    market, frozen = holding(Story(PAID)), Unrecognized("pay_1", "pi_1", "re_1", "it is frozen")

    assert [look_at(market, frozen) for _ in range(2)] == [Finding.NEWS, Finding.KNOWN]
    assert market.cases == ["unknown_status"]


@pytest.mark.parametrize(
    ("first", "policy", "is_canceled", "finding"),
    [
        (charge("pending"), BY_ID, True, Finding.NEWS),  # the hold was only feared until now
        (HELD, BY_ID, True, Finding.KNOWN),
        (PAID, BY_ID, False, Finding.KNOWN),
        (charge("declined"), POLICY, False, Finding.KNOWN),
    ],
)
def test_a_finished_payments_own_hold_is_news_only_if_it_has_yet_to_be_released(
    first, policy, is_canceled, finding
):
    story = Story(first, policy=policy, capture=CaptureMode.MANUAL)
    if is_canceled:
        story.take(Cancel())

    assert look_at(holding(story), listed(HELD)) is finding


def test_a_payment_is_rebuilt_once_with_its_keys_and_its_date():
    market, item = Market(), replace(referenced(), captured_by=CAPTURE, description="Tea")

    payment = rebuild(market, item, "cus_1")

    assert (payment.state, payment.created_at, payment.origin) == ("succeeded", EARLIER, None)
    assert payment.params == PaymentParams(1000, "USD", "cus_1", "r-1", "Tea")
    assert (market.events[0], market.events[-1]) == ("payment.created", "payment.succeeded")
    assert keys(market) == {"key": "pay_1", "capture": "pay_1"}
    first = market.draft.audit[0]
    assert (first.type, first.to_state) == ("created", "created")
    assert "was lost in a restore" in first.reason
    assert (rebuild(market, item), market.events) == (payment, [])


def test_what_the_provider_does_not_show_is_kept_as_a_digest_until_the_request_comes_again():
    market, item = Market(), referenced(shown="edited")
    params = rebuild(market, item).params
    assert params.customer_id == "payonce:digest:c0ffee"
    assert params.reference == f"payonce:digest:{item.provenance.reference}"

    again = PaymentParams(1000, "USD", "cus_1", "r-1", "Tea", (("a", "b"),))
    market.do(rebuilding.restore_details, "pay_1", again)
    assert market.payment.params == replace(again, reference=params.reference)
    assert market.events == ["payment.updated"]
    assert [entry.type for entry in market.draft.audit] == ["updated"]
    market.do(rebuilding.restore_details, "pay_1", again)
    assert market.events == []


def test_a_request_that_comes_again_gives_an_erased_payment_no_details():
    market = Market()
    erased = rebuild(market, listed(), "payonce:erased:1")

    market.do(rebuilding.restore_details, "pay_1", PaymentParams(1000, "USD", "cus_1"))

    assert market.payment == erased


def test_a_charge_that_was_made_and_never_tried_is_canceled():
    market = Market()

    rebuild(market, listed(charge("created")))

    assert (market.payment.charge_status, market.change.call.request.kind) == ("created", "cancel")


def test_a_charge_that_is_with_the_bank_is_left_to_finish():
    payment = rebuild(Market(), listed(charge("pending")))

    assert (payment.state, payment.pending_action) == ("processing", None)


def test_a_manual_hold_is_rebuilt_as_it_was_asked_for_and_awaits_its_capture():
    market, asked = Market(), {"capture": CaptureMode.MANUAL, "provider_customer_id": "theirs"}

    payment = rebuild(market, listed(HELD, captured_by=CAPTURE, saves_method=True, **asked), "cus")

    assert payment.params == PaymentParams(1000, "USD", "cus", save_method=True, **asked)
    assert (payment.state, keys(market)) == ("authorized", {"key": "pay_1"})


def test_a_listed_charge_that_contradicts_its_payment_is_looked_up_before_it_is_a_case():
    market = holding(Story(PAID))

    look_at(market, listed(replace(PAID, charge_id="pi_2")))

    assert (market.cases, market.change.call.charge_ids) == ([], ("pi_1", "pi_2"))


def test_a_reference_that_has_been_paid_again_is_a_case_at_once():
    market = holding(Story(PAID, reference="r-1"))
    market.stored[ReferenceHolder, "r-1"] = ReferenceHolder("pay_1")

    rebuild(market, referenced(replace(PAID, payment_id="pay_2")))

    assert market.cases == ["reference_taken"]


def test_a_reference_that_another_payment_holds_is_waited_for_and_then_a_case():
    market = holding(Story(reference="r-1"))
    market.stored[ReferenceHolder, "r-1"] = ReferenceHolder("pay_1")
    declined = referenced(charge("declined", payment_id="pay_2"))
    assert (rebuild(market, declined).params.reference, market.cases) == ("r-1", [])
    item = referenced(replace(PAID, payment_id="pay_3"))

    with pytest.raises(InTheWay) as raised:
        rebuild(market, item)

    assert raised.value.payment_id == "pay_1"
    assert rebuild(market, item, may_wait=False).params.reference is None
    assert market.cases == ["reference_taken"]


def lost_checkout(status="captured"):
    """The backup has the order and the wallet, and neither the approval nor the checkout."""
    stall = Stall()
    stall.wallet(300)
    stall.order()
    backup = {key: each for key, each in stall.stored.items() if not isinstance(each, Approval)}
    stall.checkout("wal")
    item, stall.stored = as_listed(stall, status), backup
    return stall, item


@pytest.mark.parametrize("own_terms", [(), ("fallbacks=second", "link=lost")])
def test_a_lost_checkout_pays_its_order_and_takes_its_stock_and_wallet_share(own_terms):
    stall, item = lost_checkout()
    terms = item.provenance.terms + own_terms
    item = replace(item, provenance=replace(item.provenance, terms=terms))

    payment = rebuild(stall, item)

    assert (stall["ord"].state, stall[stall.approval_id].parent_id) == ("paid", "ord")
    assert (payment.params.owner_id, payment.params.customer_id) == ("ord", "cus")
    assert payment.params.metadata == (("order_id", "ord"),)
    assert (stall.balance("wal")[0], stall.balance(MUG)[0]) == (0, 8)
    assert (keys(stall), stall.cases) == ({"key": payment.id}, [])


def test_a_lost_checkout_that_was_declined_changes_no_order():
    stall, item = lost_checkout("declined")
    before = stall["ord"]

    payment = rebuild(stall, item)

    assert (stall["ord"], stall.cases, keys(stall)) == (before, [], {"key": payment.id})
    assert (stall.balance("wal"), stall.balance(MUG)) == ((300, 0, 0), (10, 0, 0))


@pytest.mark.parametrize("change", ["edited", "wallet_spent", "wallet_lost", "order_lost"])
def test_a_payment_that_its_order_cannot_take_stands_alone_and_bars_another(change):
    stall, item = lost_checkout()
    if change == "edited":
        stall.edit(units(mug=3))
    elif change == "wallet_spent":
        stall.order("other", song=1)
        stall.checkout("wal", order_id="other")
    else:
        gone = "wal" if change == "wallet_lost" else "ord"
        stall.stored = {key: each for key, each in stall.stored.items() if key[1] != gone}

    payment = rebuild(stall, item)

    assert (payment.state, payment.params.owner_id) == ("succeeded", None)
    assert (stall.cases, keys(stall), stall.balance(MUG)[0]) == (["owner_lost"], {"key": None}, 10)

    def pay_again(draft, claim):
        draft.first_version = recovery.RESTORED_VERSION
        recovery.require_not_paid_before(draft, claim)

    with pytest.raises(PassingRefusal) as raised:
        stall.do(pay_again, "ord")
    assert (raised.value.code, raised.value.about) == (
        "lost_in_restore",
        {"payment_id": payment.id},
    )
    stall.do(pay_again, "another")
    stall.do(lambda draft: draft.close_case(*stall.open_cases, "refunded"))
    stall.do(pay_again, "ord")


def lost_renewal(status="captured"):
    club = Club("captured")
    backup = dict(club.stored)
    club.tick()
    item, club.stored = as_listed(club, status), backup
    return club, item


def test_a_lost_renewal_begins_its_period_and_pays_it():
    club, item = lost_renewal()

    payment, renewal = rebuild(club, item), club.all(Renewal)[-1]

    assert (club.periods, club.sub.paid_through_at) == ([("paid", 1)] * 2, NOW + 2 * PERIOD)
    assert (renewal.payment_id, payment.created_at) == (payment.id, renewal.starts_at)
    assert (payment.params.owner_id, payment.params.off_session) == (renewal.id, True)
    assert dict(payment.params.metadata) == {"subscription_id": "sub", "prompt": "schedule"}
    assert (club.sub.payment_method, club.cases) == ("pm_listed", [])


def test_a_lost_renewal_that_was_declined_is_counted_and_still_due():
    club, item = lost_renewal("declined")

    rebuild(club, item)

    assert club.periods == [("paid", 1), ("due", 1)]


@pytest.mark.parametrize(
    ("status", "is_owned", "cases"), [("captured", False, ["owner_lost"]), ("declined", True, [])]
)
def test_a_lost_renewal_does_not_pay_a_period_that_has_been_paid_since(status, is_owned, cases):
    club, item = lost_renewal(status)
    club.tick(), club.charge()
    paid_by = club.payment.id

    payment = rebuild(club, replace(item, seen=replace(item.seen, payment_id="pay_lost")))

    assert (bool(payment.params.owner_id), club.cases) == (is_owned, cases)
    assert club.all(Renewal)[-1].payment_id == paid_by


def test_a_lost_renewal_of_a_subscription_that_has_ended_is_a_case():
    club, item = lost_renewal()
    club.now = NOW + HOUR
    club.cancel()

    payment = rebuild(club, item)

    assert (payment.params.owner_id, payment.params.reference) == (None, None)
    assert (club.periods, club.cases) == ([("paid", 1)], ["owner_lost"])


def test_a_lost_checkout_or_renewal_waits_for_the_payment_that_its_owner_has_open():
    (stall, checkout), (club, renewal) = lost_checkout(), lost_renewal()
    stall.approve(), stall.checkout(), club.tick()

    for market, item in ((stall, checkout), (club, renewal)):
        provenance = replace(item.provenance, reference=None)
        with pytest.raises(InTheWay) as raised:
            rebuild(market, listed(replace(item.seen, payment_id="pay_lost"), provenance))
        assert raised.value.payment_id == market.payment.id


@pytest.mark.parametrize(
    ("terms", "claim"),
    [
        (("sub", "1", "1", "signup", reference_id_of("r-1")), reference_id_of("r-1")),
        (("sub", "1", "1", "signup"), "parent"),
        (("apr", "contents", "wal_1=1", "wal_2=1", "wal_3=1"), "parent"),
        ((), "parent"),
    ],
)
def test_each_payment_for_a_lost_owner_has_a_case_and_the_first_bars_paying_again(terms, claim):
    market, provenance = Market(), replace(OURS, parent_id="parent", terms=terms)

    for payment_id in ("pay_1", "pay_2"):
        rebuild(market, listed(replace(PAID, payment_id=payment_id), provenance))

    assert list(market.open_cases) == [recovery.lost_owner_case_id(c) for c in (claim, "pay_2")]


def lost_at_a_link(**fields):
    shop = Counter()
    shop.new_link(**fields)
    backup = dict(shop.stored)
    shop.submit()
    item, shop.stored = as_listed(shop), backup
    return shop, item


def test_a_lost_payment_completes_its_link_and_has_the_links_details():
    shop, item = lost_at_a_link(description="Tea", metadata=(("a", "b"),))

    payment = rebuild(shop, item)

    params = payment.params
    assert (shop.link.state, shop.link.payment_id, shop.link.attempts) == (
        "completed",
        payment.id,
        1,
    )
    assert (params.link_id, params.customer_id) == (shop.link_id, "cus")
    assert (params.description, params.metadata) == ("Tea", (("a", "b"),))


def test_a_lost_checkout_at_a_link_has_its_orders_details():
    shop = Counter()
    shop.order()
    shop.new_link(order_id="ord", description="Tea")
    backup = dict(shop.stored)
    shop.submit()
    item, asked, shop.stored = as_listed(shop), shop.latest.params, backup

    params = rebuild(shop, item).params

    assert (shop["ord"].state, shop.link.state) == ("paid", "completed")
    assert (params.description, params.metadata) == (asked.description, asked.metadata)


def test_it_waits_for_the_payment_that_is_open_at_its_link():
    shop, item = lost_at_a_link()
    shop.submit()

    with pytest.raises(InTheWay) as raised:
        rebuild(shop, replace(item, seen=replace(item.seen, payment_id="pay_lost")))

    assert raised.value.payment_id == shop.latest.id


def test_a_strangers_charge_is_imported_once_with_its_refunds():
    market, seen = Market(), replace(PAID, payment_id=None)
    item = listed(seen, None, reference="r-1")
    history = (refund("succeeded", payment_id=None, refund_id=None),)

    assert market.do(catching_up.import_charge, item, history)

    payment = market.payment
    assert (payment.origin, payment.params.customer_id) == ("imported", "imported")
    assert (payment.amount_refunded, payment.params.reference) == (300, "r-1")
    assert sorted(market.events) == ["payment.imported", "refund.imported"]
    assert "was imported" in market.draft.audit[0].reason
    market.stored[ChargeOwner, "pi_1"] = ChargeOwner(payment.id)
    assert market.do(catching_up.import_charge, item, history) is False


@pytest.mark.parametrize("item", [listed(), listed(charge("authorized"), None)])
def test_neither_our_own_charge_nor_an_open_one_is_imported(item):
    assert not Market().do(catching_up.import_charge, item, ())


def test_another_payonces_charge_keeps_its_id_and_takes_no_reference_that_is_held():
    market = Market()
    market.stored[ReferenceHolder, "r-1"] = ReferenceHolder("pay_0")
    item = listed(provenance=STRANGERS, reference="r-1", provider_customer_id="cus_there")

    market.do(catching_up.import_charge, item, ())

    params = market.payment.params
    assert (market.payment.id, params.reference, params.customer_id) == ("pay_1", None, "cus_there")


@pytest.mark.parametrize("payment_id", ["pay_1", "pay_theirs"])
def test_a_charge_that_we_hold_is_not_imported_whichever_payment_it_names(payment_id):
    market, item = holding(Story(PAID)), listed(replace(PAID, payment_id=payment_id), STRANGERS)
    market.stored[ChargeOwner, "pi_1"] = ChargeOwner("pay_1")

    assert market.do(catching_up.is_importable, item) == (payment_id != "pay_1")
    assert not market.do(catching_up.import_charge, item, ())


def test_an_imported_history_that_cannot_be_true_is_a_case_at_once():
    market = Market()

    market.do(catching_up.import_charge, listed(provenance=STRANGERS), (refund("succeeded", 1001),))

    assert (market.cases, market.payment.amount_refunded) == (["contradiction"], 0)
