"""Idempotency keys: one set for the account, each kept for a day."""

from dataclasses import dataclass, replace

from tests.support.loopback import Reply
from tests.support.stripe_double.books import DAY, ApiError


@dataclass(frozen=True)
class _Use:
    request: tuple
    reply: Reply | None  # None while it is running
    first_used_at: int


class Keys:
    def __init__(self, clock):
        self._clock = clock
        self._uses = {}

    def earlier_reply(self, call):
        """None if the key is new, or has expired."""
        use = self._live_use(call)
        if use is None:
            return None
        if use.request != (call.target, call.params):
            message = "Keys can only be used with the parameters they were first used with."
            return Reply(400, ApiError(message, kind="idempotency_error").body)
        if use.reply is None:
            message = "Another request with this key is in progress."
            return Reply(409, ApiError(message, "idempotency_key_in_use").body)
        return replace(use.reply, headers=use.reply.headers | {"Idempotent-Replayed": "true"})

    def store(self, call, reply):
        if call.key is not None:
            use = self._live_use(call) or _Use((call.target, call.params), None, self._clock())
            self._uses[call.key] = replace(use, reply=reply)
        return reply

    def _live_use(self, call):
        use = self._uses.get(call.key)
        return use if use and self._clock() < use.first_used_at + DAY else None
