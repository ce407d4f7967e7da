"""The API describes itself, and its reference page needs no network."""

import json
import re

import pytest

from payonce.server import create_app
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState


@pytest.fixture
def document(world):
    return world.get("/schema/openapi.json", api_key=None).json()


def test_every_route_is_described(document):
    served = {
        (method.lower(), route.path_format)
        for route in create_app(None).routes
        for method in route.methods - {"OPTIONS", "HEAD"}
        if not route.path.startswith(("/schema", "/console", "/pay/"))
    }
    described = {(m, path): o for path, ms in document["paths"].items() for m, o in ms.items()}

    assert set(described) == served
    assert all(operation["summary"] for operation in described.values())
    assert len({operation["operationId"] for operation in described.values()}) == len(described)


def test_references_resolve_and_states_are_those_of_the_lifecycles(document):
    schemas = document["components"]["schemas"]

    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= set(schemas)
    for states in (PaymentState, RefundState, DisputeState):
        assert set(schemas[states.__name__]["enum"]) == set(states)


def test_every_time_has_its_format_and_every_body_its_schema(document):
    times = [
        json.dumps(field)
        for schema in document["components"]["schemas"].values()
        for name, field in schema.get("properties", {}).items()
        if name.endswith("_at")
    ]
    contents = [
        content
        for operations in document["paths"].values()
        for operation in operations.values()
        for body in (operation.get("requestBody"), *operation["responses"].values())
        if body
        for content in body["content"].values()
    ]

    assert {'"format": "date-time"' in field for field in times} == {True}
    assert {bool(content.get("schema")) for content in contents} == {True}


def test_a_payment_and_its_errors_are_as_described(world, document):
    responses = document["paths"]["/payments"]["post"]["responses"]
    problems = [
        world.post("/payments", b"{").json(),
        world.post("/payments", {}).json(),
        world.post("/payments", world.payment_body(), key=None).json(),
        world.post("/payments", api_key=None).json(),
    ]

    assert set(world.pay()) == set(document["components"]["schemas"]["PaymentView"]["required"])
    for problem in problems:
        assert problem["code"] in responses[str(problem["status"])]["description"]


def test_the_page_shows_every_route_and_loads_nothing(world, document):
    page = world.get("/schema", api_key=None)
    links = set(re.findall(r'href="([^"]*)"', page.text))
    anchors = {f"#{name}" for name in re.findall(r'id="([^"]*)"', page.text)}

    assert page.headers["content-type"].startswith("text/html")
    assert all(f"<code>{path}</code>" in page.text for path in document["paths"])
    assert not re.search(r"<script|<link|<iframe|\bsrc=|@import|url\(", page.text)
    assert links - anchors == {"/schema/openapi.json"}
