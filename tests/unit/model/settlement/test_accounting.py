"""What each line posts beside its payment or payout, and how that is put right later."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from payonce_model.core.calls import OperationKind, Unknown
from payonce_model.core.money import Money
from payonce_model.core.records import derived_id
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.payments.inputs import RequestRefund
from payonce_model.payments.records import Payment
from payonce_model.settlement import accounting, matching
from payonce_model.settlement.accounting import Booked, Owner, ProviderObject
from payonce_model.settlement.lines import StoredLine, Version
from payonce_model.settlement.matching import Verdict
from payonce_model.settlement.payouts import Payout
from tests.support.market import Market
from tests.support.story import PAID, Story, charge, dispute, refund

IN_DOLLARS = replace(PAID, fee=Money(55, "USD"))


def line(kind="capture", gross=1000, fee=0, verdict="matched", **fields):
    names = {"capture": "pi_1", "capture_failure": "pi_1"}.get(kind)
    fields = {"id": kind, "type": kind, "currency": "USD", "charge_id": names} | fields
    figures = {"kind": kind, "fee": fee, "net": gross - fee, "verdict": Verdict(verdict)}
    return StoredLine(
        merchant_id="m", runs=("a",), is_due=True, **{"occurred_at": 7} | figures | fields
    )


def of_payout(gross, kind="payout", **fields):
    return line(kind, gross, source_id="po_1", **fields)


class Books(Market):
    """Stored lines, beside the payment of a story if there is one."""

    def __init__(self, *lines, story=None):
        super().__init__()
        self.story, self.postings = story, []
        self.add(*lines)

    def add(self, *lines):
        self.stored |= {(StoredLine, each.id): each for each in lines}
        self.decide(accounting.account_for, [each.id for each in lines])

    def decide(self, decision, *arguments, booked=None, **options):
        under = defaultdict(list)
        for each in self.all(StoredLine):
            under[each.provider_id].append(each.id)
            cases = tuple(name for name, about in self.open_cases.items() if about == each.id)
            self.stored[StoredLine, each.id] = replace(each, open_cases=cases)
        records = matching.records_of(self.story.payment) if self.story else ()
        ids = matching.provider_ids(records)
        for each in filter(None, (*under, *ids)):
            self.stored[ProviderObject, each] = ProviderObject(each, tuple(under[each]))
        if self.story:
            self.stored |= {(Owner, each): Owner("pay_1", ids) for each in ids}
            posted = self.story.all("postings") if booked is None else booked
            self.stored[Booked, "pay_1"] = Booked(records, tuple(posted))
        self.do(decision, *arguments, **options)
        self.open_cases |= {case.id: case.subject for case in self.draft.cases}
        self.postings += [each for each in self.draft.postings if each.payment_id is None]
        for each in [each for each in self.all(StoredLine) if not each.runs]:
            del self.stored[StoredLine, each.id]

    def follow(self):
        """The story's last commit."""
        new, before = self.story.change.postings, self.story.changes[-2].result

        def decision(draft):
            draft.loaded[Payment, "pay_1"] = before
            draft.postings += new
            accounting.follow_payment(draft, self.story.payment)

        self.decide(decision, booked=self.story.all("postings")[: -len(new) or None])

    @property
    def held(self):
        """By the lines' and payouts' own postings. Dollars are not named."""
        balances = Counter()
        for each in self.postings:
            code = f" {each.currency}".replace(" USD", "")
            balances[each.source + code] -= each.amount
            balances[each.destination + code] += each.amount
        return {k: amount for k, amount in balances.items() if amount and "provider" not in k}

    @property
    def verdicts(self):
        return [each.verdict for each in self.all(StoredLine)]

    @property
    def guarded(self):
        return sorted(name for family, name in self.draft.records if family is ProviderObject)


@pytest.mark.parametrize(
    ("listed", "held"),
    [
        (line("fee", -200), {"fees": 200}),
        (line("reserve", -500, 3), {"reserve": 500, "fees": 3}),
        (line("adjustment", 70), {"adjustments": -70}),
        (line("transfer", -40), {"in_transit": 40}),
        (line("capture_failure", -1000), {"in_transit": 1000}),
        (line("unknown", 70, 5, "unknown_type"), {"suspense": -65}),
        (line("fee", -200, verdict="does_not_add_up"), {"suspense": 200}),
        (line(fee=30, verdict="external"), {"external": -970}),
        (line(fee=30, verdict="unknown_to_us"), {"external": -970}),
        (line(fee=30, verdict="unknown_to_us", is_ours=True), {"suspense": -970}),
        (line("adjustment", -200, type=accounting.RELEASE), {"external": 200}),
        (line("adjustment", -200, type=accounting.RELEASE, is_ours=True), {"suspense": 200}),
        (of_payout(-900, fee=9), {"bank": 900, "fees": 9}),
        (of_payout(900), {"bank": -900}),
    ],
)
def test_a_line_without_a_payment_posts_its_whole_net_once(listed, held):
    books = Books(listed)
    assert (books.held, {each.occurred_at for each in books.postings}) == (held, {7})

    books.decide(accounting.account_for, [listed.id, "gone"])
    assert (books.draft.postings, books.all(StoredLine)[0].is_due) == ([], False)


IN_YEN = {"currency": "JPY", "amount": 1000, "amount_currency": "USD"}
CONVERTED = {"conversion": 1000, "conversion JPY": -1500, "fees": -55, "fees JPY": 80}


@pytest.mark.parametrize(
    ("listed", "held"),
    [
        (line(fee=55), {}),
        (line(fee=60), {"fees": 5}),
        (line(fee=54, charge_id="ch_1"), {"fees": -1}),
        (line(gross=1500, fee=80, **IN_YEN), CONVERTED),
        (line(gross=1500, fee=80, currency="JPY"), CONVERTED),
        (line(gross=990, fee=60, verdict="amount_mismatch"), {"suspense": 15}),
        (line(fee=60, verdict="id_mismatch"), {"suspense": 5}),
        (line(fee=60, verdict="does_not_add_up"), {"suspense": 5}),
        (line("refund", -300, verdict="unknown_to_us", charge_id="pi_1"), {"suspense": 300}),
    ],
)
def test_a_payments_line_posts_only_what_the_payment_has_not(listed, held):
    books = Books(listed, story=Story(IN_DOLLARS))

    assert (books.held, books.verdicts, books.cases) == (held, [listed.verdict], [])
    assert books.guarded == sorted({"pi_1", listed.provider_id})


@pytest.mark.parametrize("step", [1, -1])
def test_of_two_lines_for_one_movement_the_one_that_was_posted_first_stays(step):
    first, second = [line(id=name, fee=60) for name in "ab"][::step]
    books = Books(first, story=Story(IN_DOLLARS))
    books.add(second)

    assert (books.verdicts, books.cases) == (["matched", "duplicate"], [second.id])
    assert books.held == {"fees": 5, "suspense": -940}
    assert books.draft.cases[0].summary.endswith("a capture of 10.00 USD (pi_1) more than once.")


def test_a_line_that_disagrees_gives_way_to_one_that_agrees():
    books = Books(line(id="a", gross=900, verdict="amount_mismatch"), story=Story(IN_DOLLARS))
    books.add(line(id="b", fee=55, verdict="status_mismatch"))

    assert (books.verdicts, books.held) == (["amount_mismatch", "matched"], {"suspense": -900})


def test_a_release_explains_a_capture_that_was_listed_as_its_whole_hold():
    books = Books(line(gross=1200, fee=55, verdict="amount_mismatch"), story=Story(IN_DOLLARS))
    books.add(line("adjustment", -200, type=accounting.RELEASE, charge_id="ch_1"))

    assert (books.verdicts, books.held) == (["matched", "matched"], {})


@pytest.mark.parametrize(
    ("status", "fee", "chargeback", "reversal"),
    [("lost", 20, 20, None), ("won", 5, 15, -10), ("overturned", 5, 15, -10)],
)
def test_a_disputes_fee_is_shared_between_its_chargeback_and_its_reversal(
    status, fee, chargeback, reversal
):
    story = Story(IN_DOLLARS)
    story.look_up(IN_DOLLARS, dispute("open", fee=Money(15, "USD")))
    story.look_up(IN_DOLLARS, dispute(status, fee=Money(fee, "USD")))
    books = Books(line("chargeback", -400, chargeback, source_id="dp_1"), story=story)
    verdict = "matched" if reversal else "status_mismatch"
    books.add(line("chargeback_reversal", 400, reversal or 0, verdict, source_id="dp_1"))

    assert [each.movement for each in books.postings] == ([] if reversal else ["unmatched_in"])
    assert books.held == ({} if reversal else {"suspense": -400})


def test_a_fee_that_its_payment_books_late_is_not_counted_twice():
    books = Books(line(fee=55), story=Story(charge("captured")))
    assert books.held == {"fees": 55}

    books.story.look_up(IN_DOLLARS)
    books.follow()

    assert (books.held, books.guarded) == ({}, ["pi_1"])


@pytest.mark.parametrize("before", ["external", "unknown_to_us"])
@pytest.mark.parametrize(
    ("gross", "verdict", "held"),
    [(-300, "matched", {}), (-310, "amount_mismatch", {"suspense": 10})],
)
def test_a_payment_that_learns_of_a_refund_takes_over_its_line(before, gross, verdict, held):
    listed = line("refund", gross, verdict=before, source_id="re_1")
    books = Books(listed, story=Story(IN_DOLLARS))
    books.open_cases["case_1"] = "refund"

    books.story.look_up(IN_DOLLARS, refund("succeeded", refund_id=None))
    books.follow()

    (stored,) = books.all(StoredLine)
    assert (stored.verdict, books.held, books.guarded) == (verdict, held, ["pi_1", "re_1"])
    assert (stored.charge_id, stored.part_id) == ("pi_1", books.story.payment.refunds[0].id)
    assert len(books.cases) == 2 * bool(held)


def test_a_pending_debit_is_in_transit_until_it_is_captured():
    books = Books(line(fee=55, verdict="pending"), story=Story(charge("pending")))
    assert books.held == {"in_transit": -945}

    books.story.look_up(IN_DOLLARS)
    books.follow()

    assert (books.verdicts, books.held, books.guarded) == (["matched"], {}, ["ch_1", "pi_1"])


def test_a_debit_that_fails_stays_pending_until_its_failure_is_listed():
    books = Books(line(fee=55, verdict="pending"), story=Story(charge("pending")))
    books.story.look_up(charge("declined"))
    books.decide(accounting.account_for, ["capture"])
    assert (books.verdicts, books.cases) == (["pending"], [])

    books.add(line("capture_failure", -1000))

    assert (books.verdicts, books.held) == (["matched"] * 2, {"fees": 55})


def test_money_that_a_call_has_just_moved_reads_no_lines_unless_its_answer_is_late():
    books = Books(story=Story(IN_DOLLARS))
    books.follow()
    books.story.take(RequestRefund("ref_1", 300))
    books.follow()
    books.story.answer(refund("succeeded"))
    books.follow()
    assert (books.rounds, books.guarded) == (4, [])

    books.now = books.story.changes[-2].result.operations[0].due_at
    books.follow()
    assert books.guarded == ["pi_1", "re_1"]


@pytest.mark.parametrize(
    ("second", "verdict", "held"),
    [
        (of_payout(900, "payout_return"), "matched", {}),
        (of_payout(800, "payout_return"), "amount_mismatch", {"bank": 900, "suspense": -800}),
        (of_payout(-900, id="again"), "duplicate", {"bank": 900, "suspense": 900}),
    ],
)
def test_a_line_that_contradicts_its_payout_has_a_case_in_the_same_commit(second, verdict, held):
    books = Books(of_payout(-900))
    books.add(second)

    assert (books.verdicts, books.held) == (["matched", verdict], held)
    assert books.cases == ([] if verdict == "matched" else [second.id])


@pytest.mark.parametrize(
    ("going", "states", "held"),
    [
        (["payout"], ["returned"], {}),
        (["payout_return"], ["withdrawn", "paid"], {"bank": 900}),
        (["payout", "payout_return"], ["withdrawn"], {}),
    ],
)
def test_a_payout_is_what_its_standing_lines_say(going, states, held):
    books = Books(of_payout(-900), of_payout(900, "payout_return"))

    books.decide(accounting.withdraw, going, "a")

    assert ([each.state for each in books.all(Payout)], books.held) == (states, held)


def test_a_payouts_other_lines_post_their_own_money_at_their_own_time():
    returned = of_payout(900, "payout_return", occurred_at=8)
    books = Books(returned, of_payout(-5, "fee"), of_payout(-900, verdict="does_not_add_up"))

    moved = sorted((each.movement, each.amount, each.occurred_at) for each in books.postings)
    assert moved == [("fee", 5, 7), ("payout", 900, 7), ("payout_returned", 900, 8)]
    assert books.verdicts == ["matched", "matched", "does_not_add_up"]


def test_a_refused_line_has_one_case_however_often_it_is_decided():
    books = Books(of_payout(-900), of_payout(800, "payout_return"))
    (case,) = books.draft.cases
    assert case.summary.endswith("8.00 USD (po_1), which differs from what it listed before.")

    books.decide(accounting.account_for, ["payout_return"])
    assert books.draft.cases == []


def test_a_payout_without_an_id_goes_by_its_lines_and_keeps_its_batch():
    (payout,) = Books(line("payout", -900, id="row_1", batch="po_2")).all(Payout)

    assert (payout.provider_payout_id, payout.batch) == ("row_1", "po_2")


def test_a_payout_is_on_record_and_posted_at_the_account_that_lists_it():
    books = Books(of_payout(-900, provider_account="backup"))

    assert [each.provider_account for each in (*books.all(Payout), *books.postings)] == [
        "backup"
    ] * 2


def test_a_batch_of_any_size_is_loaded_in_as_many_rounds():
    def rounds(count):
        payouts = [line("payout", -9, id=f"out_{n}", source_id=f"po_{n}") for n in range(count)]
        ours = [line(id=f"in_{n}", charge_id=("pi_1", "ch_1")[n % 2]) for n in range(count)]
        books = Books(*payouts, *ours, line("fee", -1, source_id="x"), story=Story(IN_DOLLARS))
        return books.rounds, {name for family, name in books.draft.loaded if family is Payout}

    (few, _), (many, payouts_read) = rounds(2), rounds(4)
    assert (few, many, len(payouts_read)) == (6, 6, 4)


@pytest.mark.parametrize(("batch", "own"), [("po_2", "po_1"), ("Shop/1", "Shop/1"), (None, None)])
def test_a_payout_that_another_carries_does_not_take_its_lines(batch, own):
    assert Books(of_payout(-900, batch=batch)).all(Payout)[0].batch == own


def test_a_withdrawal_reverses_a_line_and_closes_its_case_only_with_its_last_run():
    books = Books(replace(line("unknown", 70, verdict="unknown_type"), runs=("a", "b")))
    books.open_cases["case_1"] = "unknown"

    books.decide(accounting.withdraw, ["unknown"], "a")
    assert (books.held, books.cases) == ({"suspense": -70}, ["unknown"])
    books.decide(accounting.withdraw, ["unknown"], "b")
    assert (books.held, books.cases, books.verdicts) == ({}, [], [])


def test_withdrawing_a_correction_brings_back_the_disagreement_and_a_case():
    books = Books(line(gross=900, fee=55, verdict="amount_mismatch"), story=Story(IN_DOLLARS))
    right = Version(kind="capture", type="charge", currency="USD", fee=55, net=945, runs=("b",))
    books.decide(accounting.restate, {"capture": right}, is_live=False)
    assert (books.held, books.verdicts) == ({}, ["matched"])

    books.decide(accounting.withdraw, ["capture"], "b")

    assert (books.held, books.cases) == ({"suspense": 100}, ["capture"])
    money = Money(1000, "USD"), Money(900, "USD")
    assert [*books.open_cases] == [matching.case_id("m", "amount_mismatch", "capture", *money)]
    assert matching.case_id("m", "amount_mismatch", "capture", *money[::-1]) not in books.open_cases


@pytest.mark.parametrize(
    ("kind", "verdict", "going", "cases"),
    [
        ("fee", "matched", "a", []),
        ("fee", "matched", "b", ["fee"]),
        ("fee", "matched", "bc", []),
        ("unknown", "unknown_type", "bc", ["unknown"]),
    ],
)
def test_the_case_of_other_figures_goes_with_the_last_run_that_disagrees(
    kind, verdict, going, cases
):
    books = Books(line(kind, -5, verdict=verdict))
    for run in "bc":
        told = Version(kind=kind, type=kind, currency="USD", fee=0, net=-6, runs=(run,))
        books.decide(accounting.restate, {kind: told}, is_live=False)
    books.open_cases["case_1"] = kind

    for run in going:
        books.decide(accounting.withdraw, [kind], run)

    assert (books.cases, "case_1" in books.open_cases) == (cases, going == "b")
    assert all(case.summary.endswith("nothing of ours explains it.") for case in books.draft.cases)


def test_withdrawing_the_first_figures_closes_their_case_though_others_still_differ():
    books = Books(line("fee", -5))
    for run, net in (("b", -6), ("c", -7)):
        told = Version(kind="fee", type="fee", currency="USD", fee=0, net=net, runs=(run,))
        books.decide(accounting.restate, {"fee": told}, is_live=False)
    books.open_cases["case_1"] = "fee"

    books.decide(accounting.withdraw, ["fee"], "a")

    assert (books.held, books.cases) == ({"fees": 7}, [])


def test_one_tagged_line_shows_that_its_whole_charge_is_ours():
    untagged = line("chargeback", -400, verdict="unknown_to_us", charge_id="pi_1")

    assert Books(line(verdict="unknown_to_us", is_ours=True), untagged).held == {"suspense": -600}


def test_a_matched_line_stays_though_an_older_one_for_its_movement_would_agree():
    older = replace(line(id="a", fee=55, verdict="duplicate"), is_due=False)

    assert Books(older, line(id="b", fee=55), story=Story(IN_DOLLARS)).verdicts == [
        "duplicate",
        "matched",
    ]


def test_a_duplicate_never_stands_for_what_the_payment_posted():
    books = Books(line(gross=900, verdict="duplicate"), story=Story(IN_DOLLARS))

    assert books.held == {"suspense": -900}


@pytest.mark.parametrize(
    ("listed", "kept"),
    [
        (line(gross=1500, currency="JPY"), (1000, "USD")),
        (line(gross=1500, currency="JPY", verdict="currency_mismatch"), (None, None)),
        (line(gross=1500, currency="JPY", amount=7, amount_currency="EUR"), (7, "EUR")),
        (line(), (None, None)),
    ],
)
def test_only_a_conversion_that_was_matched_takes_its_payments_amount(listed, kept):
    (stored,) = Books(listed, story=Story(IN_DOLLARS)).all(StoredLine)

    assert (stored.amount, stored.amount_currency) == kept


@pytest.mark.parametrize("other", [line("fee", -5, charge_id="pi_1"), line(amount_currency="EUR")])
def test_a_release_changes_only_a_capture_in_its_own_currency(other):
    release = line("adjustment", -200, type=accounting.RELEASE, charge_id="pi_1")

    assert Books(other, release, story=Story(IN_DOLLARS)).all(StoredLine)[0].amount is None


@pytest.mark.parametrize(
    "change",
    [
        lambda call: replace(call, unknown=True),
        lambda call: replace(call, phase=Phase.WAITING),
        lambda call: replace(call, due_at=None),
        lambda call: replace(call, request=replace(call.request, kind=OperationKind.CONFIRM)),
    ],
)
def test_money_that_may_have_moved_before_this_call_reads_its_lines(change):
    books = Books(story=Story(charge("captured")))
    before = books.story.changes[0]
    payment = replace(before.result, operations=tuple(map(change, before.result.operations)))
    books.story.changes[0] = replace(before, result=payment)

    books.follow()

    assert books.guarded == ["pi_1"]


def test_a_refunds_answer_that_also_tells_of_a_dispute_reads_the_lines():
    books = Books(story=Story(IN_DOLLARS))
    books.story.take(RequestRefund("ref_1", 300))
    books.story.answer(refund("succeeded"), dispute("open"))

    books.follow()

    assert books.guarded == ["dp_1", "pi_1", "re_1"]


def test_a_commit_that_moves_nothing_of_this_payment_at_the_provider_reads_no_lines():
    books = Books(story=Story(IN_DOLLARS))
    books.story.look_up(IN_DOLLARS, dispute("open"))
    (opened,) = books.story.change.postings
    books.story.look_up(IN_DOLLARS, dispute("lost"))
    postings = (*books.story.change.postings, replace(opened, payment_id="pay_2"))
    books.story.changes[-1] = replace(books.story.change, postings=postings)

    books.follow()

    assert books.guarded == []


def test_a_payment_that_is_rebuilt_takes_over_its_line_in_its_first_commit():
    books = Books(line(fee=55, verdict="external"))
    story = Story(IN_DOLLARS)

    def decision(draft):
        draft.postings += story.all("postings")
        accounting.follow_payment(draft, story.payment)

    books.stored[ProviderObject, "ch_1"] = ProviderObject("ch_1")
    books.decide(decision)

    assert (books.verdicts, books.held) == (["matched"], {})


def test_a_payment_is_asked_for_only_once_its_charge_is_known_to_be_pending_or_has_ended():
    unanswered, pending = Story(), Story(charge("pending"))
    unanswered.meet(Unknown("no answer"))
    stories = unanswered, pending, Story(charge("declined")), Story(charge("requires_action"))

    records = [matching.records_of(story.payment)[0] for story in stories]

    assert [each.asked for each in records] == [None, 1000, 1000, None]
    assert [each.state for each in records[1:3]] == ["processing", "failed"]


def test_a_payment_is_read_only_after_every_guard_of_its_lines():
    story = Story(IN_DOLLARS)
    story.look_up(IN_DOLLARS, refund("succeeded", refund_id=None))

    books = Books(line(charge_id="ch_1"), story=story)

    families = [family for family, _ in books.draft.loaded]
    assert families == [StoredLine, ProviderObject, Owner, ProviderObject, ProviderObject, Booked]
    assert books.rounds == 6


def test_a_cases_id_is_the_one_that_format_1_gave_it():
    expected = derived_id("case", "m", "duplicate", "line", [None, (5, "USD")])

    assert matching.case_id("m", Verdict.DUPLICATE, "line", None, Money(5, "USD")) == expected
