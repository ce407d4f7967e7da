"""Which of a line's versions is current, as runs give them and are withdrawn."""

from dataclasses import replace

import pytest

from payonce_model.core.money import Money
from payonce_model.settlement.lines import StoredLine, Version, restated, without_run

FIGURES = {"kind": "capture", "type": "charge", "currency": "USD", "fee": 30, "net": 970}
LINE = StoredLine(merchant_id="m", id="line", runs=("a",), **FIGURES)


def told(run, **figures):
    return Version(**FIGURES | figures, runs=(run,))


def after(*tellings, line=LINE, is_live=False):
    for each in tellings:
        line = restated(line, each, is_live=is_live)
    return line


def versions(line):
    return [(each.fee, "".join(each.runs)) for each in (*line.other_versions, line)]


@pytest.mark.parametrize(
    ("tellings", "expected"),
    [
        ([told("a"), told("b")], [(30, "ab")]),
        ([told("b", fee=40)], [(30, "a"), (40, "b")]),
        ([told("b", fee=40), told("c")], [(30, "ac"), (40, "b")]),
        ([told("b", fee=40), told("c", fee=50), told("d")], [(30, "ad"), (40, "b"), (50, "c")]),
    ],
)
def test_a_file_replaces_a_line_only_with_figures_that_it_never_had(tellings, expected):
    line = after(*tellings)

    assert (versions(line), line.is_due) == (expected, len(expected) > 1)


def test_the_providers_api_is_never_out_of_date():
    line = after(told("c"), line=after(told("b", fee=40)), is_live=True)

    assert versions(line) == [(40, "b"), (30, "ac")]


@pytest.mark.parametrize("kind", ["fee", "reserve", "payout", "payout_return"])
def test_figures_that_nothing_of_ours_can_check_wait_behind_the_first(kind):
    line = after(told("b", kind=kind, fee=40), line=replace(LINE, kind=kind))

    assert (versions(line), line.is_due) == ([(40, "b"), (30, "a")], False)
    assert versions(without_run(line, "a")) == [(40, "b")]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("a", [(40, "b"), (50, "c")]),
        ("c", [(30, "a"), (40, "b")]),
        ("z", [(30, "a"), (40, "b"), (50, "c")]),
    ],
)
def test_without_a_run_the_latest_version_that_is_left_is_current(run, expected):
    assert versions(without_run(after(told("b", fee=40), told("c", fee=50)), run)) == expected


def test_a_line_goes_with_its_last_run():
    line = without_run(after(told("b")), "a")

    assert (line.runs, without_run(line, "b").runs) == (("b",), ())


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ({"amount": 900}, True),
        ({"type": "payment"}, True),
        ({"amount": 901}, False),
        *(({name: "other"}, False) for name in ("kind", "currency", "fee", "net")),
    ],
)
def test_only_money_tells_two_versions_apart(other, is_same):
    assert replace(LINE, amount=900).has_figures_of(told("b", **other)) is is_same


@pytest.mark.parametrize(
    ("figures", "paid"),
    [
        ({}, Money(1000, "USD")),
        ({"net": -31}, Money(-1, "USD")),
        ({"kind": "refund", "net": -31}, Money(1, "USD")),
        ({"kind": "refund", "net": -29}, Money(-1, "USD")),
        ({"amount": 900, "amount_currency": "EUR"}, Money(900, "EUR")),
    ],
)
def test_what_was_paid_is_negative_if_it_went_the_wrong_way(figures, paid):
    assert told("a", **figures).paid == paid


def test_other_versions_keep_their_order_and_their_other_runs():
    line = after(told("b", fee=40), told("c", fee=50), told("d"))

    assert versions(without_run(line, "a")) == [(30, "d"), (40, "b"), (50, "c")]
    assert versions(after(told("e"), line=line, is_live=True)) == [
        (40, "b"),
        (50, "c"),
        (30, "ade"),
    ]


@pytest.mark.parametrize("kind", ["capture", "refund"])
def test_a_line_that_comes_to_nothing_goes_no_way(kind):
    assert told("a", kind=kind, net=-30, amount=5).paid == Money(5, "USD")
