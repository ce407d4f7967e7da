"""What we add to the OpenAPI document that Litestar generates, and the page that shows it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from jinja2 import Environment, PackageLoader
from litestar import MediaType, Request, Response, Router
from litestar._openapi.schema_generation.plugins.struct import StructSchemaPlugin
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.plugins import JsonRenderPlugin, OpenAPIRenderPlugin
from litestar.openapi.spec import Components, Operation, SecurityScheme, Tag
from litestar.params import Body
from litestar.typing import FieldDefinition
from msgspec import Struct, UnsetType

from payonce.periods import BOUNDS
from payonce.web.guards import role_of
from payonce.web.problems import PROBLEM_JSON
from payonce.web.request import body_type, needs_body, query_type

_SIGNATURE_CODES = [f"signature_{fault}" for fault in ("missing", "malformed", "stale", "mismatch")]
_DAY = {"type": "string", "format": "date", "description": "That whole day, in your time zone."}
_TIMES = (datetime, datetime | None, datetime | None | UnsetType, datetime | UnsetType)
_SIGNED_EVENT = {"application/json": {"schema": {"type": "object"}}}
# A file is recognised by its bytes, whatever its Content-Type says.
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class ProblemDetails(Struct):
    type: str
    title: str
    status: int
    code: str
    detail: str
    payment_id: str | None = None
    subscription_id: str | None = None
    state: str | None = None
    line: int | None = None
    column: str | None = None


# Any route can answer 503. Its other errors have the same shape.
ERROR_RESPONSES = {503: ResponseSpec(ProblemDetails, False, media_type=PROBLEM_JSON)}


class ApiOperation(Operation):
    """Adds what Litestar cannot read from a signature: the role, key, query and error codes."""

    def __init__(self, handler: HTTPRouteHandler, **fields: Any) -> None:
        super().__init__(**fields)
        self._handler = handler

    def to_schema(self) -> dict[str, Any]:
        operation, handler = super().to_schema(), self._handler
        role, success = role_of(handler), str(handler.status_code)
        responses, problem = operation["responses"], operation["responses"]["503"]
        if body := body_type(handler):
            no_fields = {"schema": {"type": "object", "additionalProperties": False}}
            operation.setdefault("requestBody", {"content": {"application/json": no_fields}})
            operation["requestBody"]["required"] = needs_body(body)
        elif media_type := handler.opt.get("raw_body"):
            content = _SIGNED_EVENT if media_type == MediaType.JSON else _FILE
            operation["requestBody"] = {"required": True, "content": content}
        if xml := responses[success].get("content", {}).get("application/xml"):
            # RFC 7303 makes these two names for one type. Some generators know only this one.
            responses[success]["content"]["text/xml"] = xml
        errors = {
            str(status): problem | {"description": ", ".join(codes)}
            for status, codes in _error_codes(handler).items()
            if codes
        }
        return operation | {
            "summary": handler.summary or handler.fn.__doc__,
            "security": [{"apiKey": []}] if role else [],
            "x-role": role,
            "parameters": [*operation.get("parameters", ()), *_parameters(handler)],
            "responses": {success: responses[success], **errors},
        }


def _takes_key(handler: HTTPRouteHandler) -> bool:
    return "POST" in handler.http_methods and role_of(handler) is not None


def _parameters(handler: HTTPRouteHandler) -> Iterator[dict[str, Any]]:
    if _takes_key(handler):
        schema = {"type": "string", "pattern": "^[!-~]{1,255}$"}
        required = handler.opt.get("needs_key", False)
        yield {"name": "Idempotency-Key", "in": "header", "required": required, "schema": schema}
    if kind := query_type(handler):
        _, shapes = msgspec.json.schema_components([kind], ref_template="{name}")
        for name, field in shapes[kind.__name__]["properties"].items():
            # A query has no way to say null.
            shape = next(each for each in field.get("anyOf", [field]) if each != {"type": "null"})
            schema = shapes.get(shape.get("$ref"), shape)
            or_day = {"anyOf": [schema, _DAY]}
            required = name in shapes[kind.__name__]["required"]
            yield {
                "name": name,
                "in": "query",
                "required": required,
                "schema": or_day if name in BOUNDS else schema,
            }


def _error_codes(handler: HTTPRouteHandler) -> dict[int, list[str] | None]:
    role, key, is_post = role_of(handler), _takes_key(handler), "POST" in handler.http_methods
    input_codes = {
        "invalid_request": is_post or query_type(handler),
        "malformed_json": body_type(handler) or handler.opt.get("raw_body") == MediaType.JSON,
        "malformed_settlement": handler.opt.get("raw_body") not in (None, MediaType.JSON),
        "idempotency_key_required": handler.opt.get("needs_key"),
    }
    refusals = [*handler.opt.get("refusals", ())]
    refusals += ["lost_in_restore", "recovery_hold"] if handler.opt.get("needs_key") else []
    return {
        400: [code for code, is_possible in input_codes.items() if is_possible],
        401: ["unauthorized"] if role else _SIGNATURE_CODES if is_post else None,
        403: ["forbidden"] if role else None,
        404: ["not_found"] if role or is_post else None,
        408: ["request_timeout"] if is_post else None,
        409: [*refusals, "request_in_progress"] if key else None,
        413: ["request_too_large"] if is_post else None,
        422: ["idempotency_key_reused"] if key else None,
        429: ["rate_limited"] if role else None,
        500: ["internal_error"],
        503: ["unavailable", "overloaded"],
    }


class StrictSchemaPlugin(StructSchemaPlugin):
    """Litestar drops nested limits and `forbid_unknown_fields`, so msgspec describes each field."""

    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Any:
        kind = field_definition.annotation
        (reference,), shapes = msgspec.json.schema_components([kind], ref_template="{name}")
        name = reference["$ref"]
        if field_definition.args and not field_definition.kwarg_definition:
            # Litestar would name a page after the module of its items.
            named = Annotated[kind, Body(schema_component_key=name)]  # type: ignore[valid-type]
            return schema_creator.for_field_definition(FieldDefinition.from_annotation(named))
        schema: Any = super().to_openapi_schema(field_definition, schema_creator)
        schema.additional_properties = shapes[name].get("additionalProperties")
        for field in msgspec.structs.fields(kind):
            shape = shapes[name]["properties"][field.encode_name]
            # msgspec would call a time a mere string, unless its type demands an offset.
            if "$ref" not in str(shape) and field.type not in _TIMES:
                schema.properties[field.encode_name] = shape
        return schema


class _ReferencePage(OpenAPIRenderPlugin):
    """Litestar's own pages load their scripts from other sites."""

    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        pages = Environment(loader=PackageLoader("payonce.web"), autoescape=True, trim_blocks=True)
        return pages.get_template("reference.html").render(openapi_schema).encode()


async def _not_found_as_problem(response: Response[Any]) -> Response[Any]:
    if response.status_code == 404:
        raise NotFoundException
    return response


def openapi_config(tags: Sequence[str], webhooks: dict[str, Any]) -> OpenAPIConfig:
    """Litestar builds the document when it is first asked for."""
    return OpenAPIConfig(
        title="payonce",
        version=version("payonce"),
        tags=[Tag(name) for name in tags],
        webhooks=webhooks,
        components=Components(security_schemes={"apiKey": SecurityScheme("http", scheme="bearer")}),
        operation_id_creator=lambda handler, *_: handler.handler_name,
        render_plugins=[_ReferencePage(path="/"), JsonRenderPlugin(media_type=MediaType.JSON)],
        openapi_router=Router(
            "/schema",
            route_handlers=[],
            include_in_schema=False,
            after_request=_not_found_as_problem,
        ),
    )
