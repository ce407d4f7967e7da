"""Ways for one call to go wrong. Each takes the double and the call, and gives the reply."""

from tests.support.loopback import SILENCE, Reply
from tests.support.paypal_double.books import ApiError
from tests.support.provider_double import altered, bad_gateway, dropped, healthy, lost  # noqa: F401


def refused(issue, status=422):
    """Nothing happens, and the error has this issue."""
    return lambda paypal, call: Reply(status, ApiError(issue, status).body)


forbidden = refused("PERMISSION_DENIED", 403)
rate_limited = refused(None, 429)
server_error = refused(None, 500)


def server_error_with_effect(paypal, call):
    paypal.process(call)
    return server_error(paypal, call)


def late(paypal, call):
    """The caller times out, and it arrives at `catch_up()`."""
    paypal.delayed.append(lambda: paypal.perform(call))
    return SILENCE


def slow(paypal, call):
    """It holds its request id, so that a copy is refused, and ends at `catch_up()`."""

    def finish():
        paypal.in_progress.discard(call.key)
        return paypal.perform(call)

    paypal.in_progress.add(call.key)
    paypal.delayed.append(finish)
    return SILENCE
