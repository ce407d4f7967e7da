"""A market that sells ten mugs at 5.00 USD, and songs at 1.00 USD that are not counted."""

from payonce_model.orders import (
    aftersales,
    checkout,
    pricing,
    products,
    promotions,
    repaying,
    wallets,
)
from payonce_model.orders.records import Order, Units
from tests.support.market import Market
from tests.support.story import refund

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
        self.do(pricing.create, id, customer, units(**quantities or {"mug": 2}), code)
        return self.approve(id)

    def approve(self, order_id="ord"):
        order, approval_id = self[order_id], f"apr_{len(self.stored)}"
        approved = (order.customer_id, order.revision, order.total)
        self.approval_id = self.do(pricing.approve, order.id, approval_id, *approved).id
        return order

    def edit(self, wanted=None, code=None):
        return self.do(lambda draft: pricing.edit(draft, draft.read(Order, "ord"), wanted, code))

    def checkout(self, *wallet_ids, order_id="ord"):
        payment_id = f"pay_{len(self.stored)}"
        command = checkout.Checkout(order_id, self.approval_id, payment_id, wallet_ids, "pm", "url")
        return self.do(checkout.check_out, command)


class Sale(Stall):
    """Four mugs for 20.00 USD, of which the card pays what a wallet does not."""

    def __init__(self, wallet=0, status="captured", **fields):
        super().__init__()
        self.wallet(wallet, **fields)
        self.promote(rate_off=0, max_redemptions=1)
        self.order(code="SALE", mug=4)
        if self.checkout(*["wal"] * bool(wallet)).card:
            self.charge(status)

    def take_back(self, mugs, id="ret", restock=True):
        return self.do(aftersales.take_back, "ord", id, units(mug=mugs), restock=restock)

    def ask_to_cancel(self):
        return self.do(aftersales.request_cancellation, "ord", "can", "too slow")

    def cancel(self):
        self.ask_to_cancel()
        return self.do(aftersales.accept_cancellation, "can")

    def ship(self):
        return self.do(aftersales.ship, "ord", "parcel")

    def refund(self, status):
        ours, number = self.payment.refunds[-1], len(self.payment.refunds)
        self.answer(refund(status, ours.amount, number, payment_id=None, refund_id=ours.id))

    def tick(self):
        self.do(lambda draft: repaying.pursue(draft, draft.read(Order, "ord")))

    @property
    def refunded(self):
        return [each.amount for each in self.payment.refunds]

    @property
    def fulfilment(self):
        return self[self["ord"].fulfilment_id]
