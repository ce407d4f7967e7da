"""How a restore is noticed, what then waits for a person, and what must not be taken for one."""

import json
import shutil

import pytest

from tests.support import shopping, subscribing
from tests.support.books import DAY, refund, refusal, shown
from tests.support.command_line import invoke, succeeds
from tests.support.console import signed_in
from tests.support.restoring import (
    CATCHING_UP_SECONDS,
    copy_of,
    hold,
    lost,
    recovery_of,
    restore,
    restore_under_it,
    resume,
    run_import,
)
from tests.support.shopping import made, now
from tests.support.stripe_double import faults
from tests.support.subscribing import open_cases


def test_a_canceled_subscription_and_a_spent_gift_card_wait_for_a_person(sandbox_shop):
    shop = sandbox_shop
    plan, card = subscribing.subscribe(shop, interval="day"), shopping.wallet(shop, 1000)
    spending = f"/wallets/{card['id']}/entries", {"type": "spend", "amount": 1000}
    with lost(shop, marked=True, after_seconds=DAY):
        subscribing.ask(shop, plan, "cancel", when="now")
        made(shop.post(*spending))
    order = shopping.order(shop, shopping.product(shop))

    assert refusal(shop.post(*spending, key="k")) == "recovery_hold"
    assert refusal(shopping.checking_out(shop, order, card)) == "recovery_hold"
    assert shop.taken() == [1500]
    assert shopping.check_out(shop, order)["state"] == "paid", "new payments go on"

    resume(shop)
    made(shop.post(*spending, key="k"))
    assert (shop.taken(), now(shop, card, "balance")) == ([1500, 1000, 1500], 0)


def test_a_change_of_plan_during_a_hold_is_kept_and_charged_only_after_it(sandbox_shop):
    shop = sandbox_shop
    plan = subscribing.subscribe(shop)
    shop.jump(DAY)
    hold(shop)

    assert subscribing.ask(shop, plan, "change", amount=3000, when="now")["amount"] == 3000
    shop.advance(6)
    assert shop.taken() == [1500]

    resume(shop)
    shop.advance(6)
    assert len(shop.taken()) == 2


def test_the_hold_shows_in_a_case_a_metric_and_the_console(sandbox_shop):
    shop = sandbox_shop
    with lost(shop, marked=True, after_seconds=3600):
        pass

    recovery, (case,) = recovery_of(shop), shop.items("/cases")
    assert (recovery["state"], recovery["sign"]) == ("held", "backup")
    assert (
        "between Fri, 15 Jan 2027 08:00:00 GMT and Fri, 15 Jan 2027 09:00:00 GMT" in case["summary"]
    )
    assert all(item in case["summary"] for item in recovery["to_check"])
    metrics = shop.get("/metrics").text
    assert 'payonce_recovery_state{merchant="default",state="held"} 1.0' in metrics
    assert 'payonce_recovery_lost_seconds{merchant="default"} 3600' in metrics
    console = signed_in(shop)
    assert '/console/recovery">See what to check' in console.get("/payments").text
    resolving = shop.post(f"/cases/{case['id']}/resolve", {"name": "Kim", "note": "Seen."})
    assert "recovery resume" in made(resolving, 409)["detail"]

    resume(shop)
    assert (recovery_of(shop)["state"], open_cases(shop)) == ("normal", [])
    assert "See what to check" not in console.get("/payments").text


def test_a_running_instance_finds_its_own_commits_gone(sandbox_shop):
    shop = sandbox_shop
    copy = copy_of(shop)
    shopping.wallet(shop, 1000)
    shop.advance(2)

    restore_under_it(shop, copy)
    shopping.wallet(shop, 500)  # it takes the lost commit's position
    shop.advance(CATCHING_UP_SECONDS)

    assert [recovery_of(shop)[name] for name in ("state", "sign")] == ["held", "commits_gone"]


def test_restarts_and_other_peoples_charges_are_no_restore(stripe_shop, stripe):
    shop = stripe_shop
    shop.pay()
    (ours,) = stripe.books.all("payment_intent")
    theirs = {key: value.replace("ins_", "ins_0") for key, value in ours["metadata"].items()}
    for metadata in ({}, theirs | {"payonce_payment_id": "pay_theirs"}):
        charge_elsewhere(stripe, metadata=metadata)

    shop.crash()
    stripe.calls.clear()
    shop.start()
    began = shop.loop.now()
    shop.pay()

    assert shop.loop.now() - began < 1000
    shop.advance(2)
    assert len([call for call in stripe.calls if call.route.name.endswith(".list")]) == 6
    assert (recovery_of(shop)["state"], open_cases(shop)) == ("normal", [])
    assert len(shop.items("/payments")) == 2


def charge_elsewhere(stripe, **params):
    params |= {"amount": 700, "currency": "usd", "payment_method": "pm_card_visa"}
    params["automatic_payment_methods"] = {"enabled": True, "allow_redirects": "never"}
    return stripe.intents.confirm(stripe.intents.create(params)["id"], {})


def test_charges_of_the_first_release_that_the_database_lacks_are_one_case(stripe_shop, stripe):
    for number in range(2):
        tags = {"payonce_merchant_id": "default", "payonce_payment_id": f"pay_{number}"}
        charge_elsewhere(stripe, metadata=tags)

    stripe_shop.jump(200)
    stripe_shop.advance(2)

    assert open_cases(stripe_shop) == ["unclaimed_charges"]
    assert (recovery_of(stripe_shop)["state"], stripe_shop.items("/payments")) == ("normal", [])


def test_a_lost_webhook_delays_a_dispute_or_a_dashboard_refund_by_minutes(shop):
    disputed, refunded = (shop.pay(payment_method=shop.method) for _ in range(2))
    shop.jump(7 * DAY)
    shop.advance(2)
    shop.open_dispute(disputed)
    shop.refund_in_dashboard(refunded, 250)

    shop.jump(180)
    shop.advance(2)

    assert shown(shop, disputed, "amount_disputed") + shown(shop, refunded, "net") == (1000, 750)
    assert recovery_of(shop)["state"] == "normal"


def test_so_does_one_about_an_old_refund_that_came_back(stripe_shop, stripe):
    payment = stripe_shop.pay()
    sent = made(refund(stripe_shop, payment, 400))
    stripe_shop.jump(7 * DAY)
    stripe_shop.advance(2)
    stripe.refunds.fail(sent["provider_refund_id"])

    stripe_shop.jump(180)
    stripe_shop.advance(2)

    assert shown(stripe_shop, payment, "amount_owed") == (400,)


def test_a_provider_that_cannot_be_listed_delays_payments_only_for_a_while(stripe_shop, stripe):
    shop = stripe_shop
    earlier = shop.pay()
    stripe.fail("intent.list", faults.bad_gateway, times=1000)
    shop.stop()
    shop.start()

    assert shop.post("/payments", shop.payment_body(payment_method=shop.method)).status_code == 503
    assert shop.reload(earlier)["state"] == "succeeded"
    shopping.product(shop)
    shop.advance(27)
    assert (shop.pay()["state"], open_cases(shop)) == ("succeeded", ["cannot_catch_up"])

    stripe.recover()
    shop.jump(180)
    shop.advance(2)
    assert open_cases(shop) == []


def test_a_restore_that_nobody_declared_bills_no_renewal_while_listings_fail(stripe_shop, stripe):
    shop = stripe_shop
    subscribing.subscribe(shop, interval="day", **shop.saved_method)
    with lost(shop):
        shop.jump(DAY)
        shop.advance(2)
        stripe.keys = type(stripe.keys)(stripe.now)  # as if they had expired
        stripe.fail("intent.list", faults.bad_gateway, times=1000)
    shop.advance(40)
    assert (shop.taken(), open_cases(shop)) == ([1500] * 2, ["cannot_catch_up"])

    stripe.recover()
    shop.advance(CATCHING_UP_SECONDS)
    assert (shop.taken(), recovery_of(shop)["state"]) == ([1500] * 2, "held")


def test_a_hold_is_a_sign_so_no_money_moves_until_the_provider_is_read(stripe_shop, stripe):
    shop, body = stripe_shop, stripe_shop.payment_body(payment_method=stripe_shop.method)
    with lost(shop, catches_up=False):
        first = made(shop.post("/payments", body, key="k"))
        stripe.fail("intent.list", faults.bad_gateway, times=1000)
    hold(shop)
    shop.advance(40)
    assert shop.post("/payments", body, key="k").status_code == 503

    stripe.recover()
    shop.advance(CATCHING_UP_SECONDS)
    assert (made(shop.post("/payments", body, key="k"))["id"], shop.taken()) == (
        first["id"],
        [1000],
    )


def test_news_that_comes_with_the_first_sign_has_a_higher_version(sandbox_shop):
    shop = sandbox_shop
    pending = shop.pay(1006)
    with lost(shop):
        shop.advance(5)
        made(refund(shop, pending, 100))
        before = shop.reload(pending)["version"]
        shop.pay()

    news = shop.items("/events", payment_id=pending["id"], type="payment.succeeded")
    assert [event["version"] > before for event in news] == [True]


def test_a_key_that_may_not_list_is_a_case_and_delays_nothing(stripe_shop, stripe):
    stripe.fail("refund.list", faults.refused("more_permissions_required", 403), times=1000)
    stripe_shop.stop()
    stripe_shop.start()

    assert stripe_shop.pay()["state"] == "succeeded"
    stripe_shop.advance(1)
    (case,) = stripe_shop.items("/cases")
    assert "may not list refunds" in case["summary"]


def test_after_a_restore_no_money_moves_until_the_provider_can_be_read(stripe_shop, stripe):
    shop = stripe_shop
    with lost(shop, marked=True):
        stripe.fail("intent.list", faults.bad_gateway, times=1000)
    shop.advance(35)

    assert shop.post("/payments", shop.payment_body(payment_method=shop.method)).status_code == 503
    with pytest.raises(Exception, match="could not catch up"):
        resume(shop)

    resume(shop, force=True)
    assert shop.pay()["state"] == "succeeded"


def test_versions_and_ids_only_rise_and_an_old_cursor_still_works(sandbox_shop):
    shop = sandbox_shop
    payment, copy = shop.pay(), copy_of(shop)
    highest, posting_ids = 0, set()
    for _ in range(2):
        for _ in range(3):
            made(refund(shop, payment, 100))
        events = shop.items("/events", order="oldest_first")
        posting_ids |= {
            p["id"] for p in shop.items("/ledger/postings") if p["movement"] == "refund"
        }
        highest = shop.reload(payment)["version"]
        restore(shop, copy, after_seconds=5)

        news = shop.items("/events", order="oldest_first", starting_after=events[-1]["id"])
        assert news == shop.items("/events", order="oldest_first")[3:]
        assert min(e["version"] for e in news if e["object_id"] == payment["id"]) > highest
        assert not posting_ids & {posting["id"] for posting in shop.items("/ledger/postings")}


@pytest.fixture
def staging(stripe_shop, stripe, tmp_path):
    """A plain copy of the shop's database, with a subscription, running in another folder."""
    subscribing.subscribe(stripe_shop, interval="day", **stripe_shop.saved_method)
    (tmp_path / "staging").mkdir()
    shutil.copy(copy_of(stripe_shop), tmp_path / "staging/payonce.db")
    clock = stripe.clock
    copy = type(stripe_shop)(f"sqlite:///{tmp_path}/staging/payonce.db", stripe)
    copy.advance(CATCHING_UP_SECONDS)
    yield copy
    copy.close()
    stripe.clock = clock


def test_a_copy_beside_its_original_bills_nobody_and_cancels_nothing(staging, stripe_shop, stripe):
    stripe.fail("intent.confirm", faults.rate_limited)
    paying = stripe_shop.begin(
        "POST", "/payments", stripe_shop.payment_body(payment_method="pm_card_visa")
    )
    stripe_shop.advance(0.2)

    staging.jump(DAY)
    staging.advance(CATCHING_UP_SECONDS)

    assert (recovery_of(staging)["is_elsewhere"], staging.taken()) == (True, [1500])
    assert made(stripe_shop.run(paying))["state"] == "succeeded"


def test_what_a_copy_does_is_a_case_in_its_original_and_no_hold(staging, stripe_shop, stripe):
    staging.pay()
    stripe.clock = lambda: stripe_shop.loop.now() / 1000

    stripe_shop.jump(180)
    stripe_shop.advance(2)

    assert (open_cases(stripe_shop), recovery_of(stripe_shop)["state"]) == (
        ["copy_at_work"],
        "normal",
    )
    hold(stripe_shop)
    run_import(stripe_shop)
    assert len(stripe_shop.items("/payments")) == 2


def test_a_clock_that_runs_fast_bills_no_period_and_releases_no_hold(stripe_shop, stripe):
    shop = stripe_shop
    held = shop.pay(capture="manual")
    subscribing.subscribe(shop, **shop.saved_method)
    card = shopping.wallet(shop, 500, expires_at=shopping.in_seconds(shop, 30 * DAY))

    shop.clock_error = 400 * DAY * 1000
    shop.advance(5)
    assert (now(shop, card, "balance"), open_cases(shop)) == (500, ["clocks_disagree"])
    shop.clock_error = 0
    shop.advance(3)

    assert (shop.taken(), shown(shop, held, "state")) == ([1500], ("authorized",))
    assert open_cases(shop) == []
    stripe.intents.cancel(held["provider_charge_id"], {})
    shop.jump(7 * 3600)
    assert shown(shop, held, "state") == ("canceled",)


def test_versions_rise_again_when_a_backup_of_a_hold_is_restored(sandbox_shop):
    shop = sandbox_shop
    plan = subscribing.subscribe(shop)
    hold(shop)
    with lost(shop):
        forgotten = subscribing.ask(shop, plan, "cancel", when="now")
    before = recovery_of(shop)

    hold(shop)

    assert subscribing.ask(shop, plan, "cancel", when="now")["version"] > forgotten["version"]
    assert recovery_of(shop)["lost_until_at"] > before["lost_until_at"]
    assert open_cases(shop) == ["database_restored"]


def test_a_method_that_is_replaced_during_a_hold_is_not_charged_until_it_ends(sandbox_shop):
    shop = sandbox_shop
    plan = subscribing.subscribe(shop)
    hold(shop)
    shop.jump(32 * DAY)

    subscribing.ask(shop, plan, "payment-method", **shop.saved_method)
    shop.advance(5)
    assert shop.taken() == [1500]

    resume(shop)
    assert shop.taken() == [1500, 1500]


def test_the_commands_show_begin_and_end_a_hold(sandbox_shop):
    url = sandbox_shop.environ["PAYONCE_DATABASE_URL"]

    def state(*words):
        return json.loads(succeeds(url, "recovery", *words, "--json"))["state"]

    assert [state("status"), state("resume")] == ["normal", "normal"]
    assert [state("hold"), state("hold"), state("status")] == ["held"] * 3
    assert "gift cards and credit" in succeeds(url, "recovery", "status")
    assert "gift cards and credit" in succeeds(url, "recovery", "resume")
    assert state("status") == "normal"
    assert invoke(url, "recovery", "hold", "--merchant", "nobody").exit_code == 2


def test_the_status_of_a_backup_says_so_and_leaves_it_as_it_is(sandbox_shop):
    url = f"sqlite:///{copy_of(sandbox_shop, marked=True)}"

    for _ in range(2):
        status = json.loads(succeeds(url, "recovery", "status", "--json"))
        assert (status["state"], status["merchants"]["default"]["case_id"]) == ("catching_up", None)
