"""Faults in how a link charges, each with the scene that shows it."""

from tests.stateful.collecting import scenes
from tests.stateful.payments.planted import plant

LINKS, OWNERS = "payonce_model.collecting.links:", "payonce_model.collecting.owners:"
IGNORES_ITS_ATTEMPT = LINKS + "submit", " or link.open_attempt_id", ""

PLANTED = {
    plant(
        "link_ignores_its_open_attempt", "a_link_charges_once", IGNORES_ITS_ATTEMPT
    ): scenes.second_tab_during_a_challenge,
    plant(
        "link_has_an_attempt_at_each_account",
        "a_link_charges_once",
        (
            LINKS + "submit",
            " or link.open_attempt_id",
            " or (link.open_attempt_id"
            " and draft.read(Payment, link.open_attempt_id).account == draft.policy.account)",
        ),
    ): scenes.other_accounts_form_during_a_challenge,
    plant(
        "completed_link_takes_another_form",
        "a_link_charges_once",
        (LINKS + "submit", "link.state is not OPEN", "link.state is EXPIRED"),
    ): scenes.second_tab_during_a_challenge,
    plant(
        "any_form_is_the_next_attempt",
        "an_old_form_does_nothing",
        (
            LINKS + "submit",
            "link = read(draft, link_id)",
            "link = read(draft, link_id)\nform = evolve(form, number=link.attempts + 1)",
        ),
    ): scenes.old_form_after_a_decline,
    plant(
        "link_expires_during_a_challenge",
        "an_expired_link_takes_nothing",
        (
            LINKS + "read",
            "draft.read(PaymentLink, id)",
            "evolve(draft.read(PaymentLink, id), open_attempt_id=None)",
        ),
    ): scenes.time_passes_during_a_challenge,
    plant(
        "link_completes_before_its_payment",
        "a_link_is_completed_by_its_payment",
        (LINKS + "_follow", "payment.is_approved", "not payment.is_ended"),
    ): scenes.old_form_after_a_decline,
    plant(
        "link_allows_an_eleventh_card",
        "a_link_allows_ten_attempts",
        (LINKS + "_expiry", ">= MAX_ATTEMPTS", "> MAX_ATTEMPTS"),
    ): scenes.cards_are_tested,
    plant("link_saves_twice", "a_link_saves_one_method", IGNORES_ITS_ATTEMPT): scenes.two_tabs_save,
    plant(
        "link_pays_beside_its_order",
        "what_a_link_is_for_is_paid_once",
        (OWNERS + "pay", "link.purpose is Purpose.ORDER", "False"),
    ): scenes.link_during_a_checkout,
    plant(
        "link_pays_beside_its_renewal",
        "what_a_link_is_for_is_paid_once",
        (OWNERS + "pay", "link.purpose is Purpose.RENEWAL", "False"),
    ): scenes.link_during_a_renewals_retry,
}
