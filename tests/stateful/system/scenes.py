"""How runs begin: a few of the machine's own rules, which take one purchase through several
features. Chance would seldom line them up."""

from tests.stateful.system.deployment import Course

DAY = 86400


def _renewal(machine):
    machine.subscribe(0, from_order=False)
    machine.let_time_pass(7 * DAY)


def _first_order(machine, in_wallet):
    machine.check_out(1, in_wallet)
    machine.subscribe(1, from_order=True)


def _returned_refund(machine, share):
    machine.refund(0, share)
    machine.bank_returns_a_refund(0)


def both_merchants_trade(machine):
    for who in (0, 1):
        machine.check_out(who, 5000)
        machine.pay(who, "JPY")
    machine.reconcile(0, "history")
    machine.pay_out(250, 700)
    machine.subscribe(0, from_order=True)
    machine.reconcile(1, "pull")


def renewal_refunded_after_a_return(machine):
    _renewal(machine)
    _returned_refund(machine, "part")
    machine.refund(0, "part")


def renewal_reissued_after_a_chargeback(machine):
    _renewal(machine)
    _returned_refund(machine, "part")
    machine.dispute(0, "all", "lost")
    machine.reissue(0)
    machine.resolve_a_case(0, paid_elsewhere=False)


def renewal_refund_paid_by_a_chargeback(machine):
    _renewal(machine)
    _returned_refund(machine, "part")
    machine.dispute(0, "part", "lost")


def renewal_refunded_in_vain(machine):
    _renewal(machine)
    _returned_refund(machine, "all")


def reissue_comes_back_after_a_payout(machine):
    machine.check_out(0, 5000)
    machine.take_back(0, 1)
    machine.bank_returns_a_refund(0)
    machine.reissue(0)
    machine.pay_out(0, 700)
    machine.reconcile(0, "statement")
    machine.bank_returns_a_refund(0)
    machine.resolve_a_case(0, paid_elsewhere=True)


def first_order_paid_back_elsewhere(machine):
    _first_order(machine, 0)
    machine.take_back(0, 1, "decline")
    machine.retry_refund(0, "decline")
    machine.dispute(0, "part", "inquiry")
    machine.resolve_a_case(0, paid_elsewhere=True)
    machine.refund(0, "all")


def first_order_charged_back_and_canceled(machine):
    _first_order(machine, 5000)
    machine.refund(0, "part")
    machine.dispute(0, "all", "lost")
    machine.cancel_order(0)
    machine.decide_a_dispute(0, 0)


def reconciliation_hears_first(machine):
    _renewal(machine)
    machine.reconcile(0, "history")
    machine.restart(webhooks=False)
    machine.refund_at_the_provider(0)
    machine.dispute(1, "part", "lost")
    machine.pay_out(250, 0)
    machine.reconcile(0, "pull")
    machine.resolve_a_case(0, paid_elsewhere=False)


def periods_missed_and_a_payout_returned(machine):
    machine.subscribe(0, from_order=False)
    machine.reconcile(0, "history")
    machine.let_time_pass(29 * DAY)
    machine.resolve_a_case(0, paid_elsewhere=False)
    machine.decide_on_a_period(0, "collect")
    machine.decide_on_a_period(0, "waive")
    machine.pay_out(0, 0, bounces=True)
    machine.reconcile(0, "pull")
    machine.resolve_a_case(0, paid_elsewhere=False)


def every_request_meets_a_fault(machine):
    machine.check_out(0, 5000, "silent", Course("crash_after_commit", 0, 30))
    machine.retry(0)
    machine.take_back(0, 2, "late", Course("answer_lost"))
    machine.dispute(0, "part", "lost", Course("crash_before_commit", 0, 30))
    machine.subscribe(1, False, "decline", Course("commit_unacknowledged", 1, 5))
    machine.unsubscribe(0, "period_end", Course("overlap"))
    machine.replace_method(0, "dropped")
    machine.reconcile(0, "old_file", Course("database_refuses", 1))


def payment_and_refund_are_lost(machine):
    machine.pay(0, "USD")
    machine.back_up(marked=True)
    machine.refund(0, "part")
    machine.pay(0, "JPY")
    machine.restore(keys_expired=True, retries=True)


def renewal_is_lost(machine):
    machine.subscribe(0, from_order=False)
    machine.back_up(marked=True)
    machine.let_time_pass(7 * DAY)
    machine.restore(keys_expired=True)


def renewal_falls_due_during_a_hold(machine):
    machine.subscribe(0, from_order=False)
    machine.back_up(marked=True)
    machine.restore(keys_expired=False)
    machine.let_time_pass(7 * DAY)


def checkouts_are_lost(machine):
    machine.check_out(1, 5000, course=Course("overlap"))
    machine.back_up(marked=False)
    machine.check_out(1, 0)
    machine.restore(keys_expired=False)
    machine.check_out(1, 5000)


def backup_of_a_hold_is_restored(machine):
    machine.back_up(marked=False)
    machine.pay(0, "USD")
    machine.restore(keys_expired=True)
    machine.subscribe(0, from_order=False)
    machine.back_up(marked=False)
    machine.unsubscribe(0, "now")
    machine.restore(keys_expired=False, is_told=True)
    machine.unsubscribe(0, "now")
    machine.resume()


def returned_refund_and_payout_are_lost(machine):
    machine.pay(0, "USD")
    machine.refund(0, "part")
    machine.let_time_pass(DAY)
    machine.back_up(marked=True)
    machine.bank_returns_a_refund(0)
    machine.pay_out(0, 0)
    machine.reconcile(0, "pull")
    machine.restore(keys_expired=False)


SCENES = {
    scene.__name__: scene
    for scene in (
        both_merchants_trade,
        renewal_refunded_after_a_return,
        renewal_reissued_after_a_chargeback,
        renewal_refund_paid_by_a_chargeback,
        renewal_refunded_in_vain,
        reissue_comes_back_after_a_payout,
        first_order_paid_back_elsewhere,
        first_order_charged_back_and_canceled,
        reconciliation_hears_first,
        periods_missed_and_a_payout_returned,
        every_request_meets_a_fault,
        payment_and_refund_are_lost,
        renewal_is_lost,
        renewal_falls_due_during_a_hold,
        checkouts_are_lost,
        backup_of_a_hold_is_restored,
        returned_refund_and_payout_are_lost,
    )
}
