"""The rules: what customers, the provider, the bank, finance and the machines do to a day."""

import csv
import io
import json
import sys
from collections import defaultdict
from decimal import Decimal

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from payonce.providers.sandbox import actions
from payonce.providers.sandbox.balance import PayoutTerms
from payonce_model.core.calls import OperationKind, Request
from tests.stateful.payments.machine import instances, pick, picks
from tests.stateful.payments.witness import MERCHANT
from tests.stateful.settlement.auditor import STRANGER
from tests.stateful.settlement.day import Day

# One amount for all, so that an amount can tell nothing apart.
AMOUNT = 10000
AFTERMATHS = ("none", "refund", "refund_returned", "open", "won", "lost", "overturned")

aftermaths = st.sampled_from(AFTERMATHS)
importers = st.sampled_from(["AB", "", "A"])
# Races and lines that chance alone would take dozens of runs to reach.
SCENES = ("stranger", "fees_before_the_payout", "other_fees", "late_fee_is_overtaken")
scenes = st.none() | st.sampled_from(SCENES)
currencies = st.sampled_from(["USD", "USD", "JPY"])
terms = st.builds(PayoutTerms, st.sampled_from([250, 0]), st.sampled_from([700, 0]), st.booleans())
# How many gates to open and what happens at the next, or None to finish all that are waiting.
reaches = st.none() | st.tuples(st.integers(0, 16), st.sampled_from(["database", "crash", "stall"]))
# The newest request runs to its end, and then those that had stalled.
OVERTAKING = 50, "stall"


class ClosingTheDay(RuleBasedStateMachine):
    # If set, the scene with which every run begins.
    scene = None

    def __init__(self, store, reached=None):
        super().__init__()
        self.day = Day(store, defaultdict(set) if reached is None else reached)
        self.auditor = self.day.witness
        self.files = {"history": [], "statement": []}
        self.standing = []  # the provider's ids of payouts that have not bounced

    @initialize(aftermath=aftermaths, terms=terms, importers=importers, scene=scenes)
    def begin(self, aftermath, terms, importers, scene):
        self._trade("USD", aftermath)
        self._pay_out(terms)
        match self.scene or scene:
            case "stranger":
                self._charge_a_stranger()
                self._import_all(importers)
            case "fees_before_the_payout":
                # Two runs that post a payout conflict over it, which hides their race for its fees.
                self._import_on_both(_without_payouts(self.files["history"][-1]), None)
            case "other_fees":
                self._import_on_both(_with_dearer_charges(self.files["history"][-1], 1), None)
            case "late_fee_is_overtaken":
                self._learn_fees_late("none", ["sync", "import"], 2, OVERTAKING)
            case None:
                self._import_all(importers)

    @invariant()
    def the_records_agree(self):
        self.day.hear_answers()
        self.auditor.check_now()

    def teardown(self):
        try:
            if sys.exception() is None:
                self._close_the_day()
        except AssertionError as failure:
            failure.add_note("\n  ".join(["The story:", *self.auditor.story]))
            raise
        finally:
            self.day.close()

    @rule(currency=currencies, aftermath=aftermaths)
    def trade(self, currency, aftermath):
        self._note("trade", currency, aftermath)
        self._trade(currency, aftermath)

    @rule(
        aftermath=st.sampled_from(["none", "open"]),
        order=st.permutations(["import", "sync"]),
        lead=st.sampled_from([None, 0, 2, 4]),
        reach=st.just(OVERTAKING) | reaches,
    )
    def learn_fees_late(self, aftermath, order, lead, reach):
        """The payment hears of its fees before a run reads their lines, after it, or meanwhile."""
        self._note("learn_fees_late", aftermath, order, lead)
        self._learn_fees_late(aftermath, order, lead, reach)

    def _learn_fees_late(self, aftermath, order, lead, reach):
        self.day.network.withholds_fees = True
        sync = f"/payments/{self._trade('USD', aftermath)}/sync"
        self.day.network.withholds_fees = False
        reaches = [None if lead is None else (lead, "stall"), reach]
        for name, via, how_far in zip(order, "AB", reaches, strict=True):
            if name == "sync":
                self.day.begin(via, name, sync, "", _is_synced)
            else:
                self._import(via, self.files["history"][-1])
            self._go_on(via, how_far)

    @rule()
    def charge_a_stranger(self):
        self._note("charge_a_stranger")
        self._charge_a_stranger()

    def _charge_a_stranger(self):
        name = self.day.new_id(STRANGER)
        request = Request(OperationKind.CHARGE, name, f"pay_{name}", AMOUNT, "USD")
        self.day.run(self.day.sandbox.send(MERCHANT, request, 0))
        self._download()

    @rule(terms=terms)
    def pay_out(self, terms):
        self._note("pay_out", terms)
        self._pay_out(terms)

    @precondition(lambda self: self.standing)
    @rule(index=picks)
    def bounce(self, index):
        payout_id = pick(self.standing, index)
        self._note("bounce", payout_id)
        self.standing.remove(payout_id)
        self.day.run(self.day.sandbox.return_payout(MERCHANT, payout_id))
        self._download()

    @rule(via=instances, age=picks, part=st.sampled_from(["all", "newer", "older"]), reach=reaches)
    def import_history(self, via, age, part, reach):
        self._note("import_history", age, part)
        header, *rows = pick(self.files["history"], age).splitlines()
        most = (len(rows) * 2 + 2) // 3
        rows = {"all": rows, "newer": rows[:most], "older": rows[-most:]}[part]
        self._import(via, "\n".join([header, *rows]))
        self._go_on(via, reach)

    @rule(reach=reaches)
    def import_on_both(self, reach):
        self._note("import_on_both")
        self._import_on_both(self.files["history"][-1], reach)

    @rule(extra=st.sampled_from([1, 2]), reach=reaches)
    def import_other_fees(self, extra, reach):
        """A download whose fees are not what the payments booked. A later one corrects it."""
        self._note("import_other_fees", extra)
        self._import_on_both(_with_dearer_charges(self.files["history"][-1], extra), reach)

    def _import_on_both(self, file, reach):
        for via in "AB":
            self._import(via, file)
        self._go_on("B", reach)

    @rule(via=instances, age=picks, reach=reaches)
    def import_statement(self, via, age, reach):
        self._note("import_statement", age)
        self._import(via, pick(self.files["statement"], age))
        self._go_on(via, reach)

    @rule(via=instances, reach=reaches)
    def pull(self, via, reach):
        self._note("pull")
        self.day.loop.seconds += 1  # a period does not include its end
        self.day.begin(via, "pull", "/reconciliation/provider", "", _is_a_run)
        self._go_on(via, reach)

    @precondition(lambda self: self.auditor.rows("payouts") and self.auditor.rows("bank_entries"))
    @rule(via=instances, payout=picks, entry=picks, reach=reaches)
    def confirm(self, via, payout, entry, reach):
        """A careless person, who may choose any entry."""
        self._note("confirm")
        payout = pick(sorted(self.auditor.rows("payouts"), key=lambda row: row["id"]), payout)
        entry = pick(sorted(self.auditor.rows("bank_entries"), key=lambda row: row["id"]), entry)
        body = json.dumps({"bank_entry_id": entry["id"], "name": "finance"})

        def hear(status, content):
            assert status in (200, 409), content
            self.auditor.count("answer", "confirmed" if status == 200 else "refused")

        # Taking an entry that quotes another payout would rightly leave that one unproven.
        if "po_" not in entry["text"] or entry["amount"] != payout["amount"]:
            self.day.begin(via, "confirm", f"/payouts/{payout['id']}/confirm", body, hear)
            self._go_on(via, reach)

    def _note(self, name, *details):
        self.auditor.count("rule", name)
        self.auditor.say(" ".join(map(str, [name, *details])))

    def _go_on(self, via, reach):
        if reach is None:
            self.day.finish_all()
            return
        gates, fate = reach
        for _ in range(gates):
            self.day.open_gate()
        if fate == "database":
            self.day.open_gate(is_faulty=True)
        elif fate == "crash":
            self.day.crash(via)

    def _trade(self, currency, aftermath):
        day = self.day
        customer = day.new_id("cus")
        payment = day.ask(
            "POST", "/payments", amount=AMOUNT, currency=currency, customer_id=customer
        )

        def play(subject, happening):
            played = day.run(day.sandbox.perform(MERCHANT, subject, happening))
            day.ask("POST", f"/payments/{payment['id']}/sync")
            return played.id

        if aftermath.startswith("refund"):
            refund = day.ask("POST", "/refunds", payment_id=payment["id"], amount=1000)
            if aftermath == "refund_returned":
                play(refund["provider_refund_id"], actions.ReturnRefund())
        elif aftermath != "none":
            dispute = play(payment["provider_charge_id"], actions.OpenDispute(1000))
            for outcome in {"open": [], "overturned": ["lost", "won"]}.get(aftermath, [aftermath]):
                play(dispute, actions.DecideDispute(outcome))
        self._download()
        return payment["id"]

    def _pay_out(self, terms):
        made = self.day.run(self.day.sandbox.pay_out(MERCHANT, terms))
        self.standing += [payout.id for payout in made.data]
        self._download()

    def _download(self):
        for kind, files in self.files.items():
            if (file := self.day.download(kind)) not in files:
                files.append(file)

    def _import(self, via, file):
        self.day.begin(via, "import", "/reconciliation", file, _is_a_run)

    def _import_all(self, importers="A"):
        for files in self.files.values():
            for via in importers:
                self._import(via, files[-1])
            self.day.finish_all()

    def _close_the_day(self):
        self.day.finish_all()
        # Before the last import, which would put a wrong fee difference right.
        self.the_records_agree()
        self._import_all()
        self.the_records_agree()
        self.auditor.check_closed(self.files["statement"][-1])


def _without_payouts(history):
    header, *rows = csv.reader(history.splitlines())
    return _as_csv([header, *(row for row in rows if row[header.index("Type")] != "payout")])


def _with_dearer_charges(history, extra):
    header, *rows = csv.reader(history.splitlines())
    kind, fee, net = map(header.index, ("Type", "Fee", "Net"))
    for row in rows:
        if row[kind] == "charge":
            row[fee], row[net] = Decimal(row[fee]) + extra, Decimal(row[net]) - extra
    return _as_csv([header, *rows])


def _as_csv(rows):
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue()


def _is_synced(status, content):
    assert status == 200, content


def _is_a_run(status, content):
    assert (status, content.get("state")) == (200, "finished"), content
