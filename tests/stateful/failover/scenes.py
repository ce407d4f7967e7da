"""Runs that chance would seldom give. Each is played once, and shows one planted fault or more."""

from tests.stateful.failover.machine import DAY, HOUR
from tests.stateful.system.deployment import CALM, COMMIT_FAULTS, Course

BEGUN = Course("overlap")


def request_lands_late(machine):
    machine.begin(True)
    machine.pay("late", "normal", Course(seconds=3))


def outage_and_refund(machine):
    machine.begin(True)
    machine.pay("down", "normal", CALM)
    machine.cancel_or_refund("refund", CALM)
    machine.pay("decline", "normal", CALM)
    machine.have_an_outage()


def hold_appears_after_the_failover(machine):
    machine.begin(False)
    machine.subscribe("late", "normal")
    machine.world.loop.seconds += HOUR
    machine.world.advance(1)
    machine.let_time_pass(HOUR)


def hold_appears_after_a_cancel(machine):
    machine.begin(False)
    machine.pay("late", "normal", BEGUN)
    machine.cancel_or_refund("cancel", Course(seconds=3))
    machine.pay("down", "normal", CALM)


def renewal_falls_back_and_is_lost(machine):
    machine.begin(True)
    machine.subscribe("down", "normal")
    machine.back_up()
    machine.let_time_pass(HOUR)
    machine.restore(2 * DAY)


def failover_is_lost(machine, has_fence=True):
    machine.begin(has_fence)
    machine.pay("down", "normal", BEGUN)
    machine.back_up()
    machine.let_time_pass(3)
    machine.restore(2 * DAY)
    machine.cancel_or_refund("cancel", CALM)


def unlisted_failover_is_lost(machine):
    failover_is_lost(machine, has_fence=False)


def each_commit_fails(machine):
    machine.begin(True)
    for commits, fault in enumerate(COMMIT_FAULTS, start=5):
        machine.world.pass_time(60)
        machine.pay("down", "silent", Course(fault, commits, 3))
        machine.pay_again(CALM)


SCENES = (
    request_lands_late,
    outage_and_refund,
    hold_appears_after_the_failover,
    hold_appears_after_a_cancel,
    renewal_falls_back_and_is_lost,
    failover_is_lost,
    unlisted_failover_is_lost,
    each_commit_fails,
)
