"""What every commerce decision records."""

import pytest

from payonce_model.core.draft import Draft, Unloaded
from payonce_model.core.pools import Balance, Flow, Portion
from payonce_model.core.refusals import NotFound
from payonce_model.orders import promotions, wallets
from tests.support.changes import NOW, POLICY
from tests.support.stall import SALE, Stall


def test_each_change_is_the_next_version_and_is_in_the_trail():
    stall = Stall()
    stall.promote(amount_off=1)
    trail = list(stall.draft.audit)
    stall.now += 1
    stall.do(lambda draft: draft.revise(draft.read(promotions.Promotion, SALE), "no reason"))
    trail += stall.draft.audit
    ended = stall.do(promotions.end, SALE)

    assert (ended.version, ended.created_at, ended.updated_at) == (3, NOW, NOW + 1)
    assert [(e.type, e.from_state, e.to_state) for e in trail + stall.draft.audit] == [
        ("created", None, "active"),
        ("updated", None, None),
        ("transition", "active", "ended"),
    ]


@pytest.mark.parametrize("flow", [Flow.GRANT, Flow.OVERRUN])
def test_what_can_be_a_pools_first_posting_learns_whether_the_pool_exists(flow):
    with pytest.raises(Unloaded):
        Draft({}, NOW, POLICY).move(flow, Portion("pool", "item", 1), "cause")


def test_a_decision_sees_the_pool_that_it_has_started():
    draft = Draft({(Balance, "pool"): None}, NOW, POLICY)
    assert not draft.has_pool("pool")

    draft.move(Flow.GRANT, Portion("pool", "item", 1), "cause")
    assert draft.has_pool("pool")


def test_an_overrun_uses_up_what_becomes_available_after_it():
    overrun = Balance(available=5).after(Flow.OVERRUN, 2)

    assert (overrun.free, overrun.after(Flow.OVERRUN, 9).free) == (3, 0)


def test_errors_carry_what_the_client_is_told():
    stall = Stall()
    stall.wallet(5, expires_at=NOW + 1)
    with pytest.raises(NotFound) as missing:
        stall.do(wallets.read, "other")
    assert missing.value.noun == "wallet"

    for detail in ("wal has 0.05 USD available.", "wal has expired."):
        refusal = stall.do(lambda draft: wallets.insufficient(draft, wallets.read(draft, "wal")))
        assert refusal.detail == detail
        stall.now += 1
