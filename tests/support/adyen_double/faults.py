"""Ways for one call to go wrong. Each takes the double and the call, and gives the reply."""

from tests.support.adyen_double.books import ApiError
from tests.support.loopback import SILENCE, Reply
from tests.support.provider_double import altered, bad_gateway, dropped, healthy, lost  # noqa: F401


def error(status, code, kind="validation", *, is_transient=False):
    """Nothing happens."""
    body = ApiError(status, code, "The request was refused.", kind).body
    headers = {"transient-error": "true"} if is_transient else {}
    return lambda adyen, call: Reply(status, body, headers)


def error_after_effect(adyen, call):
    adyen.process(call)
    return error(500, "905", "internal")(adyen, call)


def late(adyen, call):
    """The caller times out, and it arrives at `catch_up()`."""
    adyen.delayed.append(lambda: adyen.process(call))
    return SILENCE


def slow(adyen, call):
    """It holds its key, so that a repeat gets 704, and ends at `catch_up()`."""
    adyen.keep(call, None)
    adyen.delayed.append(lambda: adyen.keep(call, adyen.perform(call)))
    return SILENCE
