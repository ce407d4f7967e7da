"""Scenes, each with the providers that it is played under."""

from tests.stateful.operating import accounts, failover, methods, upkeep

HOUR, DAY = 3600, 86400


def _a_month_of_retries(machine):
    machine.register_endpoint()
    machine.lose_the_database_midway()
    machine.enable_endpoint()
    machine.pay(is_manual=True)
    machine.refund()
    machine.be_refused()
    machine.issue_a_wallet()
    machine.check_out()
    for seconds in (5, 22 * HOUR, 4 * HOUR, 5 * DAY, 2 * DAY, 21 * DAY, 2 * DAY):
        machine.wait(seconds)
        machine.retry_all()


def _lists(machine):
    for _ in range(2):
        machine.pay()
        machine.refund()
    machine.read(0, 1)
    machine.read(1, 3)
    machine.damage_a_row()


def _access(machine):
    for merchant in ("default", "default", "other", "default"):
        machine.sign_in(merchant)
    machine.end_access(0, revokes=False)
    machine.end_access(1, revokes=True)
    machine.end_access(2, revokes=True)
    for seconds in (11 * HOUR, 2 * HOUR):
        machine.wait(seconds)
        machine.sign_in()


def _another_provider(machine):
    machine.pay()
    machine.name_another_provider()


def _another_account(may_read_account):
    def scene(machine):
        machine.pay()
        machine.use_another_accounts_key(may_read_account)

    return scene


def _restore_after_a_capture(machine):
    """Its key is in the backup, and the provider's listing names it too."""
    machine.pay(is_manual=True)
    machine.refund()
    machine.restore(True)


SCENES = {
    "a_month_of_retries": (["sandbox"], _a_month_of_retries),
    "lists": (["sandbox"], _lists),
    "access": (["sandbox"], _access),
    "another_provider": (["sandbox", "stripe"], _another_provider),
    "another_account": (["stripe"], _another_account(True)),
    "another_account_unnamed": (["stripe"], _another_account(False)),
    "clock_jumps": (["stripe"], lambda machine: machine.clock_jumps()),
    "challenge": (["stripe"], lambda machine: machine.abandon_a_challenge()),
    "missed_refund": (["stripe"], lambda machine: machine.miss_a_webhook(False)),
    "missed_dispute": (["stripe"], lambda machine: machine.miss_a_webhook(True)),
    "moving_in": (["stripe"], lambda machine: machine.move_in()),
    "backup_restored": (["sandbox"], _restore_after_a_capture),
    "copy_restored": (["sandbox", "stripe"], lambda machine: machine.restore(False)),
}
AT_STRIPE = (
    methods.saved_while_paying,
    methods.saved_without_paying,
    methods.saving_takes_too_long,
    methods.removed,
    methods.networks_advise,
    methods.saved_and_then_lost,
    accounts.a_key_is_checked_once,
    accounts.an_unused_merchant_changes_account,
    accounts.a_subscription_holds_its_account,
    accounts.a_key_may_not_read_its_account,
    accounts.the_provider_does_not_say,
    accounts.a_merchant_leaves_and_returns,
    upkeep.a_clock_is_wrong,
    upkeep.a_fast_clock_has_put_things_off,
    upkeep.a_resend_waits_its_turn,
    upkeep.the_provider_cannot_be_read_after_a_restore,
    upkeep.the_provider_cannot_be_read_at_start,
    upkeep.the_provider_has_limits,
)
IN_THE_SANDBOX = (
    failover.a_used_account_must_stay,
    failover.a_method_works_only_at_its_account,
    failover.a_renewal_moves_on,
    failover.a_failover_is_lost,
    failover.one_account_cannot_be_read,
    failover.a_further_accounts_key_is_checked,
    upkeep.a_writer_always_loses,
    upkeep.a_rival_commits_between_two_reads,
    upkeep.only_what_is_too_far_off_is_woken,
    upkeep.a_hold_stops_only_renewals_and_wallets,
    upkeep.the_database_is_elsewhere,
    upkeep.a_reissue_is_lost,
    upkeep.a_refund_beside_a_debt_is_lost,
    upkeep.an_old_database_has_no_identity,
    upkeep.much_is_cleared_away,
    upkeep.records_are_read_as_they_are_now,
    upkeep.strangers_make_no_merchant,
    upkeep.health_needs_a_write,
    upkeep.records_are_damaged,
)
SCENES |= {scene.__name__: (["stripe"], scene) for scene in AT_STRIPE}
SCENES |= {scene.__name__: (["sandbox"], scene) for scene in IN_THE_SANDBOX}
