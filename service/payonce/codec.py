"""JSON for the model's records and for what callers send."""

import json
import re
from codecs import BOM_UTF8
from functools import cache
from typing import Any, TypeVar

import msgspec

from payonce.errors import Problem, invalid_request
from payonce.fields import Name
from payonce_model.core.calls import ChargeSeen, DisputeSeen, Observation, RefundSeen

T = TypeVar("T")

MAX_MESSAGE = 300

encode = msgspec.json.Encoder().encode


def to_text(value: object) -> str:
    return encode(value).decode()


def decode(raw: bytes | str, kind: type[T]) -> T:
    value: T = _decoder(kind).decode(raw)  # type: ignore[arg-type]
    return value


def decode_request(raw: bytes, kind: type[T], *, refuses_repeats: bool = True) -> T:
    """`decode`, for bytes from outside: what is wrong with them becomes a 400."""
    raw = raw.removeprefix(BOM_UTF8)
    try:
        value = decode(raw, kind)
        if refuses_repeats:
            # Given two amounts, msgspec would silently take the last.
            _REPEAT_FINDER.decode(raw.decode())
        return value
    except msgspec.ValidationError as error:
        raise invalid_request(explain(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Problem(400, "malformed_json", f"The body is not JSON: {error}") from None
    except RecursionError:
        raise Problem(400, "malformed_json", "The body is nested too deeply.") from None


def is_name(text: str) -> bool:
    """Whether a request's body could have given it as an id or a reference."""
    try:
        encode(msgspec.convert(text, Name))
    except (msgspec.ValidationError, UnicodeEncodeError):
        return False
    return True


def _refuse_repeats(fields: list[tuple[str, object]]) -> None:
    if len(dict(fields)) == len(fields):
        return
    seen = set()
    for name, _ in fields:
        if name in seen:
            raise invalid_request(f"`{name[:MAX_MESSAGE]}` is given more than once.")
        seen.add(name)


_REPEAT_FINDER = json.JSONDecoder(object_pairs_hook=_refuse_repeats, parse_int=str)


def explain(error: msgspec.ValidationError) -> str:
    """msgspec's message, with our patterns put into words and a quoted name kept short."""
    message = re.sub(r"matching regex '\^\(\?!.*'", "without control characters", str(error))
    return message if len(message) <= MAX_MESSAGE else message[:MAX_MESSAGE] + "…"


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_observation)


def _observation(kind: type, fields: dict[str, Any]) -> Observation:
    # msgspec cannot tell dataclasses apart in a union; each kind has an id that only it has.
    if "provider_refund_id" in fields:
        return msgspec.convert(fields, RefundSeen)
    if "provider_dispute_id" in fields:
        return msgspec.convert(fields, DisputeSeen)
    return msgspec.convert(fields, ChargeSeen)
