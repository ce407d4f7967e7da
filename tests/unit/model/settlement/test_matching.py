"""Which record a settlement line is matched to, and the verdict on it."""

from dataclasses import replace

import pytest

from payonce_model.settlement.matching import Line, OurRecord, match

PAYMENT = OurRecord("payment", "pay_1", "USD", 1000, "pay_1", "pi_1", "ch_1", state="captured")
REFUND = replace(PAYMENT, kind="refund", id="ref_1", source_id="src_1", state="succeeded")
DISPUTE = replace(REFUND, kind="dispute", id="dis_1", state="lost")
ROW = OurRecord("book_row", "row_1", "USD", 1000, "order-1", "pi_1")
TWIN = replace(ROW, id="row_2", charge_id="pi_2")
LINE = Line("", "capture", "USD", 1000, "pi_1", None, None, None, None, True, True, False)
MATCHED, DUPLICATE, UNKNOWN = "matched", "duplicate", "unknown_to_us"
ID, STATUS, AMOUNT = "id_mismatch", "status_mismatch", "amount_mismatch"


def line(kind="capture", amount=1000, **fields):
    source_id = None if kind.endswith("capture") else "src_1"
    return replace(LINE, **{"kind": kind, "amount": amount, "source_id": source_id, **fields})


def naming(charge=None, settlement=None, kind="capture", **fields):
    return line(kind, charge_id=charge, settlement_charge_id=settlement, **fields)


def part(amount, **fields):
    return line(amount=amount, source_id="part", **fields)


def verdicts(lines, *records, cut_at=None, earlier=()):
    numbered = [replace(each, id=f"line_{place}") for place, each in enumerate(lines)]
    return [verdict for _, verdict in match(numbered, records, cut_at, dict(earlier))]


@pytest.mark.parametrize(
    ("listed", "ours"),
    [
        (naming("pi_1"), PAYMENT),
        (naming("pi_1", "ch_9"), PAYMENT),
        (naming("ch_1"), PAYMENT),
        (naming(None, "ch_1"), PAYMENT),
        (naming("pi_9", "ch_1"), PAYMENT),
        (naming("pi_9", "pi_1"), PAYMENT),
        (naming(payment_id="pay_1"), PAYMENT),
        (line("refund"), REFUND),
        (line("chargeback"), DISPUTE),
    ],
)
def test_any_one_of_its_ids_matches_a_line_to_a_record_of_its_own_kind(listed, ours):
    assert match([listed], [DISPUTE, ROW, REFUND, PAYMENT], None, {}) == [(ours, MATCHED)]


@pytest.mark.parametrize(
    "listed",
    [
        naming("pi_1"),
        naming(None, "pi_1"),
        naming(reference="order-1", payment_id="other"),
        naming(payment_id="order-1"),
    ],
)
def test_a_row_of_the_books_is_matched_by_its_charge_or_its_reference(listed):
    assert match([listed], [ROW], None, {}) == [(ROW, MATCHED)]


@pytest.mark.parametrize(
    ("listed", "records", "verdict"),
    [
        (naming(reference="order-1"), [ROW, TWIN], "ambiguous_reference"),
        (naming(payment_id="order-1"), [ROW, TWIN], "ambiguous_reference"),
        (naming(reference="order-2"), [ROW, TWIN], UNKNOWN),
        (naming(), [replace(ROW, payment_id=None, charge_id=None)] * 2, UNKNOWN),
        (naming(payment_id="pay_1"), [REFUND, DISPUTE], UNKNOWN),
        (line("fee"), [ROW], MATCHED),
        (line("fee", adds_up=False), [], "does_not_add_up"),
        (line("unknown"), [ROW], "unknown_type"),
        (line("unreadable"), [], "unreadable"),
        (naming(kind="refund"), [ROW], "cannot_be_tied"),
        (naming("pi_9", kind="refund"), [ROW], UNKNOWN),
        (naming(kind="refund", reference="order-9"), [ROW], UNKNOWN),
        (naming(kind="refund", payment_id="order-9"), [ROW], UNKNOWN),
        (naming("pi_9", is_ours=False), [PAYMENT], "external"),
        (line("refund", is_ours=False), [PAYMENT], UNKNOWN),
    ],
)
def test_a_line_that_names_no_single_record_is_matched_to_none(listed, records, verdict):
    assert match([listed], records, None, {}) == [(None, verdict)]


@pytest.mark.parametrize(
    ("listed", "ours", "verdict"),
    [
        (line(payment_id="pay_2"), PAYMENT, ID),
        (naming("pi_2", payment_id="pay_1"), PAYMENT, ID),
        (naming("pi_2", payment_id="pay_1"), replace(PAYMENT, settlement_id=None), ID),
        (naming(None, "ch_2", payment_id="pay_1"), replace(PAYMENT, charge_id=None), STATUS),
        (naming(payment_id="pay_1"), replace(PAYMENT, amount=0), STATUS),
        (line(is_repeat=True), PAYMENT, DUPLICATE),
        (line(currency="EUR"), PAYMENT, "currency_mismatch"),
        (line(amount=999), PAYMENT, AMOUNT),
        (line(amount=999, adds_up=False), PAYMENT, AMOUNT),
        (line(adds_up=False), PAYMENT, "does_not_add_up"),
        (naming("pi_2", reference="order-1"), ROW, ID),
        (naming("pi_2", reference="order-1"), replace(ROW, charge_id=None), MATCHED),
        (line(currency="EUR"), ROW, "currency_mismatch"),
        (line(amount=999), ROW, AMOUNT),
        (line("refund", 0), ROW, MATCHED),
        (line("refund", -1), ROW, AMOUNT),
        (line("refund_return", 1001), ROW, AMOUNT),
    ],
)
def test_a_line_is_compared_with_its_record(listed, ours, verdict):
    assert verdicts([listed], ours) == [verdict]


@pytest.mark.parametrize(
    ("kind", "ours", "agreeing", "others"),
    [
        ("refunded_capture", PAYMENT, "refunded", "captured"),
        ("refund", REFUND, "succeeded returned", "failed"),
        ("refund_return", REFUND, "returned failed", "pending succeeded"),
        ("chargeback", DISPUTE, "open lost won", "inquiry"),
        ("chargeback_reversal", DISPUTE, "won overturned", "open lost"),
    ],
)
def test_a_line_agrees_only_with_a_state_in_which_its_money_moved(kind, ours, agreeing, others):
    for states, verdict in ((agreeing, MATCHED), (others, STATUS)):
        for state in states.split():
            assert verdicts([line(kind)], replace(ours, state=state)) == [verdict]


@pytest.mark.parametrize(
    ("state", "expected"), [("failed", [MATCHED] * 2), ("pending", ["pending", STATUS])]
)
def test_a_failed_refund_is_listed_as_money_out_and_money_back(state, expected):
    lines = [line("refund"), line("refund_return")]

    assert verdicts(lines, replace(REFUND, state=state)) == expected


@pytest.mark.parametrize(
    ("state", "lines", "expected"),
    [
        ("processing", [line()], ["pending"]),
        ("processing", [line(adds_up=False)], ["does_not_add_up"]),
        ("processing", [line(amount=999), line(is_itemized=False)], [STATUS] * 2),
        ("failed", [line()], [STATUS]),
        ("failed", [line(), line("capture_failure")], [MATCHED] * 2),
    ],
)
def test_a_bank_debit_is_listed_while_it_is_pending_and_again_if_it_fails(state, lines, expected):
    assert verdicts(lines, replace(PAYMENT, state=state, amount=0, asked=1000)) == expected


def test_a_tag_says_nothing_of_another_line_that_names_no_charge():
    lines = [naming(kind="refund", is_ours=False), naming(kind="chargeback")]

    assert verdicts(lines) == ["external", UNKNOWN]


def test_a_failure_that_an_earlier_run_matched_explains_its_debit():
    failed = replace(PAYMENT, state="failed", amount=0, asked=1000)

    assert verdicts([line()], failed, earlier={("capture_failure", failed): "old"}) == [MATCHED]
    assert verdicts([line("capture_failure")], PAYMENT) == [STATUS]


@pytest.mark.parametrize(
    ("is_shared", "expected"),
    [(False, ["external", "external", UNKNOWN, UNKNOWN]), (True, ["external"] * 3 + [UNKNOWN])],
)
def test_tags_or_the_setting_say_that_a_line_is_somebody_elses(is_shared, expected):
    tagged, its_dispute = naming("pi_8", is_ours=False), naming("pi_8", kind="chargeback")
    lines = [tagged, its_dispute, naming("pi_9"), naming("pi_7", is_ours=True)]

    assert [each for _, each in match(lines, [], None, {}, is_shared=is_shared)] == expected


@pytest.mark.parametrize(
    ("is_itemized", "refunded_at", "cut_at", "verdict"),
    [
        (False, 4, 5, STATUS),
        (False, 5, 5, MATCHED),
        (False, None, 5, MATCHED),
        (False, 4, None, MATCHED),
        (True, 4, 5, MATCHED),
    ],
)
def test_a_plain_row_must_show_a_refund_that_came_before_its_file_was_cut(
    is_itemized, refunded_at, cut_at, verdict
):
    ours = replace(PAYMENT, refunded_at=refunded_at)

    assert verdicts([line(is_itemized=is_itemized)], ours, cut_at=cut_at) == [verdict]


@pytest.mark.parametrize(
    ("first", "kind", "verdict"),
    [
        (line(payment_id="pay_1"), "capture", DUPLICATE),
        (line(payment_id="pay_2"), "capture", ID),
        (naming(payment_id="pay_1"), "capture", ID),
        (line("refund", payment_id="pay_1"), "capture", ID),
        (line(payment_id="pay_1"), "refund", ID),
    ],
)
def test_a_second_charge_for_one_payment_is_a_duplicate(first, kind, verdict):
    second = naming("pi_2", kind=kind, payment_id="pay_1")
    third = [naming("pi_3", payment_id="pay_1")] * (kind == "refund")

    assert verdicts([first, second, *third], PAYMENT, REFUND)[1] == verdict


@pytest.mark.parametrize(
    ("lines", "ours", "second"),
    [
        ([line(), line()], PAYMENT, DUPLICATE),
        ([line(), line("refunded_capture")], replace(PAYMENT, state="refunded"), DUPLICATE),
        ([line(), line(amount=1)], PAYMENT, AMOUNT),
        ([line(is_itemized=False)] * 2, PAYMENT, MATCHED),
        ([line(is_itemized=False)] * 2, ROW, DUPLICATE),
        ([line("refund")] * 2, REFUND, DUPLICATE),
        ([line("refund"), line("refund_return")], replace(REFUND, state="returned"), MATCHED),
    ],
)
def test_a_provider_lists_each_movement_once(lines, ours, second):
    assert verdicts(lines, ours) == [MATCHED, second]


@pytest.mark.parametrize(("line_id", "verdict"), [("line_0", MATCHED), ("other", DUPLICATE)])
def test_a_movement_that_an_earlier_run_matched_may_come_again_only_as_that_line(line_id, verdict):
    assert verdicts([line()], PAYMENT, earlier={("capture", PAYMENT): line_id}) == [verdict]


@pytest.mark.parametrize(
    ("lines", "ours", "expected"),
    [
        ([part(1), part(999)], ROW, [MATCHED, MATCHED]),
        ([part(1), part(999), line()], ROW, [MATCHED, MATCHED, DUPLICATE]),
        ([part(1), part(999), line("refund", 5)], ROW, [MATCHED] * 3),
        ([part(1), part(999), part(1, is_repeat=True)], ROW, [MATCHED, MATCHED, DUPLICATE]),
        ([part(1), part(998)], ROW, [AMOUNT, AMOUNT]),
        ([part(0), part(1000)], ROW, [AMOUNT, MATCHED]),
        ([part(1), line(amount=999)], ROW, [AMOUNT, AMOUNT]),
        ([part(1), part(999, currency="EUR")], ROW, [AMOUNT, "currency_mismatch"]),
        ([part(1), part(999)], PAYMENT, [AMOUNT, AMOUNT]),
        (
            [part(1, charge_id=None, reference="order-1"), part(999, charge_id=None)],
            ROW,
            [AMOUNT, UNKNOWN],
        ),
    ],
)
def test_partial_captures_match_a_row_of_the_books_if_they_add_up_to_it(lines, ours, expected):
    assert verdicts(lines, ours) == expected


@pytest.mark.parametrize(
    ("lines", "exceeding"),
    [
        ([line("refund", 600), line("refund", 400), line("refund", 1)], [2]),
        ([line("chargeback", 600), line("chargeback", 401)], [1]),
        ([line("refund"), line("chargeback")], []),
        ([line("refund"), line("refund", charge_id="pi_2")], []),
        ([line("refund"), line("refund"), line("refund_return")], []),
        ([line("refund"), line("refund"), line("refund_return", 999)], [1]),
    ],
)
def test_refunds_and_chargebacks_each_fit_within_their_row_of_the_books(lines, exceeding):
    expected = [AMOUNT if place in exceeding else MATCHED for place in range(len(lines))]

    assert verdicts(lines, ROW, TWIN) == expected
