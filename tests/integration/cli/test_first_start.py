"""What a new install tells whoever starts it, and what it refuses to guess."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from payonce.demo.server import PAYONCE, environment, wait_until
from tests.support.processes import ForkedServer, run_payonce

# Nothing here calls Stripe. If something did, it would find a closed port on loopback.
STRIPE = {
    "stripe_api_key": "sk_test_123",
    "stripe_api_base": "http://127.0.0.1:9",
    "webhook_secret": "whsec_1",
}


def test_under_a_supervisor_the_first_key_goes_to_a_private_file_and_not_to_the_log(tmp_path):
    saved = tmp_path / "payonce-first-key.txt"
    saved.write_text("left by an earlier database")
    with ForkedServer(tmp_path) as server:
        server.start()
        key = saved.read_text().strip()

        assert server.client.get("/payments", headers={"Authorization": f"Bearer {key}"}).is_success
        assert saved.stat().st_mode & 0o777 == 0o600
        assert "po_test_" not in server.output
        assert "default: sandbox, test mode" in server.output

        saved.unlink()
        server.kill()
        server.start()
        assert not saved.exists()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_terminal_is_shown_the_first_key_with_a_curl_line_that_works(tmp_path):
    screen, terminal = pty.openpty()
    with ForkedServer(tmp_path) as address:
        command = [*PAYONCE, "serve", "--port", str(address.port)]
        with subprocess.Popen(
            command, cwd=tmp_path, env=environment({}), stdout=terminal
        ) as server:
            os.close(terminal)
            try:
                shown = ""
                while "is starting" not in shown:
                    shown += os.read(screen, 4096).decode().replace("\r", "")
                line = re.search(r"curl (.*\\\n)*.*", shown)[0]
                path = {"PATH": os.environ["PATH"]}
                answer = []

                def pays():
                    answer[:] = [subprocess.run(line, shell=True, capture_output=True, env=path)]
                    return answer[0].returncode == 0

                assert wait_until(pays)
            finally:
                server.kill()
                os.close(screen)

    assert json.loads(answer[0].stdout)["state"] == "succeeded"
    assert not list(tmp_path.glob("*.txt"))


@pytest.mark.parametrize("command", [("serve",), ("keys", "create"), ("provider", "check")])
def test_a_stripe_key_without_a_provider_is_refused(tmp_path, command):
    refused = run_payonce(tmp_path, *command, stripe_api_key="sk_live_123")

    assert refused.returncode == 2
    assert "PAYONCE_PROVIDER" in refused.stderr
    assert not list(tmp_path.iterdir())


def test_a_merchants_table_with_a_stripe_key_and_no_provider_is_refused(tmp_path):
    Path(tmp_path, "payonce.toml").write_text('[merchants.eu]\nstripe_api_key = "sk_live_123"')
    refused = run_payonce(tmp_path, "keys", "create", "--merchant", "eu")

    assert refused.returncode == 2
    assert re.search(r"merchants\.eu.*provider", refused.stderr)


def test_the_sandbox_can_be_chosen_beside_a_stripe_key(tmp_path):
    assert run_payonce(tmp_path, "keys", "create", provider="sandbox", **STRIPE).returncode == 0


def test_beside_a_real_provider_a_merchant_gets_a_key_only_once_its_provider_is_named(tmp_path):
    def create(*options, **settings):
        return run_payonce(tmp_path, "keys", "create", *options, **settings)

    assert create(provider="stripe", **STRIPE).returncode == 0
    unnamed = create("--merchant", "eu", provider="stripe", **STRIPE)
    # From a shell that lacks the service's variables.
    unset, unset_default = create("--merchant", "eu"), create()

    assert [each.returncode for each in (unnamed, unset, unset_default)] == [2, 2, 2]
    assert "[merchants.eu]" in unnamed.stderr
    assert "PAYONCE_PROVIDER" in unset_default.stderr

    Path(tmp_path, "payonce.toml").write_text('[merchants.eu]\nprovider = "sandbox"')
    assert create("--merchant", "eu", provider="stripe", **STRIPE).returncode == 0


def test_beside_a_real_merchant_in_the_file_the_default_one_gets_no_sandbox_key(tmp_path):
    table = "".join(f'{name} = "{value}"\n' for name, value in STRIPE.items())
    Path(tmp_path, "payonce.toml").write_text(f'[merchants.shop]\nprovider = "stripe"\n{table}')

    refused = run_payonce(tmp_path, "keys", "create")
    with ForkedServer(tmp_path) as server:
        server.start()
        assert "keys create --merchant" in server.output

    assert (refused.returncode, refused.stdout) == (2, "")
    assert "PAYONCE_PROVIDER" in refused.stderr
    assert not list(tmp_path.glob("*.txt"))
    assert run_payonce(tmp_path, "keys", "create", provider="sandbox").returncode == 0
