"""What an erasure removes, what it keeps, and that nothing brings the data back."""

import json

import pytest

from payonce.providers.sandbox.vault import SandboxVault
from tests.support import metering, paying, restoring, settlements, shopping, subscribing
from tests.support.books import decide, on_charge, refund, refusal, send_back
from tests.support.command_line import invoke
from tests.support.erasing import erase, erasing, path_of, places_of
from tests.support.searching import derived_terms, stored_terms
from tests.support.shopping import made

ADA = "Zqx/Ada 100%41@例え.test"
TOKEN = "pm_sandbox_normal"
# Every text begins with the first. The rest are what the sandbox knows her and her card by.
MARKERS = "zqx", TOKEN, "cus_sandbox_", '"4242"', '"visa"'
TEXTS = {"description": "zqx described", "metadata": {"zqx_key": "zqx value"}}
BACK = "https://shop.example/zqx"


def live_a_whole_life(world):
    """Uses every text that the API takes. Returns each request that made something."""
    sent = []

    def post(path, status=201, **body):
        sent.append((path, body, f"zqx-key-{len(sent)}"))
        return made(world.post(path, body, key=sent[-1][2]), status)

    money = {"currency": "USD", "customer_id": ADA}
    card = {"payment_method": TOKEN, "return_url": BACK}
    paid = post(
        "/payments", amount=5000, reference="zqx-1", save_method=True, **money, **card, **TEXTS
    )
    post("/payments", amount=1002, reference="zqx-declined", **money, **TEXTS)
    post("/payment-methods", customer_id=ADA, **card)
    send_back(world, post("/refunds", payment_id=paid["id"], amount=500))
    (case,) = world.items("/cases", state="open")
    note = {"name": "Sam", "note": "zqx was paid by transfer", "paid_elsewhere": True}
    made(world.post(f"/cases/{case['id']}/resolve", note, key="zqx-resolving"), 200)
    post("/refunds", 409, payment_id=paid["id"], amount=9000)

    wallet = post("/wallets", kind="credit", amount=100, **money)
    for entry in ("top_up", "spend", "spend"):
        post(
            f"/wallets/{wallet['id']}/entries", type=entry, amount=100, reference=f"zqx-{len(sent)}"
        )
    item = shopping.product(world)
    code = shopping.promotion(world, percent_off=10, max_per_customer=2)["code"]
    for is_shipped in (True, False):
        lines, metadata = shopping.lines(item), TEXTS["metadata"]
        order = post(
            "/orders", customer_id=ADA, lines=lines, promotion_code=code, metadata=metadata
        )
        at = f"/orders/{order['id']}"
        order = post(f"{at}/edit", 200, metadata={"zqx_later": "zqx edited"})
        agreed = {name: order[name] for name in ("customer_id", "revision", "total")}
        post(f"{at}/checkout", 200, approval_id=post(f"{at}/approvals", **agreed)["id"], **card)
        if is_shipped:
            post(f"{at}/ship", 200, tracking="ZQX 123")
            post(f"{at}/returns", lines=lines)
        else:
            asked = post(f"{at}/cancellations", reason="zqx has moved")
            post(f"/cancellations/{asked['id']}/accept", 200)

    theirs = {"payment_method": TOKEN, "provider_customer_id": "zqx-first"}
    plan = post(
        "/subscriptions",
        amount=1500,
        interval="month",
        reference="zqx-plan",
        **money,
        **theirs,
        **TEXTS,
    )
    at = f"/subscriptions/{plan['id']}"
    post(f"{at}/payment-method", 200, **theirs | {"provider_customer_id": "zqx-second"})
    post(f"{at}/cancel", 200, when="now")

    link = {"amount": 700, "return_url": BACK, **money, **TEXTS}
    paying.Tab(world, post("/payment-links", reference="zqx-link", **link)).pay()
    post("/payment-links", reference="zqx-unused", **link)
    budget = post("/budgets", limit=100, **money)
    held = post(f"/budgets/{budget['id']}/reservations", sku="demo-call", quantity=1)
    post(f"/reservations/{held['id']}/settle", 200, quantity=1)
    world.advance(2)
    settlements.pull(world)
    return sent


def without_personal_fields(event):
    personal = ("customer_id", "reference", "description", "metadata", "method", "tracking")
    personal += ("reason", "return_url", "payment_method", "provider_customer_id")
    personal += ("brand", "last4", "exp_month", "exp_year")
    return event | {"data": {k: v for k, v in event["data"].items() if k not in personal}}


@pytest.mark.each_database
def test_no_byte_of_the_customer_is_left_and_everything_else_is(make_world):
    world = make_world(risk_max_attempts=50)
    sent = live_a_whole_life(world)
    events, postings = world.items("/events"), world.items("/ledger/postings")
    charges = world.items("/sandbox/charges")
    before = places_of(world, *MARKERS)
    assert {word for _, word in before} == set(MARKERS)
    assert {"customers", "cases", "search_terms"} <= {place for place, _ in before}

    erasure = erase(world, ADA, key="zqx-erasing")

    assert erasure["completed_at"]
    assert places_of(world, *MARKERS) == set()
    assert stored_terms(world) == derived_terms(world)
    assert {each["customer_id"] for each in world.items("/payments")} == {erasure["customer_id"]}
    assert world.items("/ledger/postings") == postings
    now = world.items("/events")
    assert now[0]["type"] == "erasure.completed"
    assert now[0]["data"] == erasure
    older = now[-len(events) :]
    assert [*map(without_personal_fields, older)] == [*map(without_personal_fields, events)]

    for path, body, key in sent:
        again = world.post(path, body, key=key)
        assert again.headers["idempotent-replayed"] == "true", path
        assert again.status_code in (200, 201) or body["amount"] == 9000, again.text
        assert "zqx" not in again.text.lower()
    assert world.items("/sandbox/charges") == charges
    assert world.items("/events") == now
    assert places_of(world, *MARKERS) == set()
    shopping.assert_audited(world)


def test_a_retried_key_gets_its_reply_with_the_tombstone_and_refuses_another_body(shop):
    body = shop.payment_body(customer_id="ada", description="tea")
    first = made(shop.post("/payments", body, key="k"))
    refund(shop, first, 100)
    tombstone = erase(shop)["customer_id"]

    method = {"type": "card", "brand": None, "last4": None}
    expected = first | {"customer_id": tombstone, "description": None, "method": method}
    assert made(shop.post("/payments", body, key="k")) == expected
    assert shop.post("/payments", body | {"amount": 1100}, key="k").status_code == 422
    shop.jump(8 * 86400)
    assert made(shop.post("/payments", body, key="k")) == shop.reload(first)
    assert len(shop.items("/sandbox/charges")) == 1


def test_an_erased_reference_blocks_a_second_payment_unless_the_first_failed(shop):
    paid = shop.pay(customer_id="ada", reference="order-1")
    shop.pay(1002, customer_id="ada", reference="order-2")
    erase(shop)

    again = shop.post("/payments", shop.payment_body(reference="order-1"))
    assert (refusal(again), again.json()["payment_id"]) == ("reference_in_use", paid["id"])
    assert shop.pay(reference="order-2")["state"] == "succeeded"


def test_the_same_id_afterwards_is_a_new_customer(make_world):
    world = make_world(risk_max_attempts=1)

    def sign_up():
        world.pay(customer_id="ada", payment_method=TOKEN, save_method=True)
        subscribing.ask(
            world,
            subscribing.subscribe(world, reference="club", trial_days=7),
            "cancel",
            when="now",
        )
        (method,) = paying.methods_of(world)
        return method["provider_customer_id"]

    first, erasure = sign_up(), erase(world, key="once")
    assert erase(world) == erasure
    assert sign_up() != first
    assert erase(world, key="once") == erasure
    assert len(world.items("/payments", customer_id="ada")) == 1
    assert erase(world)["customer_id"] != erasure["customer_id"]
    assert places_of(world, '"ada"', '"club"') == set()
    shopping.assert_audited(world)


def test_nobody_else_is_touched(shop):
    other_key = shop.new_key("other")
    theirs = made(shop.post("/payments", shop.payment_body(customer_id="ada"), api_key=other_key))
    shop.pay(customer_id="ada")
    kept = [shop.pay(customer_id=each, description="tea") for each in ("Ada", "ada/", "ada/erase")]

    assert erasing(shop, api_key=shop.new_key(role="finance")).status_code == 403
    erase(shop)

    assert [shop.reload(each) for each in kept] == kept
    assert shop.get(f"/payments/{theirs['id']}", api_key=other_key).json() == theirs


def test_any_id_that_a_payment_takes_can_be_erased(shop):
    for each in ("/a//b/", "%2F", "a%", "?#&+ ;", "x/erase", "😀" * 255):
        paid = shop.pay(customer_id=each)
        assert erase(shop, each)["customer_id"] == shop.reload(paid)["customer_id"]
    for each in ("nobody", "a\0b", "a" * 256):
        assert made(erasing(shop, each), 404)["detail"] == "There is no such customer."
    assert shop.post("/customers/%FF/erase").status_code == 404
    assert shop.get(path_of("a/b")).status_code == 405


def test_later_refunds_disputes_reconciliation_and_imports_bring_nothing_back(shop):
    paid = shop.pay(customer_id=ADA, reference="zqx-1", payment_method=TOKEN, **TEXTS)
    erase(shop, ADA)

    assert made(refund(shop, paid, 100))["state"] == "succeeded"
    decide(shop, on_charge(shop, paid, "dispute", amount=300), "lost")
    made(shop.post(f"/payments/{paid['id']}/sync"), 200)
    assert settlements.pull(shop)["exceptions"] == []
    assert restoring.run_import(shop).imported == 0

    assert shop.reload(paid)["net"] == 600
    assert places_of(shop, *MARKERS) == set()


@pytest.mark.sqlite
def test_the_retry_of_a_payment_that_was_rebuilt_and_erased_brings_nothing_back(shop):
    body = shop.payment_body(customer_id=ADA, reference="zqx-1", **TEXTS)
    with restoring.lost(shop, marked=True):
        paid = made(shop.post("/payments", body, key="k"))
    assert refusal(erasing(shop, ADA)) == "recovery_hold"
    restoring.resume(shop)
    tombstone = erase(shop, ADA)["customer_id"]

    again = made(shop.post("/payments", body, key="k"))
    assert (again["id"], again["customer_id"]) == (paid["id"], tombstone)
    assert places_of(shop, "zqx") == set()


@pytest.mark.sqlite
def test_a_restore_undoes_only_the_erasures_that_its_backup_lacks(shop):
    shop.pay(customer_id=ADA, reference="zqx-1", **TEXTS)
    shop.pay(customer_id="bob")
    erase(shop, ADA)
    with restoring.lost(shop, marked=True):
        erase(shop, "bob")

    assert places_of(shop, "zqx") == set()
    assert len(shop.items("/payments", customer_id="bob")) == 1
    assert any("erased" in each for each in restoring.recovery_of(shop)["to_check"])


def test_saved_methods_are_detached_under_their_tokens(shop, monkeypatch):
    detached = []

    async def detach(self, key, token):
        detached.append(token)

    monkeypatch.setattr(SandboxVault, "detach", detach)
    made(shop.post("/payment-methods", {"customer_id": "ada", "payment_method": TOKEN}))
    (method,) = paying.methods_of(shop, erase(shop)["customer_id"], state="removed")

    assert detached == [TOKEN]
    assert (method["last4"], method["exp_year"]) == (None, None)


def test_an_open_link_takes_no_more_money(shop):
    tab = paying.Tab(shop, link := paying.new_link(shop))
    erase(shop)
    tab.pay()

    assert paying.link_now(shop, link, "state") == "expired"
    assert shop.items("/payments") == []


def test_old_events_show_the_method_that_a_subscription_had_then(shop):
    plan = subscribing.subscribe(shop, "pm_first", trial_days=7)
    subscribing.ask(shop, plan, "payment-method", payment_method="pm_second")

    events = shop.items("/events", object_id=plan["id"])
    latest, *earlier = [each["data"]["payment_method"] for each in events]
    assert (latest, set(earlier)) == ("pm_second", {"pm_first"})


def test_a_trail_shows_a_note_until_it_is_erased(shop):
    paid = shop.pay(customer_id="ada")
    send_back(shop, made(refund(shop, paid, 100)))
    (case,) = shop.items("/cases")
    note = {"name": "Sam", "note": "Sent to her IBAN", "paid_elsewhere": True}
    made(shop.post(f"/cases/{case['id']}/resolve", note), 200)

    def said():
        trail = shop.items(f"/payments/{paid['id']}/events")
        return [each["reason"] for each in trail if each["type"] == "case_resolved"]

    assert said() == ["Sam: Sent to her IBAN"]
    erase(shop)
    assert said() == ["Sam: (erased)"]


def test_a_budget_goes_on_under_the_tombstone(shop):
    budget = metering.budget(shop, customer_id="ada")
    tombstone = erase(shop)["customer_id"]

    assert metering.figures(shop, budget, "customer_id", "state") == (tombstone, "active")


@pytest.mark.sqlite
def test_the_command_asks_first_and_says_why_it_refuses(world):
    world.pay(customer_id=ADA)
    gift = shopping.wallet(world, 500, customer_id="bob")
    world.stop()
    url = world.environ["PAYONCE_DATABASE_URL"]

    unasked, refused = invoke(url, "erase", ADA), invoke(url, "erase", "bob", "--yes")
    unknown, done = (
        invoke(url, "erase", "cy", "--yes"),
        invoke(url, "erase", ADA, "--yes", "--json"),
    )

    world.start()
    assert [each.exit_code for each in (unasked, refused, unknown, done)] == [1, 1, 2, 0]
    assert "cannot be undone" in unasked.stderr
    assert f"{gift['id']} has a balance" in refused.stdout
    assert json.loads(done.stdout)["completed_at"]
    assert places_of(world, "zqx") == set()
