"""What the report says once files have been uploaded or withdrawn behind its back."""

import pytest

from tests.support.books import audit
from tests.support.closing import (
    FIRST,
    SECOND,
    THIRD,
    close,
    command,
    days,
    go_to,
    in_usd,
    pay_out,
    pull,
    report,
)
from tests.support.console import signed_in
from tests.support.settlements import accept, act_on, capture, itemized, line, payout, upload


def history(world):
    return world.get("/sandbox/balance-history.csv").content


def compared(world, day=FIRST):
    made = report(world, day)
    (check,) = made["provider_balances"]
    return made["status"], check["opening"], check["difference"], check["is_out_of_date"]


AGREED = ("closed", 0, 0, False)


@pytest.mark.parametrize("pulled", [{}, days(FIRST)], ids=["within the pull", "after it"])
@pytest.mark.each_database
def test_a_wrong_file_is_no_part_of_the_opening_balance(world, pulled):
    world.pay(10000)
    go_to(world, f"{SECOND}T09:00Z")
    wrong = accept(world, itemized(world, payout("po_wrong", 5500000)))
    pull(world, **pulled)
    assert compared(world) == ("open", 0, 5500000, False)

    act_on(world, wrong, "withdraw")
    assert audit(world)[0] == []
    pull(world, **pulled)
    assert (compared(world), audit(world)[0]) == (AGREED, [])


def test_withdrawing_a_file_from_before_the_first_pull_corrects_the_opening_at_once(world):
    wrong = accept(world, itemized(world, payout("po_wrong", 5500000)))
    go_to(world, f"{SECOND}T09:00Z")
    world.pay(10000)
    go_to(world, f"{THIRD}T09:00Z")
    pull(world, **days(SECOND))
    act_on(world, wrong, "withdraw")
    assert compared(world, SECOND) == AGREED


def test_true_lines_that_only_a_file_lists_are_not_taken_for_an_opening_balance(world):
    world.pay(10000)
    go_to(world, f"{SECOND}T09:00Z")
    world.pay(3000)
    paid = pay_out(world)["data"][0]
    header = "id,Amount,Created (UTC),Currency,Arrival Date (UTC),Status\n"
    row = f"{paid['id']},{paid['amount'] / 100:.2f},{SECOND} 09:00,usd,{SECOND} 00:00,paid\n"
    accept(world, (header + row).encode())
    upload(world, history(world))
    pull(world, **days(FIRST))
    assert compared(world) == AGREED


@pytest.mark.parametrize("mend", ["pull", "withdraw"])
def test_an_upload_that_changes_the_balance_puts_each_comparison_out_of_date(world, mend):
    world.pay(10000)
    for today, yesterday in ((SECOND, FIRST), (THIRD, SECOND)):
        go_to(world, f"{today}T09:00Z")
        pull(world, **days(yesterday))

    wrong = upload(world, history(world).replace(b"3.00,97.00", b"40.00,60.00"))

    assert compared(world) == ("open", 0, 0, True)
    assert report(world, FIRST)["to_do"][0].startswith("Pull the provider's lines again")
    assert "the comparison is out of date" in world.get("/report.csv").text
    assert "and out of date" in signed_in(world).read("/report")
    if mend == "pull":
        pull(world, **days(FIRST))
    else:
        act_on(world, wrong, "withdraw")
    assert compared(world) == compared(world, SECOND) == AGREED


def test_a_true_file_and_a_later_days_wrong_one_leave_a_days_comparison_standing(world):
    world.pay(10000)
    go_to(world, f"{SECOND}T08:00Z")
    world.pay(3000)
    stray = itemized(world, line("fee", -70))
    go_to(world, f"{SECOND}T09:00Z")
    pull(world, **days(FIRST))
    upload(world, history(world))
    assert (compared(world), compared(world, SECOND)[-1]) == (AGREED, False)
    accept(world, stray)
    assert (compared(world), compared(world, SECOND)[-1]) == (AGREED, True)


def test_a_file_with_no_line_of_the_period_does_not_close_it(world):
    earlier = itemized(world, capture(world.pay()))
    go_to(world, f"{THIRD}T09:00Z")
    for content in (itemized(world), earlier):
        assert upload(world, content, **days(SECOND))["state"] == "finished"
        (sentence,) = report(world, SECOND)["to_do"]
        assert sentence.startswith("Reconcile the provider's lines")


@pytest.mark.parametrize("settled_in", ["USD", "EUR"])
@pytest.mark.each_database
def test_a_locked_day_keeps_its_figures_when_its_runs_are_withdrawn(world, settled_in):
    def figures(day):
        names = ("equation", "accounts", "paid_out", "reserved", "fee_differences")
        shown = in_usd(report(world, day))
        paid = [(each["provider_payout_id"], each["amount"]) for each in shown["payouts"]]
        return {name: shown[name] for name in names} | {"payouts": paid}

    sale = capture(world.pay(10000), 350 * (settled_in == "USD"), currency=settled_in)
    header, *rows = itemized(world, sale, payout("po_1", 9650)).splitlines()
    more = b",customer_facing_amount,customer_facing_currency", b",100.00,usd", b",,"
    content = b"\n".join(row + end for row, end in zip((header, *rows), more, strict=True))
    run = upload(world, content)
    go_to(world, f"{SECOND}T09:00Z")
    close(world, FIRST).raise_for_status()
    locked = figures(FIRST)
    assert (locked["fee_differences"]["count"], locked["payouts"]) == (1, [("po_1", 9650)])

    act_on(world, run, "withdraw")
    assert figures(FIRST) == locked
    assert (figures(SECOND)["paid_out"], figures(SECOND)["payouts"]) == (-9650, locked["payouts"])
    upload(world, content)
    assert (figures(FIRST), audit(world)[0]) == (locked, [])


def test_an_open_day_does_not_list_a_payout_that_was_withdrawn(world):
    world.pay()
    act_on(world, accept(world, itemized(world, payout("po_1", 900))), "withdraw")
    assert in_usd(report(world, FIRST))["payouts"] == []


@pytest.mark.sqlite
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles"])
def test_the_ends_of_the_calendar_are_periods_like_any_other(make_world, zone):
    world = make_world(time_zone=zone)
    content = itemized(world, capture(world.pay()))
    ends = ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59-12:00")
    ends += ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00+14:00")
    for bound in ("from", "to"):
        for time in ends:
            upload(world, content, **{bound: time})
            for path in ("/report", "/books/journal.csv", "/books/journal.beancount"):
                assert world.get(path, **{bound: time}).status_code == 200
        for name in ("report", "export"):
            for time in ends[::2]:
                assert command(world, name, f"--{bound}", time).exit_code == 0
    assert [close(world, day).status_code for day in ("9999-12-31", "0001-01-01")] == [409, 200]
    assert report(world, "0001-01-01")["status"] == "closed"
