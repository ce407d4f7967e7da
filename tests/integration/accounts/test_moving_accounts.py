import pytest

from payonce.errors import CannotRun
from payonce.settings import load_settings
from tests.support.accounts import config_with

PLAN = {"amount": 900, "currency": "USD", "interval": "day", "customer_id": "c"}
STRIPE = {"provider": "stripe", "stripe_api_key": "sk_test_one"}


def restart(world, **environ):
    world.stop()
    world.environ |= {f"PAYONCE_{name.upper()}": str(value) for name, value in environ.items()}
    world.start()


def test_new_payments_move_while_the_old_account_winds_down(both):
    world = both
    old = world.pay()
    world.post("/subscriptions", PLAN | {"payment_method": "pm_card"}).raise_for_status()

    restart(world, preferred_account="backup")
    new = world.pay()
    refunded = world.post(f"/payments/{old['id']}/refund", {}).json()
    world.jump(86_400)

    assert new["provider_account"] == "backup"
    assert (refunded["state"], refunded["provider_account"]) == ("refunded", "default")
    renewals = world.items("/payments", customer_id="c")
    assert [(p["state"], p["provider_account"]) for p in renewals] == [("succeeded", "default")] * 2


@pytest.mark.parametrize("accounts", [{"other": {}}, {"backup": STRIPE}])
def test_an_account_with_payments_cannot_be_dropped_or_replaced(both, tmp_path, accounts):
    both.pay(provider_account="backup")
    config_with(tmp_path, **accounts)

    with pytest.raises(CannotRun, match="payments at its sandbox account backup"):
        restart(both)

    config_with(tmp_path, backup={})
    restart(both)


def test_an_unused_account_can_be_dropped(both, tmp_path):
    config_with(tmp_path, other={})

    restart(both)

    assert both.pay(provider_account="other")["state"] == "succeeded"


@pytest.mark.parametrize(
    ("accounts", "environ", "cause"),
    [
        ({"eu": STRIPE | {"stripe_api_key": "sk_live_one"}}, {}, "its account eu is in live mode"),
        ({"eu": STRIPE, "us": STRIPE}, {}, "eu and us .* same credentials"),
        ({"default": {}}, {}, "has the merchant's own settings"),
        ({'"a/b"': {}}, {}, "cannot name an account"),
        ({"eu": {"time_zone": "UTC"}}, {}, r"accounts\.eu.*time_zone"),
        ({"eu": {}}, {"PAYONCE_PREFERRED_ACCOUNT": "us"}, "has only default, eu"),
    ],
)
def test_accounts_that_cannot_go_together_are_explained(tmp_path, accounts, environ, cause):
    environ = {"PAYONCE_CONFIG": str(config_with(tmp_path, **accounts)), **environ}

    with pytest.raises(CannotRun, match=cause):
        load_settings(environ)
