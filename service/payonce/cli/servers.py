"""Running an ASGI app under uvicorn."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

import uvicorn

from payonce.errors import CannotRun

# The most that macOS allows.
OPEN_FILES = 10_240
UVICORN_OPTIONS: dict[str, Any] = {
    "ws": "none",
    "access_log": False,
    "log_config": None,
    "log_level": "warning",
    "server_header": False,
}


def check_port(host: str, port: int) -> str:
    """Fails early, before the first API key is printed. Returns the address to show."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address[:2], family=family).close()
    except (OSError, UnicodeError) as error:
        fix = "Choose another --port or --host."
        raise CannotRun(f"Cannot listen on {host}:{port}: {error}. {fix}") from error
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"


def stop_with_supervisor() -> None:
    """A worker that outlived a `kill -9` of its supervisor would hold the port for ever."""
    if supervisor := multiprocessing.parent_process():

        def watch() -> None:
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()


def run_server(factory: str | Callable[[], Any], host: str, port: int, workers: int = 1) -> None:
    _allow_many_sockets()
    # uvicorn shuts down on these and then raises them again, but a clean shutdown should exit 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    uvicorn.run(
        factory,
        factory=True,
        host=host,
        port=port,
        workers=workers,
        # By name, so that a new worker answers its supervisor while it is still importing.
        http="payonce.web.protocol:HttpProtocol",
        lifespan="on",
        # A client that never finishes sending must not hold up a deployment. Whatever is cut
        # short is in the database, and is recovered as after a crash.
        timeout_graceful_shutdown=40,
        **UVICORN_OPTIONS,
    )


def _allow_many_sockets() -> None:
    """The usual limit of 1,024 is fewer than a busy worker's requests and deliveries."""
    if sys.platform == "win32":
        return
    import resource

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if most == resource.RLIM_INFINITY else min(OPEN_FILES, most)
    if 0 <= allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
