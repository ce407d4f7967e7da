"""The one place where an exception becomes an HTTP response."""

from typing import Any

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException

from payonce.db.port import Unavailable
from payonce.errors import Problem, invalid_request, too_large
from payonce.kernel.idempotency import problem_body
from payonce_model.core.refusals import Refusal

log = structlog.get_logger()

PROBLEM_JSON = "application/problem+json"
# The commonest of the `refusals` that routes declare.
ILLEGAL = "illegal_transition"

_RETRY_LATER = {"Retry-After": "1"}
_HEADERS = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "request_in_progress": _RETRY_LATER,
    "unavailable": _RETRY_LATER,
    "overloaded": _RETRY_LATER,
    "rate_limited": _RETRY_LATER,
}


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    problem = _as_problem(request, error)
    headers = _HEADERS.get(problem.code) or getattr(error, "headers", None)
    return Response(
        problem_body(problem), status_code=problem.status, media_type=PROBLEM_JSON, headers=headers
    )


def _as_problem(request: Request[Any, Any, Any], error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Refusal():
            return Problem(409, error.code, error.detail, **error.about)
        case Unavailable():
            log.warning("database_unavailable", cause=str(error))
            detail = "The database is busy, full or away. Retry with the same Idempotency-Key."
            return Problem(503, "unavailable", detail)
        case HTTPException(status_code=404):
            return Problem(404, "not_found", "There is no such route. /schema lists them.")
        case HTTPException(status_code=405):
            return Problem(405, "method_not_allowed", "This route takes another method.")
        case HTTPException(status_code=413):
            return too_large(request.route_handler.resolve_request_max_body_size() or 0)
        case HTTPException() if error.status_code < 500:
            return Problem(error.status_code, "invalid_request", error.detail)
        case HTTPException(detail="client disconnected prematurely"):
            return invalid_request("The connection closed before the end of the body.")
    route = request.scope.get("path_template")
    log.error("request_failed", method=request.method, route=route, exc_info=error)
    return Problem(500, "internal_error", "Something went wrong. Retry with the same key.")
