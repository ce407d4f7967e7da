"""After a restore, what may have been paid at an account waits until that account is read."""

from unittest.mock import AsyncMock

import pytest

from payonce.providers.port import IncompleteListing
from tests.support.accounts import way
from tests.support.restoring import CATCHING_UP_SECONDS, lost
from tests.support.shopping import checkout_request, made, now, order, product

pytestmark = pytest.mark.sqlite


def test_an_order_that_was_paid_there_is_not_paid_at_another(both, monkeypatch):
    bought = order(both, product(both))
    _, path, body = checkout_request(both, bought)
    with lost(both, marked=True, catches_up=False):
        made(both.post(path, body | way("normal")), 200)
    backup = both.run(both.service.merchants.get("default")).at("backup").provider

    with monkeypatch.context() as patch:
        patch.setattr(backup, "list_page", AsyncMock(side_effect=IncompleteListing("it is down")))
        both.advance(10 * CATCHING_UP_SECONDS)
        assert both.pay(500)["state"] == "succeeded"
        assert both.post(path, body).status_code == 503
    both.advance(10 * CATCHING_UP_SECONDS)

    assert now(both, bought, "state") == "paid"
    assert sorted(each["amount_captured"] for each in both.items("/sandbox/charges")) == [500, 1000]
