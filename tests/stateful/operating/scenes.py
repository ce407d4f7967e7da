"""Scenes, each with the providers that it is played under."""

HOUR, DAY = 3600, 86400


def _a_month_of_retries(machine):
    machine.register_endpoint()
    machine.lose_the_database_midway()
    machine.enable_endpoint()
    machine.pay(is_manual=True)
    machine.refund()
    machine.be_refused()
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
