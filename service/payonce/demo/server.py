"""A payonce server as a child process, on loopback, with all of its files in one folder."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import httpx

from payonce.errors import CannotRun

PAYONCE = (sys.executable, "-m", "payonce")
TIMEOUT_SECONDS = 60.0
POLL_SECONDS = 0.05


def wait_until(condition: Callable[[], object], seconds: float = TIMEOUT_SECONDS) -> bool:
    give_up_at = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= give_up_at:
            return False
        time.sleep(POLL_SECONDS)
    return True


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Drops the user's PAYONCE_ variables, which may name a real database or a real provider."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PAYONCE_")}
    return kept | {f"PAYONCE_{name.upper()}": value for name, value in settings.items()}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


class ServerProcess:
    """It can be killed and started again, on the same port and files. Leaving `with` kills it."""

    def __init__(
        self,
        folder: Path,
        command: str = "serve",
        *,
        program: Sequence[str] | None = None,
        port: int | None = None,
        **settings: str,
    ) -> None:
        self.folder = folder
        self.settings = settings
        self.port = port or _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=TIMEOUT_SECONDS, trust_env=False)
        self._program = program or PAYONCE
        self._arguments = [command, "--port", str(self.port)]
        self._log = folder / f"{command}-{self.port}.log"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self.kill()
        self.client.close()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, "it has not been started"
        return self._process

    @property
    def output(self) -> str:
        return self._log.read_text()

    def start(self, *options: str) -> None:
        """Returns once it answers. If it printed a first API key, `client` uses that."""
        self._process = self._launch([*self._arguments, *options])
        in_time = wait_until(lambda: self.process.poll() is not None or self._answers())
        if not in_time or self.process.returncode is not None:
            raise CannotRun(f"The server did not start. It printed:\n{self.output}")
        saved = re.search(r"first API key is in (.+); delete", self.output)
        if saved and "Authorization" not in self.client.headers:
            self.client.headers["Authorization"] = f"Bearer {Path(saved[1]).read_text().strip()}"

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(TIMEOUT_SECONDS)

    def _launch(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [*self._program, *arguments],
                cwd=self.folder,
                env=environment(self.settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _answers(self) -> bool:
        try:
            return self.client.get("/health").is_success
        except httpx.TransportError:
            return False
