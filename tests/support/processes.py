"""Real payonce processes, each in a scratch folder and on a free loopback port."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from payonce.demo.server import PAYONCE, TIMEOUT_SECONDS, ServerProcess, environment, wait_until
from payonce.demo.shop import Shop
from tests.support.forking import ForkedPayonce


def run_payonce(folder, *arguments, patience=2 * TIMEOUT_SECONDS, **settings):
    with TemporaryDirectory(prefix="payonce-output-") as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        child = ForkedPayonce(arguments, folder, environment(settings), *outputs)
        try:
            code = child.wait(patience)
        finally:
            child.kill()
        return subprocess.CompletedProcess(arguments, code, *map(Path.read_text, outputs))


def run_in_new_interpreter(folder, *arguments, **settings):
    return subprocess.run(
        [*PAYONCE, *arguments],
        cwd=folder,
        env=environment(settings),
        capture_output=True,
        text=True,
        timeout=2 * TIMEOUT_SECONDS,
    )


class ForkedServer(ServerProcess):
    """Quick to start. Another program, or a supervisor of workers, gets a new interpreter."""

    def _launch(self, arguments):
        if self._program != PAYONCE or "--workers" in arguments:
            return super()._launch(arguments)
        environ = environment(self.settings)
        return ForkedPayonce(arguments, self.folder, environ, self._log, self._log)


@contextmanager
def serving(folder, *options, **settings):
    with ForkedServer(folder, **settings) as server:
        server.start(*options)
        yield Shop(server)


def pay_until_answered(shop, amount, key):
    """What a careful client does: the same key, until there is a final answer."""
    replies = []

    def is_answered():
        try:
            replies.append(shop.pay(amount, key))
        except httpx.TransportError:
            return False
        return replies[-1].status_code not in (409, 503)

    assert wait_until(is_answered), f"the key {key} is stuck"
    assert replies[-1].status_code == 201, replies[-1].text
    return replies[-1].json()


def everything(shop, path):
    page = shop.get(path, limit=100)
    found = page["data"]
    while page["has_more"]:
        page = shop.get(path, limit=100, starting_after=found[-1]["id"])
        found += page["data"]
    return found


def assert_charged_once(shop):
    """When all has settled, the provider took exactly the payments that we call paid."""
    assert wait_until(lambda: not shop.get("/payments", state="processing")["data"])
    payments = everything(shop, "/payments")
    charges = everything(shop, "/sandbox/charges")
    taken = [(c["payment_id"], c["amount_captured"]) for c in charges if c["amount_captured"]]
    paid = [(p["id"], p["amount"]) for p in payments if p["state"] == "succeeded"]
    assert sorted(taken) == sorted(paid)
    return {payment["id"]: payment for payment in payments}
