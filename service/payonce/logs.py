import logging
import sys

import structlog


def configure_logging() -> None:
    """One JSON object a line, on stderr, so that stdout holds only what a command prints."""
    # A handler drops a line that it cannot write, so a full disk does not also fail the request.
    logger = logging.Logger("payonce")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: logger,
    )
