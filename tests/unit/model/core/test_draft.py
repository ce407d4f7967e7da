"""What every commerce decision records."""

from dataclasses import replace

import pytest

from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft, Unloaded
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.pools import Balance, Flow, Portion
from payonce_model.core.records import AuditType, Record, derived_id, evolve
from payonce_model.core.refusals import NotFound
from payonce_model.orders import promotions, wallets
from tests.support.changes import NOW, POLICY
from tests.support.market import Market
from tests.support.stall import SALE, Stall
from tests.support.story import PAID, charge
from tests.support.two_accounts import together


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


@pytest.mark.parametrize(
    ("act", "is_guarded"),
    [
        (lambda draft, sale: draft.note(sale, AuditType.UPDATED, "it was read"), False),
        (lambda draft, sale: draft.put(replace(sale, id="other")), True),
        (lambda draft, sale: draft.post(Movement.FEE, Money(1, "USD"), "cause"), True),
        (lambda draft, sale: draft.open_case(sale, CaseKind.OVERDUE, "look"), True),
        (lambda draft, sale: draft.close_case("case", "gone"), True),
    ],
)
def test_what_a_decision_read_is_guarded_unless_it_only_adds_to_a_trail(act, is_guarded):
    sale = promotions.Promotion(id=SALE, code="SALE")
    draft = Draft({(Record, SALE): sale}, NOW, POLICY)
    act(draft, draft.read(Record, SALE))

    assert draft.finish(None).guarded == ((Record, SALE),) * is_guarded


def test_a_record_that_a_decision_has_made_is_not_loaded():
    draft = Draft({}, NOW, POLICY)
    draft.put(promotions.Promotion(id=SALE, code="SALE"))
    with pytest.raises(Unloaded) as unloaded:
        draft.need(Record, [SALE, "other"])

    assert unloaded.value.ids == ["other"]


def test_balances_add_bucket_by_bucket():
    assert Balance(1, 2, 3, 4) + Balance(10, 20, 30, 40) == Balance(11, 22, 33, 44)


def test_a_copy_may_replace_every_field():
    assert evolve(charge("pending"), **vars(PAID)) == PAID


def test_a_step_that_is_refused_halfway_leaves_nothing_of_its_own():
    loaded = {(Record, "gone"): None}
    draft = Draft(loaded, NOW, POLICY)
    draft.post(Movement.FEE, Money(1, "USD"), "before")

    def step():
        with draft.undone_if_it_fails():
            draft.post(Movement.FEE, Money(1, "USD"), "within")
            draft.add(promotions.Promotion(id=SALE, code="SALE"), "within")
            draft.read(Record, "gone")

    with pytest.raises(NotFound):
        step()

    assert [each.cause_id for each in draft.postings] == ["before"]
    assert (draft.records, draft.events, draft.audit) == ({}, [], [])
    assert draft.loaded is loaded


def test_each_account_has_its_own_standing_case_until_its_trouble_ends():
    market, accounts, kind = Market(), together(POLICY, POLICY), CaseKind.CANNOT_CATCH_UP
    for name in ("default", "second"):
        market.policy = accounts.at(name)
        market.do(Draft.open_standing_case, kind, name, "It cannot be read.")
    assert market.cases == [kind] * 2

    market.do(Draft.close_standing_case, kind, "It was read.")
    market.do(Draft.close_standing_case, kind, "It was read again.")

    assert list(market.open_cases) == [derived_id("case", kind, "")]
