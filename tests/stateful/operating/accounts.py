"""Scenes of which account at Stripe a merchant's key belongs to, and of how that is found out."""

from unittest.mock import patch

from payonce.kernel.binding import bind_merchant
from payonce.settings import load_settings
from tests.support import subscribing
from tests.support.shopping import in_seconds
from tests.support.stripe_double import faults
from tests.support.stripe_world import PAYS

MAY_NOT_ASK = faults.refused("more_permissions_required", 403)


def _asked(stripe):
    return len(stripe.received("account.retrieve"))


def _use(machine, stripe, *, is_new_key=False):
    stripe.api_key += "0" * is_new_key
    machine.stripe = machine.site.stripe = stripe
    machine.site.restart(**stripe.settings)


def _expect_refused(machine, stripe, *words):
    site, ours = machine.site, machine.stripe
    site.restart(**stripe.settings)
    refused = site.post("/reconciliation/provider")
    site.expect("a pull", 503, refused.status_code)
    site.expect("what it names", words, tuple(word for word in words if word in refused.text))
    site.restart(**ours.settings)


def a_key_is_checked_once(machine):
    site, stripe = machine.site, machine.stripe
    machine.pay()
    with patch.object(site.provider(), "close", wraps=site.provider().close) as close:
        site.restart()
    site.expect("its connections are closed", 1, close.await_count)
    site.jump(60)
    machine.pay()
    site.expect("questions about the account", 1, _asked(stripe))
    _use(machine, stripe, is_new_key=True)
    machine.pay()
    site.expect("questions about the new key", 2, _asked(stripe))
    site.expect("charges asked for", [], stripe.received("intent.retrieve"))


def an_unused_merchant_changes_account(machine):
    first, second = machine.stripe, machine.site.new_account()
    _use(machine, second)
    machine.pay()
    _expect_refused(machine, first, "belongs to acct_0", "are in acct_1")


def a_subscription_holds_its_account(machine):
    site, other = machine.site, machine.site.new_account()
    method = site.post("/payment-methods", {"customer_id": "ada", "payment_method": PAYS}).json()
    subscribing.subscribe(site, method["id"], anchor_at=in_seconds(site, 3600))
    _expect_refused(machine, other, "belongs to acct_1")


def a_key_may_not_read_its_account(machine):
    """Its charges show that it is ours, and the account keeps the name that it had."""
    site, stripe = machine.site, machine.stripe
    refused = site.post("/payments", site.payment_body(10**7, payment_method=PAYS)).json()
    site.expect_fields(refused, state="failed", provider_charge_id=None)
    machine.pay()
    stripe.fail("account.retrieve", MAY_NOT_ASK, times=100)
    _use(machine, stripe, is_new_key=True)
    machine.pay()
    site.jump(60)
    machine.pay()
    site.expect("questions about the account", 2, _asked(stripe))
    _expect_refused(machine, site.new_account(), "belongs to acct_1", "are in acct_0")


def the_provider_does_not_say(machine):
    """That stops nothing, and it is asked again every 30 seconds."""
    site, stripe = machine.site, machine.stripe
    stripe.fail("account.retrieve", faults.lost, MAY_NOT_ASK, MAY_NOT_ASK)
    stripe.calls.clear()
    _use(machine, stripe, is_new_key=True)
    for seconds, asked in ((25, 1), (5, 2), (30, 3), (30, 4), (30, 4)):
        site.jump(seconds)
        if asked < 3:
            site.post("/reconciliation/provider")
        else:
            machine.pay()
        site.expect("questions about the account", asked, _asked(stripe))


def a_merchant_leaves_and_returns(machine):
    """With its old provider it leaves its old account behind."""
    site = machine.site
    sandbox = load_settings({"PAYONCE_PROVIDER": "sandbox"}).merchant("default")
    site.run(bind_merchant(site.service.database, "default", sandbox, site.loop.now()))
    site.restart()
    site.expect("questions about the account", 2, _asked(machine.stripe))
