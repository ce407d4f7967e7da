"""Making a link, paying at it, and ending it."""

from dataclasses import replace

import pytest

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Renewal, Subscription
from payonce_model.collecting import links, owners
from payonce_model.collecting.records import PaymentLink, address_of, link_id_at
from payonce_model.core.calls import CaptureMode, LookUp, RetryAdvice
from payonce_model.core.draft import Work
from payonce_model.core.policy import RiskRules
from payonce_model.core.provenance import Install
from payonce_model.core.records import Record
from payonce_model.core.time import DAY, HOUR, MINUTE
from payonce_model.lifecycles.order import CANCELED
from payonce_model.orders.records import Adjustment, AdjustmentKind
from payonce_model.payments.decide import create_payment
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import Payment, PaymentParams
from tests.support.changes import NOW
from tests.support.club import PLAN, calendar
from tests.support.counter import BACK, Counter
from tests.support.market import refusal
from tests.support.story import TWO_STEP


@pytest.fixture
def shop():
    shop = Counter()
    shop.know()
    return shop


def state_of(link):
    return link.state, link.expiry_reason, link.due_at


def subscribed(shop, reason="authentication_required", **fields):
    """Its first renewal has been declined."""
    command = subscriptions.Subscribe("sub", "cus", PLAN, "pm", "theirs", anchor_at=NOW + HOUR)
    shop.do(subscriptions.create, command, calendar)
    shop.now += HOUR
    shop.do(lambda draft: renewing.tick(draft, draft.read(Subscription, "sub"), calendar))
    shop.hear("declined", failure_reason=reason, **fields)
    return shop.all(Renewal)[0]


def ordered(shop, **fields):
    shop.promote(rate_off=1000)
    shop.stored[Record, "ord"] = replace(shop.order(code="SALE"), **fields)
    return shop["ord"]


def test_an_address_has_128_bits_from_the_installs_secret_and_gives_the_id(shop):
    address = address_of(Install(), "seed")

    assert (len(address), shop.new_link().id) == (32, link_id_at(address))
    assert address[:16] != address[16:]
    assert address not in (address_of(Install(secret=b"other"), "seed"), address_of(Install(), "x"))


@pytest.mark.parametrize(
    ("ahead", "is_allowed"), [(0, False), (1, True), (90 * DAY, True), (90 * DAY + 1, False)]
)
def test_a_link_lasts_up_to_90_days(shop, ahead, is_allowed):
    if is_allowed:
        assert shop.new_link(expires_at=NOW + ahead).due_at == NOW + ahead
    else:
        assert refusal(shop.new_link, expires_at=NOW + ahead) == "Invalid"


def test_a_link_is_within_the_merchants_limit(shop):
    assert refusal(shop.new_link, amount=10_000_01) == "Invalid"
    assert shop.new_link(amount=10_000_00).state == "open"
    assert shop.new_link(seed="yen", amount=10**9, currency="JPY").state == "open"


def test_an_attempt_is_the_links_payment_and_names_the_link_to_the_provider(shop):
    details = {"reference": "r", "description": "d", "metadata": (("a", "b"),)}
    link = shop.new_link(**details, capture=CaptureMode.MANUAL)
    assert (link.save_method, link.expires_at) == (False, NOW + DAY)

    link = shop.submit()

    given = {"payment_method": "token", "return_url": BACK, "capture": "manual", "link_id": link.id}
    assert shop.latest.params == PaymentParams(1000, "USD", "cus", **details, **given)
    assert shop.call.request.provenance.terms == (f"link={link.id}",)
    assert (link.open_attempt_id, link.payment_id) == (shop.latest.id, shop.latest.id)
    assert (link.attempts, link.attempted_at, link.due_at) == (1, NOW, None)
    shop.hear("authorized")
    assert (*state_of(shop.link), shop.link.open_attempt_id) == ("completed", None, None, None)


@pytest.mark.parametrize(
    ("status", "number"), [("pending", 2), ("captured", 2), ("declined", 1), ("declined", 3)]
)
def test_only_the_next_form_of_an_idle_link_starts_a_payment(shop, status, number):
    shop.new_link()
    before = shop.submit(status)

    assert (shop.submit(number=number), len(shop.all(Payment))) == (before, 1)


def test_a_decline_is_kept_until_the_next_attempt(shop):
    shop.new_link()
    shop.submit()
    shop.hear("declined", failure_reason="stolen_card")

    assert (shop.link.failure_reason, shop.link.due_at) == ("stolen_card", NOW + DAY)
    assert "payment_link.attempt_failed" in shop.events
    assert shop.submit().failure_reason is None


def test_attempts_slow_down_and_then_end(shop):
    shop.new_link()
    for _ in range(5):
        shop.submit("declined")
    shop.now += MINUTE - 1
    assert shop.submit().attempts == 5
    shop.now += 1

    # The velocity rule fails each of these at once.
    for attempts in range(6, 11):
        assert shop.link.state == "open"
        assert shop.submit().attempts == attempts
        shop.now += MINUTE

    assert state_of(shop.link) == ("expired", "too_many_attempts", None)


def test_a_link_expires_at_its_time_unless_the_clock_is_in_doubt(shop):
    link = shop.new_link()
    shop.now += DAY - 1
    assert shop.do(links.read, link.id).state == "open"
    shop.now, shop.paused = NOW + DAY, frozenset({Work.DEADLINES})
    assert shop.submit() == link

    shop.paused = frozenset()

    assert state_of(shop.do(links.read, link.id)) == ("expired", "timed_out", None)


@pytest.mark.parametrize(
    ("status", "ending"),
    [("canceled", ("expired", "requested")), ("captured", ("completed", None))],
)
def test_a_requested_expiry_waits_for_the_open_attempt(shop, status, ending):
    link = shop.new_link()
    shop.submit("requires_action")
    asked = shop.do(links.expire, link.id)
    cancel = shop.call
    assert (asked.state, cancel.request.kind) == ("open", "cancel")
    assert shop.do(links.expire, link.id) == asked

    shop.call = cancel
    shop.hear(status)

    assert state_of(shop.link) == (*ending, None)


def test_expiring_is_repeatable_and_never_undoes_a_payment(shop):
    idle = shop.do(links.expire, shop.new_link().id)
    assert (idle.state, shop.do(links.expire, idle.id)) == ("expired", idle)

    shop.new_link(seed="paid")
    assert refusal(shop.do, links.expire, shop.submit("captured").id) == "illegal_transition"


@pytest.mark.parametrize(
    ("status", "number", "stop"),
    [("requires_action", 1, "why"), ("requires_action", 2, None), ("pending", 1, None)],
)
def test_a_customer_abandons_only_the_challenge_that_they_saw(shop, status, number, stop):
    link = shop.new_link()
    assert shop.do(links.abandon, link.id, 0, "why") == link
    shop.submit(status)

    shop.do(links.abandon, link.id, number, "why")

    assert (shop.latest.stop and shop.latest.stop.reason) == stop


def test_each_attempt_has_ten_checks(shop):
    link = shop.new_link()
    for _ in "12":
        shop.submit("requires_action")
        asked = [(shop.do(links.check, link.id), type(shop.call)) for _ in range(11)]
        assert asked == [(None, LookUp)] * 10 + [(None, type(None))]
        shop.hear("declined")


@pytest.mark.parametrize("ending", ["succeeded", "declined", "abandon", "expire"])
def test_a_link_follows_the_method_that_it_saves(shop, ending):
    link = shop.new_link(amount=None, currency=None)
    method_id = shop.submit().open_attempt_id
    assert (link.purpose, shop.do(links.check, link.id)) == ("save_method", shop[method_id])
    assert (shop[method_id].token, shop[method_id].return_url) == ("token", BACK)

    if ending == "abandon":
        shop.do(links.abandon, link.id, 1, "why")
    elif ending == "expire":
        shop.do(links.expire, link.id)
    else:
        shop.hear_setup(method_id, ending)

    assert (shop.link.state, shop.link.saved_method_id, shop.link.failure_reason) == {
        "succeeded": ("completed", method_id, None),
        "declined": ("open", None, "declined"),
        "abandon": ("open", None, "why"),
        "expire": ("expired", None, "canceled_by_merchant"),
    }[ending]


def test_a_method_that_is_learned_of_late_is_added_to_its_link(shop):
    shop.new_link(save_method=True)
    shop.submit()
    shop.hear("captured", method=None)
    assert (shop.link.state, shop.link.saved_method_id) == ("completed", None)

    shop.hear("captured")

    assert shop.link.saved_method_id == shop.all(SavedMethod)[0].id


def test_a_link_checks_its_order_out_at_the_total_that_it_showed(shop):
    order = ordered(shop)
    taxed = replace(order, adjustments=(Adjustment(AdjustmentKind.TAX, 70),) * 2)
    shop.stored[Record, "ord"] = order = taxed
    link = shop.new_link(order_id="ord")
    assert (link.amount, link.save_method) == (order.total, False)
    assert sum(line.amount for line in shop.do(owners.lines_of, link)) == order.total
    assert not shop.do(owners.is_being_paid, link)

    shop.submit()
    assert shop.do(owners.is_being_paid, link)
    assert (shop.latest.params.payment_method, shop.latest.params.return_url) == ("token", BACK)
    shop.hear("captured")

    assert (shop["ord"].state, shop.link.state) == ("paid", "completed")
    assert refusal(shop.new_link, seed="again", order_id="ord") == "illegal_transition"


@pytest.mark.parametrize("change", [{"revision": 2}, {"state": CANCELED}])
def test_a_link_ends_when_its_order_changes(shop, change):
    order = ordered(shop)
    assert refusal(shop.new_link, order_id="ord", customer_id="other") == "Invalid"
    shop.new_link(order_id="ord")
    shop.stored[Record, "ord"] = replace(order, **change)

    assert state_of(shop.submit()) == ("expired", "not_payable", None)


def test_a_free_order_needs_no_link(shop):
    ordered(shop, lines=())

    assert refusal(shop.new_link, order_id="ord") == "Invalid"


@pytest.mark.parametrize(
    ("reason", "advice", "count"),
    [("lost_card", None, 1), ("do_not_honor", RetryAdvice(True), 1), ("do_not_honor", None, 0)],
)
def test_only_a_renewal_that_needs_its_customer_gives_a_link(shop, reason, advice, count):
    subscribed(shop, reason, advice=advice)

    assert len(shop.all(PaymentLink)) == count


def test_a_renewals_link_pays_it_and_gives_the_subscription_its_method(shop):
    renewal = subscribed(shop)
    (link,) = shop.all(PaymentLink)
    shop.link_id = link.id
    assert (link.parent_id, link.amount, link.description) == (renewal.id, 1000, "Coffee")
    assert (link.expires_at, shop.do(owners.is_being_paid, link)) == (shop.now + 30 * DAY, False)

    assert shop.do(owners.is_being_paid, shop.submit())
    shop.hear("captured")

    assert (shop[renewal.id].state, shop.link.state) == ("paid", "completed")
    assert shop["sub"].payment_method == shop.link.saved_method_id
    assert refusal(shop.new_link, renewal_id=renewal.id) == "illegal_transition"


@pytest.mark.parametrize("how", ["paid", "waived"])
def test_a_renewal_keeps_one_link_until_it_is_settled(shop, how):
    subscribed(shop)
    shop.do(subscriptions.replace_method, "sub", "pm_2", None, calendar)
    if how == "paid":
        shop.hear("captured")
    else:
        shop.hear("declined", failure_reason="lost_card")
        shop.do(subscriptions.cancel, "sub", calendar, at_period_end=False)

    assert list(map(state_of, shop.all(PaymentLink))) == [("expired", "not_payable", None)]


def test_a_subscriptions_link_ends_with_it(shop):
    subscribed(shop, "do_not_honor")
    link = shop.new_link(subscription_id="sub")
    assert (link.purpose, link.currency, link.description) == ("save_method", "USD", "Coffee")
    assert shop.do(links.read, link.id).state == "open"

    shop.do(subscriptions.cancel, "sub", calendar, at_period_end=False)

    assert shop.do(links.read, link.id).state == "expired"
    assert refusal(shop.new_link, seed="late", subscription_id="sub") == "illegal_transition"


@pytest.mark.parametrize(
    ("status", "state", "is_blocked"),
    [("captured", "completed", False), ("pending", "open", True), ("declined", "open", False)],
)
def test_a_lost_link_finds_its_rebuilt_payments(shop, status, state, is_blocked):
    shop.new_link()
    shop.submit("declined")
    shop.submit(status)
    del shop.stored[Record, shop.link_id]
    shop.first_version = 1_000_000

    link = shop.new_link()

    assert (link.state, link.attempts, bool(link.open_attempt_id)) == (state, 2, is_blocked)


def test_a_rebuilt_payment_completes_an_expired_link_and_a_second_is_a_case(shop):
    fresh = shop.new_link()
    shop.submit("captured")
    shop.stored[Record, fresh.id] = fresh
    expired = shop.do(links.expire, fresh.id)

    def take_in(draft):
        return links.take_in(draft, draft.read(PaymentLink, fresh.id), shop.latest)

    assert (expired.state, shop.do(take_in).state, shop.cases) == ("expired", "completed", [])
    shop.do(take_in)
    assert shop.cases == ["reference_taken"]


def test_a_link_keeps_its_locale_and_the_way_back_to_the_shop(shop):
    link = shop.new_link(locale="de-CH", return_url="https://shop.example")

    assert (link.locale, link.return_url) == ("de-CH", "https://shop.example")


def test_an_orders_link_saves_the_method_if_it_is_asked_to(shop):
    ordered(shop)
    shop.new_link(order_id="ord", save_method=True)
    shop.submit("captured")

    (completed,) = (e.object for e in shop.draft.events if e.type == "payment_link.completed")
    assert completed.saved_method_id == shop.all(SavedMethod)[0].id


def test_an_orders_link_is_tried_again_after_a_decline(shop):
    ordered(shop)
    shop.new_link(order_id="ord")
    assert not shop.do(owners.is_being_paid, shop.submit("declined"))

    assert (shop.submit("captured").state, shop["ord"].state) == ("completed", "paid")
    assert shop["ord"].approval_id == shop.link.attempt_id("appr", 2)


@pytest.mark.parametrize(
    ("status", "result", "is_confirmed"),
    [
        ("requires_action", "done", True),
        ("requires_action", None, False),
        ("pending", "done", False),
    ],
)
def test_what_the_customer_brings_from_their_bank_confirms_a_payment_that_waits_for_it(
    shop, status, result, is_confirmed
):
    link = shop.new_link()
    assert shop.do(links.check, link.id, result) is shop.call is None
    shop.submit(status)
    shop.do(links.check, link.id, result)

    assert isinstance(shop.call, LookUp) != is_confirmed


def test_a_payment_that_is_being_canceled_is_not_confirmed_and_keeps_its_reason(shop):
    link = shop.new_link()
    shop.submit("requires_action")
    shop.do(links.abandon, link.id, 1, "first")
    shop.do(links.abandon, link.id, 1, "second")
    assert shop.draft.audit == []
    shop.do(links.check, link.id, "done")

    assert (shop.latest.stop.reason, shop.latest.pending_action) == ("first", "cancel")


def test_a_link_that_only_saves_is_within_any_limit(shop):
    shop.policy = replace(shop.policy, risk=RiskRules({"USD": 0}))

    assert shop.new_link(amount=None).state == "open"


def test_a_link_outlasts_its_time_while_an_attempt_can_still_pay(shop):
    link = shop.new_link()
    shop.submit("pending")
    shop.now += 2 * DAY
    assert shop.do(links.read, link.id).state == "open"

    shop.hear("captured")
    assert shop.link.state == "completed"


@pytest.mark.parametrize("amount", [1000, None])
def test_news_of_an_earlier_attempt_does_not_end_the_one_that_is_open(shop, amount):
    shop.new_link(amount=amount)
    first_id = shop.submit().open_attempt_id
    earlier = shop.hear("declined") if amount else shop.hear_setup(first_id, "declined")
    before = shop.submit()
    shop.do(links.follow_payment if amount else links.follow_method, earlier)

    assert shop.link == before


def test_a_link_ends_if_its_renewal_is_now_for_another_amount(shop):
    renewal = subscribed(shop)
    shop.stored[Record, renewal.id] = replace(renewal, amount=999)

    assert shop.do(links.read, shop.all(PaymentLink)[0].id).expiry_reason == "not_payable"


def test_a_second_decline_leaves_a_renewals_link_as_it_is(shop):
    subscribed(shop)
    before = shop.all(PaymentLink)
    shop.now += HOUR
    shop.do(subscriptions.replace_method, "sub", "pm_2", None, calendar)
    shop.hear("declined", failure_reason="lost_card")

    assert shop.all(PaymentLink) == before


def test_a_renewals_link_ends_when_it_is_waived_after_its_only_attempt(shop):
    subscribed(shop)
    shop.do(subscriptions.cancel, "sub", calendar, at_period_end=False)

    assert shop.all(PaymentLink)[0].state == "expired"


def test_no_link_is_offered_until_the_declined_charge_cannot_pay(shop):
    shop.policy = TWO_STEP
    subscribed(shop, advice=RetryAdvice(needs_customer=True))
    assert shop.all(PaymentLink) == []

    shop.hear("canceled")
    assert len(shop.all(PaymentLink)) == 1


def test_no_link_is_offered_for_a_decline_that_the_customer_saw(shop):
    own = shop.new_link(renewal_id=subscribed(shop, "do_not_honor").id)
    shop.submit()
    shop.hear("declined", failure_reason="lost_card")

    assert [each.id for each in shop.all(PaymentLink)] == [own.id]


def test_no_link_is_offered_for_a_payment_that_is_no_renewals(shop):
    params = PaymentParams(1000, "USD", "cus", payment_method="pm", off_session=True)
    shop.do(create_payment, "pay_1", params)
    shop.hear("declined", failure_reason="lost_card")

    assert (shop.latest.state, shop.all(PaymentLink)) == ("failed", [])


@pytest.mark.parametrize("status", ["captured", "declined"])
def test_an_ordinary_renewal_looks_for_no_link(shop, status):
    shop.do(subscriptions.create, subscriptions.Subscribe("sub", "cus", PLAN, "pm"), calendar)
    shop.hear(status)

    read = {name for family, name in shop.draft.loaded if family is Record}
    assert read == {"sub", shop.all(Renewal)[0].id}


def test_lost_payments_are_looked_for_only_after_a_restore_and_all_at_once(shop):
    shop.rounds = 0
    shop.new_link()
    assert shop.rounds == 1

    shop.first_version, shop.rounds = 1_000_000, 0
    shop.new_link(seed="other")
    assert shop.rounds == 2


def lose(shop, link):
    """The database has the link as it was, or not at all, and its payments are rebuilt."""
    shop.stored[Record, shop.link_id], shop.first_version = link, 1_000_000


def take_in(shop, payment):
    return shop.do(
        lambda draft: links.take_in(draft, draft.read(PaymentLink, shop.link_id), payment)
    )


@pytest.mark.parametrize(("status", "state"), [("pending", "open"), ("authorized", "completed")])
def test_a_rebuilt_payment_is_its_links_attempt_by_its_own_number(shop, status, state):
    fresh = shop.new_link(capture=CaptureMode.MANUAL)
    shop.submit("declined")
    shop.submit(status)
    lose(shop, fresh)
    link = take_in(shop, shop.latest)

    assert (link.state, link.attempts, link.due_at) == (state, 2, None)
    assert link.payment_id == shop.latest.id


def test_a_rebuilt_decline_does_not_end_the_attempt_that_is_open(shop):
    shop.new_link()
    shop.submit("declined")
    declined, open_id = shop.latest, shop.submit().open_attempt_id

    assert take_in(shop, declined).open_attempt_id == open_id


def test_a_link_takes_its_next_form_at_once_if_the_time_of_the_last_was_lost(shop):
    lose(shop, replace(shop.new_link(), attempts=5))

    assert shop.submit().attempts == 6


def test_a_renewals_rebuilt_payment_completes_its_link_and_uses_up_no_attempt(shop):
    fresh = shop.new_link(renewal_id=subscribed(shop, "do_not_honor").id)
    shop.submit("captured")
    lose(shop, fresh)
    link = take_in(shop, shop.latest)

    assert (link.state, link.payment_id, link.attempts) == ("completed", shop.latest.id, 0)


def test_a_lost_link_gives_its_payment_the_details_that_the_provider_never_had(shop):
    details = {"description": "Tea", "metadata": (("a", "b"),)}
    shop.new_link()
    shop.submit("captured")
    lose(shop, None)
    shop.new_link(**details)

    assert (shop.latest.params.description, shop.latest.params.metadata) == (*details.values(),)


def test_a_lost_link_leaves_the_details_of_its_orders_payment(shop):
    ordered(shop)
    shop.new_link(order_id="ord")
    shop.submit("pending")
    lose(shop, None)

    assert shop.new_link(order_id="ord").payment_id == shop.latest.id
    assert shop.latest.params.metadata == (("order_id", "ord"),)
