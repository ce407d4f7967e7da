"""Ways for one call to go wrong. Each takes the double and the call, and gives the reply."""

from tests.support.adyen_double.books import ApiError
from tests.support.stripe_double.wire import HANG_UP, SILENCE, Reply


def healthy(adyen, call):
    return adyen.process(call)


def error(status, code, kind="validation", *, is_transient=False):
    """Nothing happens."""
    body = ApiError(status, code, "The request was refused.", kind).body
    headers = {"transient-error": "true"} if is_transient else {}
    return lambda adyen, call: Reply(status, body, headers)


def bad_gateway(adyen, call):
    return Reply(502, b"<h1>Bad Gateway</h1>", {"Content-Type": "text/html"})


def error_after_effect(adyen, call):
    adyen.process(call)
    return error(500, "905", "internal")(adyen, call)


def dropped(adyen, call):
    """It takes effect, and the connection closes."""
    adyen.process(call)
    return HANG_UP


def lost(adyen, call):
    """It never arrives, and the caller times out."""
    return SILENCE


def late(adyen, call):
    """The caller times out, and it arrives at `catch_up()`."""
    adyen.delayed.append(lambda: adyen.process(call))
    return SILENCE


def slow(adyen, call):
    """It holds its key, so that a repeat gets 704, and ends at `catch_up()`."""
    adyen.keep(call, None)
    adyen.delayed.append(lambda: adyen.keep(call, adyen.perform(call)))
    return SILENCE


def altered(**fields):
    """It takes effect, and the reply has these fields instead."""

    def fault(adyen, call):
        reply = adyen.process(call)
        return Reply(reply.status, reply.body | fields, reply.headers)

    return fault
