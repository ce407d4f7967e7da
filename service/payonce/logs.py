"""One JSON object a line, on stderr, so that stdout holds only what a command prints."""

import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime
from random import getrandbits
from typing import Any

import msgspec
import structlog
from structlog.contextvars import bind_contextvars, merge_contextvars
from structlog.processors import format_exc_info
from structlog.typing import EventDict, Processor

log = structlog.get_logger()

_encode = msgspec.json.Encoder(enc_hook=str).encode


class _Stderr:
    def write(self, line: str) -> None:
        # A full disk must not also fail the request that is being logged.
        with suppress(OSError, ValueError):
            sys.stderr.write(line)
            sys.stderr.flush()

    info = warning = error = critical = exception = write


class _Bridge(logging.Handler):
    """For the warnings of libraries that use the standard `logging`."""

    def emit(self, record: logging.LogRecord) -> None:
        log.log(
            logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING,
            "library_message",
            logger=record.name,
            message=record.getMessage(),
            exc_info=record.exc_info,
        )


def _render(logger: Any, level: str, event: EventDict) -> str:
    return _encode({"timestamp": datetime.now(UTC), "level": level, **event}).decode() + "\n"


_PROCESSORS: list[Processor] = [merge_contextvars, format_exc_info, _render]


def new_request_id() -> str:
    return f"req_{getrandbits(96):024x}"


def begin_request() -> str:
    """Gives the id that every line logged for this request will carry."""
    request_id = new_request_id()
    bind_contextvars(request_id=request_id)
    return request_id


def log_request(
    method: str, route: str, status: int, seconds: float, merchant: str | None, actor: str | None
) -> None:
    """Logs the route and not the path or the body, which hold what users wrote."""
    log.info(
        "request",
        method=method,
        route=route,
        status=status,
        milliseconds=round(1000 * seconds),
        merchant=merchant,
        actor=actor,
    )


def configure_logging() -> None:
    structlog.configure(
        processors=_PROCESSORS,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    logging.lastResort = _Bridge(logging.WARNING)
