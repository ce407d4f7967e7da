"""Scenes of saved methods at Stripe: saving, charging and removing one, and its declines."""

from datetime import datetime

from payonce.db import schema
from tests.support import restoring, subscribing
from tests.support.books import DAY
from tests.support.shopping import in_seconds
from tests.support.stripe_double import faults
from tests.support.stripe_world import CHALLENGES, DECLINES, PAYS, PENDS

MINUTE, HOUR = 60, 3600
MASTERCARD, BACK = "pm_card_mastercard", "https://shop.invalid/back"
CARD = {"type": "card", "brand": "visa", "last4": "4242", "exp_month": 12, "exp_year": 2034}


def _save(site, token, customer_id="ada", **fields):
    body = {"customer_id": customer_id, "payment_method": token, **fields}
    return site.post("/payment-methods", body).raise_for_status().json()


def _charge(site, token, customer_id="ada", **options):
    key = options.pop("key", f"charge-{site.next_number()}")
    body = site.payment_body(customer_id=customer_id, payment_method=token, **options)
    return site.post("/payments", body, key=key)


def _path(method):
    return f"/payment-methods/{method['id']}"


def _confirm(site, method):
    return site.post(f"{_path(method)}/confirm").json()


def _remove(site, method):
    return site.run(site.begin("DELETE", _path(method)))


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _expect_charged(site, method, **options):
    """Stripe refuses a token that is not attached to the Customer beside it."""
    payment = _charge(site, method["id"], **options).json()
    site.expect_fields(payment, state="succeeded", saved_method_id=method["id"])
    intent = site.stripe.books.get("payment_intent", payment["provider_charge_id"])
    owner = site.stripe.intents.owners.get(intent["payment_method"], "nobody")
    site.expect_fields(intent, customer=owner, setup_future_usage=None)


def _expect_no_way_back_is_kept(site):
    """A return URL may hold a secret of the shop's, and has no use once a setup has ended."""
    holders = [row["id"] for row in site.rows(schema.records) if BACK in row["record"]]
    site.expect("records with a return URL", [], holders)


def saved_while_paying(machine):
    site = machine.site
    declined = _charge(site, DECLINES, save_method=True).json()
    site.expect_fields(declined, state="failed", saved_method_id=None)
    waiting = _charge(site, PENDS, save_method=True).json()
    site.expect_fields(waiting, state="processing", saved_method_id=None)
    site.expect_fields(_charge(site, PAYS).json(), state="succeeded", saved_method_id=None)
    held = _charge(site, PAYS, save_method=True, capture="manual").json()
    method = site.get(f"/payment-methods/{held['saved_method_id']}").json()
    site.expect_fields(
        method, state="active", customer_id="ada", provider_account="default", payment_id=held["id"]
    )
    site.expect_fields(method, **CARD)
    site.post(f"/payments/{held['id']}/capture").raise_for_status()
    site.expect("saved methods", [method], site.items("/payment-methods"))
    site.expect("Stripe's Customers", 1, len(site.stripe.received("customer.create")))
    _expect_charged(site, method, save_method=True)
    site.expect("another's method", 404, _charge(site, method["id"], "bob").status_code)
    theirs = site.stripe.methods.create_customer({})["id"]
    paid = _charge(site, PAYS, "bob", save_method=True, provider_customer_id=theirs).json()
    intent = site.stripe.books.get("payment_intent", paid["provider_charge_id"])
    site.expect_fields(intent, customer=theirs)
    _expect_charged(site, {"id": paid["saved_method_id"]}, customer_id="bob", off_session=True)
    machine.left_alone += 5


def saved_without_paying(machine):
    site = machine.site
    method = _save(site, PAYS)
    site.expect_fields(method, state="active", provider_account="default", next_action=None, **CARD)
    site.expect("a second confirm", method, _confirm(site, method))
    _expect_charged(site, method, off_session=True)
    site.expect_fields(_save(site, DECLINES), state="failed", failure_reason="insufficient_funds")
    challenged = _save(site, CHALLENGES, return_url=BACK)
    site.expect("the way back", BACK, site.stripe.received("setup.create")[-1].params["return_url"])
    site.expect(
        "a challenge", True, challenged["state"] == "pending" and bool(challenged["next_action"])
    )
    site.expect("no news", challenged, _confirm(site, challenged))
    site.expect("a pending method", 404, _charge(site, challenged["id"]).status_code)
    site.stripe.methods.finish_setup(
        site.stripe.books.all("setup_intent", status="requires_action")[0]["id"]
    )
    site.expect_fields(_confirm(site, challenged), state="active", next_action=None)
    _expect_no_way_back_is_kept(site)
    site.expect("set-ups", 3, len(site.stripe.received("setup.create")))
    site.expect("Stripe's Customers", 1, len(site.stripe.received("customer.create")))
    machine.left_alone += 1


def saving_takes_too_long(machine):
    site, stripe = machine.site, machine.stripe
    challenged, slow, deposits = (_save(site, token) for token in (CHALLENGES, PENDS, PENDS))
    action = {"type": "verify_with_microdeposits"}
    waiting = max(stripe.books.all("setup_intent"), key=lambda setup: setup["id"])
    waiting.update(status="requires_action", next_action=action)
    stripe.fail("setup.create", faults.bad_gateway, times=100)
    unasked = _save(site, PAYS)
    for method, seconds, reason in (
        (unasked, 15 * MINUTE, "provider_unavailable"),
        (challenged, HOUR, "authentication_abandoned"),
        (slow, 14 * DAY, "pending_too_long"),
    ):
        deadline = _seconds(method["created_at"]) + seconds
        site.sleep_until(deadline - 5)
        site.expect_fields(_confirm(site, method), state="pending")
        site.expect_fields(_confirm(site, deposits), state="pending")
        site.sleep_until(deadline)
        failed = _confirm(site, method)
        site.expect_fields(failed, state="failed", failure_reason=reason, next_action=None)


def removed(machine):
    site, stripe = machine.site, machine.stripe
    method, pending = _save(site, PAYS), _save(site, CHALLENGES, return_url=BACK)
    plan = subscribing.subscribe(site, method["id"], anchor_at=in_seconds(site, HOUR))
    canceled = _remove(site, pending).json()
    site.expect_fields(canceled, state="failed", failure_reason="canceled_by_merchant")
    _expect_no_way_back_is_kept(site)
    refused = _remove(site, pending).json()
    site.expect_fields(refused, code="illegal_transition", detail="This method was never saved.")
    stripe.fail("method.detach", faults.bad_gateway, times=100)
    for _ in range(2):
        site.expect_fields(_remove(site, method).json(), state="removing")
    site.expect("a method that is going", 404, _charge(site, method["id"]).status_code)
    stripe.recover()
    site.jump(HOUR)
    site.advance(1)
    gone = site.get(_path(method)).json()
    site.expect_fields(gone, state="removed")
    site.expect("a second removal", gone, _remove(site, method).json())
    site.expect("what Stripe keeps", {}, stripe.intents.owners)
    site.expect_fields(
        subscribing.paying(site, plan, 1), state="failed", failure_reason="payment_method_removed"
    )
    site.expect("who must act", (True,), subscribing.standing(site, plan, "needs_customer"))
    site.expect("charges tried", [], stripe.books.all("payment_intent"))


# A card, Stripe's reason, the network's codes, and the days until the retry, if there is one.
ADVICE = (
    (PAYS, "stolen_card", {}, None),
    (PAYS, "do_not_honor", {"network_decline_code": "46"}, None),
    (PAYS, "generic_decline", {"network_decline_code": "51", "network_advice_code": "03"}, 1),
    (PAYS, "call_issuer", {"network_advice_code": "27"}, 1),
    (MASTERCARD, "not_permitted", {"network_decline_code": "46", "network_advice_code": "02"}, 1),
    (MASTERCARD, "restricted_card", {"network_advice_code": "21"}, None),
    (MASTERCARD, "insufficient_funds", {"network_advice_code": "27"}, 4),
)


def networks_advise(machine):
    """A code means something only on its own network."""
    site, intents, plans = machine.site, machine.stripe.intents, []
    for card, reason, codes, _ in ADVICE:
        method = _save(site, card)
        intents.methods[list(intents.owners)[-1]], intents.advice[reason] = reason, codes
        plans.append(subscribing.subscribe(site, method["id"], anchor_at=in_seconds(site, HOUR)))
    with site.counting_turns() as turns:
        site.jump(HOUR)
        site.advance(3)
    site.expect("renewals that waited their turn", len(plans), turns.await_count)
    for plan, (_, reason, _, days) in zip(plans, ADVICE, strict=True):
        needs_customer, retry_at = subscribing.standing(
            site, plan, "needs_customer", "next_attempt_at"
        )
        wait = retry_at and round((_seconds(retry_at) - site.loop.now() / 1000) / DAY)
        site.expect(reason, (days is None, days), (needs_customer, wait))


def saved_and_then_lost(machine):
    """It comes back under its own id, once its request has said whose it is."""
    site = machine.site
    with restoring.lost(site, marked=True):
        first = _charge(site, PAYS, save_method=True, key="saving").json()
    site.expect("methods of nobody's", [], site.items("/payment-methods"))
    _charge(site, PAYS, save_method=True, key="saving").raise_for_status()
    (method,) = site.items("/payment-methods")
    site.expect_fields(method, id=first["saved_method_id"], customer_id="ada", state="active")
    machine.left_alone += 1
