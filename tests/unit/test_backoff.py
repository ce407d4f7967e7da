from collections import Counter

import pytest

from payonce_model.core.policy import Policy, Traits
from payonce_model.core.time import DAY, SECOND

POLICY = Policy.for_timeout(Traits(DAY, decline_is_final=True, two_step=False), 2 * SECOND)


@pytest.mark.parametrize(("attempts", "ceiling"), [(1, 100), (2, 200), (3, 400)])
def test_pauses_spread_evenly_from_zero_to_a_ceiling_that_doubles(attempts, ceiling):
    pauses = [POLICY.pause_after(attempts, f"pay_{number}") for number in range(4000)]
    quarters = Counter(4 * pause // ceiling for pause in pauses)

    assert sorted(quarters) == [0, 1, 2, 3]
    assert all(850 < count < 1150 for count in quarters.values())


def test_resends_stop_well_inside_the_life_of_a_key():
    brief = Policy.for_timeout(Traits(60 * SECOND, decline_is_final=True, two_step=False), SECOND)

    assert (POLICY.resend_window, brief.resend_window) == (900 * SECOND, 30 * SECOND)
