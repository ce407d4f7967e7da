"""Events in the OpenAPI document: a shape for each kind of object, told apart by `type`."""

from functools import cache
from typing import Any, Literal

from litestar.openapi.spec import (
    Discriminator,
    OpenAPIMediaType,
    OpenAPIResponse,
    OpenAPIType,
    Operation,
    Parameter,
    PathItem,
    Reference,
    RequestBody,
    Schema,
)
from litestar.plugins import OpenAPISchemaPlugin
from litestar.typing import FieldDefinition
from msgspec import UNSET, Struct, UnsetType, defstruct
from msgspec.structs import fields

from payonce.events.feed import EVENT_TYPES
from payonce.features import KINDS
from payonce.kernel.journal import EventView

# An event keeps the fields that its view had when it was written. For each view that has grown
# since it was first released, this is the last field that every event has.
_ALWAYS_THROUGH = {
    "payment": "updated_at",
    "refund": "updated_at",
    "dispute": "updated_at",
    "payout": "updated_at",
    "order": "paid_at",
    "subscription": "ended_at",
    "renewal": "case_id",
}

WEBHOOKS = {
    "event": PathItem(
        post=Operation(
            summary="An event, sent to your endpoint and signed by the Standard Webhooks scheme.",
            operation_id="receive_event",
            parameters=[
                Parameter(f"webhook-{name}", "header", Schema(type=OpenAPIType.STRING), None, True)
                for name in ("id", "timestamp", "signature")
            ],
            request_body=RequestBody(
                {"application/json": OpenAPIMediaType(Reference("#/components/schemas/EventView"))},
                required=True,
            ),
            responses={
                "2XX": OpenAPIResponse("Received. After any other answer it is sent again.")
            },
        )
    )
}


class EventSchemaPlugin(OpenAPISchemaPlugin):
    @staticmethod
    def is_plugin_supported_type(value: Any) -> bool:
        return value is EventView

    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Schema:
        schema: Schema = schema_creator.schema_registry.get_schema_for_field_definition(
            field_definition
        )
        nouns = dict.fromkeys(map(_noun, EVENT_TYPES))
        shapes = {noun: FieldDefinition.from_annotation(_event(noun)) for noun in nouns}
        schema.one_of = [schema_creator.for_field_definition(shape) for shape in shapes.values()]
        names = {each: _event(_noun(each)).__name__ for each in EVENT_TYPES}
        mapping = {each: f"#/components/schemas/{name}" for each, name in names.items()}
        schema.discriminator = Discriminator("type", mapping)
        return schema


def _noun(event_type: str) -> str:
    return event_type.partition(".")[0]


@cache
def _event(noun: str) -> type[Struct]:
    types = tuple(each for each in EVENT_TYPES if _noun(each) == noun)
    own: dict[str, Any] = {"type": Literal[types], "data": _snapshot(noun)}
    shape = [(field.name, own.get(field.name, field.type)) for field in fields(EventView)]
    return defstruct(f"{noun.title().replace('_', '')}Event", shape)


def _snapshot(noun: str) -> type[Struct]:
    """The object's view, in which the fields that an older event lacks are optional."""
    view = KINDS[noun].view
    names = view.__struct_fields__
    count = names.index(_ALWAYS_THROUGH.get(noun, names[-1])) + 1
    if count == len(names):
        return view
    always = [(field.name, field.type) for field in fields(view)[:count]]
    later = [(field.name, field.type | UnsetType, UNSET) for field in fields(view)[count:]]
    return defstruct(f"{view.__name__}Snapshot", [*always, *later])
