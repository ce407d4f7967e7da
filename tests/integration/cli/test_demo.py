import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from payonce.demo.server import PAYONCE, environment


@contextmanager
def running(command, folder, **environ):
    """Checks afterwards that the demo left neither a file nor its server behind."""
    files = set(folder.iterdir())
    environ = environment({}) | {"TMPDIR": str(folder), "COLUMNS": "80"} | environ
    with subprocess.Popen(
        command, cwd=folder, env=environ, stdout=subprocess.PIPE, text=True
    ) as demo:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", demo.stdout.readline())[1])
        yield demo
    assert set(folder.iterdir()) == files
    socket.create_server(("127.0.0.1", port)).close()


def test_the_demo_passes_whatever_the_user_has_configured(tmp_path):
    (tmp_path / "payonce.toml").write_text("not toml")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with running(
            [*PAYONCE, "demo"],
            tmp_path,
            PAYONCE_DATABASE_URL=f"sqlite:///{tmp_path}/real.db",
            PAYONCE_RISK_AMOUNT_LIMITS="USD=0.01",
            http_proxy=f"http://127.0.0.1:{deaf.getsockname()[1]}",
            no_proxy="",
        ) as demo:
            output = demo.stdout.read()

    assert demo.returncode == 0, output
    assert f"All {len(re.findall(r' ok *$', output, re.MULTILINE))} results are right" in output
    assert "…" not in output


def test_the_demo_fails_when_the_server_gives_a_wrong_result(tmp_path):
    program = (
        "from payonce.cli import demo; from payonce.demo import scenes;"
        "demo.SETTINGS['risk_amount_limits'] = 'USD=1.00'; scenes.SCENES = [scenes.client_retries];"
        "demo.demo()"
    )
    with running([sys.executable, "-c", program], tmp_path) as demo:
        output = demo.stdout.read()

    assert demo.returncode == 1
    assert "WRONG" in output
    assert "expected 201 succeeded" in output


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_cleans_up(tmp_path, interruption):
    with running([*PAYONCE, "demo"], tmp_path) as demo:
        demo.send_signal(interruption)
        output = demo.stdout.read()

    assert demo.returncode == 1
    assert "results are right" not in output
