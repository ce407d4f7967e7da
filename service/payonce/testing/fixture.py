"""The tests' side of `payonce_server`. It loads nothing of the server, which `process.py` runs."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from math import ceil
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, get_args

import urllib3

from payonce.client import ApiError, AsyncClient, Client
from payonce.client.types import Behaviour, Payment, PaymentLink
from payonce.testing.double_charges import Charge, double_charges

# Longer than any of the sandbox's delays, and than the look-up that follows a timeout.
SETTLING_MINUTES = 5
# A handler that answers each event by causing another would otherwise never be done.
MOST_REORDERINGS = 25
# A delivery is cleared away after 30 days, and could then not be sent again.
LONGEST_HELD_SECONDS = 28 * 86400
# Collecting garbage while it imports would take a sixth of its start.
_PROGRAM = "import gc; gc.disable(); from payonce.testing.process import main; main()"
_NOT_INHERITED = ("PAYONCE_", "_PAYONCE_", "LITESTAR_", "PROMETHEUS_")


class PayonceServer:
    """One test's server. `client` and `api_key` are an admin's."""

    def __init__(self, process: "ServerProcess", url: str, api_key: str) -> None:
        self._process, self.url, self.api_key = process, url, api_key
        self.client = Client(url, api_key)
        # The fixture's own, which a test cannot have patched.
        self._client = Client(url, api_key, timeout=3600, retry_for=0)
        self._reorders = False

    def close(self) -> None:
        self.client.close()
        self._client.close()

    def async_client(self) -> AsyncClient:
        """A new one, to close with `async with` in the event loop that uses it."""
        return AsyncClient(self.url, self.api_key)

    def advance(
        self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0
    ) -> datetime:
        """Moves the clock, and gives its time once all that fell due is done and delivered."""
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        if span < timedelta(0):
            raise ValueError("The clock cannot go back.")
        left = ceil(span.total_seconds())
        if not self._reorders:
            return self._client.sandbox.advance_clock(advance_seconds=left).now
        now = self._advance_and_release(0)
        for done in range(0, left, LONGEST_HELD_SECONDS):
            now = self._advance_and_release(min(left - done, LONGEST_HELD_SECONDS))
        return now

    def _advance_and_release(self, seconds: int) -> datetime:
        clock = self._client.sandbox.advance_clock(advance_seconds=seconds)
        for _ in range(MOST_REORDERINGS):
            if not (held_back := self._process.call("take_held_back")):
                return clock.now
            for event_id in reversed(dict.fromkeys(held_back)):
                listed = self._client.deliveries.list(event_id=event_id)
                for delivery in {each.endpoint_id: each for each in listed}.values():
                    # Its endpoint may have been deleted since.
                    with suppress(ApiError):
                        self._client.deliveries.resend(delivery.id)
                self._client.sandbox.advance_clock(advance_seconds=0)
        raise RuntimeError("Your webhook handler causes another event for each that it gets.")

    def pay_link(self, url: str, behaviour: Behaviour = "normal") -> PaymentLink:
        """Sends a link's form as its customer would, with a card that behaves so."""
        if behaviour not in get_args(Behaviour):
            raise ValueError(f"{behaviour!r} is not one of: {', '.join(get_args(Behaviour))}.")
        link = next((each for each in self._client.payment_links.list() if each.url == url), None)
        if link is None:
            raise ValueError(f"This server has no payment link at {url}.")
        form = {
            "attempt": str(link.attempts + 1),
            "step": "pay",
            "token": f"pm_sandbox_{behaviour}",
        }
        # PAYONCE_PUBLIC_URL may name another host.
        page = f"{self.url}/pay/{url.rpartition('/pay/')[2]}"
        with urllib3.PoolManager(retries=False) as browser:
            sent = browser.request("POST", page, fields=form, encode_multipart=False)
        if sent.status >= 400:
            raise ValueError(f"The link's page answered {sent.status} to the card {behaviour!r}.")
        return self._client.payment_links.get(link.id)

    def lose_reply(self, path: str = "*", *, times: int = 1) -> None:
        """The next POST to `path` takes effect, and its connection drops before any answer.

        `*` in the path stands for anything, as in `/payments/*/refund`.
        """
        if not path.startswith(("/", "*")):
            raise ValueError(f"`path` is like /payments, and is {path!r}.")
        self._process.call("lose_reply", path, _positive(times))

    def repeat_deliveries(self, times: int = 2) -> None:
        """From now on, each event reaches your endpoints so many times."""
        self._process.call("repeat_deliveries", _positive(times))

    def reorder_deliveries(self) -> None:
        """From now on, events wait for an `advance`, and then arrive newest first."""
        self._reorders = True
        self._process.call("reorder_deliveries")

    def assert_no_double_charge(
        self, order_of: Callable[[Payment], Hashable] | None = None
    ) -> None:
        """By the provider's own books. `order_of` says which order a payment is for."""
        __tracebackhide__ = True
        self.advance()
        if any(self._client.payments.list(state="processing", limit=1)):
            self.advance(minutes=SETTLING_MINUTES)
        if findings := list(double_charges(self._charges(), order_of)):
            raise AssertionError("\n".join(findings))
        for wanted in self._process.call("losses"):
            if not wanted["lost"]:
                raise AssertionError(
                    f"No POST to {wanted['path']} followed `lose_reply`, so the test has not shown "
                    "what a lost reply does."
                )

    def _charges(self) -> list[Charge]:
        """Oldest first. They are read before the payments, so that each has its payment."""
        client = self._client
        listed = list(client.sandbox.list_charges())[::-1]
        payments = {each.id: each for each in client.payments.list()}
        renewals = {each.reference: each for each in client.renewals.list()}
        subscriptions = {each.id: each for each in client.subscriptions.list()}
        charges = []
        for each in listed:
            if each.amount_captured or each.status == "authorized":
                payment = payments[each.payment_id or ""]
                renewal = renewals.get(payment.reference or "")
                subscription = subscriptions[renewal.subscription_id] if renewal else None
                charges.append(Charge(each.id, payment, renewal, subscription))
        return charges


def _positive(times: int) -> int:
    if not isinstance(times, int) or times < 1:
        raise ValueError(f"`times` must be a whole number from 1, and is {times!r}.")
    return times


class ServerProcess:
    """It starts with the first test that needs it, and again if it has died."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._log = folder, folder / "payonce.log"
        self._child: subprocess.Popen[str] | None = None
        # A webhook's handler may call from a thread of its own.
        self._lock = threading.Lock()

    @contextmanager
    def serving(self, settings: Mapping[str, object]) -> Iterator[PayonceServer]:
        self._log.write_bytes(b"")
        if self._child is None or self._child.poll() is not None:
            self.close()
            self._child = self._launch()
        variables = {name: str(value) for name, value in settings.items()}
        if variables.get("PAYONCE_CONFIG"):
            variables["PAYONCE_CONFIG"] = str(Path(variables["PAYONCE_CONFIG"]).absolute())
        server = PayonceServer(self, **self.call("start", variables))
        try:
            yield server
        finally:
            server.close()
            if self._child:
                self.call("stop")

    def _launch(self) -> "subprocess.Popen[str]":
        folder = mkdtemp(dir=self._folder)
        with self._log.open("ab") as log:
            return subprocess.Popen(
                # With -P, no file of the project's can pass for a module that the server imports.
                [sys.executable, "-P", "-c", _PROGRAM, folder],
                env={k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Ctrl-C is for pytest, or for its debugger.
                start_new_session=True,
            )

    def call(self, *request: object) -> Any:
        with self._lock:
            child = self._child
            try:
                if not (child and child.stdin and child.stdout):
                    raise BrokenPipeError
                print(json.dumps(request), file=child.stdin, flush=True)
                answer = json.loads(child.stdout.readline())
            except BaseException as error:
                # After an interruption too, since its late answer would pass for the next one.
                self.close()
                if isinstance(error, OSError | json.JSONDecodeError):
                    raise RuntimeError(f"payonce's server has stopped:\n{self.log()}") from None
                raise
        if "refusal" in answer:
            raise ValueError(f"payonce_settings: {answer['refusal']}")
        return answer["result"]

    def log(self) -> str:
        """Of the latest test."""
        return self._log.read_text("utf-8", errors="replace")

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            child.communicate()
