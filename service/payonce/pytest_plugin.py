"""The fixtures that installing payonce gives pytest.

pytest loads this for every suite in the environment, so it imports the rest only for a test that
asks for a server.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from payonce.testing.fixture import PayonceServer, ServerProcess


@pytest.fixture(scope="session")
def _payonce_process(tmp_path_factory: pytest.TempPathFactory) -> Iterator["ServerProcess"]:
    from payonce.testing.fixture import ServerProcess

    process = ServerProcess(tmp_path_factory.mktemp("payonce"))
    yield process
    process.close()


@pytest.fixture
def payonce_settings() -> dict[str, str]:
    """PAYONCE_ variables for `payonce_server`. Override or parametrize it to give some."""
    return {}


@pytest.fixture
def payonce_server(
    _payonce_process: "ServerProcess",
    payonce_settings: dict[str, str],
    request: pytest.FixtureRequest,
) -> Iterator["PayonceServer"]:
    """A payonce server on loopback, with the sandbox, a new database and a clock to advance."""
    with _payonce_process.serving(payonce_settings) as server:
        yield server
    # pytest shows this with a test that has failed.
    request.node.add_report_section("teardown", "payonce log", _payonce_process.log())
