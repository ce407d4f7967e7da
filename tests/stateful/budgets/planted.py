"""Faults that metered billing really has, each as a small edit to ours."""

from tests.stateful.payments.planted import plant

BUDGETS = "payonce_model.billing.budgets:"
CATALOGS = "payonce_model.billing.catalogs:"
RESERVATIONS = "payonce_model.billing.reservations:"

PLANTED = [
    plant(
        "checked_only_before",
        "spent_is_the_usage_reported",
        (RESERVATIONS + "_book", "budget, settled.charge,", "budget, settled.estimate,"),
    ),
    plant(
        "checked_only_after",
        "no_reservation_passes_the_limit",
        (RESERVATIONS + "reserve", "budget.reserved, reservation.estimate)", "0, 0)"),
        (
            BUDGETS + "hold",
            "nanos.units_crossed(budget.reserved, estimate)",
            "min(nanos.units_crossed(budget.reserved, estimate), draft.balance_of(budget).free)",
        ),
    ),
    plant(
        "settlement_booked_twice",
        "spent_is_the_usage_reported",
        (
            RESERVATIONS + "settle",
            "return before",
            "_book(draft, budgets.read(draft, before.parent_id, calendar), before)\nreturn before",
        ),
    ),
    plant(
        "expiry_counted_as_usage",
        "spent_is_the_usage_reported exhaustion_is_announced",
        (
            RESERVATIONS + "current",
            "draft.revise(budget,",
            "draft.revise(budgets.book(draft, budget, reservation.estimate, reservation.id),",
        ),
    ),
    plant(
        "each_charge_is_rounded",
        "the_ledger_is_within_a_unit",
        (BUDGETS + "book", "nanos.units_crossed(budget.spent, charge)", "-(-charge // UNIT)"),
    ),
    plant(
        "reset_waits_for_the_worker",
        "a_period_begins_at_midnight a_refusal_has_a_reason",
        (
            BUDGETS + "read",
            "current(draft, draft.read(Budget, budget_id), calendar)",
            "draft.read(Budget, budget_id)",
        ),
    ),
    plant(
        "refusal_is_not_announced",
        "a_refusal_is_announced",
        (RESERVATIONS + "_refuse", "budget.exhausted_by is None", "False"),
    ),
    plant(
        "trust_checked_only_at_upload",
        "an_acceptance_has_no_obstacle a_refusal_has_a_reason",
        (CATALOGS + "quote", "approver_of(catalog.document, trust, draft.now)", "pass"),
    ),
    plant(
        "older_catalog_is_replayed",
        "catalogs_only_get_newer",
        (CATALOGS + "install", "document.effective_at <= old.document.effective_at", "False"),
    ),
    plant(
        "exact_fit_is_refused",
        "a_refusal_has_a_reason",
        (
            RESERVATIONS + "reserve",
            "reserved, reservation.estimate)",
            "reserved, reservation.estimate + 1)",
        ),
    ),
    plant(
        "closed_budget_admits",
        "an_acceptance_has_no_obstacle a_refusal_has_a_reason",
        (RESERVATIONS + "reserve", "if budget.state is CLOSED:", "if False:"),
    ),
    plant(
        "late_usage_is_refused",
        "a_refusal_has_a_reason",
        (RESERVATIONS + "settle", "before.state is SETTLED", "before.state is not HELD"),
    ),
]

# Where each is looked for.
SCENE_OF = {
    "checked_only_before": "settled_twice",
    "checked_only_after": "filled",
    "settlement_booked_twice": "settled_twice",
    "expiry_counted_as_usage": "settled_after_expiry",
    "each_charge_is_rounded": "settled_twice",
    "reset_waits_for_the_worker": "overrun_before_midnight",
    "refusal_is_not_announced": "filled",
    "trust_checked_only_at_upload": "bad_catalogs",
    "older_catalog_is_replayed": "bad_catalogs",
    "exact_fit_is_refused": "filled",
    "closed_budget_admits": "closed",
    "late_usage_is_refused": "settled_after_expiry",
}
