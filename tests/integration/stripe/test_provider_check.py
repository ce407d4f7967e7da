"""`payonce provider check` against a Stripe double that behaves, and against ones that do not."""

import json
import os

import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.support.loopback import Reply
from tests.support.processes import run_payonce
from tests.support.stripe_double import faults
from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.double import ALWAYS, StripeDouble


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.cli.common.configure_logging", lambda: None)


def invoke(stripe, *options, **settings):
    environ = {name: None for name in os.environ if name.startswith("PAYONCE_")}
    environ |= {f"PAYONCE_{k.upper()}": v for k, v in (stripe.settings | settings).items()}
    result = CliRunner().invoke(main, ["provider", "check", *options], env=environ)
    assert environ["PAYONCE_STRIPE_API_KEY"] not in result.output
    return result


def not_passed(stripe, *options, **settings):
    """Each step that did not pass. The exit status and `ok` must agree with that."""
    result = invoke(stripe, "--json", *options, **settings)
    report = json.loads(result.stdout)
    found = {c["name"]: c["result"] for c in report["checks"] if c["result"] != "passed"}
    assert (result.exit_code, report["ok"]) == ((1, False) if found else (0, True))
    return found


def writes(stripe):
    return [call for call in stripe.calls if call.key]


def forbidden(stripe, call):
    return Reply(403, ApiError(f"The key {call.api_key} lacks a permission.").body)


def charged_again(stripe, call):
    """The reply is a faithful replay, so only the provider's books can show it."""
    intent = stripe.books.get("payment_intent", *call.ids)
    intent["status"] = "requires_confirmation"
    stripe.perform(call)
    return stripe.process(call)


def refunded_again(stripe, call):
    stripe.perform(call)
    return stripe.process(call)


def test_a_key_that_cannot_read_the_sources_of_balance_transactions_does_not_pass(stripe):
    def without_sources(stripe, call):
        return (forbidden if call.params.get("expand") else faults.healthy)(stripe, call)

    stripe.fail("balance_transaction.list", without_sources)

    assert not_passed(stripe) == {"read_balance_transactions": "unsupported"}


def test_the_key_of_a_claimable_sandbox_is_a_test_key(stripe):
    stripe.api_key = "rkcs_test_51claimable"

    assert not_passed(stripe, "--journey") == {}


def test_the_journey_passes_and_prints_no_secret_even_with_the_sdks_log_on(
    stripe, tmp_path, monkeypatch
):
    monkeypatch.setenv("STRIPE_LOG", "debug")
    done = run_payonce(tmp_path, "provider", "check", "--journey", **stripe.settings)

    assert done.returncode == 0, done.stdout + done.stderr
    charges, intents = stripe.books.all("charge"), stripe.books.all("payment_intent")
    moved = sorted((each["amount_captured"], each["amount_refunded"]) for each in charges)
    assert moved == [(1000, 0), (1000, 300)]
    assert len(stripe.received("intent.confirm")) == 3
    for secret in (stripe.api_key, *(intent["client_secret"] for intent in intents)):
        assert secret not in done.stdout + done.stderr


def test_a_live_key_may_be_checked_but_takes_no_journey():
    with StripeDouble(livemode=True) as stripe:
        assert (invoke(stripe, "--journey").exit_code, stripe.calls) == (2, [])
        assert not_passed(stripe) == {}
        assert stripe.calls
        assert writes(stripe) == []


def test_no_journey_is_taken_with_a_wrong_key_or_in_the_wrong_mode(stripe):
    wrong_key = not_passed(stripe, "--journey", stripe_api_key="sk_test_revoked")
    stripe.books.livemode = True

    assert wrong_key == {"credentials": "error", "journey": "unsupported"}
    assert not_passed(stripe, "--journey") == {"mode": "error", "journey": "unsupported"}
    assert writes(stripe) == []


def test_an_account_that_cannot_charge_is_an_error(stripe):
    stripe.books.account["charges_enabled"] = False

    assert not_passed(stripe) == {"charges_enabled": "error"}


@pytest.mark.parametrize(
    ("name", "fault", "steps"),
    [
        ("intent.create", faults.key_ignored, ["repeat_charge", "count_after"]),
        ("intent.confirm", charged_again, ["count_after"]),
        ("refund.create", faults.key_ignored, ["refund", "equation"]),
        ("refund.create", refunded_again, ["equation"]),
    ],
)
def test_money_that_moves_twice_under_one_key_is_an_error(stripe, name, fault, steps):
    stripe.fail(name, faults.healthy, fault)
    if name == "intent.create":
        stripe.fail("intent.confirm", faults.healthy, fault)

    assert not_passed(stripe, "--journey") == dict.fromkeys(steps, "error")


def test_a_step_that_nothing_could_observe_is_not_success(stripe):
    stripe.fail("charge.list", forbidden, times=ALWAYS)

    assert not_passed(stripe, "--journey") == {"count_after": "unsupported"}
