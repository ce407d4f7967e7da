"""An event loop on which waiting costs nothing and the order of events is repeatable."""

import asyncio
import selectors

START_MS = 1_800_000_000_000


class _NeverWaits(selectors.SelectSelector):
    loop = None

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("every task is waiting, and no timer is set")
        self.loop.seconds += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """When every task is waiting, the clock jumps to the next timer."""

    def __init__(self):
        selector = _NeverWaits()
        super().__init__(selector)
        selector.loop = self
        self.seconds = 0.0
        # Months of virtual seconds in a float are less exact than asyncio assumes a clock is.
        self._clock_resolution = 1e-6

    def time(self):
        return self.seconds

    def now(self):
        """The service's clock."""
        return START_MS + round(self.seconds * 1000)

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def run_ready(self):
        """Run until every task is waiting, without letting any time pass."""
        while True:
            self.call_soon(self.stop)
            self.run_forever()
            if not self._ready:
                return
