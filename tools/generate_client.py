"""Writes the client's `types.py` and `resources.py` from the server's own schemas.

    python -m tools.generate_client

The client does not share the server's structs. Those import the model, and refuse a state that
they do not know, which a client of a newer server must not.
"""

import json
import keyword
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from payonce.codec import encode
from payonce.server import create_app

Schema: TypeAlias = dict[str, Any]

FOLDER = Path(__file__).parents[1] / "service" / "payonce" / "client"
NOTICE = "Generated from the server's schemas by `make docs`. Do not edit."

# A method is named for its path: `POST /orders/{id}/ship` is `orders.ship`. See `method_name`.
# These are the routes for which that reads badly.
METHOD_NAMES = {
    "GET /books/journal.beancount": "books.export_beancount",
    "GET /books/journal.csv": "books.export_csv",
    "GET /ledger/balances": "ledger.get_balances",
    "GET /report.csv": "report.get_csv",
    "GET /sandbox/balance": "sandbox.list_balances",
    "POST /orders/{}/approvals": "orders.approve",
    "POST /orders/{}/cancellations": "orders.request_cancellation",
    "POST /products/{}/stock": "products.adjust_stock",
    "POST /reconciliation/provider": "reconciliation.create_from_provider",
    "POST /sandbox/activity": "sandbox.add_activity",
    "POST /sandbox/clock": "sandbox.advance_clock",
    "POST /sandbox/conversions": "sandbox.convert",
    "POST /sandbox/payouts": "sandbox.pay_out",
    "POST /subscriptions/{}/payment-method": "subscriptions.replace_payment_method",
    "POST /wallets/{}/entries": "wallets.create_entry",
}
# A type has its schema's name, without `View`.
TYPE_NAMES = {
    "LineView": "SettlementLine",
    "MovementView": "ComparedMovement",
    "ReferenceView": "SubscriptionReference",
    "Run": "ReconciliationRun",
}
# Their time grows with the books, so the client waits longer for them.
SLOW = re.compile(r"POST /(reconciliation|books)|GET /(report|books/journal|ledger/balances)")

SCALARS = {
    "string": "str",
    "integer": "int",
    "boolean": "bool",
    "number": "Decimal",
    "null": "None",
}
FORMATS = {"date-time": "datetime", "date": "date", "decimal": "Decimal | float", "binary": "File"}


class Types:
    """The annotation for each schema. It collects the definitions that those need, in order."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.definitions: dict[str, str] = {}
        self._event_types = list(schemas["EventView"]["discriminator"]["mapping"])
        self._define("EventType", f"EventType: TypeAlias = Literal{self._event_types}")

    def resolve(self, schema: Schema) -> Schema:
        return self.schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def of(self, schema: Schema, *, is_sent: bool = False) -> str:
        if "$ref" in schema:
            return self._named(schema["$ref"].rpartition("/")[2], is_sent)
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return " | ".join(self.of(option, is_sent=is_sent) for option in options)
        if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return self._literal(values)
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        match schema.get("type"):
            case "array":
                item = self.of(schema["items"], is_sent=is_sent)
                return f"Sequence[{item}]" if is_sent else f"list[{item}]"
            case "object":
                value = self.of(schema.get("additionalProperties") or {}, is_sent=is_sent)
                return f"dict[str, {value}]"
            case list(names):
                return " | ".join(SCALARS[name] for name in names)
            case None:
                return "Any"
        return SCALARS[schema["type"]]

    def _literal(self, values: list[Any]) -> str:
        """A query's schema spells out what a body's refers to by name."""
        if set(values) == set(self._event_types):
            return "EventType"
        names = [
            name for name, each in self.schemas.items() if {*each.get("enum", ())} == {*values}
        ]
        return self._named(names[0], False) if len(names) == 1 else f"Literal{values}"

    def _named(self, key: str, is_sent: bool) -> str:
        # An older event lacks some of its view's fields. The client reads those as None.
        given, key = self.schemas[key], key.removesuffix("Snapshot")
        schema, name = self.schemas.get(key, given), TYPE_NAMES.get(key, key.removesuffix("View"))
        if "enum" in schema:
            return self._define(name, f"{name}: TypeAlias = Literal{schema['enum']}")
        if key == "EventView":
            return self._events(schema)
        if is_sent:
            name = name if name.startswith("New") else f"New{name}"
            lines = [f"class {name}(TypedDict):", *self._keys(schema)]
        else:
            lines = [f"class {name}(Object, frozen=True, kw_only=True):", *self._fields(schema)]
        return self._define(name, "\n    ".join(lines))

    def _keys(self, schema: Schema) -> Iterator[str]:
        for name, part in schema["properties"].items():
            kind = self.of(part, is_sent=True)
            yield f"{name}: {kind if name in schema['required'] else f'NotRequired[{kind}]'}"

    def _fields(self, schema: Schema) -> Iterator[str]:
        for name, part in schema["properties"].items():
            kind = self.of(part)
            if keyword.iskeyword(name):
                yield f"{name}_: {kind} = field(name={name!r})"
            elif name not in schema["required"] and (kind.endswith("None") or "default" in part):
                yield f"{name}: {kind} = {_default(part.get('default'))}"
            else:
                yield f"{name}: {kind}"

    def _events(self, schema: Schema) -> str:
        targets = schema["discriminator"]["mapping"].items()
        shapes = {each.partition(".")[0]: self.of({"$ref": ref}) for each, ref in targets}
        fields = self.resolve(schema["oneOf"][0])
        untyped = fields["properties"] | {"type": {"const": "unknown"}, "data": {}}
        lines = [
            "class UnknownEvent(Object, frozen=True, kw_only=True):",
            '"""About a kind of object that only a newer server has. Its `data` is a dict.\n',
            "`type` holds what the server sent. Declared as `str`, it would keep mypy from telling",
            'the other events apart by their types.\n    """',
            *self._fields(fields | {"properties": untyped}),
        ]
        self._define("UnknownEvent", "\n    ".join(lines))
        table = ", ".join(f"{noun!r}: {name}" for noun, name in shapes.items())
        self._define("EVENTS", f"EVENTS: dict[str, type[Object]] = {{{table}}}")
        union = " | ".join([*shapes.values(), "UnknownEvent"])
        return self._define("Event", f"Event: TypeAlias = {union}")

    def _define(self, name: str, source: str) -> str:
        if self.definitions.setdefault(name, source) != source:
            raise SystemExit(f"Two schemas would be called {name}. Add one to TYPE_NAMES.")
        return name


def _default(value: object) -> str:
    return f"field(default_factory={type(value).__name__})" if value in ([], {}) else repr(value)


def method_name(route: str, *, is_list: bool) -> tuple[str, str]:
    """The group, and the method in it."""
    route = re.sub(r"{\w+}", "{}", route)
    if route in METHOD_NAMES:
        group, name = METHOD_NAMES[route].split(".")
        return group, name
    verb, path = route.replace("-", "_").split(" /")
    group, *rest = (part.partition(".")[0] for part in path.split("/") if part != "{}")
    if verb == "GET":
        return group, "_".join(["list" if is_list else "get", *rest])
    if verb == "DELETE" or not rest:
        return group, "_".join(["create" if verb == "POST" else "delete", *rest])
    *nouns, action = rest
    words = ["create", action] if action.endswith("s") else [action]
    return group, "_".join(word.removesuffix("s") for word in (*words, *nouns))


def method(types: Types, route: str, operation: Schema) -> tuple[str, str, str]:
    """Its group, its name and its source."""
    positional = [f"{name}: str" for name in re.findall(r"{(\w+)}", route)]
    named: list[str] = []
    for content in operation.get("requestBody", {}).get("content", {}).values():
        sent = types.resolve(content["schema"])
        if sent.get("format") == "binary":
            positional.append("file: File")
        for name, part in sent.get("properties", {}).items():
            default = "" if name in sent["required"] else " = OMIT"
            named.append(f"{_argument(name)}: {types.of(part, is_sent=True)}{default}")
    query = [each for each in operation["parameters"] if each["in"] == "query"]
    for each in sorted(query, key=lambda each: each["name"] in ("limit", "starting_after")):
        kind = types.of(each["schema"], is_sent=True)
        named.append(
            f"{_argument(each['name'])}: {kind}{'' if each['required'] else ' | None = None'}"
        )
    in_query = [each["name"] for each in query]
    options = ", is_slow=True" if SLOW.match(route) else ""
    if route.startswith("POST"):
        named.append("idempotency_key: str | None = None")
        options = f", {in_query}{options}" if query else options

    success = next(each for status, each in operation["responses"].items() if status < "300")
    answer = next(iter(success["content"].values()))["schema"]
    page = types.resolve(answer).get("properties", {})
    is_list = page.keys() == {"data", "has_more"}
    kind = types.of(page["data"]["items"] if is_list else answer)
    if "starting_after" in in_query:
        decorator, returns, body = "listing", f"Items[{kind}]", f"_list({route!r}, {kind}"
    elif is_list:
        decorator, returns = "call", f"Steps[Sequence[{kind}]]"
        body = f"_send({route!r}, list[{kind}]"
    else:
        decorator, returns, body = "call", f"Steps[{kind}]", f"_send({route!r}, {kind}"

    group, name = method_name(route, is_list=is_list)
    parameters = ", ".join(["self", *positional, *(["*"] if named else []), *named])
    summary = textwrap.fill(" ".join(operation["summary"].split()), 86, subsequent_indent=" " * 8)
    source = f'''
    @{decorator}
    def {name}({parameters}) -> {returns}:
        """{summary}"""
        return self.{body}, locals(){options})
'''
    return group, name, source


def _argument(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def is_for_merchants(route: str) -> bool:
    """Only a provider calls the others."""
    return not route.startswith("POST /webhooks/")


def sources(document: Schema) -> dict[str, str]:
    types = Types(document["components"]["schemas"])
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for path, operations in sorted(document["paths"].items()):
        for verb, operation in sorted(operations.items()):
            if is_for_merchants(route := f"{verb.upper()} {path}"):
                group, name, source = method(types, route, operation)
                if groups[group].setdefault(name, source) != source:
                    raise SystemExit(
                        f"Two routes would be {group}.{name}. Add one to METHOD_NAMES."
                    )

    imports = """
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from msgspec import field
"""
    classes = {group: f"{group.title().replace('_', '')}Api" for group in groups}
    resources = [
        f'"""A method for each route of the API.\n\n{NOTICE}\n"""{imports}',
        "from payonce.client.calls import OMIT, File, Items, Steps",
        "from payonce.client.groups import D, Group, call, listing",
        f"from payonce.client.types import {', '.join(types.definitions)}",
        *(f"class {classes[g]}(Group[D]):{''.join(each.values())}" for g, each in groups.items()),
        "class Resources(Group[D]):",
        *(
            f"    @cached_property\n    def {group}(self) -> {name}[D]:\n"
            f"        return {name}(self._driver)"
            for group, name in classes.items()
        ),
    ]
    objects = [
        f'"""The objects, states and events of the API.\n\n{NOTICE}\n"""{imports}',
        "from payonce.client.decoding import Object",
        *types.definitions.values(),
    ]
    modules = {"types.py": objects, "resources.py": resources}
    return {name: _tidied(name, "\n".join(parts) + "\n") for name, parts in modules.items()}


def _tidied(name: str, source: str) -> str:
    for command in (["check", "--fix-only", "--select", "F401,I,RUF036"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(FOLDER / name)]
        done = subprocess.run(ruff, input=source, capture_output=True, encoding="utf-8", check=True)
        source = done.stdout
    return source


if __name__ == "__main__":
    served = json.loads(encode(create_app(None).openapi_schema.to_schema()))  # type: ignore[arg-type]
    for file_name, text in sources(served).items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
