"""Ways for one call to go wrong. Each takes the double and the call, and gives the reply."""

from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.wire import HANG_UP, SILENCE, Reply


def _server_error():
    error = ApiError("An unknown error occurred.", status=500, kind="api_error")
    return Reply(500, error.body, {"Stripe-Should-Retry": "false"})


def healthy(stripe, call):
    return stripe.process(call)


def rate_limited(stripe, call):
    error = ApiError("Too many requests.", "rate_limit")
    return Reply(429, error.body, {"Stripe-Rate-Limited-Reason": "global-rate"})


def lock_timeout(stripe, call):
    """A 429 too, but about one object that is busy."""
    error = ApiError("This object cannot be accessed right now.", "lock_timeout")
    return Reply(429, error.body, {"Stripe-Should-Retry": "true"})


def refused(code, status=400, message="The request was refused."):
    """Nothing happens, and the error has this code."""
    return lambda stripe, call: Reply(status, ApiError(message, code).body)


def unauthorized(stripe, call):
    """Stripe masks the key in this message. A proxy might not, so the double does not."""
    return Reply(401, ApiError(f"Invalid API Key provided: {call.api_key}").body)


def bad_gateway(stripe, call):
    return Reply(502, b"<h1>Bad Gateway</h1>", {"Content-Type": "text/html"})


def stored_500_with_effect(stripe, call):
    stripe.process(call)
    return stripe.keys.store(call, _server_error())


def stored_500_without_effect(stripe, call):
    return stripe.keys.store(call, _server_error())


def dropped(stripe, call):
    """It takes effect, and the connection closes."""
    stripe.process(call)
    return HANG_UP


def silent(stripe, call):
    """It takes effect, and the caller times out."""
    stripe.process(call)
    return SILENCE


def lost(stripe, call):
    """It never arrives, and the caller times out."""
    return SILENCE


def late(stripe, call):
    """The caller times out, and it arrives at `catch_up()`."""
    stripe.delayed.append(lambda: stripe.process(call))
    return SILENCE


def slow(stripe, call):
    """It holds its key, so that a repeat gets 409, and ends at `catch_up()`."""
    stripe.keys.store(call, None)
    stripe.delayed.append(lambda: stripe.keys.store(call, stripe.perform(call)))
    return SILENCE


def key_ignored(stripe, call):
    """What Stripe must never do."""
    return stripe.perform(call)


def redirected(url, status=307):
    return lambda stripe, call: Reply(status, b"", {"Location": url + call.target})


def altered(**fields):
    """It takes effect, and the reply has these fields instead."""

    def fault(stripe, call):
        reply = stripe.process(call)
        return Reply(reply.status, reply.body | fields, reply.headers)

    return fault
