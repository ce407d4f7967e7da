"""Work on the books alone has no gate to tell it of a restore, and its versions jump too."""

import pytest

from tests.support.restoring import copy_of, restore
from tests.support.settlements import itemized, line, upload


@pytest.mark.sqlite
def test_a_payout_from_a_file_is_past_any_version_that_was_lost(world):
    restore(world, copy_of(world, marked=True))

    upload(world, itemized(world, line("payout", -200)))

    (payout,) = world.items("/payouts")
    assert payout["version"] >= 1_000_000
