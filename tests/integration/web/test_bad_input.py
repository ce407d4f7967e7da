"""Bad input gets a 4xx problem that names the field or the limit, and writes nothing."""

import json
from contextlib import closing

import pytest

from payonce.db.sqlite import connect
from tests.support.world import World

GOOD = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}
CONTROLS = ["a\x00b", "a\n", "\ta", "a\x1b[0m", "a\x7f", "a\x85"]


@pytest.fixture(scope="module")
def refuse(tmp_path_factory):
    """Sends a request, checks that it is a problem and that nothing was written, and returns it."""
    folder = tmp_path_factory.mktemp("bad-input")
    (folder / "empty.toml").touch()
    world = World(f"sqlite:///{folder}/payonce.db", config=folder / "empty.toml")

    def contents():
        with closing(connect(folder / "payonce.db")) as database:
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return {name: list(database.execute(f"SELECT * FROM {name}")) for (name,) in names}

    before = contents()

    def send(method, path, body=None, **options):
        response = world.run(world.begin(method, path, body, **options))
        problem = response.json()
        assert 400 <= response.status_code < 500, problem
        assert response.headers["content-type"] == "application/problem+json"
        assert problem["status"] == response.status_code
        assert len(problem["detail"]) < 400
        assert contents() == before
        return problem

    yield send
    world.close()


def short(value):
    return ascii(value)[:24]


BAD_FIELDS = {
    "amount": [10.5, 1000.0, "1000", True, None, 0, -1, 10**12, 10**40, [1000]],
    "currency": ["ZZZ", "XAU", "US", "US\n", "USDT", "U\u017fD", "", 840, None],
    "customer_id": [*CONTROLS, "", "c" * 256, 7, None],
    "reference": ["a\x00", "", "r" * 256, 7],
    "payment_method": ["a\r\n", {}],
    "description": ["a\x00", "d" * 2001],
    "return_url": [
        "https://shop.example/\r\nSet-Cookie: a",
        "u" * 2049,
        "javascript:x",
        "not a url",
    ],
    "capture": ["later", True],
    "metadata": [
        [],
        {"a": 1},
        {"a": {"b": "c"}},
        {"a\x00": "b"},
        {"k" * 41: "v"},
        {"k": "v" * 501},
        {str(number): "v" for number in range(51)},
    ],
    "amuont": [1000],
}


@pytest.mark.parametrize(
    ("field", "value"), [(f, v) for f, values in BAD_FIELDS.items() for v in values], ids=short
)
def test_a_bad_field_is_named(refuse, field, value):
    problem = refuse("POST", "/payments", GOOD | {field: value})

    assert (problem["status"], problem["code"]) == (400, "invalid_request")
    assert field in problem["detail"]


@pytest.mark.parametrize("field", GOOD)
def test_a_missing_field_is_named(refuse, field):
    body = {name: value for name, value in GOOD.items() if name != field}

    assert field in refuse("POST", "/payments", body)["detail"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"amount=1000",
        b'{"amount": NaN}',
        b'{"amount": 1000,}',
        b'{"customer_id": "\xff"}',
        b'{"customer_id": "\\ud800"}',
        json.dumps(GOOD).encode() * 2,
        json.dumps(GOOD).encode("utf-16"),
    ],
    ids=short,
)
def test_broken_json(refuse, body):
    assert refuse("POST", "/payments", body)["code"] == "malformed_json"


@pytest.mark.parametrize(
    "body",
    [
        b"null",
        b"[" * 100_000,
        b'{"metadata":' * 50_000,
        b'{"amount": 1e999}',
        b'{"amount": %s}' % (b"9" * 100_000),
        b'{"%s": 1}' % (b"x" * 100_000),
    ],
    ids=short,
)
def test_json_of_an_absurd_shape(refuse, body):
    assert refuse("POST", "/payments", body)["status"] == 400


@pytest.mark.parametrize("path", ["/payments", "/refunds", "/webhooks/provider"])
def test_a_huge_body_is_told_the_limit(refuse, path):
    problem = refuse("POST", path, b" " * (2**20 + 1))

    assert (problem["status"], problem["code"]) == (413, "request_too_large")
    assert str(2**20) in problem["detail"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/refunds", {"payment_id": "pay_1", "amount": 0.5}, "amount"),
        ("/refunds", {"payment_id": "pay\x00", "amount": 1}, "payment_id"),
        ("/payments/pay_1/capture", {"amount": "1"}, "amount"),
        ("/payments/pay_1/cancel", {"force": True}, "force"),
        ("/cases/case_1/resolve", {"name": "finance", "note": ""}, "note"),
    ],
)
def test_other_bodies_are_as_strict(refuse, path, body, field):
    assert field in refuse("POST", path, body)["detail"]


@pytest.mark.parametrize(
    "target",
    [
        *(f"/payments?limit={text}" for text in ("0", "101", "-1", "ten", "1.5", "", "9" * 30)),
        "/payments?limit=1&limit=2",
        "/payments?state=paid",
        "/payments?customer_id=a%00b",
        "/payments?customer=cus_1",
        "/payments?from=2026-01-01T00:00:00",
        "/payments?to=2026-02-30T00:00:00Z",
        "/payments?to=yesterday",
        "/payments?starting_after=pay_none",
        "/refunds?state=refunded",
        "/disputes?payment_id=%0A",
        "/cases?kind=other",
        "/ledger/postings?currency=ZZZ",
        "/ledger/postings?starting_after=x_" + "9" * 30,
        "/ledger/balances?as_of=2026-01-01T00:00",
    ],
)
def test_a_bad_query_parameter_is_named(refuse, target):
    problem = refuse("GET", target)

    assert (problem["status"], problem["code"]) == (400, "invalid_request")
    assert target.split("?")[1].split("=")[0] in problem["detail"]


@pytest.mark.parametrize("key", ["k" * 256, "two words", "tab\tkey", "del\x7f", '""', b"cl\xe9"])
def test_a_bad_idempotency_key_is_told_the_limit(refuse, key):
    problem = refuse("POST", "/payments", GOOD, key=key)

    assert problem["status"] == 400
    assert "Idempotency-Key of 1 to 255" in problem["detail"]


@pytest.mark.parametrize("value", ["", "Bearer", "Bearer a b", "Basic YTpi", b"Bearer \xff"])
def test_a_bad_authorization_header(refuse, value):
    problem = refuse("POST", "/payments", GOOD, api_key=None, headers={"Authorization": value})

    assert (problem["status"], problem["code"]) == (401, "unauthorized")


@pytest.mark.parametrize(
    "name", ["none", "a%00b", "a%0Ab", "%FF", "%F0%9F%92%B3", "p" * 5000], ids=short
)
@pytest.mark.parametrize(
    "route",
    ["GET /payments/{}", "GET /cases/{}", "POST /payments/{}/refund", "POST /webhooks/provider/{}"],
)
def test_a_strange_id_in_a_path_is_not_found(refuse, route, name):
    assert refuse(*route.format(name).split())["code"] == "not_found"


@pytest.mark.parametrize(
    "path", ["/payments/pay_1/refund", "/payments/pay_1/capture", "/refunds/ref_1/reissue"]
)
def test_an_amount_in_the_query_of_a_command_is_not_ignored(refuse, path):
    assert "amount" in refuse("POST", f"{path}?amount=100")["detail"]


def test_a_field_given_twice_is_named(refuse):
    body = b'{"amount": 100, "currency": "USD", "customer_id": "c", "amount": 900000}'

    assert refuse("POST", "/payments", body)["detail"] == "`amount` is given more than once."


def test_a_body_saved_with_a_byte_order_mark_is_the_same_request(world):
    marked = world.post("/payments", json.dumps(GOOD).encode("utf-8-sig"), key="k")

    assert marked.status_code == 201
    assert world.post("/payments", GOOD, key="k").content == marked.content


def test_an_unknown_route_or_method(refuse):
    assert refuse("GET", "/charges")["code"] == "not_found"
    assert refuse("DELETE", "/payments/pay_1")["code"] == "method_not_allowed"


def test_values_at_each_limit_are_kept_as_they_were_sent(world):
    fields = {
        "customer_id": "é" * 255,
        "reference": "'; -- <b>%s</b>",
        "description": "💳\n" * 1000,
        "metadata": {f"{number:040}": "💳" * 500 for number in range(50)},
    }
    payment = world.reload(world.pay(10**12 - 1, currency="jpy", **fields))

    assert {name: payment[name] for name in fields} == fields
    assert (payment["amount"], payment["currency"]) == (10**12 - 1, "JPY")
