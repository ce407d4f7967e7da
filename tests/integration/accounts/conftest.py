import pytest

from tests.support.accounts import config_with
from tests.support.shopping import assert_audited


@pytest.fixture
def both(make_world, tmp_path):
    """With the sandbox accounts `default` and `backup`."""
    world = make_world(config=config_with(tmp_path, backup={}))
    yield world
    assert_audited(world)
