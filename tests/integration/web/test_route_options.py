"""What every route gets from its declaration, checked for all of them."""

import re

import pytest

from payonce.web import admission
from tests.release.test_openapi import released
from tests.support.openapi import OPERATIONS

GUARDED = [route for route, operation in OPERATIONS.items() if operation["x-role"]]


def address(path):
    return re.sub(r"{\w+}", "x", path)


def needs_key(operation):
    return any(each["in"] == "header" and each["required"] for each in operation["parameters"])


def test_each_route_of_the_release_needs_the_same_role_and_key():
    for path, methods in released()["paths"].items():
        for method, old in methods.items():
            new = OPERATIONS[method.upper(), path]

            assert (new["x-role"], needs_key(new)) == (old["x-role"], needs_key(old)), path


def test_each_post_refuses_an_unknown_field(world):
    for method, path in GUARDED:
        if method == "POST" and path != "/reconciliation":
            problem = world.post(address(path), {"surplus": 1}).json()

            assert (problem["status"], "surplus" in problem["detail"]) == (400, True), path


def test_head_answers_as_get_does(world):
    for path in ["/schema", *(path for method, path in OPERATIONS if method == "GET")]:
        got, head = (world.run(world.begin(method, address(path))) for method in ("GET", "HEAD"))

        assert head.status_code == got.status_code, path
        assert head.headers["Content-Type"] == got.headers["Content-Type"], path


@pytest.mark.parametrize("path", ["/schema/swagger", "/schema/openapi.yaml"])
def test_nothing_else_is_served_under_schema(world, path):
    assert world.get(path).json()["code"] == "not_found"


def test_a_request_gives_its_place_back_however_it_ends(world, monkeypatch):
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 1)

    for method, path in GUARDED * 2:
        assert world.run(world.begin(method, address(path))).status_code != 503, path
