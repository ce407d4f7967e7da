"""The time of day runs ahead for a moment, and is put right."""

from contextlib import contextmanager

import pytest

from tests.support import virtual_time


@contextmanager
def clock_ahead(seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(virtual_time, "START_MS", virtual_time.START_MS + 1000 * seconds)
        yield


def statuses(world, count):
    return [world.get("/cases").status_code for _ in range(count)]


@pytest.mark.each_database
@pytest.mark.parametrize("restarts", [False, True])
def test_a_rate_limit_goes_on_as_before(make_world, restarts):
    world = make_world(rate_limit=3)
    with clock_ahead(3600):
        assert statuses(world, 1) == [200]
    if restarts:
        world.stop()
        world.start()

    for _ in range(3):
        world.advance(1)
        assert statuses(world, 4) == [200, 200, 200, 429]


@pytest.mark.each_database
def test_an_instance_that_is_a_second_behind_shares_the_limit(make_world):
    world = make_world(rate_limit=3)
    with clock_ahead(1):
        assert statuses(world, 2) == [200, 200]

    assert statuses(world, 2) == [200, 429]
