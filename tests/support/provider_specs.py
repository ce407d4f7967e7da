"""Holds a provider's double, and our requests to it, to the provider's own OpenAPI file.

The files are not part of this repository. Where they are absent every check finds nothing, and
the tests marked `needs_specs` are skipped. Each check returns its complaints.
"""

import json
import re
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import parse_qsl

import jsonschema_rs
import pytest

SPECS = Path(__file__).parents[3] / "shared" / "specs"
needs_specs = pytest.mark.skipif(
    not SPECS.is_dir(), reason="the providers' OpenAPI files are not in ../shared/specs"
)


def _if_present(check):
    return lambda *arguments: list(check(*arguments)) if SPECS.is_dir() else []


class Spec:
    """One file. A `target` is a path as the file writes them, with ids filled in, and any query."""

    def __init__(self, file_name):
        self._path = SPECS / file_name
        self._validator = cache(self._compile)

    def describes(self, method, target):
        return SPECS.is_dir() and self._operation(method, target) is not None

    @_if_present
    def check_request(self, method, target, headers, body):
        """`body` is parsed JSON, or None."""
        operation = self._operation(method, target)
        if operation is None:
            yield f"{self._path.name} has no {method} {target}"
            return
        query = dict(parse_qsl(target.partition("?")[2], keep_blank_values=True))
        given = {"query": query, "header": {name.lower(): headers[name] for name in headers}}
        for parameter in map(self._resolved, operation.get("parameters", ())):
            name, place = parameter["name"], parameter["in"]
            value = given.get(place, {}).pop(name.lower() if place == "header" else name, None)
            if value is None and parameter.get("required") and place != "path":
                yield f"the {place} lacks {name}"
            elif value is not None and parameter["schema"].get("type") == "string":
                yield from self._errors(parameter["schema"], value, name)
        yield from (f"the query has the unknown parameter {name}" for name in query)
        yield from self._body_errors(operation.get("requestBody", {}), body, "request")

    @_if_present
    def check_response(self, method, target, status, body):
        responses = self._operation(method, target)["responses"]
        response = responses.get(str(status), responses.get("default"))
        if response is None:
            yield f"{method} {target} never answers {status}"
        else:
            yield from self._body_errors(response, body, f"{status} response")

    @_if_present
    def check_webhook(self, name, body):
        """`name` is a key of the file's `webhooks`."""
        described = self._document["webhooks"][name]["post"]["requestBody"]
        return self._body_errors(described, body, f"webhook {name}")

    @_if_present
    def check_schema(self, name, value):
        """`name` is a key of the file's `components.schemas`."""
        return self._errors({"$ref": f"#/components/schemas/{name}"}, value, name)

    @cached_property
    def _document(self):
        return json.loads(self._path.read_bytes(), object_hook=_for_validation)

    def _operation(self, method, target):
        # As in OpenAPI, a path with no template comes before one that has.
        for template in sorted(self._document["paths"], key=lambda path: path.count("{")):
            if re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), target.partition("?")[0]):
                return self._document["paths"][template].get(method.lower())
        return None

    def _resolved(self, part):
        if "$ref" not in part:
            return part
        _, _, section, name = part["$ref"].split("/")
        return self._document["components"][section][name]

    def _body_errors(self, described, body, what):
        described = self._resolved(described)
        schema = described.get("content", {}).get("application/json", {}).get("schema")
        if body is None:
            return [f"the {what} has no body"] if described.get("required") else []
        if schema is None:
            return [f"the {what} must have no body"] if "content" not in described else []
        return self._errors(schema, body, what)

    def _errors(self, schema, value, what):
        errors = self._validator(json.dumps(schema)).iter_errors(value)
        return [f"{what}, at /{'/'.join(map(str, e.instance_path))}: {e.message}" for e in errors]

    def _compile(self, schema):
        whole = json.loads(schema) | {"components": self._document["components"]}
        if self._document["openapi"].startswith("3.0"):
            return jsonschema_rs.Draft4Validator(whole, validate_formats=True)
        return jsonschema_rs.Draft202012Validator(whole, validate_formats=True)


def _for_validation(part):
    """Both providers write `oneOf` over alternatives that overlap, and so mean `anyOf`."""
    if isinstance(part.get("oneOf"), list) and "anyOf" not in part:
        part["anyOf"] = part.pop("oneOf")
    # Examples and prose are most of each file, and every schema is compiled with all of it.
    if isinstance(part.get("description"), str):
        del part["description"]
    part.pop("examples", None)
    return part
