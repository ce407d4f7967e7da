"""A market that sells ten mugs at 5.00 USD, and songs at 1.00 USD that are not counted."""

from payonce_model.commerce import checkout, orders, products, promotions, wallets
from payonce_model.commerce.order_records import Order, Units
from tests.support.market import Market

MUG, SALE = products.product_id_of("mug"), promotions.promotion_id_of("SALE")


def units(**quantities):
    return [Units(sku, quantity) for sku, quantity in quantities.items()]


class Stall(Market):
    def __init__(self):
        super().__init__()
        self.stock("mug", 500, stock=10, cost=200)
        self.stock("song", 100)

    def stock(self, sku, price, currency="USD", stock=None, cost=None):
        self.do(products.create, sku=sku, price=price, currency=currency, stock=stock, cost=cost)

    def reprice(self, id, price, effective_at=None, rate_off=0, cost=None):
        terms = {"rate_off": rate_off, "cost": cost, "effective_at": effective_at}
        return self.do(products.set_price, MUG, id, list_price=price, **terms)

    def wallet(self, amount, id="wal", currency="USD", **fields):
        wallet = wallets.Wallet(id=id, kind=wallets.WalletKind.CREDIT, currency=currency, **fields)
        return self.do(wallets.create, wallet, amount)

    def promote(self, **fields):
        return self.do(promotions.create, promotions.Promotion(id=SALE, code="SALE", **fields))

    def order(self, id="ord", code=None, customer="cus", **quantities):
        self.do(orders.create, id, customer, units(**quantities or {"mug": 2}), code)
        return self.approve(id)

    def approve(self, order_id="ord"):
        order, approval_id = self[order_id], f"apr_{len(self.stored)}"
        approved = (order.customer_id, order.revision, order.total)
        self.approval_id = self.do(orders.approve, order.id, approval_id, *approved).id
        return order

    def edit(self, wanted=None, code=None):
        return self.do(lambda draft: orders.edit(draft, draft.read(Order, "ord"), wanted, code))

    def checkout(self, *wallet_ids, order_id="ord"):
        payment_id = f"pay_{len(self.stored)}"
        command = checkout.Checkout(order_id, self.approval_id, payment_id, wallet_ids, "pm", "url")
        return self.do(checkout.check_out, command)
