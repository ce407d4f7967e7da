"""A verified event whose object could not be read is read later, without its signature."""

import pytest

from payonce.providers.port import EventUnread, Rereading
from tests.support.books import DAY
from tests.support.stripe_double import faults


def test_an_unread_event_is_read_after_its_signature_has_expired(shop, stripe):
    payment, provider = shop.pay(10000), shop.provider()
    stripe.new_events()
    dispute = stripe.disputes.open(payment["provider_charge_id"])
    event = stripe.thin(stripe.new_events()[0])
    body, headers = stripe.signed(event)
    headers = {name.lower(): value for name, value in headers.items()}
    stripe.fail("dispute.retrieve", faults.bad_gateway)

    with pytest.raises(EventUnread) as raised:
        shop.run(provider.read_webhook(body, headers, shop.loop.now()))
    shop.jump(DAY)
    read = shop.run(provider.read_event(body))

    unread = raised.value
    assert (unread.status, unread.code, unread.event_id) == (503, "unavailable", event["id"])
    assert isinstance(provider, Rereading)
    assert (read.id, read.seen.subject) == (event["id"], dispute["id"])
