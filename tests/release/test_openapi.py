"""All that the release's OpenAPI document promised is still promised, however it is laid out."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("format_1") / "openapi.json"
METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
JSON_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


class Promises:
    """A document as a set of paths, such as ("POST /refunds", "body", …, "amount", "is integer").

    `offered` is what a client may send or expect. `required` is the part that it must send.
    """

    def __init__(self, document):
        self._document, self.offered, self.required = document, set(), set()
        for path, item in document["paths"].items():
            for method in item.keys() & METHODS:
                # A path parameter's name is never sent.
                route = (f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}",)
                self.offered.add(route)
                self._request(route, item[method], item.get("parameters", []))
                self._responses(route, item[method])

    def _request(self, route, operation, shared_parameters):
        for parameter in map(self._resolve, shared_parameters + operation.get("parameters", [])):
            if (place := parameter["in"]) != "path":
                name = parameter["name"].lower() if place == "header" else parameter["name"]
                here = (*route, f"{place} {name}")
                self._schema(here, parameter["schema"], is_sent=True)
                if parameter.get("required"):
                    self.required.add(here)
        body = self._resolve(operation.get("requestBody", {}))
        if body.get("required"):
            self.required.add((*route, "body"))
        for media_type, content in body.get("content", {}).items():
            self._schema((*route, f"body {media_type}"), content.get("schema", {}), is_sent=True)

    def _responses(self, route, operation):
        for status, response in operation["responses"].items():
            here, response = (*route, status), self._resolve(response)
            self.offered.add(here)
            # The release lists its error codes as the description. An enum of `code` does as well.
            codes = re.findall(r"\w+", response["description"])
            for media_type, content in response.get("content", {}).items():
                self._schema((*here, media_type), content.get("schema", {}), is_sent=False)
                for shape in self._shapes(content.get("schema", {})):
                    for code in self._shapes(shape.get("properties", {}).get("code", {})):
                        codes += code.get("enum", [])
            if status.startswith(("4", "5")):
                self.offered |= {(*here, f"code {code}") for code in codes}

    def _schema(self, here, schema, *, is_sent):
        self.offered.add(here)
        shapes = self._shapes(schema)
        for shape in shapes:
            values, types = shape.get("enum", []), shape.get("type", [])
            types = {types} if isinstance(types, str) else set(types)
            types |= {JSON_TYPES[type(value)] for value in values}
            # No client is broken by an answer that stops being null.
            self.offered |= {(*here, f"is {t}") for t in types if is_sent or t != "null"}
            self.offered |= {(*here, f"= {value}") for value in values if value is not None}
            parts = {"[]": shape.get("items"), "{}": shape.get("additionalProperties")}
            for name, part in (parts | shape.get("properties", {})).items():
                if isinstance(part, dict):
                    self._schema((*here, name), part, is_sent=is_sent)
        # Where there is a choice of objects, a field is required if all of them require it.
        choices = [set(shape.get("required", [])) for shape in shapes if "properties" in shape]
        if is_sent and choices:
            self.required |= {(*here, name) for name in set.intersection(*choices)}

    def _shapes(self, schema):
        """The alternatives that a schema allows, each without references or combinators."""
        own = dict(self._resolve(schema))
        if "const" in own:
            own["enum"] = [own["const"]]
        groups = [self._shapes(part) for part in own.pop("allOf", [])]
        for choice in filter(None, (own.pop("anyOf", None), own.pop("oneOf", None))):
            groups.append([shape for part in choice for shape in self._shapes(part)])
        shapes = [own]
        for group in groups:
            shapes = [merged(shape, other) for shape in shapes for other in group]
        return shapes

    def _resolve(self, node):
        if "$ref" not in node:
            return node
        target = self._document
        for name in node["$ref"].split("/")[1:]:
            target = target[name]
        return self._resolve(target) | {k: v for k, v in node.items() if k != "$ref"}


def merged(one, other):
    both = one | other
    if "properties" in both:
        both["properties"] = one.get("properties", {}) | other.get("properties", {})
    return both | {"required": one.get("required", []) + other.get("required", [])}


@cache
def released_promises():
    return Promises(released())


def broken_promises(current):
    old, new = released_promises(), Promises(current)
    gone = old.offered - new.offered
    # What is inside a thing that is gone, or that is new and optional, goes without saying.
    found = [f"{' > '.join(path)} is gone" for path in gone if path[:-1] not in gone]
    demanded = (path for path in new.required - old.required if path[:-1] in old.offered)
    return sorted(found + [f"{' > '.join(path)} is required" for path in demanded])


def released():
    return json.loads(RELEASED.read_text())


def test_no_route_parameter_field_value_status_or_code_of_the_release_is_gone(world):
    current = world.get("/schema/openapi.json").raise_for_status().json()

    # The route takes any media type. Generators cannot send text/csv, so it is given as bytes.
    assert broken_promises(current) == ["POST /reconciliation > body text/csv is gone"]
    assert (
        world.post(
            "/reconciliation",
            world.get("/sandbox/settlement.csv").content,
            headers={"Content-Type": "text/csv"},
        ).status_code
        == 200
    )


REMOVED = object()
PAY, LIST = "paths|/payments|post", "paths|/payments|get"
SCHEMAS, BODY = "components|schemas", "POST /payments > body application/json"
PAID = "POST /payments > 201 > application/json"
EDITS = {
    "route": ("paths|/refunds/{refund_id}", REMOVED, "GET /refunds/{} is gone"),
    "method": (PAY, REMOVED, "POST /payments is gone"),
    "query parameter": (f"{LIST}|parameters|0", REMOVED, "GET /payments > query limit is gone"),
    "header": (f"{PAY}|parameters|0", REMOVED, "POST /payments > header idempotency-key is gone"),
    "request field": (
        f"{SCHEMAS}|NewPayment|properties|reference",
        REMOVED,
        f"{BODY} > reference is gone",
    ),
    "null in a request": (
        f"{SCHEMAS}|NewPayment|properties|reference",
        {"type": "string"},
        f"{BODY} > reference > is null is gone",
    ),
    "response field": (f"{SCHEMAS}|PaymentView|properties|net", REMOVED, f"{PAID} > net is gone"),
    "field of a nullable object": (
        f"{SCHEMAS}|NextAction|properties|url",
        REMOVED,
        f"{PAID} > next_action > url is gone",
    ),
    "field of a list's item": (
        f"{SCHEMAS}|CaseView|properties|note",
        REMOVED,
        "GET /cases > 200 > application/json > data > [] > note is gone",
    ),
    "type": (
        f"{SCHEMAS}|PaymentView|properties|net|type",
        "string",
        f"{PAID} > net > is integer is gone",
    ),
    "response value": (
        f"{SCHEMAS}|PaymentState|enum|0",
        REMOVED,
        f"{PAID} > state > = authorized is gone",
    ),
    "request value": (
        f"{SCHEMAS}|CaptureMode|enum|1",
        REMOVED,
        f"{BODY} > capture > = manual is gone",
    ),
    "query value": (
        f"{SCHEMAS}|PaymentState|enum|0",
        REMOVED,
        "GET /payments > query state > = authorized is gone",
    ),
    "status": (f"{PAY}|responses|422", REMOVED, "POST /payments > 422 is gone"),
    "media type": (f"{PAY}|responses|201|content", REMOVED, f"{PAID} is gone"),
    "error code": (
        f"{PAY}|responses|409|description",
        "request_in_progress",
        "POST /payments > 409 > code reference_in_use is gone",
    ),
    "required field": (
        f"{SCHEMAS}|NewPayment|required|0",
        "reference",
        f"{BODY} > reference is required",
    ),
    "required new field": (
        f"{SCHEMAS}|NewPayment|required|0",
        "country",
        f"{BODY} > country is required",
    ),
    "required parameter": (
        f"{LIST}|parameters|0|required",
        True,
        "GET /payments > query limit is required",
    ),
    "required body": (
        "paths|/payments/{payment_id}/capture|post|requestBody|required",
        True,
        "POST /payments/{}/capture > body is required",
    ),
}


def laid_out_otherwise(document):
    """Other names, unions and nesting, and the error codes as an enum."""

    def rewrite(node):
        if isinstance(node.get("type"), str) and node.keys() == {"type"}:
            return {"type": [node["type"]]}
        if "$ref" in node:
            return {"allOf": [{"$ref": node["$ref"].replace("schemas/", "schemas/Other")}]}
        if all(part.keys() == {"type"} for part in node.get("anyOf", [{}])):
            return {"type": [part["type"][0] for part in node["anyOf"]]}
        if "anyOf" in node:
            return {"oneOf": node["anyOf"][::-1]}
        if problem := node.get("content", {}).get("application/problem+json"):
            codes = {"oneOf": [{"const": code} for code in node["description"].split(", ")]}
            problem["schema"]["allOf"].append({"properties": {"code": codes}})
            return node | {"description": "Refused"}
        return node

    text = (
        json.dumps(document)
        .replace("{payment_id}", "{id}")
        .replace("Idempotency-Key", "idempotency-key")
    )
    other = json.loads(text, object_hook=rewrite)
    schemas = other["components"]["schemas"]
    other["components"]["schemas"] = {f"Other{name}": schemas[name] for name in schemas}
    return other


def test_another_layout_and_optional_additions_break_no_promise():
    document = released()
    address = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    document["components"]["schemas"]["NewPayment"]["properties"]["address"] = address
    document["components"]["schemas"]["PaymentState"]["enum"].append("paused")
    document["paths"]["/charges"] = document["paths"]["/payments"]

    assert broken_promises(laid_out_otherwise(document)) == []


@pytest.mark.parametrize(("place", "value", "reported"), EDITS.values(), ids=EDITS)
def test_each_kind_of_break_is_reported_in_either_layout(place, value, reported):
    node = document = released()
    *steps, last = [int(step) if step in ("0", "1") else step for step in place.split("|")]
    for step in steps:
        node = node[step]
    if value is REMOVED:
        del node[last]
    else:
        node[last] = value

    assert reported in broken_promises(document)
    assert reported in broken_promises(laid_out_otherwise(document))
