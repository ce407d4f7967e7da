"""The OpenAPI document, built from the declarations that the routes themselves run on."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from payonce.web.exchange import needs_body
from payonce.web.operations import JSON, KeyUse, Operation, Route
from payonce.web.problems import PROBLEM_JSON

_REFERENCE = "#/components/schemas/{name}"
_SIGNATURE_CODES = [f"signature_{fault}" for fault in ("missing", "malformed", "stale", "mismatch")]


class ProblemDetails(Struct):
    type: str
    title: str
    status: int
    code: str
    detail: str
    payment_id: str | None = None
    subscription_id: str | None = None
    state: str | None = None


def build_document(groups: Mapping[str, Sequence[Route]]) -> dict[str, Any]:
    operations = [route.operation for routes in groups.values() for route in routes]
    used = (kind for op in operations for kind in (op.returns, op.body, op.query) if kind)
    kinds = list(dict.fromkeys([ProblemDetails, *used]))
    references, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = dict(zip(kinds, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for tag, routes in groups.items():
        for route in routes:
            operation = route.operation
            paths.setdefault(operation.path, {})[operation.method.lower()] = {
                "operationId": route.handler.__name__,
                "tags": [tag],
                "summary": route.handler.__doc__,
                "security": [{"apiKey": []}] if operation.role else [],
                "x-role": operation.role,
                "parameters": _parameters(operation, components),
                **_request_body(operation, schemas),
                "responses": _responses(operation, schemas),
            }
    queries = {op.query.__name__ for op in operations if op.query}
    return {
        "openapi": "3.1.0",
        "info": {"title": "payonce", "version": version("payonce")},
        "paths": paths,
        "components": {
            "schemas": {name: part for name, part in components.items() if name not in queries},
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(operation: Operation, components: Mapping[str, Any]) -> list[dict[str, Any]]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    if operation.key:
        schema = {"type": "string", "pattern": "^[!-~]{1,255}$"}
        required = operation.key is KeyUse.REQUIRED
        parameters.append(
            {"name": "Idempotency-Key", "in": "header", "required": required, "schema": schema}
        )
    if operation.query:
        query = components[operation.query.__name__]
        for name, schema in query["properties"].items():
            # A query has no way to say null.
            schema = schema["anyOf"][0] if "anyOf" in schema else schema
            if schema == {"type": "null"}:
                schema = query["properties"][name]["anyOf"][1]
            required = name in query["required"]
            parameters.append({"name": name, "in": "query", "required": required, "schema": schema})
    return parameters


def _request_body(operation: Operation, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    if operation.body:
        content = {JSON: {"schema": schemas[operation.body]}}
        return {"requestBody": {"required": needs_body(operation.body), "content": content}}
    if operation.raw_body:
        return {"requestBody": {"required": True, "content": {operation.raw_body: {}}}}
    return {}


def _input_codes(operation: Operation) -> list[str]:
    applies = {
        "invalid_request": operation.body or operation.raw_body or operation.query or operation.key,
        "malformed_json": operation.body or operation.raw_body == JSON,
        "idempotency_key_required": operation.key is KeyUse.REQUIRED,
    }
    return [code for code, possible in applies.items() if possible]


def _responses(operation: Operation, schemas: Mapping[Any, Any]) -> dict[str, Any]:
    takes_body = bool(operation.body or operation.raw_body)
    is_signed = takes_body and not operation.role
    codes: dict[int, list[str] | None] = {
        400: _input_codes(operation),
        401: ["unauthorized"] if operation.role else _SIGNATURE_CODES if is_signed else None,
        403: ["forbidden"] if operation.role else None,
        404: ["not_found"] if operation.role or is_signed else None,
        409: [*operation.refusals, *(["request_in_progress"] if operation.key else [])],
        413: ["request_too_large"] if takes_body else None,
        422: ["idempotency_key_reused"] if operation.key else None,
        429: ["rate_limited"] if operation.role else None,
        503: ["unavailable", "overloaded"],
    }
    problem = {PROBLEM_JSON: {"schema": schemas[ProblemDetails]}}
    success = {operation.media_type: {"schema": schemas[operation.returns]}}
    return {str(operation.status): {"description": "Success", "content": success}} | {
        str(status): {"description": ", ".join(names), "content": problem}
        for status, names in codes.items()
        if names
    }
