"""How every run ends: the faults stop, and everything must then settle and agree."""

from collections import defaultdict
from functools import cache

from sqlalchemy import bindparam, select

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.journal import entries_in, events_in
from payonce_model.core.calls import DisputeSeen, RefundSeen
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.describing import describe_ledger
from payonce_spec.invariants.books import Announcement, Feed, Posting
from payonce_spec.invariants.clients import Delivery, Retry, Told
from payonce_spec.invariants.progress import Alarms, CaseHistory, Move, Reckoning, Rest, Trail
from tests.stateful.payments.openings import DAY, HOUR, MINUTE
from tests.stateful.payments.simulation import FORGERIES

# Past each deadline in turn: attempts, the resend window, 3-D Secure, keys, holds, bank debits.
PAUSES = (5, 6, 10, 16 * MINUTE, 7 * HOUR, 2 * DAY, 8 * DAY, 15 * DAY, 7 * HOUR)


def end_run(simulation):
    stop_faults(simulation)
    let_time_pass(simulation)
    check_rest(simulation)
    tidy_up(simulation)
    check_agreement(simulation)


def stop_faults(simulation):
    simulation.witness.say("the faults stop, and no more webhooks come")
    simulation.open_all()
    for _ in simulation.each_merchant():
        while simulation.network.late:
            simulation.network.land(0)


def let_time_pass(simulation):
    for seconds in PAUSES:
        for _ in simulation.each_merchant():
            network = simulation.network
            for refund in network.objects(RefundSeen, "pending"):
                network.change(refund, provider.move_refund, RefundState.SUCCEEDED)
            for dispute in network.objects(DisputeSeen, "inquiry", "open"):
                network.change(dispute, provider.move_dispute, DisputeState.WON)
        is_due = simulation.has_work_due()
        if is_due or any(instance.is_busy for instance in simulation.instances.values()):
            simulation.advance(seconds)
            simulation.open_all()
            simulation.poll("A")
            simulation.open_all()


def check_rest(simulation):
    for _ in simulation.each_merchant():
        witness, cases = simulation.witness, _rows(simulation, schema.cases)
        open_subjects = frozenset(case["subject"] for case in cases if case["state"] == "open")
        for ours in witness.payments():
            witness.check(Rest(ours, open_subjects))
        witness.check(Alarms(frozenset(case["kind"] for case in cases), witness.was_lied_to))
        witness.raise_failure()


def tidy_up(simulation):
    """Clients retry what got no answer, and providers what they could not deliver."""
    simulation.advance(MINUTE)
    for _ in simulation.each_merchant():
        witness, cases = simulation.witness, _rows(simulation, schema.cases)
        unanswered = [r for r in witness.requests.values() if not r.told or r.told.status == 503]
        for sent in [sent for sent in unanswered if sent.key]:
            again = simulation.repeat("A", sent)
            _finish(simulation, again)
            witness.check(Retry(again.told or Told(503, "unavailable")))
        for event_id, event in list(simulation.events.items()):
            if not event.flaw and not any(told.status == 200 for told in event.responses):
                simulation.deliver("A", int(event_id.split("_")[1]))
                simulation.open_all()
        for case in cases:
            if case["state"] == "open":
                resolve(simulation, "A", case["id"])
                simulation.open_all()
        for ours in witness.payments():
            simulation.request("A", "sync", f"/payments/{ours.id}/sync", {}, None, ours.id)
            simulation.open_all()
    let_time_pass(simulation)


def check_agreement(simulation):
    for _ in simulation.each_merchant():
        witness = simulation.witness
        for ours in witness.payments():
            witness.check(Reckoning(ours, witness.standing(ours).theirs))
        check_what_is_stored(simulation)
        witness.raise_failure()


def resolve(simulation, via, case_id):
    body = {"name": "finance", "note": "looked into"}
    simulation.request(via, "resolve", f"/cases/{case_id}/resolve", body, None)


def _finish(simulation, sent):
    for _ in range(10):
        simulation.open_all()
        if sent.told:
            return
        simulation.advance(1)


def _rows(simulation, table):
    values = {"merchant": simulation.witness.merchant_id}
    return simulation.run(simulation.database.query(_all_of(table), values))


@cache
def _all_of(table):
    ours = table.c.merchant_id == bindparam("merchant")
    return Statement(select(table).where(ours).order_by(table.c.position))


def _case_history(payment_id, cases, trail):
    # An order's case names a payment too, and is told of in the order's trail.
    own = [c for c in cases if c["payment_id"] == payment_id and c["kind"] != "order_refund_failed"]
    return CaseHistory(
        frozenset(case["id"] for case in own),
        frozenset(case["id"] for case in own if case["state"] == "resolved"),
        frozenset(entry.object_id for entry in trail if entry.type == "case_opened"),
        frozenset(entry.object_id for entry in trail if entry.type == "case_resolved"),
    )


def check_what_is_stored(simulation):
    witness = simulation.witness
    trails, postings, events = defaultdict(list), defaultdict(list), defaultdict(list)
    for row in _rows(simulation, schema.journal):
        trails[row["subject_id"]] += entries_in(row)
        events[row["subject_id"]] += events_in(row, KINDS)
    for row in _rows(simulation, schema.postings):
        postings[row["payment_id"]].append(row)
    all_cases = _rows(simulation, schema.cases)
    for ours in witness.payments():
        witness.check(_case_history(ours.id, all_cases, trails[ours.id]))
        moves = tuple(
            Move(entry.object_id, entry.from_state, entry.to_state)
            for entry in trails[ours.id]
            if entry.type in ("created", "transition")
        )
        witness.check(Trail(ours, moves))
        kinds = {part.id: kind for kind, part in ours.objects}
        for move in moves:
            witness.count("edge", (kinds.get(move.object_id), move.source, move.dest))
        for entry in trails[ours.id]:
            witness.count("audit", entry.type)
            witness.count("depth", "written_off" if "written_off" in entry.reason else None)
        posted = (
            Posting(row["source"], row["destination"], row["amount"], row["currency"])
            for row in postings[ours.id]
        )
        witness.check(describe_ledger(witness.records[ours.id], posted))
        for row in postings[ours.id]:
            witness.count("movement", row["movement"])
        announced = tuple(
            Announcement(*map(event.get, ("id", "version", "state"))) for event in events[ours.id]
        )
        witness.check(Feed(ours, announced))
    heard = [e.actor for trail in trails.values() for e in trail if e.type == "webhook_received"]
    cases = {(case["payment_id"], case["subject"]) for case in all_cases}
    for event_id, event in simulation.events.items():
        seen, flaw = event.seen, event.flaw
        witness.check(
            Delivery(
                tuple(event.responses),
                times_in_trail=heard.count(f"webhook:{event_id}"),
                is_forged=flaw in FORGERIES,
                has_wrong_amount=event.is_about_our_charge
                and flaw in ("wrong_amount", "wrong_currency"),
                names_unlisted_charge=flaw == "wrong_charge" and seen.status == "captured",
                opened_case=(seen.payment_id, seen.subject) in cases,
                may_be_kept=flaw == "unnamed" or not simulation.network.names_payment(seen),
            )
        )
    for sent in witness.requests.values():
        witness.check_key(sent)
