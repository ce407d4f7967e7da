"""New payments with an endpoint registered: what that costs, and whether deliveries keep up.

The endpoint is an HTTPS server on loopback. It shares wrk's core and takes every type of event.
"""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import trustme
import uvicorn

from payonce.demo.server import wait_until
from tests.benchmarks.load import CORES, on_cores, read, serving
from tests.support.postgres import Cluster

DRAIN_SECONDS = 600


class Receiver:
    def __init__(self, folder, answer_seconds):
        self.event_ids, self.requests = set(), 0
        self._answer_seconds = answer_seconds
        authority = trustme.CA()
        self.authority_file, self._own_file = folder / "authority.pem", folder / "own.pem"
        authority.cert_pem.write_to_path(self.authority_file)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
            self._own_file
        )

    async def __call__(self, scope, receive, send):
        await asyncio.sleep(self._answer_seconds)
        self.event_ids.add(dict(scope["headers"])[b"webhook-id"].decode())
        self.requests += 1
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"ok"})

    @contextmanager
    def listening(self):
        config = uvicorn.Config(
            self, ssl_certfile=self._own_file, lifespan="off", log_level="error"
        )
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=server.run, args=([listener],))
            with on_cores(CORES[-1]):
                thread.start()
            try:
                yield f"localhost:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                thread.join()


@contextmanager
def _server(bench, on_postgres, **options):
    with ExitStack() as stack:
        if on_postgres:
            options["database_url"] = stack.enter_context(closing(Cluster(durable=True))).url
        yield stack.enter_context(serving(bench.folder(), **options))


@contextmanager
def _paying(bench, on_postgres):
    with _server(bench, on_postgres) as server:
        yield bench.paying([server])


@contextmanager
def _paying_and_delivering(bench, on_postgres, answer_seconds):
    """A function that gives the rate of one burst, and how long its last event came after it."""
    receiver = Receiver(bench.folder(), answer_seconds)
    environ = {"SSL_CERT_FILE": str(receiver.authority_file)}
    with (
        receiver.listening() as host,
        _server(bench, on_postgres, environ=environ, endpoint_allowed_hosts=host) as server,
    ):
        server.client.post("/endpoints", json={"url": f"https://{host}/"}).raise_for_status()
        pay = bench.paying([server])

        def measure():
            pay()  # opens the connections, which a sustained load does once a minute
            load_ends_at = time.monotonic() + bench.seconds
            rate = pay()
            ((events,),) = read(server, "SELECT sum(event_count) FROM journal")
            assert wait_until(lambda: len(receiver.event_ids) >= events, DRAIN_SECONDS)
            drained_in = time.monotonic() - load_ends_at
            assert len(receiver.event_ids) == events
            assert receiver.requests == events, "a healthy endpoint got an event twice"
            return rate, drained_in

        yield measure


def with_an_endpoint(bench):
    for name, on_postgres, answer_seconds in (
        ("With an endpoint, of without", False, 0),
        ("  that answers in 50 ms", False, 0.05),
        ("  on PostgreSQL", True, 0),
    ):
        with (
            _paying(bench, on_postgres) as without,
            _paying_and_delivering(bench, on_postgres, answer_seconds) as measure,
        ):
            rounds = [(without(), *measure()) for _ in range(3)]
        theirs, ours, _ = sorted(rounds, key=lambda each: each[1] / each[0])[1]
        print(
            f"{name:<36}{ours / theirs:>7.2f}  {ours:.0f}/s against {theirs:.0f}/s; every event "
            f"arrived, at worst {max(each[2] for each in rounds):.1f} s after "
            f"{2 * bench.seconds} s of load",
            flush=True,
        )
