"""Generated requests to every route: no 500, and no answer that the OpenAPI document lacks."""

import json

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.openapi import DOCUMENT, OPERATIONS
from tests.support.receivers import StubNetwork

SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
EXAMPLES = 12


@pytest.fixture
def furnished(world, monkeypatch):
    """A world with one of each thing, so that routes get past their 404. It dials nothing."""
    StubNetwork(monkeypatch).names.default_factory = list
    payment = world.pay()
    refund = world.post("/refunds", {"payment_id": payment["id"], "amount": 100}).json()
    world.post(f"/sandbox/refunds/{refund['provider_refund_id']}/return")
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/dispute", {"inquiry": True})
    world.advance(1)
    known = {"payment_id": payment["id"], "charge_id": payment["provider_charge_id"]}
    for noun in ("refund", "dispute", "case", "event"):
        known[f"{noun}_id"] = world.items(f"/{noun}s")[0]["id"]
    return world, known


@pytest.mark.parametrize("heading", [tag["name"] for tag in DOCUMENT["tags"]])
def test_the_routes_answer_as_the_document_says(furnished, heading):
    world, known = furnished
    routes = [route for route, operation in OPERATIONS.items() if heading in operation["tags"]]
    assert routes
    for method, path in routes:
        operation = SCHEMA[path][method]
        for mode in GenerationMode:
            _exercise(world, known, operation, mode)


def _exercise(world, known, operation, mode):
    sent = []

    @settings(max_examples=EXAMPLES)
    @given(operation.as_strategy(generation_mode=mode))
    def exchange(case):
        if len(sent) % 2 and case.path_parameters:
            case.path_parameters = {n: known.get(n, v) for n, v in case.path_parameters.items()}
        request = case.as_transport_kwargs(base_url="http://test")
        headers = {name: str(value).encode("latin-1") for name, value in request["headers"].items()}
        body = json.dumps(request["json"]).encode() if "json" in request else request.get("data")
        response = world.run(
            world.client.request(
                request["method"],
                request["url"],
                params=request["params"],
                content=body if isinstance(body, bytes | str) else None,
                headers=headers | {"Authorization": f"Bearer {world.key}"},
            )
        )
        sent.append(response.status_code)
        case.validate_response(response, checks=CHECKS)

    try:
        exchange()
    except Unsatisfiable:
        # A route with no parameter has no invalid request.
        assert mode is GenerationMode.NEGATIVE
