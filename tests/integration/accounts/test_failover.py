import pytest

from tests.support.accounts import route_of, taken, way
from tests.support.restoring import lost, recovery_of

FAILED_OVER = [("default", "ended"), ("backup", "captured")]


def pay(world, first, then="normal", **fields):
    return world.pay(payment_method=f"pm_sandbox_{first}", fallbacks=[way(then)], **fields)


def test_an_outage_moves_the_payment_on_within_its_request(both):
    payment = pay(both, "down")

    assert (payment["state"], payment["provider_account"]) == ("succeeded", "backup")
    assert route_of(payment) == FAILED_OVER
    assert payment["attempts"][0]["failure_reason"] == "provider_unavailable"
    assert taken(both, payment) == [("backup", 1000)]
    assert both.balances(provider_account="default") == {}
    assert both.balances(provider_account="backup")["sales"] == -1000
    trail = both.items(f"/payments/{payment['id']}/events")
    assert [each["type"] for each in trail].count("failed_over") == 1


@pytest.mark.parametrize("fault", ["silent", "dropped", "late"])
def test_a_lost_answer_is_no_reason_to_move_on(both, fault):
    payment = pay(both, fault)
    both.idle(1200)

    assert route_of(both.reload(payment)) == [("default", "captured")]
    assert taken(both, payment) == [("default", 1000)]


def test_a_decline_is_not_tried_elsewhere(both):
    payment = pay(both, "decline")

    assert (payment["state"], payment["failure_reason"]) == ("failed", "insufficient_funds")
    assert route_of(payment) == [("default", "ended")]


def test_it_fails_once_every_account_has(both):
    payment = pay(both, "down", "down")

    assert (payment["state"], payment["failure_reason"]) == ("failed", "provider_unavailable")
    assert route_of(payment) == [("default", "ended"), ("backup", "ended")]


def test_each_event_shows_the_attempts_as_they_were(both):
    payment = pay(both, "down")

    shown = [route_of(each["data"]) for each in both.items("/events")[::-1]]

    assert shown[0] == [("default", "open")]
    assert [("default", "ended"), ("backup", "open")] in shown
    assert shown[-1] == route_of(payment)


def test_an_account_that_is_down_is_tried_last_until_it_has_had_time(both):
    pay(both, "down"), pay(both, "down")

    during = pay(both, "normal")
    both.idle(31)
    after = pay(both, "normal")

    assert route_of(during) == [("backup", "captured")]
    assert route_of(after) == [("default", "captured")]


def test_refunds_and_disputes_go_to_the_account_that_took_the_money(both):
    payment = pay(both, "down")

    refund = both.post("/refunds", {"payment_id": payment["id"], "amount": 300}).json()
    path = f"/sandbox/charges/{payment['provider_charge_id']}/dispute"
    both.post(path, {"amount": 200}).raise_for_status()
    both.advance(5)

    assert refund["state"] == "succeeded"
    assert [each["amount_refunded"] for each in both.charges(payment)] == [300]
    assert both.reload(payment)["amount_disputed"] == 200
    assert both.balances(provider_account="default") == {}


def test_one_accounts_webhook_cannot_speak_for_another(both):
    payment = both.pay(payment_method="pm_sandbox_challenge", provider_account="backup")

    both.webhook("charge.failed", payment)

    assert both.reload(payment)["state"] == "requires_action"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"provider_account": "other"}, "one of default, backup"),
        ({"fallbacks": [way("normal", "other")]}, "one of default, backup"),
        ({"fallbacks": [way("normal", "default")]}, "each account once"),
    ],
)
def test_a_wrong_account_is_refused(both, fields, cause):
    response = both.post("/payments", both.payment_body(**fields))

    assert response.status_code == 400
    assert cause in response.json()["detail"]
    assert both.items("/payments") == []


def test_the_sandbox_pages_through_all_its_accounts(both):
    made = [both.pay(provider_account=name) for name in ("default", "backup") * 3]

    listed = both.items("/sandbox/charges", limit=2)

    assert sorted(c["id"] for c in listed) == sorted(p["provider_charge_id"] for p in made)


def saved(world, account, behaviour="normal"):
    fields = way(behaviour, account) | {"customer_id": "c", "save_method": True}
    return world.pay(**fields)["saved_method_id"]


def test_a_saved_method_pays_at_its_own_account_and_nowhere_else(both):
    fields = {"customer_id": "c", "payment_method": saved(both, "backup")}

    assert both.pay(**fields)["provider_account"] == "backup"
    response = both.post("/payments", both.payment_body(**fields, provider_account="default"))
    assert response.status_code == 400


def test_a_renewal_falls_back_on_the_customers_method_at_another_account(both):
    other = saved(both, "backup")
    plan = {"amount": 900, "currency": "USD", "interval": "month", "customer_id": "c"}

    subscription = both.post("/subscriptions", plan | {"payment_method": "pm_sandbox_down"}).json()

    renewal = both.items("/payments")[0]
    assert subscription["state"] == "active"
    assert (route_of(renewal), renewal["saved_method_id"]) == (FAILED_OVER, other)
    assert subscription["payment_method"] == "pm_sandbox_down"


@pytest.mark.sqlite
def test_a_payment_that_failed_over_is_rebuilt_where_it_paid(both):
    world = both
    body = world.payment_body(payment_method="pm_sandbox_down", fallbacks=[way("normal")])
    with lost(world):
        first = world.post("/payments", body, key="once").json()

    again = world.post("/payments", body, key="once").json()

    assert recovery_of(world)["state"] == "held"
    assert (again["id"], again["state"]) == (first["id"], "succeeded")
    assert taken(world, first) == [("backup", 1000)]


@pytest.mark.sqlite
def test_a_failover_that_a_restore_lost_is_taken_up_and_not_made_again(both):
    world = both
    body = world.payment_body(payment_method="pm_sandbox_down", fallbacks=[way("normal")])
    request = world.begin("POST", "/payments", body)
    world.advance(0.001)
    with lost(world, after_seconds=2 * 86_400):
        (payment,) = (each.json() for each in world.finish(request))

    assert route_of(world.reload(payment)) == FAILED_OVER
    assert taken(world, payment) == [("backup", 1000)]
