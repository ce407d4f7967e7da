"""Orders and wallets, as support sees them."""

from tests.support import shopping
from tests.support.books import send_back
from tests.support.console import signed_in


def bought(world, price, **fields):
    """Two units, of which a gift card pays 5.00."""
    mug, card = shopping.product(world, price, stock=5, **fields), shopping.wallet(world, 500)
    code = shopping.promotion(world, amount_off=100, currency="USD")
    order = shopping.order(world, mug, quantity=2, promotion=code, customer_id="ada")
    return mug, card, shopping.check_out(world, order, card)


def test_an_order_shows_its_tenders_and_returns_and_is_linked_to(world):
    mug, card, order = bought(world, 1050, sku="<b>mug</b>")
    returned = shopping.made(shopping.returning(world, order, mug))
    person, here = signed_in(world, "support"), f"/commerce/orders/{order['id']}"

    said = person.read(here)
    assert f"Wallet {card['id']} $5.00 $2.50 $0.00" in said
    assert f"Card {order['payment_id']} $15.00 $7.50 $0.00" in said
    assert f"{returned['id']} completed 1 × <b>mug</b>" in said  # noqa: RUF001
    steps = ("was created", "approved the order", "was paid", "Goods were", "owed for the return")
    assert sorted(steps, key=said.index) == list(steps)
    assert "Holds" not in said
    for name in (order["id"], returned["id"], order["approval_id"]):
        assert person.get("/search", q=name).url.path == f"/console{here}"
    wallet_page = f"/commerce/wallets/{card['id']}"
    for path in (f"/payments/{order['payment_id']}", "/customer?id=ada", "/commerce", wallet_page):
        assert f'href="/console{here}"' in person.get(path).text
    assert order["id"] not in person.read("/commerce/orders", state="open")
    stranger = signed_in(world, merchant="other")
    assert [stranger.get(path).status_code for path in (here, wallet_page)] == [404, 404]
    assert "Nothing found" in stranger.read("/search", q=order["id"])


def test_a_cancellation_is_unfinished_until_its_payment_has_ended(world, monkeypatch):
    order = shopping.check_out(world, shopping.order(world, shopping.product(world, 1503, stock=1)))
    person, here = signed_in(world), f"/commerce/orders/{order['id']}"
    assert f"Stock of {order['lines'][0]['sku']} 1" in person.read(here)

    async def unreachable(*_):
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        for method in ("send", "look_up"):
            patch.setattr(type(world.provider()), method, unreachable)
        shopping.cancel(world, order)
        said = person.read(here)
        assert "The cancellation was accepted, and is not finished. Its payment has not" in said
        assert "Holds" in said
        assert f"{order['id']} accepted, unfinished" in person.read("/commerce/orders")
    world.idle(30)
    said = person.read(here)
    assert "The cancellation is finished" in said
    assert "Holds" not in said
    assert "nfinished" not in said + person.read("/commerce/orders")


def test_a_wallet_shows_its_holds_and_expiry_and_its_customer_needs_no_payment(world):
    card = shopping.wallet(world, 500, customer_id="bo", expires_at=shopping.in_seconds(world, 60))
    person, here = signed_in(world), f"/commerce/wallets/{card['id']}"
    assert card["id"] in person.read("/search", q="bo")
    order = shopping.order(world, shopping.product(world, 1503), customer_id="bo")
    order = shopping.check_out(world, order, card)
    assert "$5.00 more is held" in person.read(here)
    assert f"{card['id']} Gift card $0.00 $5.00 active" in person.read("/commerce/wallets")

    shopping.cancel(world, order)
    world.jump(61)
    said = person.read(here)
    assert "$0.00 USD available expired" in said
    assert f"Released $5.00 {order['id']}" in said
    assert "Expired $5.00" in said


def test_an_order_says_when_the_bank_has_sent_its_refund_back(world):
    mug, _, order = bought(world, 1050)
    returned = shopping.made(shopping.returning(world, order, mug))
    send_back(world, world.get(f"/refunds/{returned['refund_id']}").json())

    said = signed_in(world, "support").read(f"/commerce/orders/{order['id']}")

    assert "The card is still owed $7.50. The bank sent the refund back." in said
