"""The client covers the whole API, agrees with the server's schemas, and stands without it."""

import re
import subprocess
import sys

import pytest

from payonce.client import ApiError, Client
from payonce.client.drivers import Blocking
from payonce_model.core.refusals import RefusalCode
from tests.support.front import call_with, methods
from tests.support.openapi import DOCUMENT, OPERATIONS
from tools.generate_client import FOLDER, sources


def test_the_generated_modules_are_not_stale():
    for name, source in sources(DOCUMENT).items():
        assert (FOLDER / name).read_text(encoding="utf-8") == source, "run `make docs`"


def test_every_route_has_a_method(monkeypatch):
    class Sent(Exception):
        pass

    def perform(driver, request):
        called.add((request.method, re.sub(r"\?.*", "", request.target).replace("ID", "{}")))
        raise Sent

    called = set()
    monkeypatch.setattr(Blocking, "_perform", perform)
    for _, method in methods(Client("http://127.0.0.1", "key")):
        with pytest.raises(Sent):
            call_with(method, lambda name: b"" if name == "file" else "ID")

    routes = {(verb, re.sub(r"{\w+}", "{}", path)) for verb, path in OPERATIONS}
    assert called == {route for route in routes if not route[1].startswith("/webhooks/provider")}


def test_every_error_code_has_a_class():
    described = {
        code
        for (_, path), operation in OPERATIONS.items()
        for status, response in operation["responses"].items()
        if status >= "400" and not path.startswith("/webhooks/provider")
        for code in response["description"].split(", ")
    }
    # The server gives these two before it has found a route.
    unrouted = {"method_not_allowed", "headers_too_large"}

    assert set(ApiError.by_code) == described | set(RefusalCode) | unrouted


def test_importing_the_client_loads_nothing_of_the_server():
    program = "import sys, payonce.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    ours = {name for name in loaded if name.startswith("payonce")}
    assert {name for name in ours if not name.startswith("payonce.client")} == {"payonce"}
    server = {"aiohttp", "apsw", "asyncpg", "litestar", "sqlalchemy", "stripe", "transitions"}
    assert server.isdisjoint(loaded)
