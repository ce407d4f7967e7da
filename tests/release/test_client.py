"""A whole shop's history, begun under the release, fits the OpenAPI document and the client."""

import re
from contextlib import closing, suppress

import msgspec
import pytest
import schemathesis

from payonce.client import Client, calls, errors, types
from tests.support.front import Front, call_with, methods
from tests.support.openapi import DOCUMENT


@pytest.fixture
def shop(upgrade):
    return upgrade()


@pytest.fixture
def client(shop):
    with closing(Front(shop)) as front, Client(front.url, shop.key, retry_for=0) as client:
        yield client


def test_old_events_are_as_the_document_says(shop):
    operation = schemathesis.openapi.from_dict(DOCUMENT)["/events"]["GET"]
    query, nouns = {}, set()
    while events := (response := shop.get("/events", **query)).json()["data"]:
        operation.validate_response(response)
        nouns |= {event["type"].partition(".")[0] for event in events}
        query["starting_after"] = events[-1]["id"]

    assert nouns >= {"payment", "refund", "dispute", "payout", "order", "subscription", "renewal"}


def test_the_client_reads_old_events_and_every_object_fits_its_type(client, monkeypatch):
    events = list(client.events.list())
    ids = {f"{event.type.partition('.')[0]}_id": event.object_id for event in events}
    ids["run_id"] = next(client.reconciliation.list()).id
    # Without the leniency that is meant for other versions, which would hide a wrong type.
    monkeypatch.setattr(calls, "convert", msgspec.convert)
    read = set()
    for name, method in methods(client):
        if re.search(r"\.(get|list|export)", name) and not name.startswith("events."):
            with suppress(errors.NotFound):
                if call_with(method, lambda name: ids.get(name, "absent")):
                    read.add(name)

    first = [event.data for event in events if isinstance(event, types.PaymentEvent)][-1]
    assert (first.currency, first.provider) == ("USD", None)
    assert all(isinstance(event.data, types.Object) for event in events)
    assert len(read) > 55
