"""The answers that no handler of ours gives: OPTIONS, 404 and 405."""

import re

import pytest


def allowed(response):
    return set(response.headers["Allow"].split(", "))


def test_options_and_405_allow_every_documented_method_of_a_path(world):
    for template, operations in world.get("/schema/openapi.json").json()["paths"].items():
        path, methods = re.sub(r"{\w+}", "x", template), set(map(str.upper, operations))
        expected = methods | {"OPTIONS"} | ({"HEAD"} if "GET" in methods else set())
        options, refused = world.finish(world.begin("OPTIONS", path), world.begin("PUT", path))

        assert (options.status_code, allowed(options)) == (204, expected), path
        assert (refused.status_code, allowed(refused)) == (405, expected), path


@pytest.mark.parametrize("method", ["GET", "PUT", "OPTIONS"])
@pytest.mark.parametrize("path", ["/payments", "/nowhere", "/console/sign-in", "/console/nowhere"])
def test_every_answer_has_one_request_id_of_its_own(world, method, path):
    first, second = world.finish(world.begin(method, path), world.begin(method, path))

    assert re.fullmatch(r"req_\w+", first.headers["X-Request-Id"])
    assert first.headers["X-Request-Id"] != second.headers["X-Request-Id"]
