"""What surrounds every page: tokens, the order of checks, filters, headers and the log."""

import pytest
from structlog.testing import capture_logs

from tests.support.console import Person, fields_of, form_in, signed_in, text_of


def test_forms_opened_before_a_restart_are_accepted_after_it(world):
    person, stranger, here = signed_in(world), Person(world), f"/payments/{world.pay()['id']}"
    _, refund = form_in(person.review(here, "refund", amount="1"))
    sign_in = fields_of(stranger.get("/sign-in"), "/sign-in") | {"key": stranger.key}
    world.stop()
    world.start()

    assert "Refunded $1.00." in text_of(person.post(f"{here}/refund", refund))
    assert stranger.post("/sign-in", sign_in).url.path == "/console"


def test_a_token_and_its_cookie_are_refused_in_another_session(world):
    person, other = signed_in(world), signed_in(world)
    cookies = dict(other.client.cookies) | {
        "payonce_session": person.client.cookies["payonce_session"]
    }
    headers = {"Cookie": "; ".join(map("=".join, cookies.items()))}

    assert person.post("/sign-out", other.token(), headers=headers).status_code == 403


def test_a_session_without_a_csrf_cookie_gets_one_from_its_next_page(world):
    person = signed_in(world)
    person.client.cookies.delete("payonce_csrf")

    assert person.post("/sign-out", person.token()).url.path == "/console/sign-in"


@pytest.mark.parametrize("token", ["", "é" * 128, "0" * 128])
def test_a_damaged_token_is_refused(world, token):
    assert signed_in(world).post("/sign-out", {"csrf": token}).status_code == 403


@pytest.mark.parametrize(("role", "status"), [(None, 303), ("support", 403)])
def test_an_upload_is_not_read_without_the_session_and_the_role(world, role, status):
    person, read = signed_in(world, role) if role else Person(world), []

    async def body():
        read.append(True)
        yield b"--x--\r\n"

    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    with capture_logs() as logs:
        answer = person.post(
            "/reconciliation", None, content=body(), headers=headers, follow_redirects=False
        )

    assert (answer.status_code, read) == (status, [])
    assert [each["status"] for each in logs if each["event"] == "request"] == [status]


def test_an_upload_with_no_file_chosen_says_so(world):
    person = signed_in(world)
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    answer = person.post("/reconciliation", form, files={"files": ("", b"")})

    assert (answer.status_code, "Choose at least one file." in answer.text) == (400, True)


@pytest.mark.parametrize("path", ["/payments", "/cases", "/cases.csv", "/commerce/orders"])
def test_a_blank_filter_is_no_filter_and_a_wrong_one_is_named(world, path):
    person = signed_in(world)

    assert person.get(path, state="", kind="", customer="", after="").status_code == 200
    answer = person.get(path, state="lost")
    assert (answer.status_code, "The field “state” cannot be used" in answer.text) == (400, True)


@pytest.mark.parametrize(
    ("path", "name"),
    [("/payments", "after"), ("/customer", "id"), ("/commerce/wallets", "customer")],
)
@pytest.mark.parametrize("value", ["a\0", "a" * 256], ids=["control", "long"])
def test_a_name_in_a_query_keeps_its_limits(world, path, name, value):
    answer = signed_in(world).get(path, **{name: value})

    assert (answer.status_code, f"The field “{name}” cannot be used" in answer.text) == (400, True)


@pytest.mark.parametrize(
    ("path", "status", "cached"),
    [
        ("/cases", 200, "no-store"),
        ("/cases.csv", 200, "no-store"),
        ("/commerce", 303, "no-store"),
        ("/cases/x", 404, "no-store"),
        ("/static/icon.svg", 200, "max-age=300"),
        ("/static/none.css", 404, "no-store"),
        ("/static/icon.svg/x", 404, "no-store"),
        ("/static/..%2Fforms.py", 404, "no-store"),
    ],
)
def test_every_kind_of_response_has_the_security_headers(world, path, status, cached):
    answer = world.run(signed_in(world).client.get(f"/console{path}", follow_redirects=False))

    assert (answer.status_code, answer.headers["Cache-Control"]) == (status, cached)
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_the_api_sets_no_cookie(world):
    assert "set-cookie" not in world.get("/payments").headers
