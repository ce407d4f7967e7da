"""Ways for one call to go wrong. Each takes the double and the call, and gives the reply."""

from tests.support.loopback import SILENCE, Reply
from tests.support.provider_double import altered, bad_gateway, dropped, healthy, lost  # noqa: F401
from tests.support.stripe_double.books import ApiError


def _server_error():
    error = ApiError("An unknown error occurred.", status=500, kind="api_error")
    return Reply(500, error.body, {"Stripe-Should-Retry": "false"})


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


def stored_500_with_effect(stripe, call):
    stripe.process(call)
    return stripe.keys.store(call, _server_error())


def stored_500_without_effect(stripe, call):
    return stripe.keys.store(call, _server_error())


def silent(stripe, call):
    """It takes effect, and the caller times out."""
    stripe.process(call)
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
