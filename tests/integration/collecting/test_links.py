"""Payment links with the sandbox: the merchant's calls, and the customer's page."""

import pytest
import structlog

from payonce.db.opening import sqlite_path
from tests.support.paying import (
    CHALLENGES,
    DECLINES,
    PAYS,
    PENDS,
    Tab,
    link_for,
    link_now,
    methods_of,
    new_link,
)
from tests.support.shopping import (
    assert_audited,
    checkout_request,
    in_seconds,
    invalid,
    lines,
    made,
    now,
    order,
    product,
    read,
)
from tests.support.subscribing import taken


@pytest.fixture
def world(make_world):
    world = make_world(risk_max_attempts=0, display_name="Bean & Co")
    yield world
    assert_audited(world)


def test_a_customer_pays_and_ends_on_a_receipt(world):
    shop = "https://shop.example/thanks?order=7&a=b"
    link = new_link(
        world, description="Beans", reference="r1", metadata={"a": "b"}, return_url=shop
    )
    assert (link["state"], link["payment_id"]) == ("open", None)

    tab = Tab(world, link).pay()

    payment = read(world, link_now(world, link, "payment_id"))
    assert link_now(world, link, "state") == "completed"
    assert (payment["state"], payment["payment_link_id"]) == ("succeeded", link["id"])
    assert (payment["reference"], payment["metadata"]) == ("r1", {"a": "b"})
    assert payment["method"] == {"type": "card", "brand": "visa", "last4": "4242"}
    assert all(map(tab.says, ("You paid $25.00", "Visa ending in 4242", "Return to Bean & Co")))
    assert 'href="https://shop.example/thanks?order=7&amp;a=b"' in tab.response.text
    assert methods_of(world) == []


@pytest.mark.each_database
def test_tabs_that_race_charge_once_and_all_show_the_receipt(world):
    link = new_link(world)
    tabs = [Tab(world, link) for _ in range(4)]

    world.finish(*[tab.begin("pay", PAYS) for tab in tabs for _click in range(2)])

    assert taken(world) == [2500]
    assert len(world.items("/payments")) == 1
    assert all(tab.load().says("You paid") for tab in tabs)


def test_a_form_from_before_a_decline_charges_nothing_and_a_new_one_pays(world):
    link = new_link(world)
    first, second = Tab(world, link), Tab(world, link)

    assert first.pay(DECLINES).says("not enough money in that account. Nothing was charged")
    assert second.pay().says("not enough money")
    assert link_now(world, link, "state", "attempts", "failure_reason") == (
        "open",
        1,
        "insufficient_funds",
    )
    assert second.pay().says("You paid")
    assert first.pay().says("You paid")
    assert taken(world) == [2500]


@pytest.mark.parametrize("how", ["flaky", "silent", "dropped", "late", "pending"])
def test_a_provider_that_misbehaves_still_charges_once(world, how):
    link = new_link(world)
    tab, other = Tab(world, link), Tab(world, link)

    tab.pay(f"pm_sandbox_{how}")
    other.pay()
    world.advance(6)

    assert tab.load().says("You paid")
    assert taken(world) == [2500]
    assert read(world, link_now(world, link, "payment_id"))["method"]["brand"] == "visa"


def test_a_pending_payment_reloads_its_page_and_offers_no_form(world):
    tab = Tab(world, new_link(world)).pay(PENDS)

    assert tab.says("Waiting for your bank")
    assert 'http-equiv="refresh"' in tab.response.text
    assert "<form" not in tab.response.text


@pytest.mark.parametrize(
    ("step", "words", "charges"),
    [("pass", "You paid", [2500]), ("fail", "could not confirm", []), ("abandon", "canceled", [])],
)
def test_a_second_tab_is_shown_the_challenge_and_can_end_it(quiet_world, step, words, charges):
    link = new_link(quiet_world)
    first, second = Tab(quiet_world, link), Tab(quiet_world, link)
    first.pay(CHALLENGES)

    assert second.pay().says("Pass the check")
    assert second.load("?returned=1").says("Pass the check")
    assert second.press(step).says(words)
    assert first.press("pass").says(words)
    assert taken(quiet_world) == charges


def test_tries_slow_down_after_five_and_end_after_ten(world):
    link = new_link(world)
    tab = Tab(world, link)
    for _ in range(5):
        tab.pay(DECLINES)
    assert tab.says("Wait 60 seconds")

    form = {"attempt": 6, "step": "pay", "token": PAYS}
    world.run(world.client.post(link["url"], data=form))
    assert link_now(world, link, "attempts") == 5
    for _ in range(5):
        world.jump(60)
        tab.load().pay(DECLINES)

    assert link_now(world, link, "state", "expiry_reason") == ("expired", "too_many_attempts")
    assert tab.says("It was tried too many times")


def test_a_link_expires_on_time_and_then_takes_nothing(world):
    link = new_link(world, expires_at=in_seconds(world, 60), description="Private")
    tab = Tab(world, link)
    world.jump(60)

    assert len(world.items("/events", type="payment_link.expired")) == 1
    assert tab.pay().says("This link has expired")
    assert not tab.says("Private")
    assert taken(world) == []


def test_a_link_outlives_its_time_while_a_payment_may_still_pay(world):
    link = new_link(world, expires_at=in_seconds(world, 60))
    tab = Tab(world, link).pay(CHALLENGES)
    world.jump(120)

    assert link_now(world, link, "state") == "open"
    assert tab.press("pass").says("You paid")


def test_expiring_a_link_cancels_its_open_payment(world):
    link = new_link(world)
    tab = Tab(world, link).pay(CHALLENGES)

    ended = made(world.post(f"/payment-links/{link['id']}/expire"), 200)

    assert (ended["state"], ended["expiry_reason"]) == ("expired", "requested")
    assert tab.press("pass").says("expired")
    assert read(world, ended["payment_id"])["state"] == "canceled"


def test_a_completed_link_cannot_be_expired(world):
    link = new_link(world)
    Tab(world, link).pay()

    assert world.post(f"/payment-links/{link['id']}/expire").json()["code"] == "illegal_transition"


def test_a_hold_completes_its_link(world):
    link = new_link(world, capture="manual")

    assert Tab(world, link).pay().says("You authorized $25.00")
    assert (link_now(world, link, "state"), taken(world)) == ("completed", [])


def test_two_links_with_one_reference_charge_once(world):
    first, second = (Tab(world, new_link(world, reference="invoice-1")) for _ in "12")
    first.pay()

    assert second.pay().says("has been paid, or is being paid, some other way")
    assert taken(world) == [2500]


@pytest.mark.sqlite
def test_the_address_is_in_no_event_log_or_journal(world):
    body = {"amount": 2500, "currency": "USD", "customer_id": "ada"}
    with structlog.testing.capture_logs() as logs:
        first, replay = (world.post("/payment-links", body, key="k") for _ in "12")
        address = first.json()["url"].rpartition("/")[2]
        database = sqlite_path(world.settings.database_url)
        stored = b"".join(path.read_bytes() for path in database.parent.glob(f"{database.name}*"))
        Tab(world, first.json()).pay(DECLINES).pay()

    trail = world.items(f"/payment-links/{first.json()['id']}/events")
    assert first.content == replay.content
    assert address.encode() not in stored
    assert address not in repr([logs, trail, world.items("/events"), world.items("/payments")])
    assert world.items("/payment-links")[0]["url"] == first.json()["url"]


def test_any_other_address_is_the_same_plain_page(world):
    link = new_link(world)
    world.new_key("other")
    start, address = link["url"].rsplit("/", 1)
    wrong = [f"{start}/{each}" for each in (link["id"], address[:-1], "0" * 32, "%00")]
    wrong += [link["url"].replace("default", name) for name in ("other", "nobody")]

    pages = [Tab(world, {"url": url}).response for url in wrong]

    assert {(page.status_code, page.text) for page in pages} == {(404, pages[0].text)}
    assert "This link does not work" in pages[0].text


def test_the_page_keeps_text_as_text_under_a_strict_policy(world):
    new = new_link(world, description="<script>alert(1)</script>")
    page = Tab(world, new).response

    assert "<script" not in page.text
    assert "ada" not in page.text.replace(new["url"][-32:], "")
    assert page.headers["content-security-policy"].startswith("default-src 'none'; ")
    assert "unsafe" not in page.headers["content-security-policy"]
    assert (page.headers["cache-control"], page.headers.get("set-cookie")) == ("no-store", None)
    assert page.headers["referrer-policy"] == "strict-origin"


def test_the_page_takes_no_saved_method(world):
    saved = world.pay(customer_id="ada", save_method=True)["saved_method_id"]

    assert Tab(world, new_link(world)).pay(saved).says("Choose a payment method first")
    assert taken(world) == [1000]


@pytest.mark.parametrize("form", [{}, {"attempt": "x", "step": "pay"}, {"attempt": 1, "step": "x"}])
def test_a_form_that_is_not_ours_is_refused(world, form):
    assert world.run(world.client.post(new_link(world)["url"], data=form)).status_code == 400


@pytest.mark.parametrize(
    ("fields", "language", "shown"),
    [
        ({"currency": "EUR"}, "de-DE,de;q=0.9", "1.234,56\N{NO-BREAK SPACE}€"),
        ({"currency": "JPY"}, "xx, en-GB;q=0.8", "JP¥123,456"),
        ({"currency": "IQD"}, "../..", "IQD123.456"),
        ({"currency": "INR", "locale": "en-IN", "amount": 12345600}, "de", "₹1,23,456.00"),
    ],
)
def test_money_is_written_for_the_customers_locale(world, fields, language, shown):
    link = new_link(world, **{"amount": 123456} | fields)

    assert Tab(world, link, **{"Accept-Language": language}).says(f"Pay {shown}")


def test_the_public_url_gives_the_address_and_every_path(make_world):
    world = make_world(public_url="https://example.com/shop/")
    url = new_link(world)["url"]
    page = Tab(world, {"url": url.replace("https://example.com/shop", "")}).response

    assert url.startswith("https://example.com/shop/pay/default/")
    assert 'href="/shop/pay/_/page.css"' in page.text
    assert f'action="{url.removeprefix("https://example.com")}"' in page.text
    assert world.get("/pay/_/page.css", api_key=None).status_code == 200


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"customer_id": "ada"}, "save_method: true"),
        ({"amount": 100, "currency": "USD"}, "customer_id"),
        ({"amount": 100, "customer_id": "ada"}, "currency"),
        ({"amount": 100, "order_id": "ord_1"}, "not both"),
        ({"order_id": "ord_1", "capture": "manual"}, "go with an `amount`"),
        ({"order_id": "ord_1", "currency": "USD"}, "its own currency"),
        ({"order_id": "ord_1", "locale": "klingon"}, "language tag"),
        ({"order_id": "ord_1", "return_url": "javascript://%0aalert(1)"}, "Expected a URL"),
        ({"order_id": "ord_1", "expires_at": "2001-01-01T00:00:00Z"}, "next 90 days"),
        ({"amount": 10_000_01, "currency": "USD", "customer_id": "ada"}, "limit"),
    ],
)
def test_a_link_that_could_never_be_paid_is_refused(world, body, words):
    assert words in invalid(world.post("/payment-links", body))


def test_a_link_pays_an_order_after_a_decline(world):
    mug = product(world, 1200, stock=5)
    bought = order(world, mug, quantity=2)
    link = link_for(world, order_id=bought["id"])
    tab = Tab(world, link)

    assert tab.says(f"{mug['sku']} \N{MULTIPLICATION SIGN} 2 $24.00")
    assert tab.pay(DECLINES).pay().says("You paid $24.00")
    assert now(world, bought, "state", "payment_id") == (
        "paid",
        link_now(world, link, "payment_id"),
    )
    assert world.items("/payment-links", order_id=bought["id"])[0]["id"] == link["id"]
    assert methods_of(world, bought["customer_id"]) == []


@pytest.mark.each_database
def test_a_link_that_races_its_orders_checkout_charges_once(world):
    bought = order(world, product(world))
    tab = Tab(world, link_for(world, order_id=bought["id"]))
    checkout = checkout_request(world, bought)

    world.finish(tab.begin("pay", PAYS), world.begin(*checkout))

    assert (taken(world), now(world, bought, "state")) == ([1000], "paid")


def test_a_link_never_charges_for_an_order_that_was_edited(world):
    mug = product(world)
    bought = order(world, mug)
    link = link_for(world, order_id=bought["id"])
    tab = Tab(world, link)
    world.post(f"/orders/{bought['id']}/edit", {"lines": lines(mug, quantity=3)})

    assert tab.pay().says("changed or canceled")
    assert (link_now(world, link, "expiry_reason"), taken(world)) == ("not_payable", [])


def test_the_customer_is_told_of_an_order_that_is_out_of_stock(world):
    link = link_for(world, order_id=order(world, product(world, stock=1), quantity=2)["id"])

    assert Tab(world, link).pay().says("out of stock")
    assert link_now(world, link, "state", "attempts") == ("open", 0)


def test_a_link_saves_a_method_while_paying_and_says_so(world):
    link = new_link(world, save_method=True)
    tab = Tab(world, link)
    assert tab.says("This method will be saved")

    tab.pay(DECLINES).pay()

    assert [m["id"] for m in methods_of(world)] == [link_now(world, link, "saved_method_id")]


def test_a_link_saves_one_method_and_charges_nothing(world):
    link = link_for(world, customer_id="ada", save_method=True)
    tab = Tab(world, link)
    assert tab.pay(DECLINES).says("declined")
    assert tab.pay(CHALLENGES).press("fail").says("could not confirm")
    other = Tab(world, link)

    world.finish(tab.begin("pay", CHALLENGES), other.begin("pay", CHALLENGES))

    assert other.load().press("pass").says("Payment method saved")
    assert [m["id"] for m in methods_of(world)] == [link_now(world, link, "saved_method_id")]
    assert world.items("/sandbox/charges") == []
