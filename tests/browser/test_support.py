"""Support's first job, in Chromium, on the demo's week."""

from playwright.sync_api import expect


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
