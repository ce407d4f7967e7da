"""A client secret is kept only for as long as a customer can use it."""

from pathlib import Path

import pytest

from tests.support.processes import run_payonce
from tests.support.stripe_world import CHALLENGES


@pytest.mark.parametrize("fields", [{}, {"return_url": "https://shop.example/back"}])
def test_a_replay_gives_the_secret_until_it_is_spent_and_no_backup_holds_it(shop, stripe, fields):
    body = shop.payment_body(payment_method=CHALLENGES, description='"next_action":{', **fields)
    first = shop.post("/payments", body, key="k")
    payment = first.json()
    action = payment["next_action"]
    assert action["client_secret"]
    assert shop.post("/payments", body, key="k").content == first.content

    stripe.intents.authenticate(payment["provider_charge_id"])
    assert shop.act(payment, "confirm")["state"] == "succeeded"
    spent = action | {"url": None, "client_secret": None}
    assert shop.post("/payments", body, key="k").json() == payment | {"next_action": spent}

    assert run_payonce(Path.cwd(), "backup", "copy.db").returncode == 0
    assert action["client_secret"].encode() not in Path("copy.db").read_bytes()
