"""A verified webhook that cannot be applied yet is kept, and applied without being sent again."""

from sqlalchemy import select

from payonce.db.schema import webhook_events
from tests.support.books import DAY
from tests.support.stripe_double import faults


def kept(shop):
    query = select(webhook_events.c.id).where(webhook_events.c.due_at.is_not(None))
    return [row[0] for row in shop.run(shop.service.database.query(query))]


def unread_dispute(shop, stripe, **how_often):
    payment = shop.pay(10000)
    stripe.new_events()
    stripe.disputes.open(payment["provider_charge_id"])
    event = stripe.thin(stripe.new_events()[0])
    stripe.fail("dispute.retrieve", faults.bad_gateway, **how_often)
    (response,) = shop.finish(shop.begin_webhook(event))
    assert (response.status_code, kept(shop)) == (503, [event["id"]])
    return event


def test_an_event_that_could_not_be_read_is_applied_later_and_once(shop, stripe):
    event = unread_dispute(shop, stripe)
    assert shop.items("/disputes") == []

    shop.jump(61)

    assert (len(shop.items("/disputes")), kept(shop)) == (1, [])
    assert shop.deliver([event]) == ["duplicate"]


def test_the_provider_sending_it_again_clears_it(shop, stripe):
    event = unread_dispute(shop, stripe)

    assert (shop.deliver([event]), kept(shop)) == (["applied"], [])


def test_one_that_can_never_be_read_is_dropped_when_the_provider_would_drop_it(shop, stripe):
    event = unread_dispute(shop, stripe, times=100)

    shop.jump(2 * DAY)
    assert kept(shop) == [event["id"]]
    shop.jump(3 * DAY)
    assert kept(shop) == []
