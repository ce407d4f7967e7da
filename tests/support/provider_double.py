"""What every provider's double has: a server, a record of its calls, and planned faults."""

import threading
import time
from collections import defaultdict, deque

from tests.support.loopback import HANG_UP, SILENCE, LoopbackServer, Reply


class ProviderDouble:
    """A subclass has `_answer` for the server, `process` for faults, and the provider's `books`."""

    def __init__(self, endpoints):
        self.clock = time.time  # in seconds; replace it to follow another
        self.calls, self.complaints, self.delayed = [], [], []
        self.lock = threading.Lock()
        self._endpoints = set(endpoints)
        self._planned = defaultdict(deque)
        self._taken = 0

    def __enter__(self):
        self.server = LoopbackServer(self._answer, self.now)
        return self

    def __exit__(self, *exception):
        self.server.close()
        self._check_at_end()
        assert not self.complaints, "\n".join(dict.fromkeys(self.complaints))

    def now(self):
        return int(self.clock())

    def fail(self, name, *planned, times=1):
        """The next calls to this endpoint meet these faults, one each, in order."""
        assert name in self._endpoints, f"no endpoint is called {name}"
        self._planned[name].extend(planned * times)

    def recover(self):
        self._planned.clear()

    def catch_up(self):
        """Lets late and slow requests take effect, and returns the replies that nobody heard."""
        with self.lock:
            delayed, self.delayed = self.delayed, []
            return [finish() for finish in delayed]

    def received(self, name):
        assert name in self._endpoints, f"no endpoint is called {name}"
        return [call for call in self.calls if call.name == name]

    def _as_planned(self, call):
        planned = self._planned[call.name]
        return (planned.popleft() if planned else healthy)(self, call)

    def _new_among(self, webhooks):
        """Those since this was last asked, oldest first."""
        new = webhooks[self._taken :]
        self._taken += len(new)
        return new

    def _check_at_end(self):
        pass


# Faults that are the same at any provider. Each takes the double and the call, and gives the reply.


def healthy(double, call):
    return double.process(call)


def bad_gateway(double, call):
    return Reply(502, b"<h1>Bad Gateway</h1>", {"Content-Type": "text/html"})


def dropped(double, call):
    """It takes effect, and the connection closes."""
    double.process(call)
    return HANG_UP


def lost(double, call):
    """It never arrives, and the caller times out."""
    return SILENCE


def altered(**fields):
    """It takes effect, and the reply has these fields instead."""

    def fault(double, call):
        reply = double.process(call)
        return Reply(reply.status, reply.body | fields, reply.headers)

    return fault
