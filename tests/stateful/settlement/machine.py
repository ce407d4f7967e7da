"""The rules: what customers, the provider, the bank, finance and the machines do to a day."""

import csv
import io
import json
import re
import sys
from collections import defaultdict
from decimal import Decimal
from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import insert

from payonce.clock import to_datetime
from payonce.db.schema import period_locks
from payonce.providers.sandbox import actions, exports
from payonce.providers.sandbox.balance import Conversion, OtherActivity, PayoutTerms
from payonce_model.core.calls import OperationKind, Request
from payonce_spec.invariants.settlement import Reconciling
from tests.stateful.payments.machine import instances, pick, picks
from tests.stateful.payments.witness import MERCHANT
from tests.stateful.settlement.auditor import BACKUP, FORGED, STRANGER
from tests.stateful.settlement.day import Day

# One amount for all, so that an amount can tell nothing apart.
AMOUNT = 10000
AFTERMATHS = ("none", "refund", "refund_returned", "open", "won", "lost", "overturned")
ACTIVITIES = (
    OtherActivity("capture", AMOUNT, "USD", 300),
    OtherActivity("refund", -1000, "USD", install_id="another"),
    # Enough to leave the balance negative.
    OtherActivity("chargeback", -9 * AMOUNT, "USD", 1500),
    OtherActivity("adjustment", -70, "USD"),
)

aftermaths = st.sampled_from(AFTERMATHS)
currencies = st.sampled_from(["EUR", "USD", "JPY"])
terms = st.builds(
    PayoutTerms, st.sampled_from([250, 0]), st.sampled_from([700, 0]), st.booleans(), st.just(True)
)
# How many gates to open and what happens at the next, or None to finish all that are waiting.
reaches = st.none() | st.tuples(st.integers(0, 16), st.sampled_from(["database", "crash", "stall"]))
# The newest request runs to its end, and then those that had stalled.
OVERTAKING = 50, "stall"

# Races and lines that chance alone would take dozens of runs to reach.
SCENES = {
    "plain": lambda m: m._import_all(),
    "stranger": lambda m: (m.charge_a_stranger(), m._import_all("AB")),
    "debit": lambda m: (
        [m.carry(each) for each in ACTIVITIES],
        m.pay_out(PayoutTerms(debit=True)),
        m.bounce(0),
        m.bounce(0),
        m.pull("A", None),
        m.withdraw("A", 0, None),
    ),
    "conversion": lambda m: (m.trade("EUR", "refund"), m._import_all()),
    # Two runs that post a payout conflict over it, which hides their race for its fees.
    "fees_before_the_payout": lambda m: m._import_on_both(_without_payouts(m.history), None),
    "other_fees": lambda m: m.import_other_fees(1, None),
    "old_file": lambda m: m.import_an_old_file_again(),
    "late_fee_is_overtaken": lambda m: m.learn_fees_late("none", ["sync", "import"], 2, OVERTAKING),
    "late_refund": lambda m: (m.refund_at_the_provider(), m._import_all(), m.sync("A", None)),
    "twins": lambda m: m.import_under_other_ids(None),
    "wrong_file": lambda m: (m.import_a_wrong_file("A", None), m.confirm_run("A", 0, None)),
    "withdrawal": lambda m: (m._import_all("AB"), m.withdraw("A", 3, None)),
    "bank": lambda m: (
        m.trade("USD", "none"),
        m.pay_out(PayoutTerms(quoted=False)),
        m._import_all(),
        [m.confirm("A", payout, entry, None) for payout in (0, 1) for entry in (0, 1)],
        m.unmatch("A", 0, None),
    ),
    "two_accounts": lambda m: (
        m.trade_at_the_backup("EUR", "refund"),
        m._import_all(),
        m.import_the_backups("B", False, None),
    ),
    "lock": lambda m: (m.lock(), m._import_all()),
}


class ClosingTheDay(RuleBasedStateMachine):
    # If set, the scene with which every run begins.
    scene = None

    def __init__(self, store, reached=None):
        super().__init__()
        self.day = Day(store, defaultdict(set) if reached is None else reached)
        self.auditor = self.day.witness
        self.files = {"history": [], "statement": []}
        self.standing = []  # the provider's ids of payouts that have not bounced
        self.has_backup = False  # whether the second account has any line
        self.unheard = []  # payments that have not heard of a refund
        self.withdrawn = set()  # runs whose withdrawal has been asked for

    @initialize(aftermath=aftermaths, terms=terms, scene=st.sampled_from([*SCENES]))
    def begin(self, aftermath, terms, scene):
        self.day.run(self.day.sandbox.convert(MERCHANT, Conversion("EUR", "USD", "1.0837")))
        conversion = Conversion("EUR", "USD", "1.0791")
        self.day.run(self.day.sandbox.convert(self.day.backup.holder, conversion))
        self._trade("USD", aftermath)
        self._pay_out(terms)
        SCENES[self.scene or scene](self)

    @property
    def history(self):
        return self.files["history"][-1]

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
        self.day.network.withholds_fees = True
        sync = f"/payments/{self._trade('USD', aftermath)}/sync"
        self.day.network.withholds_fees = False
        reaches = [None if lead is None else (lead, "stall"), reach]
        for name, via, how_far in zip(order, "AB", reaches, strict=True):
            if name == "sync":
                self.day.begin(via, name, sync, "", _is_synced)
            else:
                self._import(via, self.history)
            self._go_on(via, how_far)

    @rule(currency=currencies, aftermath=aftermaths)
    def trade_at_the_backup(self, currency, aftermath):
        self._note("trade_at_the_backup", currency, aftermath)
        self._trade(currency, aftermath, BACKUP)

    @precondition(lambda self: self.has_backup)
    @rule(via=instances, is_named=st.booleans(), reach=reaches)
    def import_the_backups(self, via, is_named, reach):
        """The second account's download, whose lines have the ids of the first's."""
        self._note("import_the_backups", is_named)
        lines = self.day.backups_lines()
        hear = partial(self._hear_run, {f"{BACKUP}:{line.id}" for line in lines})
        path = "/reconciliation" + f"?provider_account={BACKUP}" * is_named
        self.day.begin(via, "import", path, exports.balance_history(lines), hear)
        self._go_on(via, reach)

    @rule()
    def charge_a_stranger(self):
        self._note("charge_a_stranger")
        name = self.day.new_id(STRANGER)
        request = Request(OperationKind.CHARGE, name, f"pay_{name}", AMOUNT, "USD")
        self.day.run(self.day.sandbox.send(MERCHANT, request, 0))
        self._download()

    @rule(activity=st.sampled_from(ACTIVITIES))
    def carry(self, activity):
        self._note("carry", activity)
        self.day.run(self.day.sandbox.carry(MERCHANT, activity))
        self._download()

    @rule()
    def refund_at_the_provider(self):
        """No webhook tells of it."""
        self._note("refund_at_the_provider")
        payment = self.day.ask("GET", f"/payments/{self._trade('USD', 'none')}")
        refunding = actions.RefundDirectly(1000)
        self.day.run(self.day.sandbox.perform(MERCHANT, payment["provider_charge_id"], refunding))
        self.unheard.append(payment["id"])
        self._download()

    @precondition(lambda self: self.unheard)
    @rule(via=instances, reach=reaches)
    def sync(self, via, reach):
        self._note("sync")
        self.day.begin(via, "sync", f"/payments/{self.unheard[-1]}/sync", "", _is_synced)
        self._go_on(via, reach)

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
        self._import_on_both(self.history, reach)

    @rule(extra=st.sampled_from([1, 2]), reach=reaches)
    def import_other_fees(self, extra, reach):
        """A download whose fees are not what the payments booked. A later one corrects it."""
        self._note("import_other_fees", extra)
        self._import_on_both(_with_dearer_charges(self.history, extra), reach)

    @rule()
    def import_an_old_file_again(self):
        self._note("import_an_old_file_again")
        extra, fees = 2 + len(self.auditor.story), []
        for file in (self.history, _with_dearer_charges(self.history, extra), self.history):
            self._import("A", file)
            self.day.finish_all()
            fees.append({row["id"]: row["fee"] for row in self.auditor.rows("settlement_lines")})
        reverted = tuple(name for name, fee in fees[1].items() if fees[2][name] != fee)
        self.auditor.judge(Reconciling(reverted=reverted))

    @rule(reach=reaches)
    def import_under_other_ids(self, reach):
        """One instance gets the download, and the other its charges under ids of their own."""
        self._note("import_under_other_ids")
        header, *rows = self.history.splitlines()
        twins = [re.sub(r",po_\w+", ",", f"txn_{FORGED}{row}") for row in rows if ",charge," in row]
        self._import("A", self.history)
        self._import("B", "\n".join([header, *twins]))
        self._go_on("B", reach)

    @rule(via=instances, reach=reaches)
    def import_a_wrong_file(self, via, reach):
        """Another company's, with the same amounts."""
        self._note("import_a_wrong_file")
        self.auditor.has_unconfirmed = "confirm_run" not in self.auditor.story
        self._import(via, re.sub(r"\b(txn|ch|re|dp|po)_", rf"\1_{FORGED}company", self.history))
        self._go_on(via, reach)

    @precondition(lambda self: self._runs("needs_confirmation"))
    @rule(via=instances, index=picks, reach=reaches)
    def confirm_run(self, via, index, reach):
        self.the_records_agree()
        self._note("confirm_run")
        self.auditor.has_unconfirmed = False
        self._ask_of_run(via, pick(self._runs("needs_confirmation"), index), "confirm")
        self._go_on(via, reach)

    @precondition(lambda self: self._runs())
    @rule(via=instances, index=picks, reach=reaches)
    def withdraw(self, via, index, reach):
        """Any run, right or wrong, at work or not."""
        self._note("withdraw")
        self._ask_of_run(via, pick(self._runs(), index), "withdraw")
        self._go_on(via, reach)

    def _runs(self, *states):
        rows = sorted(self.auditor.rows("reconciliation_runs"), key=lambda row: row["position"])
        return [row["id"] for row in rows if not states or row["state"] in states]

    def _ask_of_run(self, via, run_id, verb):
        if verb == "withdraw":
            self.withdrawn.add(run_id)
            self.auditor.standing.pop(run_id, None)

        def hear(status, content):
            assert status in (200, 409), content
            self.auditor.count("run", content.get("state", "refused"))

        self.day.begin(via, verb, f"/reconciliation/{run_id}/{verb}", "{}", hear)

    @rule()
    def lock(self):
        """A day passes, and finance locks all before it."""
        self._note("lock")
        self.day.finish_all()
        self.day.loop.seconds += 24 * 3600
        today = to_datetime(self.day.loop.now()).date().isoformat()
        row = {"id": today, "revision": 1, "open_from": today, "record": "{}"}
        self.day.run(
            self.day.database.change(insert(period_locks).values(merchant_id=MERCHANT, **row))
        )
        self.auditor.note_lock(today)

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
        path = "/reconciliation/provider?provider_account=default"
        self.day.begin(via, "pull", path, "", partial(self._hear_run, set()))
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

    @precondition(lambda self: any(row["bank_entry_id"] for row in self.auditor.rows("payouts")))
    @rule(via=instances, index=picks, reach=reaches)
    def unmatch(self, via, index, reach):
        self._note("unmatch")
        tied = sorted(row["id"] for row in self.auditor.rows("payouts") if row["bank_entry_id"])

        def hear(status, content):
            assert status in (200, 409), content

        self.day.begin(via, "unmatch", f"/payouts/{pick(tied, index)}/unmatch", "{}", hear)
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

    def _trade(self, currency, aftermath, account="default"):
        day = self.day
        at = day.backup if account == BACKUP else day.network
        self.has_backup |= account == BACKUP
        whose = {"customer_id": day.new_id("cus"), "provider_account": account}
        payment = day.ask("POST", "/payments", amount=AMOUNT, currency=currency, **whose)

        def play(subject, happening):
            played = day.run(day.sandbox.perform(at.holder, subject, happening))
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
        lines = self.day.run(self.day.sandbox.lines(MERCHANT))
        self.auditor.listed_at = {line.id: line.earliest_at for line in lines}

    def _import(self, via, file):
        line_ids = set(re.findall(r"^txn_\w+", file, re.MULTILINE))
        path = "/reconciliation?provider_account=default"
        self.day.begin(via, "import", path, file, partial(self._hear_run, line_ids))

    def _hear_run(self, line_ids, status, run):
        assert (status, run.get("state")) in ((200, "finished"), (200, "needs_confirmation")), run
        self.auditor.count("run", run["state"])
        if run["state"] == "finished" and run["id"] not in self.withdrawn:
            self.auditor.standing[run["id"]] = line_ids

    def _import_all(self, importers="A"):
        for files in self.files.values():
            for via in importers:
                self._import(via, files[-1])
            self.day.finish_all()

    def _close_the_day(self):
        self.day.finish_all()
        # Before the last import, which would put a wrong fee difference right.
        self.the_records_agree()
        for payment_id in self.unheard:
            self.day.ask("POST", f"/payments/{payment_id}/sync")
        self.day.loop.seconds += 601  # until a run that crashed is taken for dead
        for run_id in self._wrong_runs():
            self._ask_of_run("A", run_id, "withdraw")
            self.day.finish_all()
        self.pull("A", None)
        if self.has_backup:
            self.import_the_backups("A", True, None)
        self._import("A", self.files["statement"][-1])
        self.day.finish_all()
        self.the_records_agree()
        self.auditor.check_closed(self.files["statement"][-1])

    def _wrong_runs(self):
        """Those that have left a forged line or its case, and withdrawals that were cut short."""
        lines, cases = self.auditor.rows("settlement_lines"), self.auditor.rows("cases")
        traces = [f"{row['runs']}{row['versions']}" for row in lines if FORGED in row["id"]]
        traces += [row["summary"] for row in cases if FORGED in row["subject"]]
        words = set(re.findall(r"run_\d+|#\d+", " ".join(traces)))
        runs = self.auditor.rows("reconciliation_runs")
        named = [row["id"] for row in runs if {row["id"], f"#{row['position']}"} & words]
        return sorted({*named, *self._runs("withdrawing")})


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
