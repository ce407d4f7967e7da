"""Webhook signatures of the form `t=<unix seconds>,v1=<hex>[,v1=…]`."""

import hmac
import re
from collections.abc import Sequence

from payonce.errors import Problem
from payonce_model.core.time import SECOND, Instant

TOLERANCE_SECONDS = 300

_TIMESTAMP = re.compile(r"[0-9]{1,12}")


def _digest(secret: str, timestamp: str, body: bytes) -> str:
    return hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()


def sign(body: bytes, secrets: Sequence[str], now: Instant) -> str:
    timestamp = str(now // SECOND)
    return ",".join([f"t={timestamp}", *(f"v1={_digest(s, timestamp, body)}" for s in secrets)])


def verify(body: bytes, header: str | None, secrets: Sequence[str], now: Instant) -> None:
    if not header:
        raise Problem(401, "signature_missing", "The request has no signature header.")
    parts = [part.strip().partition("=") for part in header.split(",")]
    timestamps = [value for name, _, value in parts if name == "t"]
    offered = [value.encode() for name, _, value in parts if name == "v1"]
    if len(timestamps) != 1 or not _TIMESTAMP.fullmatch(timestamps[0]) or not offered:
        raise Problem(401, "signature_malformed", "Expected t=<unix seconds>,v1=<hex>.")
    expected = [_digest(secret, timestamps[0], body).encode() for secret in secrets]
    if not any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in offered):
        raise Problem(401, "signature_mismatch", "The signature is not that of this body.")
    if abs(now // SECOND - int(timestamps[0])) > TOLERANCE_SECONDS:
        detail = f"The signature's time is more than {TOLERANCE_SECONDS} seconds from ours."
        raise Problem(401, "signature_stale", detail)
