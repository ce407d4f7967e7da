"""Scenes of a merchant with several accounts: their settings, their methods, and restores."""

import json
from pathlib import Path

from payonce.db import schema
from payonce.errors import CannotRun
from payonce.kernel.binding import bind_accounts
from payonce.settings import AccountSettings
from tests.support import restoring, subscribing
from tests.support.shopping import in_seconds
from tests.support.stripe_double import faults
from tests.support.stripe_world import PAYS

NORMAL, DOWN, LATER = "pm_sandbox_normal", "pm_sandbox_down", "pm_sandbox_pending"
SANDBOX = {"provider": "sandbox"}
SECOND = [{"provider_account": "second", "payment_method": NORMAL}]


def _configure(site, **accounts):
    lines = []
    for name, settings in accounts.items():
        lines.append(f"[merchants.default.accounts.{name}]")
        lines += (f"{key} = {json.dumps(value)}" for key, value in settings.items())
    Path("accounts.toml").write_text("\n".join(lines))
    site.restart(config="accounts.toml")


def _pay(site, **fields):
    return site.post("/payments", site.payment_body(**fields))


def _save(site, token, account, customer_id="ada"):
    if site.environ.get("PAYONCE_PREFERRED_ACCOUNT", "default") != account:
        site.restart(preferred_account=account)
    body = {"customer_id": customer_id, "payment_method": token}
    return site.post("/payment-methods", body).raise_for_status().json()


def _tried(site, payment):
    return [(each["provider_account"], each["state"]) for each in site.reload(payment)["attempts"]]


def a_used_account_must_stay(machine):
    site, names = machine.site, ("paid", "left", "planned", "saved", "unused")
    _configure(site, **dict.fromkeys(names, SANDBOX))
    site.pay(provider_account="paid")
    site.pay(provider_account="left", payment_method=DOWN, fallbacks=[{"provider_account": "paid"}])
    _save(site, NORMAL, "saved")
    planned = [{"provider_account": "planned"}]
    site.pay(provider_account="default", payment_method=LATER, fallbacks=planned)
    stripe = AccountSettings("stripe", stripe_api_key="sk_test_any", webhook_secret="whsec_any")
    accounts = dict.fromkeys(names, AccountSettings())

    def is_refused(accounts):
        try:
            site.run(bind_accounts(site.service.database, "default", accounts))
        except CannotRun:
            return True
        return False

    def bound():
        return {row["name"]: row["provider"] for row in site.rows(schema.provider_accounts)}

    for name in names:
        without = {each: accounts[each] for each in names if each != name}
        site.expect(f"without {name}", name != "unused", is_refused(without))
        site.expect("what is bound", dict.fromkeys(names, "sandbox"), bound())
        site.expect(f"{name} at Stripe", name != "unused", is_refused(accounts | {name: stripe}))
    site.expect("what is bound", dict.fromkeys(names, "sandbox") | {"unused": "stripe"}, bound())
    site.advance(2)
    machine.left_alone += 3


def a_method_works_only_at_its_account(machine):
    site = machine.site
    _configure(site, second=SANDBOX)
    method, bobs = _save(site, NORMAL, "second"), _save(site, NORMAL, "second", "bob")
    broken = _save(site, DOWN, "default")
    given = {"customer_id": "ada", "payment_method": method["id"]}
    for named in ({}, {"provider_account": "second"}):
        site.expect_fields(site.pay(**given, **named), provider_account="second", state="succeeded")
    site.expect("elsewhere", 400, _pay(site, **given, provider_account="default").status_code)
    fallback = {"provider_account": "second", "payment_method": bobs["id"]}
    site.expect("another's", 404, _pay(site, customer_id="ada", fallbacks=[fallback]).status_code)
    saving = site.pay(payment_method=DOWN, save_method=True, fallbacks=SECOND)
    saved = site.get(f"/payment-methods/{saving['saved_method_id']}").json()
    site.expect_fields(saved, provider_account="second", state="active")
    moved = site.pay(customer_id="ada", payment_method=broken["id"], fallbacks=SECOND)
    site.expect_fields(moved, provider_account="second", saved_method_id=None)
    machine.left_alone += 4


def a_renewal_moves_on(machine):
    """To the customer's newest method at each other account, unless its own has been removed."""
    site = machine.site
    _configure(site, second=SANDBOX)
    _, newest = (_save(site, NORMAL, "second") for _ in range(2))
    own, gone, _ = (_save(site, token, "default") for token in (DOWN, DOWN, NORMAL))
    plans = [
        subscribing.subscribe(site, m["id"], anchor_at=in_seconds(site, 100)) for m in (own, gone)
    ]
    site.run(site.begin("DELETE", f"/payment-methods/{gone['id']}"))
    site.jump(100)
    site.advance(3)
    paid, failed = (subscribing.paying(site, plan, 1) for plan in plans)
    site.expect_fields(paid, state="succeeded", saved_method_id=newest["id"])
    site.expect("its attempts", [("default", "ended"), ("second", "captured")], _tried(site, paid))
    site.expect_fields(failed, state="failed", failure_reason="payment_method_removed")
    machine.left_alone += 1


def a_failover_is_lost(machine):
    """The backup has the payment at its first account, or not at all."""
    site = machine.site
    _configure(site, second=SANDBOX, third=SANDBOX)
    fallbacks = [*SECOND, {"provider_account": "third"}]
    bodies = [site.payment_body(payment_method=DOWN, fallbacks=fallbacks) for _ in range(2)]
    begun = site.begin("POST", "/payments", bodies[0], key="0")
    site.advance(0.001)
    with restoring.lost(site):
        first = site.run(begun).json(), site.post("/payments", bodies[1], key="1").json()
    site.jump(15)
    machine.left_alone += 2
    for key, (body, payment) in enumerate(zip(bodies, first, strict=True)):
        again = site.post("/payments", body, key=str(key)).json()
        site.expect_fields(again, id=payment["id"], state="succeeded", provider_account="second")
    site.expect(
        "its attempts", [("default", "ended"), ("second", "captured")], _tried(site, first[0])
    )


def one_account_cannot_be_read(machine):
    """Only what could have been paid there waits for it."""
    site, stripe = machine.site, machine.site.new_account()
    _configure(site, second=stripe.settings | {"provider_timeout": 2})
    there = {"provider_account": "second", "payment_method": PAYS}
    theirs, held = site.pay(**there), site.pay(capture="manual", **there)
    ours = site.pay(capture="manual")
    stripe.fail("intent.list", faults.bad_gateway, times=1000)

    def expect(*statuses):
        asked = (
            site.payment_body(),
            site.payment_body(fallbacks=[there]),
            site.payment_body(reference=f"order-{site.next_number()}"),
            site.payment_body(**there),
        )
        waiting = [site.begin("POST", "/payments", body) for body in asked]
        paths = [f"/payments/{each}/capture" for each in (theirs["id"], "pay_lost")]
        waiting += [site.begin("POST", path) for path in paths]
        site.expect("answers", statuses, tuple(each.status_code for each in site.finish(*waiting)))

    site.restart()
    expect(201, 201, 201, 503, 503, 503)
    restoring.restore(site, restoring.copy_of(site, marked=True))
    expect(201, 503, 503, 503, 503, 503)
    due = {row["id"]: row["due_at"] for row in site.rows(schema.payments)}
    is_left = [due[each["id"]] < site.loop.now() - 1000 for each in (ours, held)]
    site.expect("work that is left due", [False, True], is_left)
    machine.left_alone += 4


def a_further_accounts_key_is_checked(machine):
    site, (first, second, other) = machine.site, (machine.site.new_account() for _ in range(3))
    machine.pay()
    there = {"provider_account": "second", "payment_method": PAYS}
    _configure(site, second=first.settings)
    _configure(site, second=second.settings)
    site.expect_fields(site.pay(**there), state="succeeded")
    # This key may not name its account, so the first charge there is looked for.
    other.fail("account.retrieve", faults.refused("more_permissions_required", 403))
    _configure(site, second=other.settings)
    site.jump(30)
    site.expect_fields(site.pay(**there), failure_reason="provider_unavailable")
    (case,) = site.items("/cases", kind="provider_account")
    site.expect("its case", True, "of the account second of" in case["summary"])
