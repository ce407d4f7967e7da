from contextlib import ExitStack, closing

import pytest

from tests.release.upgrade import Upgraded


@pytest.fixture
def upgrade(make_world, new_database_url, tmp_path):
    """`make_world` is asked for because it prepares the folder and PostgreSQL's driver."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            closing(Upgraded(new_database_url(), tmp_path, **options))
        )
