"""Sessions, roles, CSRF and escaping."""

import re

import pytest

from payonce.console.plugin import ACTIONS
from payonce.db.schema import console_sessions
from payonce.kernel.api_keys import Role, find_key, revoke_key
from tests.support.console import (
    Person,
    bounced_refund,
    console_routes,
    fields_of,
    signed_in,
    text_of,
)
from tests.support.openapi import OPERATIONS

PAGES = console_routes()
POSTS = [page for page in PAGES if page.method == "POST" and page.needs_session]
HOSTILE = '"><script>alert(1)</script>'
# The API's routes for those actions whose addresses differ from them.
ROUTE_OF = {
    "/payments/{payment_id}/reissue": "/refunds/{refund_id}/reissue",
    "/commerce/orders/{order_id}/accept": "/cancellations/{cancellation_id}/accept",
    "/commerce/orders/{order_id}/reject": "/cancellations/{cancellation_id}/reject",
    "/commerce/subscriptions/{subscription_id}/collect": "/renewals/{renewal_id}/collect",
    "/commerce/subscriptions/{subscription_id}/waive": "/renewals/{renewal_id}/waive",
    "/commerce/payment_links/{link_id}/expire": "/payment-links/{link_id}/expire",
    "/commerce/payment_links/new": "/payment-links",
    "/commerce/wallets/new": "/wallets",
}


def address(page):
    return re.sub(r"{\w+}", "x", page.path)


def is_signed_in(person):
    return person.get().url.path == "/console"


def test_without_a_session_every_page_leads_to_sign_in(world):
    stranger = Person(world)
    for page in PAGES:
        if page.needs_session:
            is_get = page.method == "GET"
            answer = stranger.get(address(page)) if is_get else stranger.post(address(page), {})
            assert answer.url.path == "/console/sign-in", page.path


@pytest.mark.each_database
def test_a_session_is_kept_hashed_in_the_database_and_expires(world):
    person = signed_in(world)
    (row,) = world.run(world.service.database.query(console_sessions.select()))
    assert person.client.cookies["payonce_session"] not in [row[n] for n in range(4)]
    world.stop()
    world.start()
    world.jump(12 * 3600 - 10)
    assert is_signed_in(person)
    world.jump(10)
    assert not is_signed_in(person)


def test_signing_out_ends_the_session_even_for_a_copy_of_the_cookie(world):
    person, copy = signed_in(world), Person(world)
    copy.client.cookies.update(person.client.cookies)
    assert is_signed_in(copy)
    person.post("/sign-out", person.token())
    assert not is_signed_in(copy)


def test_revoking_the_key_ends_the_session_and_refuses_another(world):
    person, database = signed_in(world), world.service.database
    key = world.run(find_key(database, person.key))
    world.run(revoke_key(database, key, world.loop.now()))
    assert not is_signed_in(person)
    assert person.sign_in().status_code == 401


@pytest.mark.parametrize(
    ("base_url", "forwarded", "is_secure"),
    [("http://test", "http", False), ("https://test", "", True), ("http://test", "https", True)],
)
def test_the_cookie_is_closed_to_scripts_and_secure_behind_https(
    world, base_url, forwarded, is_secure
):
    person = Person(world, base_url=base_url)
    form = fields_of(person.get("/sign-in"), "/sign-in") | {"key": person.key}
    headers = {"X-Forwarded-Proto": forwarded}
    answer = person.post("/sign-in", form, headers=headers, follow_redirects=False)
    session, csrf = answer.headers.get_list("set-cookie")
    for flags in (set(cookie.lower().split("; ")) for cookie in (session, csrf)):
        assert {"httponly", "samesite=lax", "path=/console", "max-age=43200"} <= flags
        assert ("secure" in flags) is is_secure


def test_sign_in_returns_to_the_page_asked_for_and_to_no_other_site(world):
    person = Person(world)
    form = fields_of(person.get("/cases", state="all"), "/sign-in") | {"key": person.key}
    assert person.post("/sign-in", form).url.raw_path == b"/console/cases?state=all"
    for elsewhere in (
        "https://shop.example",
        "//shop.example",
        "/console/../x",
        "/console\r\nA: b",
    ):
        answer = person.post("/sign-in", form | {"next": elsewhere}, follow_redirects=False)
        assert answer.headers["location"] == "/console"


def test_every_post_needs_its_own_sessions_token(world):
    person, other = signed_in(world), signed_in(world)
    own, foreign = person.token(), other.token()
    for page in POSTS:
        for fields, site in (({}, "same-origin"), (foreign, "same-origin"), (own, "same-site")):
            answer = person.post(address(page), fields, headers={"Sec-Fetch-Site": site})
            assert (answer.status_code, "out of date" in answer.text) == (403, True), page.path
    stranger = Person(world)
    assert stranger.post("/sign-in", {"key": stranger.key}).status_code == 403
    assert stranger.sign_in(csrf=own["csrf"]).status_code == 403
    assert not is_signed_in(stranger)


def test_each_action_needs_the_role_that_its_api_route_needs(world):
    roles = {
        path: each["x-role"] for (method, path), each in OPERATIONS.items() if method == "POST"
    }
    needed = {path: Role(role) for path, role in roles.items() if role}
    for path in ("/reconciliation/layouts", "/reconciliation/layouts/new"):
        needed[path] = needed["/reconciliation"]
    for action in ACTIONS.values():
        path = re.sub(r":str}", "}", action.path)
        needed.setdefault(path, needed.get(ROUTE_OF.get(path, path.removeprefix("/commerce"))))
        needed[path] = needed[path] or action.role  # the API has no such route
    for role in Role:
        person = signed_in(world, role)
        token = person.token()
        for page in POSTS:
            if page.path != "/sign-out":
                is_refused = person.post(address(page), token).status_code == 403
                assert is_refused is not role.covers(needed[page.path]), (role, page.path)


@pytest.mark.parametrize("path", ["/nowhere", "/payments/x/y/z", "/sign-out"])
def test_an_unknown_address_gets_the_consoles_own_page(world, path):
    answer = signed_in(world).get(path)
    assert (answer.status_code, "There is no such page." in answer.text) == (404, True)
    assert 'href="/console/payments"' in answer.text
    assert "Content-Security-Policy" in answer.headers
    assert Person(world).get(path).url.path == "/console/sign-in"
    assert world.get("/consoles").json()["code"] == "not_found"


def test_another_merchants_objects_are_not_found(world):
    made, outsider = bounced_refund(world), signed_in(world, merchant="other")
    here = f"/payments/{made.payment['id']}"
    assert outsider.get(here).status_code == 404
    assert outsider.get(f"/cases/{made.case['id']}").status_code == 404
    assert outsider.get("/customer", id=made.payment["customer_id"]).status_code == 404
    assert outsider.post(f"{here}/sync", outsider.token() | {"once": "k"}).status_code == 404
    assert "Nothing found" in outsider.read("/search", q=made.payment["id"])
    assert "$10.00" in signed_in(world).read()
    assert "$10.00" not in outsider.read()


def test_users_text_stays_text_under_a_strict_policy(world):
    texts = dict.fromkeys(("customer_id", "reference", "description"), HOSTILE)
    made, person = bounced_refund(world, metadata={HOSTILE: HOSTILE}, **texts), signed_in(world)
    world.post(f"/cases/{made.case['id']}/resolve", {"name": HOSTILE, "note": HOSTILE})
    upload = {"files": (HOSTILE[2:], world.get("/sandbox/settlement.csv").content)}
    for answer in (
        person.get("/payments"),
        person.get(f"/payments/{made.payment['id']}"),
        person.get("/customer", id=HOSTILE),
        person.get(f"/cases/{made.case['id']}"),
        person.get("/search", q=HOSTILE),
        person.get("/cases", kind=HOSTILE),
        person.post("/reconciliation", person.token() | {"once": "k"}, files=upload),
    ):
        assert "<script>alert(1)" in text_of(answer), answer.url
        assert not re.search(r"<script|<style| style=", answer.text)
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy


@pytest.mark.each_database
def test_bad_input_is_never_a_500(world):
    person = signed_in(world)
    names = ("q", "id", "after", "state", "kind", "currency", "from", "to", "skip", "did", "once")
    for page in PAGES:
        for value in ("\0", "é" * 300, "0001-01-01T00:00"):
            path = re.sub(r"{\w+}", "%00", page.path)
            if page.method == "GET":
                answer = person.get(path, **dict.fromkeys(names, value))
            elif page.path != "/sign-out":
                answer = person.post(path, person.token() | dict.fromkeys(names, value))
            assert answer.status_code < 500, (page.path, value)
