import pytest

from tests.support.shopping import assert_audited


@pytest.fixture
def shop(world):
    """A world whose books must pass the audit when the test ends."""
    yield world
    assert_audited(world)
