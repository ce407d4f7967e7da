"""Puts what the search sees to the spec's invariants, and remembers what was reached.

Many records differ only in their timers and calls, which few invariants read. So each record is
described once, and each question about a description is asked once.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    DisputeSeen,
    Done,
    LookUp,
    Notice,
    NotProcessed,
    Send,
    Unknown,
    Unrecognized,
)
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.draft import Change
from payonce_model.core.money import MAX_AMOUNT
from payonce_model.core.policy import Policy
from payonce_model.core.records import AuditType
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Duration
from payonce_model.payments.inputs import (
    Answered,
    Command,
    Confirm,
    Notified,
    RefundedElsewhere,
    Reissue,
    RequestRefund,
)
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_books, describe_ledger, describe_returned_refunds
from payonce_spec.explore import accounts
from payonce_spec.explore.abstraction import NOW, Numbered, Numbering, memoized
from payonce_spec.explore.events import UNLISTED_CHARGE, Pay, Webhook
from payonce_spec.explore.remote import Remote, account_of
from payonce_spec.explore.scenarios import Scenario
from payonce_spec.invariants import broken_by, predictions
from payonce_spec.invariants.attempts import PassingFailure
from payonce_spec.invariants.books import (
    Announcement,
    Entry,
    Feed,
    Ledger,
    Posting,
    balances_implied,
    causes,
)
from payonce_spec.invariants.clients import Delivery, Ruling, Told
from payonce_spec.invariants.decisions import (
    Accepted,
    Capturing,
    Commit,
    Deadline,
    FeeChange,
    FeeSet,
    Heard,
    Held,
    Idle,
    Opening,
    Relayed,
    Repayment,
    Setback,
    Synced,
    UnknownStatus,
    UpToDate,
)
from payonce_spec.invariants.money import Attempt, Payback, SameReference, Sending, Standing
from payonce_spec.invariants.obligations import Schedule
from payonce_spec.invariants.progress import Alarms, Fees, Move, Reckoning, Rest, Step, Trail
from payonce_spec.invariants.records import Ours, Theirs
from payonce_spec.invariants.repayments import DebtStep, Owing
from payonce_spec.invariants.responses import Answer, Event
from payonce_spec.invariants.risk import EarlierPayment, Rules, Screening
from payonce_spec.invariants.stages import BEGINNINGS, MOVES, leads_to

# Balances are carried as postings from here. They sum to zero, so it never holds anything.
_BROUGHT_FORWARD = "brought_forward"
_MOVING = (AuditType.CREATED, AuditType.TRANSITION)


@dataclass(frozen=True, slots=True)
class Breach:
    name: str
    statement: str


class Description(NamedTuple):
    """All that the invariants read of a record."""

    held: Held
    ledger: Ledger
    fees: FeeSet
    open_case_ids: tuple[str, ...]
    has_had_case: bool
    debts: tuple[object, ...]
    # The refunds that pay off a debt first.
    repaying_ids: frozenset[str]
    attempts: int
    can_look_up: bool


class Written(NamedTuple):
    """All that the invariants read of a commit, besides its record."""

    versions: tuple[tuple[str, int], ...]
    entries: tuple[Entry, ...]
    moves: tuple[Move, ...]
    events: tuple[tuple[str, Announcement], ...]  # each with its type
    cases_opened: tuple[tuple[str, str], ...]  # each id, with its kind
    cases_closed: tuple[str, ...]


class Oracle:
    def __init__(self, scenario: Scenario, policy: Policy, number: Numbering) -> None:
        self.premises: set[str] = set()
        self.edges: set[tuple[str, str, str]] = set()
        self._scenario = scenario
        self._policy = policy
        self._number = number
        # With one account that has a fence, the other invariants say all that those would.
        self._judges_accounts = bool(policy.accounts) or not policy.traits.has_fence

    def _first_breach(self, subjects: Iterable[object]) -> Breach | None:
        for subject in subjects:
            for invariant in broken_by(subject, self.premises):
                if invariant.name not in self._scenario.excused:
                    return Breach(invariant.name, invariant.statement)
        return None

    @memoized
    def describe(self, record: Numbered[Payment]) -> Numbered[Description]:
        payment = record.value
        can_look_up = self._policy.at(payment.account.name).traits.can_look_up
        ledger = describe_ledger(payment, ())
        cases = [case for case in payment.cases if not case.resolved]
        case_ids = tuple(case.case_id for case in cases)
        repaying = [each for each in payment.refunds if each.origin != "api" or each.pays_debt]
        held = Held(
            ledger.ours,
            tuple((case.kind.value, case.subject) for case in cases),
            has_next_step=due_at(payment) is not None,
            # Where there can be none, the invariants about look-ups ask for nothing.
            has_look_up=payment.look_up_at is not None or not can_look_up,
            has_unknown_call=any(operation.unknown for operation in payment.operations),
            has_next_action=payment.next_action is not None,
            with_reason=frozenset(refund.id for refund in payment.refunds if refund.failure_reason)
            | ({payment.id} if payment.failure_reason else set()),
            is_off_session=payment.params.off_session,
            is_captured_at_once=payment.params.capture == "automatic",
            repaying=sum(refund.amount for refund in repaying if refund.state == "pending"),
            repaid_elsewhere=sum(refund.paid_elsewhere for refund in payment.refunds),
            chargebacks_pay_debts=self._scenario.chargebacks_pay_debts,
        )
        fees = [(payment.provider_charge_id, payment.fee)]
        fees += [(dispute.provider_dispute_id, dispute.fee) for dispute in payment.disputes]
        booked = frozenset((str(about), fee.amount) for about, fee in fees if fee)
        debts = tuple(describe_returned_refunds(payment, case_ids)) if payment.refunds else ()
        ids = frozenset(refund.id for refund in repaying)
        account = len(payment.attempts), can_look_up
        return self._number(
            Description(held, ledger, booked, case_ids, bool(payment.cases), debts, ids, *account)
        )

    # The answer to a request.

    def judge_opening(
        self,
        asked: Pay,
        others: Iterable[Numbered[Payment]],
        ages: Mapping[str, Duration],
        answer: Change[Payment] | Refusal,
    ) -> Breach | None:
        params, risk = asked.params, self._policy.risk
        known = [self.describe(each).value.held.ours for each in others]
        rivals = (ours for ours in known if params.reference and ours.reference == params.reference)
        subjects: list[object] = [Opening(tuple(rivals), _code(answer))]
        if risk.max_attempts and not isinstance(answer, Refusal):
            limit = risk.amount_limits.get(params.currency, MAX_AMOUNT)
            earlier = tuple(
                EarlierPayment(ages[payment.id], payment.failure_reason, payment.failure_reason)
                for payment in (each.value for each in others)
                if payment.id in ages
            )
            rules = Rules(limit, risk.max_attempts, risk.window)
            subjects.append(Screening(rules, params.amount, answer.result.failure_reason, earlier))
        return self._first_breach(subjects)

    def judge_command(
        self,
        command: Command,
        record: Numbered[Payment],
        result: Numbered[Payment],
        answer: Change[Payment] | Refusal,
    ) -> Breach | None:
        payment, code = record.value, _code(answer)
        before, after = self.describe(record).value.held, self.describe(result).value.held
        name, amount = _name(command), getattr(command, "amount", None)
        subjects: list[object] = []
        if not isinstance(answer, Refusal):
            calls: list[tuple[str, int | None]] = [
                (op.kind.value, op.request.amount) for op in result.value.operations
            ]
            # A failover that was due comes first, and leaves nothing to look up.
            has_moved = len(result.value.attempts) > len(payment.attempts)
            is_excused = has_moved or not self.describe(result).value.can_look_up
            calls += [("look_up", None)] if isinstance(answer.call, LookUp) or is_excused else []
            is_direct = bool(payment.params.owner_id) and not getattr(command, "is_by_owner", True)
            subjects.append(Accepted(name, amount, before, after, tuple(calls), is_direct))
        paid = before.unpromised - after.unpromised
        is_in_doubt = ("failed_for_now", payment.provider_charge_id) in before.open_cases
        match command:
            case RequestRefund() | Reissue() if is_in_doubt:
                subjects.append(PassingFailure(False, has_open_case=True, is_freed=code is None))
            case Reissue(_, refund_id):
                subjects.append(
                    Repayment(before, True, _unreplaced(payment, refund_id), code, paid)
                )
            case Resolution(case_id, paid_elsewhere=True):
                subjects.append(Repayment(before, False, _unsent(payment, case_id), code, paid))
            case Confirm():
                prediction = predictions.Prediction(
                    is_expected_back=payment.awaits_return or payment.state == "requires_action",
                    was_confirmed=any(op.kind == "confirm" for op in payment.operations),
                )
                allowed = prediction.answers(predictions.Command(name), before.ours)
                subjects.append(Answer(name, code, allowed))
            case RefundedElsewhere():
                pass  # Its owner asks, and no client is told.
            case _:
                subjects.append(
                    Ruling(name, amount, Told(409 if code else 200, code), (before.ours,))
                )
        return self._first_breach(subjects)

    # A commit.

    def judge_change(
        self,
        input: object,
        record: Numbered[Payment] | None,
        result: Numbered[Payment],
        change: Change[Payment],
    ) -> Breach | None:
        payment, before = change.result, self.describe(record) if record else None
        after = self.describe(result)
        parts = payment.refunds + payment.disputes
        written = Written(
            ((payment.id, payment.version), *((part.id, part.version) for part in parts)),
            tuple(
                Entry(
                    p.movement, p.cause_id, Posting(p.source, p.destination, p.amount, p.currency)
                )
                for p in change.postings
            ),
            tuple(
                Move(entry.object_id, entry.from_state, str(entry.to_state))
                for entry in change.audit
                if entry.type in _MOVING
            ),
            tuple(
                (e.type, Announcement(e.object.id, e.object.version, e.object.state))
                for e in change.events
            ),
            tuple((case.id, case.kind) for case in change.cases),
            tuple(resolution.case_id for resolution in change.resolutions),
        )
        breach = self._judge_commit(before, after, written) or self._judge_record(after)
        subjects: list[object] = []
        if self._judges_accounts:
            subjects += accounts.of_commit(input, record.value if record else None, change)
        if isinstance(change.call, Send):
            subjects += _sending(input, record, change, change.call, self._policy)
        if record and before:
            subjects += _hearing(input, record.value, before.value, after.value, change)
            subjects += _setbacks(input, record.value, payment, self._policy)
            subjects += _deadlines(record.value, payment, self._policy)
        return breach or self._first_breach(subjects)

    @memoized
    def _judge_record(self, description: Numbered[Description]) -> Breach | None:
        held = description.value.held
        next_at = NOW if held.has_next_step else None
        overdue = frozenset(about for kind, about in held.open_cases if kind == CaseKind.OVERDUE)
        left = frozenset() if description.value.can_look_up else overdue
        schedule = Schedule(held.ours, NOW, next_at, next_at, left)
        return self._first_breach((held, schedule, *description.value.debts))

    @memoized
    def _judge_commit(
        self, before: Numbered[Description] | None, after: Numbered[Description], written: Written
    ) -> Breach | None:
        """The record before was judged too, so its past stands in for the one that it had."""
        was, now = before.value if before else None, after.value
        ours = _at_versions(now.held.ours, dict(written.versions))
        lifecycles = {part.id: lifecycle for lifecycle, part in ours.objects}
        self.edges.update(
            (lifecycles[move.object_id], str(move.source), move.dest)
            for move in written.moves
            if move.source
        )
        kinds = frozenset(kind for _, kind in written.cases_opened)
        subjects = [
            *([Step(_to_go_on(was, now), ours), Payback(was.held.ours, ours)] if was else []),
            ours,
            *_bookings(was, now, written.entries),
            Alarms(kinds, was_lied_to=self._scenario.has_falsehoods),
            *_journal(was.held.ours if was else None, ours, written),
        ]
        if was:
            announced = frozenset(event.object_id for _, event in written.events)
            opened = tuple(case_id for case_id, _ in written.cases_opened)
            cases = was.open_case_ids, opened, written.cases_closed, now.open_case_ids
            subjects += [Commit(was.held, now.held, announced, *cases), _debt_step(was, now)]
            if ours.is_paid and not was.held.ours.is_paid and now.can_look_up:
                subjects.append(Capturing(bool(now.fees), now.held.has_next_step))
        return self._first_breach(subjects)

    def judge_catching_up(
        self, subjects: Iterable[object], payments: tuple[Numbered[Payment], ...]
    ) -> Breach | None:
        records = (self._judge_record(self.describe(each)) for each in payments)
        return self._first_breach(subjects) or next(filter(None, records), None)

    # A state.

    @memoized
    def judge_standing(
        self,
        payments: tuple[Numbered[Payment], ...],
        remote: Numbered[Remote],
        promised: frozenset[Numbered[Webhook]],
    ) -> Breach | None:
        untold = {each.value.seen.subject for each in promised}
        for each in payments if self._judges_accounts else ():
            subjects = accounts.of_state(each.value, remote.value, untold, self._policy)
            if breach := self._judge_once(tuple(subjects)):
                return breach
        return self._judge_standing(
            tuple((self.describe(each), self._theirs(remote, each.value.id)) for each in payments)
        )

    @memoized
    def _judge_once(self, subjects: tuple[object, ...]) -> Breach | None:
        return self._first_breach(subjects)

    @memoized
    def _theirs(self, remote: Numbered[Remote], payment_id: str) -> Numbered[Theirs]:
        """At all the accounts together."""
        each = [
            describe_books(books, self._policy.at(account_of(books)).traits)
            for books in remote.value.everywhere(payment_id)
        ]
        return self._number(
            Theirs(
                tuple(charge for theirs in each for charge in theirs.charges),
                tuple(refund for theirs in each for refund in theirs.refunds),
                tuple(dispute for theirs in each for dispute in theirs.disputes),
            )
        )

    @memoized
    def _judge_standing(
        self, sides: tuple[tuple[Numbered[Description], Numbered[Theirs]], ...]
    ) -> Breach | None:
        standings = [Standing(ours.value.held.ours, theirs.value) for ours, theirs in sides]
        groups = (
            SameReference(tuple(each for each in standings if each.ours.reference == reference))
            for reference in {each.ours.reference for each in standings} - {None}
        )
        return self._first_breach((*standings, *groups))

    @memoized
    def judge_rest(self, payments: tuple[Numbered[Payment], ...]) -> Breach | None:
        return next(filter(None, (self._judge_rest(self.describe(p)) for p in payments)), None)

    @memoized
    def _judge_rest(self, description: Numbered[Description]) -> Breach | None:
        held, ledger = description.value.held, description.value.ledger
        covered = {subject for _, subject in held.open_cases}
        # These name the provider's id for an object, which we may not have learned. Money in
        # suspense keeps its object open even after its case is resolved.
        if CaseKind.UNKNOWN_STATUS in dict(held.open_cases) or ledger.suspense:
            covered.update(part.id for _, part in held.ours.objects)
        idle = Idle(held.has_next_step, description.value.has_had_case)
        return self._first_breach([Rest(held.ours, frozenset(covered)), idle])

    def judge_up_to_date(
        self,
        record: Numbered[Payment],
        remote: Numbered[Remote],
        *,
        is_synced: bool,
        was_misled: bool,
    ) -> Breach | None:
        """`was_misled` if a webhook has said that `UNLISTED_CHARGE` took money."""
        payment, now = record.value, self.describe(record).value
        books = remote.value.of(payment.id, payment.account.name)
        reports = [remote.value.report(seen, books) for seen in books.listing]
        # Only a person can learn that a failure has become final.
        is_in_doubt = CaseKind.FAILED_FOR_NOW in dict(now.held.open_cases)
        if payment.operations or is_in_doubt or not remote.value.is_readable:
            return None
        theirs = self._theirs(remote, payment.id).value
        own = (seen for seen in reports if seen.charge_id == payment.provider_charge_id)
        in_suspense = sum(held.received - held.returned for held in payment.suspense if held.listed)
        subjects: list[object] = [
            Reckoning(now.held.ours, theirs),
            UpToDate(now.held.ours, theirs, in_suspense, now.has_had_case),
        ]
        if now.can_look_up:
            subjects.append(Fees(dict(now.fees), dict(_fees_in(own)) if payment.is_paid else {}))
        if is_synced and now.can_look_up:
            told = frozenset([UNLISTED_CHARGE] if was_misled else [])
            booked = told.intersection(held.subject for held in payment.suspense)
            has_case = any(case.subject in told for case in payment.cases)
            subjects += [
                Synced(now.held, told, booked),
                Delivery((), 1, names_unlisted_charge=was_misled, opened_case=has_case),
            ]
        return self._first_breach(subjects)


def _code(answer: Change[Payment] | Refusal) -> str | None:
    return answer.code.value if isinstance(answer, Refusal) else None


def _name(command: Command) -> str:
    names = {
        RequestRefund: "refund",
        RefundedElsewhere: "refunded_elsewhere",
        Resolution: "resolve",
    }
    return names.get(type(command), type(command).__name__.lower())


def _unreplaced(payment: Payment, refund_id: str) -> int | None:
    refund = payment.refund(refund_id)
    if refund is None or refund.state != "returned":
        return None
    reissues = (r for r in payment.refunds if r.reissue_of == refund_id and r.state != "failed")
    return refund.amount - refund.paid_elsewhere - sum(r.amount for r in reissues) or None


def _unsent(payment: Payment, case_id: str) -> int | None:
    """What a case says is owed, less the reissues that are on their way."""
    case = next(case for case in payment.cases if case.case_id == case_id)
    if case.resolved:
        return None
    if case.kind is not CaseKind.REFUND_RETURNED:
        return 0
    reissues = (r for r in payment.refunds if r.reissue_of == case.subject and r.state == "pending")
    return (case.amount or payment.child(case.subject).amount) - sum(r.amount for r in reissues)


def _to_go_on(was: Description, now: Description) -> Ours:
    """A new attempt begins with no charge."""
    ours = was.held.ours
    return replace(ours, provider_charge_id=None) if now.attempts > was.attempts else ours


def _at_versions(ours: Ours, versions: dict[str, int]) -> Ours:
    return replace(
        ours,
        version=versions[ours.id],
        refunds=tuple(replace(part, version=versions[part.id]) for part in ours.refunds),
        disputes=tuple(replace(part, version=versions[part.id]) for part in ours.disputes),
    )


def _bookings(
    was: Description | None, now: Description, entries: tuple[Entry, ...]
) -> Iterator[object]:
    balances = balances_implied(was.ledger).items() if was else ()
    earlier = (Posting(_BROUGHT_FORWARD, to, amount, unit) for (to, unit), amount in balances)
    yield replace(now.ledger, postings=(*earlier, *(entry.posting for entry in entries)))
    yield from entries
    posted = {(c.object_id, c.about): c.amount for c in (causes(was.held.ours, ()) if was else ())}
    for cause in causes(now.held.ours, entries):
        yield replace(cause, posted=cause.posted + posted.get((cause.object_id, cause.about), 0))


def _journal(before: Ours | None, after: Ours, written: Written) -> Iterator[object]:
    objects = before.objects if before else ()
    moves = (move for kind, part in objects for move in _some_trail(kind, part.id, part.state))
    yield Trail(after, (*moves, *written.moves))
    earlier = [Announcement(part.id, part.version, part.state) for _, part in objects]
    yield Feed(after, (*earlier, *(event for _, event in written.events)))
    latest = {event.object_id: asdict(event) for event in earlier}
    for event_type, event in written.events:
        yield Event(event_type, asdict(event), latest.get(event.object_id))
        latest[event.object_id] = asdict(event)


def _some_trail(lifecycle: str, id: str, state: str) -> Iterator[Move]:
    """A legal path to a state: at each step, the first move that does not lead back."""
    at: str | None = None
    while at != state:
        nexts = sorted(MOVES[lifecycle][at] if at else BEGINNINGS[lifecycle])
        onward = (
            each
            for each in nexts
            if leads_to(lifecycle, each, state) and not (at and leads_to(lifecycle, each, at))
        )
        dest = state if state in nexts else next(onward)
        yield Move(id, at, dest)
        at = dest


def _debt_step(was: Description, now: Description) -> DebtStep:
    def owing(each: Description) -> Owing:
        ours = each.held.ours
        return Owing(each.held.debt, ours.refunds + ours.disputes, frozenset(each.repaying_ids))

    return DebtStep(owing(was), owing(now))


def _sending(
    input: object,
    record: Numbered[Payment] | None,
    change: Change[Payment],
    send: Send,
    policy: Policy,
) -> Iterator[object]:
    key, traits = send.request.key, policy.at(send.account).traits
    if send.request.kind == "cancel" and not traits.has_fence:
        release = change.result.release(send.account, send.request.charge_id)
        yield Sending(key, NOW, release.due_at if release else None)
        return
    stored = change.result.operation_by_key(key)
    yield Sending(key, NOW, stored.due_at if stored and stored.phase == "sent" else None)
    request, params = send.request, change.result.params
    if not traits.has_fence and traits.can_hold(params.payment_method):
        is_first = request.kind == "charge"
        params = replace(params, capture=CaptureMode.MANUAL if is_first else request.capture)
    names = ["currency", "capture", "payment_method", "off_session"]
    if request.charge_id is None and request.kind != "cancel":
        names += ["amount", "reference"]
    yield Relayed(attrgetter(*names)(params), attrgetter(*names)(request))
    if earlier := record.value.operation_by_key(key) if record else None:
        answered = input.call if isinstance(input, Answered) else None
        is_answered = answered == replace(send, attempt=earlier.attempts)
        is_out = earlier.phase == "sent" and not is_answered
        yield Attempt(key, NOW, earlier.due_at if is_out else None)


def _hearing(
    input: object, payment: Payment, was: Description, now: Description, change: Change[Payment]
) -> Iterator[object]:
    """What came of the provider's word."""
    reports: tuple[Notice, ...] = ()
    match input:
        case Answered(answer=Done(reports)):
            pass
        case Notified(seen):
            reports = (seen,)
            # A stray that no look-up of this payment can check goes to suspense at first sight.
            is_checked = was.can_look_up and was.attempts == 1
            moved = any(is_checked or "suspense" not in each.movement for each in change.postings)
            yield Heard(change.outcomes[seen], change.result != payment, moved)
            # Once a payment has ended, any capture is a stray, whatever its amount.
            if seen.subject == payment.provider_charge_id and not payment.is_ended:
                is_wrong = isinstance(seen, ChargeSeen) and seen.amount != payment.amount
                yield Delivery((Told(200, change.outcomes[seen]),), 1, has_wrong_amount=is_wrong)
    if was.fees != now.fees:
        signs = ((p, (p.destination == "fees") - (p.source == "fees")) for p in change.postings)
        posted = sum(sign * posting.amount for posting, sign in signs)
        # A listing may let us believe a webhook that was waiting for it.
        reported = _fees_in((*reports, *(each.seen for each in payment.unverified)))
        yield FeeChange(payment.provider_charge_id, was.fees, now.fees, reported, posted)
    unknown = [seen for seen in reports if isinstance(seen, Unrecognized)]
    for each in unknown:
        has_case = change.result.case(CaseKind.UNKNOWN_STATUS, each.subject) is not None
        yield UnknownStatus(has_case, len(unknown) == len(reports), bool(change.postings))


def _setbacks(input: object, before: Payment, after: Payment, policy: Policy) -> Iterator[Setback]:
    match input:
        case Answered(Send(request, attempt), NotProcessed() | Unknown() as answer):
            was, now = before.operation_by_key(request.key), after.operation_by_key(request.key)
            # A deadline that has passed is acted on in the same commit, and stops the call.
            # So is a look-up that makes no call, and it gives the call another attempt.
            is_final = isinstance(answer, NotProcessed) and answer.rejection is not None
            is_blind = not policy.at(before.account.name).traits.can_look_up
            is_revived = is_blind and (is_final or before.look_up_at == NOW)
            is_overtaken = before.fence_at == NOW or is_revived
            if was and (was.phase, was.attempts) == ("sent", attempt) and not is_overtaken:
                has_room = attempt < policy.max_attempts and was.resend_until_at > NOW
                yield Setback(
                    may_retry=has_room and not is_final,
                    will_retry=bool(now and (now.phase == "waiting" or now.attempts > attempt)),
                    may_have_arrived=was.unknown or isinstance(answer, Unknown),
                    is_unknown=now.unknown if now else None,
                )


def _deadlines(before: Payment, after: Payment, policy: Policy) -> Iterator[Deadline]:
    timeouts = {
        "requires_action": policy.action_timeout,
        "authorized": policy.hold_timeout,
        "pending": policy.pending_timeout,
        "inquiry": policy.dispute_timeout,
        "open": policy.dispute_timeout,
    }
    # An automatic payment's hold does not wait: its capture is under way.
    is_passing = after.charge_status == "authorized" and after.params.capture == "automatic"
    if after.charge_status in timeouts and after.is_open and not after.stop and not is_passing:
        earlier = before.fence_at if before.charge_status is after.charge_status else None
        yield Deadline(earlier, after.fence_at, timeouts[after.charge_status])
    earlier_parts = {part.id: part.overdue_at for part in before.refunds + before.disputes}
    for part in after.refunds + after.disputes:
        is_at_provider = getattr(part, "provider_refund_id", True)
        if part.state in timeouts and is_at_provider and not after.case(CaseKind.OVERDUE, part.id):
            yield Deadline(earlier_parts.get(part.id), part.overdue_at, timeouts[part.state])


def _fees_in(reports: Iterable[Notice]) -> FeeSet:
    costly = (seen for seen in reports if isinstance(seen, ChargeSeen | DisputeSeen))
    return frozenset((seen.subject, seen.fee.amount) for seen in costly if seen.fee)
