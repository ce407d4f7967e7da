"""A database that the release wrote, up to a crash, opens whole and carries on.

`history.py` tells what is in it. If one of these fails, mend the code and leave `format_1/` alone.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from tests.release.upgrade import FORMAT_1, MERCHANTS, Upgraded, load, losses
from tests.support.settlements import statement, today
from tests.support.templates import migrate_both

DAY = 24 * 3600
each_database = pytest.mark.each_database


@pytest.fixture(scope="module")
def migrated(postgres):
    load(url := postgres.new_database())
    migrate_both(url)
    return url


@pytest.fixture
def shop(upgrade, database_kind, tmp_path, request):
    """On PostgreSQL it is a copy, since loading and migrating there outlast most of these tests."""
    if database_kind == "sqlite":
        yield upgrade()
        return
    postgres = request.getfixturevalue("postgres")
    url = postgres.copy_database(request.getfixturevalue("migrated"))
    with closing(Upgraded(url, tmp_path, is_migrated=True)) as shop:
        yield shop
    postgres.drop_database(url)


def ids(items):
    return [item["id"] for item in items]


def assert_agrees_with_the_sandbox(shop):
    """Each payment that we call paid was charged once, no other was, and the refunds agree."""
    for api_key in map(shop.old.keys.get, MERCHANTS):
        ours = [
            (each["id"], each["amount_captured"], each["amount_refunded"] - each["amount_owed"])
            for each in shop.items("/payments", api_key=api_key)
            if each["amount_captured"]
        ]
        theirs = [
            (each["payment_id"], each["amount_captured"], each["amount_refunded"])
            for each in shop.items("/sandbox/charges", api_key=api_key)
            if each["amount_captured"]
        ]
        assert ours
        assert sorted(ours) == sorted(theirs)


def without_secrets(reply):
    def drop(pairs):
        # The URL beside a client secret goes with it, since Stripe's can hold the secret.
        secrets = ("client_secret", "url") if "client_secret" in dict(pairs) else ("secret",)
        return [(name, value) for name, value in pairs if name not in secrets]

    return json.loads(reply, object_pairs_hook=drop)


@each_database
def test_every_old_answer_is_still_given(upgrade):
    shop = upgrade()

    assert shop.lost_answers() == []
    assert shop.loop.now() == shop.old.taken_at
    shop.assert_audited()


@pytest.mark.sqlite
def test_a_backup_opens_and_carries_on(upgrade):
    shop = upgrade(is_backup=True)

    assert shop.lost_answers() == []
    shop.settle()
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_a_stored_reply_is_replayed_byte_for_byte_but_for_a_spent_secret(upgrade):
    # A look-up at the sandbox took the secret from the open challenge. Stripe's would give it.
    shop = upgrade(
        edit="""
        UPDATE payments SET record = replace(
            record, '"client_secret":null', '"client_secret":"' || provider_charge_id || '_secret"'
        ) WHERE amount = 2003;"""
    )
    spent = (shop.ids.settled_challenge, shop.ids.deleted_endpoint)
    stored = [request for request in shop.old.replays if request["stored"]]
    assert {request["status"] for request in stored} == {200, 201, 409}

    for request in stored:
        reply = shop.replay(request)

        assert reply.status_code == request["status"], reply.text
        assert reply.headers["Idempotent-Replayed"] == "true"
        if json.loads(request["reply"]).get("id") in spent:
            assert without_secrets(reply.text) == without_secrets(request["reply"])
        else:
            assert reply.content == request["reply"].encode()


@each_database
def test_a_key_whose_reply_was_pruned_or_never_stored_is_still_bound(shop):
    feed = shop.items("/events")
    unstored = [request for request in shop.old.replays if not request["stored"]]
    assert {request["status"] for request in unstored} == {200, 201, 409}

    for request in unstored:
        reply, old = shop.replay(request), json.loads(request["reply"])
        if request["status"] == 409:
            del old["detail"]

        assert reply.status_code == request["status"], reply.text
        assert list(losses(old, reply.json(), request["path"])) == []
    assert shop.items("/events") == feed


@each_database
def test_an_old_key_refuses_another_body_and_an_old_reference_is_still_held(shop):
    reused = shop.post("/payments", shop.payment_body(), key="shared").json()
    held = shop.post("/payments", shop.payment_body(reference="order-1")).json()

    assert reused["code"] == "idempotency_key_reused"
    assert (held["code"], held["payment_id"]) == ("reference_in_use", shop.ids.paid)
    assert shop.pay(reference="order-2")["state"] == "succeeded"


@each_database
def test_api_keys_keep_their_role_and_merchant_and_the_console_its_session(shop):
    def statuses(name):
        api_key, refund = shop.old.keys[name], {"payment_id": shop.ids.paid, "amount": 1}
        return (
            shop.get(f"/payments/{shop.ids.paid}", api_key=api_key).status_code,
            shop.post("/refunds", refund, api_key=api_key).status_code,
            shop.post("/payments", shop.payment_body(), api_key=api_key).status_code,
        )

    def console(**cookies):
        headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        page = f"/console/payments/{shop.ids.paid}"
        return shop.run(shop.begin("GET", page, api_key=None, headers=headers))

    assert {name: statuses(name) for name in shop.old.keys} == {
        "default": (200, 201, 201),
        "finance": (200, 201, 403),
        "support": (200, 403, 403),
        "second": (404, 404, 201),
        "revoked": (401, 401, 401),
    }
    assert console().is_redirect
    assert "order-1" in console(**shop.old.cookies).raise_for_status().text


@each_database
def test_new_events_follow_the_old_cursor(shop):
    old = ids(reversed(shop.old_items("/events")))
    payment = shop.pay()
    shop.settle()
    after = shop.items("/events", order="oldest_first", starting_after=old[-1])

    assert ids(shop.items("/events", order="oldest_first")) == old + ids(after)
    assert {payment["id"], shop.ids.unknown} <= {event["object_id"] for event in after}
    versions = {}
    for event in shop.old_items("/events")[::-1] + after:
        assert event["version"] >= versions.get(event["object_id"], 0)
        versions[event["object_id"]] = event["version"]


@each_database
def test_unfinished_work_settles_with_one_charge_each(shop):
    shop.settle()
    payments = {payment["id"]: payment for payment in shop.items("/payments")}
    refunds = {refund["id"]: refund["state"] for refund in shop.items("/refunds")}
    old_payments, old_refunds = shop.old_items("/payments"), shop.old_items("/refunds")

    def became(state):
        return Counter(
            payments[old["id"]]["state"] for old in old_payments if old["state"] == state
        )

    assert sorted(payments) == sorted(ids(old_payments))
    assert became("processing") == {"succeeded": 7}
    assert became("requires_action") == {"failed": 2}
    assert became("authorized") == {"authorized": 1, "succeeded": 1}
    assert not any(payment["pending_action"] for payment in payments.values())
    assert sorted(refunds) == sorted(ids(old_refunds))
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_orders_and_subscriptions_follow_the_payments_that_settle(shop):
    (paying,) = [o for o in shop.old_items("/orders") if o["payment_state"] == "processing"]
    (signing_up,) = [s for s in shop.old_items("/subscriptions") if s["open_payment_id"]]
    shop.settle()
    abandoned = shop.read(f"/orders/{shop.ids.order_in_challenge}")

    assert shop.read(f"/orders/{paying['id']}")["state"] == "paid"
    assert (abandoned["state"], abandoned["failure_reason"]) == ("open", "authentication_abandoned")
    assert all(wallet["available"] == wallet["balance"] for wallet in shop.items("/wallets"))
    assert shop.read(f"/subscriptions/{signing_up['id']}")["state"] == "active"
    assert shop.items("/reconciliation")[0]["state"] == "interrupted"


@each_database
def test_a_request_that_the_crash_cut_off_gets_its_answer(shop):
    shop.settle()
    payments = shop.items("/payments")
    cut_off = [r for r in shop.old.replays if not r["stored"] and r["status"] == 409]
    replies = [shop.replay(request).raise_for_status() for request in cut_off]

    assert {reply.headers["Idempotent-Replayed"] for reply in replies} == {"true"}
    assert Counter(reply.json()["state"] for reply in replies) == Counter(
        succeeded=4, paid=1, active=1
    )
    assert shop.items("/payments") == payments


@each_database
def test_a_stuck_refund_keeps_its_reservation_until_it_is_written_off(shop):
    (case,) = shop.items("/cases", kind="stuck_operation")
    shop.settle()
    assert shop.read(f"/payments/{shop.ids.paid}")["amount_refundable"] == 4800

    shop.do(f"/cases/{case['id']}/resolve", {"name": "Ada", "note": "The provider never got it."})
    shop.jump(DAY)
    shop.settle()

    assert shop.items("/refunds", state="pending") == []
    assert shop.read(f"/payments/{shop.ids.paid}")["amount_refundable"] == 5000
    assert_agrees_with_the_sandbox(shop)


@each_database
def test_what_was_scheduled_happens_on_time(shop):
    def state(path):
        return shop.read(path)["state"]

    shop.settle()
    assert state(f"/prices/{shop.ids.staged_price}") == "staged"
    assert state(f"/subscriptions/{shop.ids.trial}") == "pending"
    assert len(shop.items("/payments", customer_id="bob")) == 3

    shop.jump(2 * DAY)
    shop.settle()

    assert state(f"/prices/{shop.ids.staged_price}") == "live"
    assert state(f"/subscriptions/{shop.ids.trial}") == "active"
    assert shop.items(f"/budgets/{shop.ids.budget}/reservations", state="held") == []
    # The subscription that is past due on its second period has been tried once more.
    assert len(shop.items("/payments", customer_id="bob")) == 4
    assert state(f"/subscriptions/{shop.ids.declined_signup}") != "active"
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_every_pending_delivery_arrives_under_its_endpoints_old_secret(shop):
    created = [json.loads(r["reply"]) for r in shop.old.replays if r["path"] == "/endpoints"]
    endpoints = {"/" + endpoint["url"].rpartition("/")[2]: endpoint for endpoint in created}
    events = {event["id"]: event for event in shop.old_items("/events")}
    pending = [each for each in shop.old_items("/deliveries") if each["state"] == "pending"]
    shop.do(f"/endpoints/{shop.ids.disabled_endpoint}/enable")
    shop.settle()

    arrived = set()
    for request in shop.received:
        endpoint, event = endpoints[request.url.path], json.loads(request.body)
        at = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), UTC)
        signature = Webhook(endpoint["secret"]).sign(event["id"], at, request.body.decode())
        assert signature in request.headers["webhook-signature"].split()
        assert list(losses(events.get(event["id"], {}), event)) == []
        arrived.add((endpoint["id"], event["id"]))
    # The disabled endpoint's events waited in the feed, and had no deliveries yet.
    waited = {
        (shop.ids.disabled_endpoint, event["id"])
        for event in shop.items("/events", type="payment.succeeded")
        if event["created_at"] >= endpoints["/disabled"]["created_at"]
    }

    assert pending
    assert {(each["endpoint_id"], each["event_id"]) for each in pending} | waited <= arrived
    assert shop.ids.deleted_endpoint not in dict(arrived)
    assert shop.items("/deliveries", state="pending") == []


@each_database
def test_old_payments_take_new_work(shop):
    old = shop.ids
    charge_id = shop.read(f"/payments/{old.challenge}")["provider_charge_id"]
    shop.do(f"/sandbox/charges/{charge_id}/authenticate")
    shop.do(f"/sandbox/disputes/{old.sandbox_dispute}/decide", {"outcome": "lost"})

    assert shop.do(f"/payments/{old.challenge}/confirm")["state"] == "succeeded"
    assert shop.do(f"/payments/{old.hold}/capture", {"amount": 1000})["amount_captured"] == 1000
    assert shop.do(f"/payments/{old.settled_challenge}/refund")["state"] == "refunded"
    for refund_id in (old.returned_refund, old.returned_refund_resolved):
        assert shop.do(f"/refunds/{refund_id}/reissue")["state"] == "succeeded"
    shop.settle()
    assert shop.read(f"/payments/{old.disputed}")["amount_charged_back"] == 2000
    assert not any(payment["amount_owed"] for payment in shop.items("/payments"))
    assert shop.items("/cases", state="open", kind="refund_returned") == []
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_old_orders_and_wallets_take_new_work(shop):
    old, rest = shop.ids, {"lines": [{"sku": "mug", "quantity": 2}]}
    checkout = {"approval_id": old.approval}
    earn = {"type": "earn", "amount": 50, "reference": "review"}
    second_use = {"customer_id": "ada", "promotion_code": "spring", **rest}

    assert shop.do(f"/orders/{old.cart}/checkout", checkout)["state"] == "paid"
    assert shop.do(f"/orders/{old.delivered_order}/returns", rest)["state"] == "completed"
    assert shop.read(f"/wallets/{old.gift_card}")["balance"] == 700
    assert shop.do(f"/cancellations/{old.cancellation}/accept")["state"] == "completed"
    for order_id in (old.order_owing, old.order_owing_resolved):
        shop.do(f"/orders/{order_id}/retry-refund")
    shop.do(f"/wallets/{old.points}/entries", earn)
    assert shop.read(f"/wallets/{old.points}")["balance"] == 100
    order = shop.do("/orders", second_use)
    approval = {name: order[name] for name in ("customer_id", "revision", "total")}
    checkout = {"approval_id": shop.do(f"/orders/{order['id']}/approvals", approval)["id"]}
    refused = shop.post(f"/orders/{order['id']}/checkout", checkout)
    assert refused.json()["code"] == "promotion_exhausted"

    shop.settle()
    assert not any(order["amount_owed"] for order in shop.items("/orders"))
    assert shop.items("/cases", state="open", kind="order_refund_failed") == []
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_old_subscriptions_and_budgets_take_new_work(shop):
    old, card = shop.ids, {"payment_method": "pm_sandbox_normal"}
    call = {"sku": "demo-call", "quantity": 2}

    for subscription_id in (old.past_due, old.declined_signup):
        changed = shop.do(f"/subscriptions/{subscription_id}/payment-method", card)
        assert changed["state"] == "active"
    assert shop.do(f"/renewals/{old.unpaid_renewal_resolved}/collect")["state"] == "paid"
    assert shop.do(f"/renewals/{old.unpaid_renewal}/waive")["state"] == "waived"
    assert shop.do(f"/reservations/{old.reservation}/settle", call)["charge_exact"] == "3"
    assert shop.do(f"/budgets/{old.budget}/reservations", call)["unit_price"] == "1.5"
    shop.settle()
    assert_agrees_with_the_sandbox(shop)
    shop.assert_audited()


@each_database
def test_the_same_files_reconcile_again_with_nothing_posted_or_raised_twice(shop):
    def books():
        lists = ("/ledger/postings", "/payouts")
        keys = map(shop.old.keys.get, MERCHANTS)
        return [ids(shop.items(path, api_key=api_key)) for api_key in keys for path in lists]

    def cases():
        keys = map(shop.old.keys.get, MERCHANTS)
        found = [case for api_key in keys for case in shop.items("/cases", api_key=api_key)]
        # A payment that was made after a file is rightly missing from it.
        return [case for case in found if case["kind"] != "missing_at_provider"]

    # The first run of any kind posts what the release left unposted.
    for api_key in map(shop.old.keys.get, MERCHANTS):
        shop.do("/reconciliation", statement(today(shop)), api_key=api_key)
    before = books(), cases()
    for file in shop.old.files:
        content = file["content"].encode()
        run = shop.do("/reconciliation", content, api_key=shop.old.keys[file["merchant"]])
        assert run["state"] == "finished"

    assert (books(), cases()) == before
    missing = shop.items("/cases", kind="missing_at_provider", api_key=shop.old.keys["second"])
    assert list(Counter(case["subject"] for case in missing).values()) == [1, 1]
    shop.assert_audited()


@pytest.mark.parametrize(
    ("new", "reported"),
    [
        ({"a": 1, "b": [0, 1, {"id": "y"}, {"id": "x", "c": None, "d": 2}], "e": 3}, []),
        ({"b": [1, {"id": "x", "c": None}]}, [".a is gone"]),
        ({"a": True, "b": [1, {"id": "x", "c": None}]}, [".a was 1, and is True"]),
        ({"a": 1, "b": [1, {"id": "x"}]}, [".b[1].c is gone"]),
        ({"a": 1, "b": [{"id": "x", "c": None}]}, [".b[0] is gone or out of order: 1"]),
        (
            {"a": 1, "b": [{"id": "x", "c": None}, 1]},
            [".b[1] is gone or out of order: {'id': 'x'}"],
        ),
    ],
    ids=["additions", "field", "value", "inner field", "item", "order"],
)
def test_the_comparison_allows_additions_and_nothing_else(new, reported):
    assert list(losses({"a": 1, "b": [1, {"id": "x", "c": None}]}, new)) == reported


def test_an_answer_that_has_changed_is_reported(shop):
    shop.do(f"/payments/{shop.ids.hold}/cancel")
    lost = shop.lost_answers()

    assert f"/payments/{shop.ids.hold}.state was 'authorized', and is 'canceled'" in lost


def test_the_recorder_refuses_any_code_but_the_releases(tmp_path):
    # A copy, so that a broken guard could not overwrite the dumps.
    script = shutil.copy(FORMAT_1.with_name("record.py"), tmp_path)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)

    assert done.returncode == 1
    assert done.stderr.startswith("This runs only under an unchanged checkout of 6d46b8b.")
