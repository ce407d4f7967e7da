"""Faults in what time and an operator bring about, each with the scene that must show it."""

from payonce.db.port import Statement
from tests.stateful.payments.planted import plant
from tests.stateful.ports import Wrapper, action_of, dropping, setting, wrapping

PREDICTED = "the_effect_was_predicted"
METHODS = "payonce_model.payments.methods"


class _Skipping(Wrapper):
    """Of the changes that are no commit of the kernel's, it makes none of this kind but claims."""

    def __init__(self, database, action):
        super().__init__(database)
        self._action = action

    async def change(self, query, *values):
        if action_of(query) == self._action and not isinstance(query, Statement):
            return []
        return await self.real.change(query, *values)


def _skipping(action):
    return wrapping("database", _Skipping, action)


def _counts_replays(writes):
    return any("last_replayed_at" in values for _, values in writes)


PLANTED = [
    plant(name, PREDICTED, part, scene=scene)
    for name, scene, part in (
        (
            "refusal_is_kept_for_good",
            "a_month_of_retries",
            setting("insert idempotency_keys", expires_at=None),
        ),
        (
            "replays_are_not_counted",
            "backup_restored",
            dropping("update idempotency_keys", _counts_replays),
        ),
        ("webhook_ids_pile_up", "much_is_cleared_away", _skipping("delete webhook_events")),
        ("revoked_key_still_works", "access", _skipping("update api_keys")),
        ("session_outlives_its_sign_out", "access", _skipping("delete console_sessions")),
        (
            "account_is_not_remembered",
            "a_subscription_holds_its_account",
            dropping("insert provider_accounts"),
        ),
        (
            "misdated_work_sleeps_on",
            "only_what_is_too_far_off_is_woken",
            _skipping("update webhook_events"),
        ),
        (
            "anybody_may_charge_a_method",
            "saved_while_paying",
            (f"{METHODS}:read_own", 'raise NotFound("payment method")', "pass"),
        ),
        (
            "removed_method_is_renewed",
            "removed",
            (f"{METHODS}:for_charging", "method.state is not ACTIVE", "False"),
        ),
        (
            "visas_codes_hold_everywhere",
            "networks_advise",
            ("payonce_model.payments.declines:network_advice", 'network == "visa" and ', ""),
        ),
    )
]
