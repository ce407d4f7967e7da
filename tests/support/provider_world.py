"""The whole service on a virtual clock, with a provider's double behind real sockets."""

import select
import socket
import time

from payonce.demo.server import TIMEOUT_SECONDS
from tests.support.world import World


def wait_for_sockets(loop, kept_waiting):
    """Stops the loop's clock while an answer is on its way, but not for one that never will be."""
    selector, own_pipe = loop._selector, loop._ssock.fileno()
    let_time_pass = selector.select

    def is_expecting(descriptor):
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            return duplicate.getsockname() not in kept_waiting

    def wait(timeout=None):
        give_up_at = time.monotonic() + TIMEOUT_SECONDS
        while descriptors := set(selector.get_map()) - {own_pipe}:
            readers, writers = descriptors & selector._readers, descriptors & selector._writers
            is_waiting = timeout != 0 and any(map(is_expecting, descriptors))
            readable, writable, _ = select.select(readers, writers, [], 0.002 * is_waiting)
            if ready := {*readable, *writable}:
                return [(key, key.events) for key in map(selector.get_key, ready)]
            if not is_waiting:
                break
            assert time.monotonic() < give_up_at, "a socket is waiting for nobody"
        return let_time_pass(timeout)

    selector.select = wait


class ProviderWorld(World):
    """Webhooks arrive only when `deliver` is called."""

    def __init__(self, database_url, double, **environ):
        self._double = double
        super().__init__(database_url, **{**double.settings, "provider_timeout": 2, **environ})
        self.advance(0.01)

    def new_loop(self):
        loop = super().new_loop()
        self._double.clock = lambda: loop.now() / 1000
        wait_for_sockets(loop, self._double.server.kept_waiting)
        return loop

    def act(self, payment, verb, body=None):
        response = self.post(f"/payments/{payment['id']}/{verb}", body)
        assert response.status_code == 200, response.text
        return response.json()
