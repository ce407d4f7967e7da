"""Seeing what each account does: the metrics, and the list of payments."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.accounts import way
from tests.support.console import signed_in
from tests.support.paying import DECLINES, Tab, new_link

DOWN = "pm_sandbox_down"


def series(world, name):
    families = text_string_to_metric_families(world.get("/metrics").text)
    return {
        tuple(
            value for label, value in sorted(each.labels.items()) if label != "merchant"
        ): each.value
        for family in families
        for each in family.samples
        if each.name == f"payonce_{name}"
    }


def test_failovers_are_counted_across_a_restart_and_an_outage_shows_while_it_lasts(both):
    assert series(both, "failovers_total") == {("default", "backup"): 0, ("backup", "default"): 0}
    both.pay(**way("down"), fallbacks=[way("normal", "default")])
    for _ in range(3):  # the last goes straight to the fallback
        both.pay(payment_method=DOWN, fallbacks=[way("normal")])

    assert series(both, "account_down") == {("default",): 1, ("backup",): 0}
    both.idle(31)
    assert series(both, "account_down") == {("default",): 0, ("backup",): 0}
    both.crash()
    both.start()
    assert series(both, "failovers_total") == {("default", "backup"): 2, ("backup", "default"): 1}


def test_a_links_moves_are_failovers_and_its_declines_are_not(both):
    link = new_link(both)
    tab = Tab(both, link)
    for token in (DOWN, DOWN, DOWN, DECLINES, DECLINES):
        tab.pay(token)
    both.pay(**way("down"), fallbacks=[way("normal", "default")])

    assert series(both, "failovers_total") == {("default", "backup"): 2, ("backup", "default"): 2}
    trail = both.items(f"/payment-links/{link['id']}/events")
    moves = [each["reason"] for each in trail if each["type"] == "failed_over"]
    assert len(moves) == 3
    assert moves[0][1:] in signed_in(both).read(f"/commerce/payment_links/{link['id']}")


def test_each_account_has_its_own_gate_and_clock(both):
    async def disturb():
        gate = (await both.service.merchants.get("default")).at("backup").gate
        gate.note_provider_time(both.clock() - 3_600_000)
        gate.close()
        return gate

    both.advance(1)
    gate = both.run(disturb())

    assert series(both, "account_gate_closed") == {("default",): 0, ("backup",): 1}
    assert series(both, "clock_error_seconds") == {("default",): 0, ("backup",): 3600}
    gate.open()


def test_payments_are_listed_by_the_account_that_they_ended_at(both):
    stayed = both.pay(1100)
    moved = both.pay(1100, payment_method=DOWN, fallbacks=[way("normal")])

    for account, payment in (("default", stayed), ("backup", moved)):
        for more in ({}, {"amount": 1100}):
            found = both.items("/payments", provider_account=account, **more)
            assert [each["id"] for each in found] == [payment["id"]]
    shown = signed_in(both).read("/payments", provider_account="backup")
    assert (moved["id"] in shown, stayed["id"] in shown) == (True, False)
