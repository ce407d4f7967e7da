"""The machine for the whole system, against the real service and against planted faults."""

from collections import defaultdict

import pytest

from payonce_spec.invariants import system
from payonce_spec.invariants.checking import defined_in
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.system.deployment import FAULTS, POLL_SECONDS, Template
from tests.stateful.system.machine import System
from tests.stateful.system.merchant import MAY_BE_REFUSED
from tests.stateful.system.planted import PLANTED
from tests.stateful.system.scenes import SCENES

OWNERS = ("order", "first_order", "renewal")
ACCOUNTS = ("sales", "provider", "refunds", "refunds_owed", "refunds_cleared", "chargebacks")

MUST_BE_REACHED = {
    "scene": {*SCENES},
    "fault": {*FAULTS},
    "restore": {
        (marked, keys_expired) for marked in (False, True) for keys_expired in (False, True)
    },
    "source": {"pull", "history", "statement", "old_file"},
    "premise": {
        *(each.name for each in defined_in(system)),
        *("nobody_gets_back_more_than_they_paid", "what_the_customer_receives_lowers_the_debt"),
        *("paid_periods_are_the_providers_charges", "no_key_is_stuck", "replays_agree"),
    },
    # A service that refused whatever it may would reach none of these.
    "answer": {
        *((command, None) for command in MAY_BE_REFUSED),
        *(("checkout", code) for code in ("recovery_hold", "lost_in_restore")),
    },
    "event": {
        *((owner, name) for owner in OWNERS for name in ("refund.succeeded", "dispute.lost")),
        *((owner, "refund.returned") for owner in ("order", "renewal")),
        *("refund.failed", "dispute.won", "dispute.overturned", "payout.returned"),
        *("order.canceled", "order.returned", "renewal.reversed", "subscription.past_due"),
    },
    "account": {*ACCOUNTS, "fees", "reserve", "bank"},
    # Of a payment, an order, a renewal, a subscription and nobody.
    "resolution": {
        *("refund_returned", "order_refund_failed", "renewal_missed", "renewal_reversed"),
        "payout_mismatch",
    },
}
CAMPAIGN = Campaign(
    System, MUST_BE_REACHED, steps=20, runs_per_seed=10, most_runs=5, fewest_seeds=2
)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("system")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("payonce.background.POLL_SECONDS", POLL_SECONDS)
        yield Template(folder)


def test_our_books_are_the_providers_and_everything_is_reached(template):
    reached = defaultdict(set)
    for scene in SCENES:
        machine = System(template, reached)
        try:
            machine.begin(scene=scene)
        finally:
            machine.teardown()

    assert CAMPAIGN.try_to_reach_everything(template, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, template, pytestconfig, monkeypatch):
    monkeypatch.setattr(System, "scene", PLANTED[fault])
    CAMPAIGN.assert_catches(fault, template, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("The whole system") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(template, pytestconfig):
    assert CAMPAIGN.hunt(template, pytestconfig) == {}
