"""Runs that chance would seldom give. Each is played once, and shows one planted fault or more."""

from tests.stateful.collecting.machine import DAY, MINUTE
from tests.stateful.system.deployment import CALM, COMMIT_FAULTS, Course

HELD = Course("overlap")


def second_tab_during_a_challenge(machine):
    machine.begin("payment")
    machine.pay(0, "challenge", CALM)
    machine.tabs[1].next_attempt += 1  # as if its form had been edited
    machine.pay(1, "normal", CALM)
    machine.answer_the_bank(1, "pass", CALM)
    machine.tabs[0].next_attempt += 1
    machine.pay(0, "normal", CALM)


def old_form_after_a_decline(machine):
    machine.begin("payment")
    machine.pay(0, "decline", CALM)
    machine.pay(1, "normal", CALM)


def expiry_during_a_lost_answer(machine):
    machine.begin("payment")
    machine.pay(0, "challenge", CALM)
    machine.answer_the_bank(0, "pass", HELD)
    machine.expire(Course("crash_after_commit", 0))


def time_passes_during_a_challenge(machine):
    machine.begin("payment")
    machine.let_time_pass(DAY - MINUTE)
    machine.pay(0, "challenge", CALM)
    machine.let_time_pass(2 * MINUTE)
    machine.reload(1)
    machine.answer_the_bank(0, "pass", CALM)


def cards_are_tested(machine):
    machine.begin("payment")
    for _ in range(11):
        machine.reload(0)
        machine.pay(0, "decline", CALM)
        machine.world.loop.seconds += MINUTE


def two_tabs_save(machine):
    machine.begin("save_method")
    machine.pay(0, "challenge", CALM)
    machine.tabs[1].next_attempt += 1
    machine.pay(1, "normal", HELD)
    machine.answer_the_bank(0, "pass", CALM)


def checkout_during_a_links_challenge(machine):
    machine.begin("order")
    machine.pay(0, "challenge", CALM)
    machine.pay(2, "normal", HELD)
    machine.check_out("normal", CALM)
    machine.answer_the_bank(0, "pass", CALM)


def link_during_a_checkout(machine):
    machine.begin("order")
    machine.check_out("pending", Course(seconds=0))
    machine.pay(0, "normal", Course(seconds=3))


def link_during_a_renewals_retry(machine):
    machine.begin("renewal")
    machine.replace_the_method("pending", Course(seconds=0))
    machine.pay(0, "normal", Course(seconds=3))


def retry_falls_due_as_a_link_pays(machine):
    machine.begin("renewal")
    machine.pay(0, "pending", HELD)
    machine.let_time_pass(DAY)


def each_commit_fails(machine):
    machine.begin("payment")
    for fault in COMMIT_FAULTS:
        machine.reload(0)
        machine.pay(0, "decline", Course(fault, 1, 5))


def other_accounts_form_during_a_challenge(machine):
    machine.begin("payment")
    machine.take_the_form_of(0, "backup")
    machine.pay(0, "challenge", CALM)
    machine.tabs[1].next_attempt += 1
    machine.pay(1, "normal", CALM)
    machine.answer_the_bank(1, "pass", CALM)


def an_order_is_paid_after_an_outage(machine, purpose="order"):
    machine.begin(purpose)
    machine.pay(0, "down", Course(seconds=3))
    machine.reload(0)
    machine.pay(0, "dropped", Course(seconds=0))
    machine.pay(2, "normal", Course(seconds=3))


def a_renewal_is_paid_after_an_outage(machine):
    an_order_is_paid_after_an_outage(machine, "renewal")


def two_accounts_race_to_save(machine):
    machine.begin("save_method")
    machine.take_the_form_of(0, "backup")
    machine.pay(0, "challenge", CALM)
    machine.tabs[1].next_attempt += 1
    machine.pay(1, "normal", HELD)
    machine.answer_the_bank(0, "pass", CALM)


SCENES = (
    second_tab_during_a_challenge,
    old_form_after_a_decline,
    expiry_during_a_lost_answer,
    time_passes_during_a_challenge,
    cards_are_tested,
    two_tabs_save,
    checkout_during_a_links_challenge,
    link_during_a_checkout,
    link_during_a_renewals_retry,
    retry_falls_due_as_a_link_pays,
    each_commit_fails,
    other_accounts_form_during_a_challenge,
    an_order_is_paid_after_an_outage,
    a_renewal_is_paid_after_an_outage,
    two_accounts_race_to_save,
)
