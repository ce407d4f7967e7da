"""A subscription whose first period is paid by an order."""

from payonce_model.billing import renewing
from payonce_model.orders.records import Order
from tests.support.club import Club
from tests.support.stall import Sale


class Bundle(Sale, Club):
    """An order that can pay a first period. As in the service, a subscription follows its order."""

    tick = Club.tick

    def subscribe(self, **start):
        return start and super().subscribe(**start)

    def do(self, decision, *arguments, **options):
        def followed(draft):
            result = decision(draft, *arguments, **options)
            for key, record in list(draft.records.items()):
                if isinstance(record, Order) and record != draft.loaded.get(key):
                    renewing.follow_order(draft, record)
            return result

        return super().do(followed)


def started(wallet=0):
    bundle = Bundle(wallet)
    bundle.subscribe(order_id="ord")
    return bundle
