"""Jobs in Chromium on the demo's week. They share a module, so that it is played once."""

import re

from playwright.sync_api import expect

from tests.browser.test_paying import opened
from tests.support.processes import run_payonce


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def says(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_text("utf-8-sig")


def test_support_answers_was_i_charged_twice(sign_in):
    page = sign_in("--role", "support")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    search(page, "cus_retried")
    says(page, "This customer was charged once, for $129.05.")
    page.get_by_role("link", name="pay_").click()
    says(page, "The request was repeated twice, and not acted on again")
    expect(page.get_by_role("img", name="created, then processing, then succeeded")).to_be_visible()
    expect(page.get_by_text("Refund…")).to_have_count(0)
    press(page, "Sync with the provider")
    expect(page.get_by_role("status")).to_contain_text("The provider answered")
    search(page, "cus_paid_twice")
    says(page, "This customer was charged twice, for $178.00 in all.")
    says(page, "$89.00 twice, 2 minutes apart")
    press(page, "Sign out")
    page.goto("/console/cases")
    says(page, "Sign in to payonce")


def test_support_finds_a_customer_from_an_amount_and_answers_them(sign_in, demo):
    body = {"amount": 61873, "currency": "USD", "customer_id": "cus_caller"}
    body["metadata"] = {"email": "Grace@example.com"}
    for key in ("caller-1", "caller-2"):
        demo.api.post("/payments", json=body, headers={"Idempotency-Key": key}).raise_for_status()
    page = sign_in()
    page.set_viewport_size({"width": 360, "height": 740})
    main = page.get_by_role("main")

    page.get_by_role("searchbox").fill("618,73 ending in 4242")
    page.keyboard.press("Enter")
    expect(main).to_contain_text("2 results")
    page.get_by_role("link", name="Narrow them down").click()
    page.get_by_label("Customer, e-mail or words").fill("grace@EXAMPLE.com")
    page.get_by_label("Amount").fill("618.73")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("link", name="cus_caller").first.click()

    expect(main).to_contain_text("This customer was charged twice, for $1,237.46 in all.")
    expect(main).to_contain_text("$618.73 twice")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_finance_refunds_once_and_closes_the_day(sign_in, demo):
    page = sign_in("--role", "finance", "--name", "Finance")
    search(page, "cus_paid_twice")
    page.get_by_role("table").get_by_role("link").first.click()
    page.get_by_text("Refund…").click()
    page.get_by_label("Amount to refund").fill("20")
    press(page, "Review")
    says(page, "Refunds $20.00 to cus_paid_twice's")
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.get_by_role("status")).to_have_text("Refunded $20.00.")
    page.reload()
    payment_id = re.findall(r"pay_\w+", page.url)[0]
    (charge,) = demo.api.get("/sandbox/charges", params={"payment_id": payment_id}).json()["data"]
    assert charge["amount_refunded"] == 2000

    def confirm():
        says(page, "This is what will happen")
        press(page, "Confirm")
        expect(page.get_by_role("status")).to_be_visible()

    follow(page, "Calendar")
    page.get_by_role("link", name="First open day").click()
    says(page, "Fetch the provider's lines")
    last_day = page.url
    for account in ("default", "eu"):
        press(page, f"Fetch from {account}")
        says(page, "Started: Console, ")
        expect(page.get_by_role("heading", level=1)).to_contain_text("finished")
        page.goto(last_day)
    page.get_by_label("The bank's statement").set_input_files(demo.files)
    press(page, "Upload the statement")
    says(page, "suggested")
    page.goto(last_day)
    follow(page, "Check the entry")
    follow(page, "Confirm this match…")
    confirm()

    page.goto(last_day)
    follow(page, "Open the cases")
    follow(page, "Refund returned")
    follow(page, "Open the payment")
    page.get_by_role("link", name="again…").click()
    confirm()
    page.goto(last_day)
    follow(page, "Open the cases")
    page.get_by_role("checkbox").check()
    press(page, "Resolve those ticked…")
    page.get_by_label("What you found").fill("Taken by phone, at the provider.")
    press(page, "Review")
    confirm()

    page.goto(last_day)
    says(page, "Nothing else is left to do.")
    follow(page, "Close the day…")
    confirm()
    follow(page, "The whole report")
    says(page, "Closed: nothing is left to do.")
    assert "capture" in downloaded(page, page.get_by_role("button", name="Export CSV"))
    assert run_payonce(demo.folder, "audit").returncode == 0


def test_an_admin_captures_one_hold_and_cancels_another(sign_in):
    page = sign_in()
    search(page, "cus_on_hold")
    page.get_by_role("row").filter(has_text="Roaster").get_by_role("link").click()
    page.get_by_text("Capture…").click()
    page.get_by_label("Amount to capture").fill("600")
    page.keyboard.press("Enter")
    press(page, "Confirm")
    expect(page.get_by_role("status")).to_have_text("Captured $600.00.")
    follow(page, "See their payments")
    page.get_by_role("row").filter(has_text="course").get_by_role("link").click()
    page.get_by_text("Cancel the payment…").click()
    press(page, "Confirm")
    expect(page.get_by_role("status")).to_have_text("Canceled. No money was taken.")


def test_an_admin_takes_a_return_across_an_ended_session(sign_in, demo):
    def post(path, **body):
        return demo.api.post(path, json=body, headers={"Idempotency-Key": path}).json()

    post("/products", sku="kettle", price=4000, currency="USD")
    order = post("/orders", customer_id="cus_kettle", lines=[{"sku": "kettle", "quantity": 2}])
    here, agreed = f"/orders/{order['id']}", {"revision": 1, "total": 8000}
    approval = post(f"{here}/approvals", customer_id="cus_kettle", **agreed)
    post(f"{here}/checkout", approval_id=approval["id"])
    page = sign_in()
    search(page, order["id"])
    follow(page, "Take a return…")
    page.get_by_label("Units of kettle").fill("2")
    press(page, "Review")
    press(page, "Edit")
    page.get_by_label("Units of kettle").fill("1")
    page.context.clear_cookies()
    press(page, "Review")
    page.get_by_label("API key").fill(demo.key)
    press(page, "Sign in")
    press(page, "Continue")
    says(page, "Refunds $40.00 to cus_kettle's")
    press(page, "Confirm")
    expect(page.get_by_role("status")).to_have_text("The return was taken. Refunded $40.00.")


def test_a_new_merchant_takes_a_first_payment_without_code(sign_in):
    page = sign_in("--merchant", "first")
    follow(page, "Make a payment link…")
    page.get_by_label("Customer", exact=True).fill("ada")
    page.get_by_label("Amount").fill("12,50")
    page.get_by_label("Currency").fill("eur")
    press(page, "Make a payment link")
    customer = page.context.new_page()
    customer.goto(page.get_by_text("/pay/first/").inner_text())
    customer.get_by_role("button", name="Pay").click()
    expect(customer.get_by_role("button", name="Pay")).to_have_count(0)
    page.reload()
    says(page, "The customer used the link")


def test_a_customer_without_javascript_pays_the_demos_link_once(browsing, demo):
    context = browsing(java_script_enabled=False, locale="en-US")
    page, other = opened(context, demo.link), opened(context, demo.link)
    assert page.locator("main").bounding_box()["width"] < page.viewport_size["width"]

    page.get_by_label("Is declined").check()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was charged")
    page.get_by_label("Asks for 3-D Secure").check()
    page.get_by_role("button", name="Pay $32.00").click()
    says(page, "A real bank would ask")
    other.get_by_role("button", name="Pay $32.00").click()
    other.get_by_role("button", name="Pass the check").click()
    says(other, "You paid $32.00")
    page.get_by_role("button", name="Fail the check").click()
    for step in (page.reload, page.go_back):
        says(page, "You paid $32.00")
        step()

    expect(other.get_by_role("link", name="Return to Demo Coffee")).to_be_visible()
    payments = demo.api.get("/payments", params={"customer_id": "cus_you"}).json()["data"]
    assert [each["state"] for each in payments] == ["succeeded", "failed"]


def test_every_page_fits_a_phone_full_and_empty(sign_in, demo):
    def first(path):
        return f"{path}/{demo.api.get(path).json()['data'][0]['id']}"

    sections = ["", "/payments", "/cases", "/reconciliation", "/payouts", "/report?from="]
    sections += ["/recovery", "/commerce/payment_links", "/commerce/payment_links/new"]
    objects = [*map(first, sections[1:5]), "/customer?id=cus_paid_twice", "/search?q=" + "x" * 200]
    for options, paths in (((), sections + objects), (("--merchant", "new"), sections)):
        page = sign_in(*options)
        page.set_viewport_size({"width": 360, "height": 740})
        for path in paths:
            assert page.goto(f"/console{path}").ok
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
