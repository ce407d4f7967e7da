"""Set pieces, each a few of the machine's own rules. Chance takes dozens of runs to find one."""

from functools import partial

DAY = 86400


def _start(machine, start="signup", fate="ok", interval="week", reference="pro"):
    machine.start("A", interval, start, reference, fate)


def _renewal_meets(machine, fate):
    _start(machine)
    machine.let_time_pass(7 * DAY, "A", fate)


def _resolve(machine, index=0, paid_elsewhere=False):
    machine.resolve_a_case("B", index, paid_elsewhere, "ok")


def _missed(machine):
    _start(machine, interval="day")
    machine.let_time_pass(4 * DAY, "A", "ok")
    _resolve(machine, paid_elsewhere=True)
    _resolve(machine)
    machine.decide_on_a_period("A", 0, "collect", "deferred")
    for index, verb in ((1, "collect"), (0, "waive"), (1, "waive")):
        machine.decide_on_a_period("B", index, verb, "ok")


def _waived_meanwhile(machine):
    _start(machine, interval="day")
    machine.let_time_pass(2 * DAY, "A", "ok")
    machine.decide_on_a_period("A", 0, "collect", "stall")
    machine.decide_on_a_period("B", 0, "waive", "ok")
    _resolve(machine)


def _endured(machine, sends):
    _start(machine, "trial", interval="month")
    machine.endure(sends, 4)
    machine.cancel("A", 0, "period_end", "ok")


def _charged_after_cancel(machine):
    _renewal_meets(machine, "error_after_effect")
    machine.cancel("B", 0, "now", "ok")
    machine.let_time_pass(DAY, "A", "ok")
    _resolve(machine)


def _over_the_limit(machine):
    _start(machine)
    machine.lower_the_limit(7)
    _resolve(machine)


def _bad_account(machine):
    _start(machine)
    machine.lose_the_account(7)
    _resolve(machine)


def _signup_fails(machine, again):
    _start(machine, fate="declined")
    if again:
        _start(machine)
        _start(machine)
    machine.let_time_pass(2 * DAY, "A", "ok")


def _taken_back(machine, how, start="signup"):
    _start(machine, start)
    machine.take_money_back("A", 0, how, 0, 31)
    if how == "lost":
        _resolve(machine)


def _one_order_twice(machine):
    for _ in range(2):
        _start(machine, "old_order", reference=None)


def _order_undone_meanwhile(machine):
    machine.billing.paid_order()
    _start(machine, "old_order", "stall")
    machine.undo_an_order("B", 0, True)


def _changed(machine):
    """Up in mid-period, twice at once; then down, so that credit pays a part of the next."""
    _start(machine)
    machine.let_time_pass(2 * DAY, "A", "ok")
    machine.change("A", 0, 2400, None, "now", "stall")
    machine.change("B", 0, 2400, None, "now", "ok")
    machine.change("A", 0, 1500, None, "now", "ok")
    machine.let_time_pass(7 * DAY, "A", "deferred")
    machine.change("A", 0, 700, "day", "now", "ok")


def _paused(machine):
    _start(machine, "prepaid")
    for verb in ("resume", "pause", "pause"):
        machine.pause_or_resume("A", 0, verb, "ok")
    machine.let_time_pass(9 * DAY, "A", "ok")
    machine.replace_method("A", 0, "ok")
    for verb in ("resume", "pause"):
        machine.pause_or_resume("B", 0, verb, "ok")
    machine.cancel("A", 0, "now", "ok")


def _stolen(machine):
    _start(machine)
    machine.report_cards_stolen(7)
    machine.let_time_pass(7 * DAY, "A", "ok")


SCENES = {
    "changed": _changed,
    "paused": _paused,
    "stolen": _stolen,
    "renewed": partial(_renewal_meets, fate="ok"),
    "renewal_unknown": partial(_renewal_meets, fate="deferred"),
    "renewal_declined": partial(_renewal_meets, fate="declined"),
    "missed": _missed,
    "waived_meanwhile": _waived_meanwhile,
    "lapsed": partial(_endured, sends="declined"),
    "outage": partial(_endured, sends="not_processed"),
    "charged_after_cancel": _charged_after_cancel,
    "over_the_limit": _over_the_limit,
    "bad_account": _bad_account,
    "signup_failed": partial(_signup_fails, again=False),
    "signed_up_again": partial(_signup_fails, again=True),
    "disputed": partial(_taken_back, how="open"),
    "charged_back": partial(_taken_back, how="lost"),
    "order_refunded": partial(_taken_back, how="refund", start="order"),
    "one_order_twice": _one_order_twice,
    "order_undone_meanwhile": _order_undone_meanwhile,
}
