from contextlib import closing

import pytest

from payonce.db.sqlite import connect
from payonce_spec.invariants import INVARIANTS
from payonce_spec.invariants.subscriptions import Billed
from tests.support.books import DAY, audit, on_charge
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    after_a_trial,
    ask,
    charge_back,
    paying,
    subscribe,
)


def setting(kind, path, value):
    return (
        f"UPDATE records SET record = json_set(record, '$.{path}', {value}) WHERE kind = '{kind}'"
    )


DAMAGE = {
    "a_period_is_charged_once": (
        "UPDATE payments SET record = json_set(record, '$.amount_captured', 1500)"
    ),
    "an_unknown_renewal_blocks_another": (
        "UPDATE payments SET record = json_set(record, '$.state', 'processing')"
    ),
    "a_renewal_follows_its_payment": setting("renewal", "state", "'paid'"),
    "no_backlog_is_charged_unasked": setting("renewal", "ends_at", 1),
    "no_period_is_skipped": "DELETE FROM records WHERE state = 'unpaid'",
    "paid_through_is_what_was_paid": setting("subscription", "paid_through_at", 1),
    "only_declines_end_a_subscription": setting("subscription", "state", "'lapsed'"),
    "only_a_live_subscription_renews": setting("subscription", "due_at", "NULL"),
    "no_period_is_lost_in_silence": "DELETE FROM cases",
    "credit_is_neither_made_nor_lost": setting(
        "subscription", "is_changed", "json('true'), '$.credit', 5"
    ),
    "credit_is_money_that_was_kept": setting(
        "subscription", "is_changed", "json('true'), '$.credit', 9000"
    ),
    "a_forbidden_retry_is_never_made": (
        "UPDATE payments SET record = replace(record, 'insufficient_funds', 'stolen_card')"
    ),
    "no_orphans": "UPDATE cases SET subject = 'ren_lost'",
    "attempts_are_payments": setting("renewal", "attempts", 9),
    "a_signup_is_never_retried_unasked": (
        "UPDATE payments SET record = replace(record, 'new_method', 'schedule')"
    ),
    "a_failed_signup_owes_nothing": setting("renewal", "state", "'unpaid'"),
    "one_live_subscription_per_reference": "DELETE FROM records WHERE id LIKE 'sbr%'",
    "a_period_is_paid_while_its_money_is_kept": setting("renewal", "reinstated_at", 1),
    "a_reversal_stops_billing": setting("subscription", "state", "'active'"),
    "a_subscription_knows_its_disputes": setting(
        "subscription", "disputed_payment_ids", "json('[]')"
    ),
}


def test_every_invariant_has_its_damage():
    assert {each.name for each in INVARIANTS if each.subject is Billed} <= set(DAMAGE)


@pytest.mark.sqlite
@pytest.mark.parametrize("name", DAMAGE)
def test_the_audit_names_the_damage(world, name):
    for plan in (after_a_trial(world, DECLINES, interval="day"), subscribe(world, DECLINES)):
        ask(world, plan, "payment-method", payment_method=DECLINES)
    charge_back(world, paying(world, subscribe(world, PAYS), 1))
    on_charge(world, paying(world, subscribe(world, reference="pro"), 1), "dispute")
    world.jump(2 * DAY)
    assert audit(world)[0] == []

    with closing(connect(world.service.database.path)) as database:
        database.execute(DAMAGE[name])

    assert name in {finding.check for finding in audit(world)[0]}
