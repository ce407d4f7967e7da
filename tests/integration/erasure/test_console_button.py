"""An admin erases a customer from their page."""

from urllib.parse import urlencode

from tests.support import shopping
from tests.support.console import is_review, signed_in, text_of
from tests.support.erasing import places_of

ADA = " Zqx/<b>é&x=1 "
PAGE = f"/customer?{urlencode({'id': ADA})}"


def test_it_says_what_goes_asks_once_and_leads_to_the_tombstone(shop):
    paid = shop.pay(customer_id=ADA, payment_method="pm_sandbox_normal", save_method=True)
    other = shop.pay(customer_id="bob")
    admin = signed_in(shop)

    review = admin.open(PAGE, "erase")
    assert "1 payment, 1 payment method" in text_of(review)
    assert shop.reload(paid)["customer_id"] == ADA
    done = text_of(admin.send(review))

    assert f"Their records belong to {shop.reload(paid)['customer_id']}" in done
    assert "This customer was erased" in done
    assert "The customer was erased" in text_of(admin.send(review))
    assert shop.reload(other)["customer_id"] == "bob"
    assert places_of(shop, "zqx") == set()


def test_it_is_for_admins_and_says_why_it_is_refused(shop):
    wallet = shopping.wallet(shop, 500, customer_id=ADA)
    finance = signed_in(shop, "finance")
    assert "Erase needs admin" in finance.read(PAGE)
    assert finance.get("/customer/erase?customer=ada").status_code == 403

    shown = signed_in(shop).open(PAGE, "erase")
    assert f"{wallet['id']} has a balance" in text_of(shown)
    assert not is_review(shown)


def test_a_payment_since_the_review_makes_it_ask_again(shop):
    paid, admin = shop.pay(customer_id=ADA), signed_in(shop)
    review = admin.open(PAGE, "erase")
    shop.pay(customer_id=ADA)

    assert "2 payments" in text_of(admin.send(review))
    assert shop.reload(paid)["customer_id"] == ADA
