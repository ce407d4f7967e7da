"""The oracle: our rows, against the spec's invariants and the sandbox's own books."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.journal import events_in
from payonce_spec.invariants import check
from payonce_spec.invariants.books import Announcement, Posting
from payonce_spec.invariants.settlement import Difference, Listed, PaidOut
from tests.stateful.campaign import Broken
from tests.stateful.payments.witness import MERCHANT, payment_entries, payments_written

STRANGER = "stranger"  # in the id of each charge that the sandbox made without us
CHECKS = (
    "a_case_is_raised_once",
    "a_payment_is_left_alone",
    "a_stranger_is_never_matched",
    "only_a_reference_proves_a_credit",
    "a_quoted_payout_is_proven",
    "balances_equal_the_providers",
    "only_true_exceptions_stay_open",
)
_TABLES = ("payouts", "postings", "journal", "cases", "bank_entries", "settlement_lines")
_TABLES += ("fee_differences", "payments")
_DIFFERENCE = ("amount", "currency", "line_fee")
_SELECTS = {name: Statement(getattr(schema, name).select()) for name in _TABLES}


class Auditor:
    def __init__(self, day, reached):
        self.story = []
        self._day, self._reached = day, reached
        self._payment_writers = set()
        self._is_stale = False

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    async def committed(self, label, writes):
        self._is_stale |= label != "trade"
        if payments_written(writes) or payment_entries(writes):
            self._payment_writers.add(label.partition("_")[0])

    def rows(self, table):
        return self._day.run(self._day.database.query(_SELECTS[table]))

    def require(self, name, holds, evidence):
        self.count("premise", name)
        if not holds:
            raise Broken(name, evidence)

    def check_now(self):
        if not self._is_stale:
            return
        self._is_stale = False
        writers = self._payment_writers
        self.require("a_payment_is_left_alone", writers <= {"trade", "sync"}, writers)
        postings = defaultdict(list)
        for row in sorted(self.rows("postings"), key=lambda row: row["position"]):
            fields = (row[name] for name in ("source", "destination", "amount", "currency"))
            postings[row["cause_id"]].append(Posting(*fields))
            self.count("movement", row["movement"])
        self._check_payouts(postings)
        self._check_lines(postings)
        # A summary ends with where it was found, which differs from run to run.
        raised = Counter(
            (row["kind"], row["subject"], row["summary"].partition(" Found ")[0])
            for row in self.rows("cases")
        )
        if raised:
            self.require("a_case_is_raised_once", max(raised.values()) == 1, raised)

    def _check_lines(self, postings):
        differences = {row["id"]: row for row in self.rows("fee_differences")}
        payment_of = {row["provider_charge_id"]: row["id"] for row in self.rows("payments")}
        for line in self.rows("settlement_lines"):
            difference = differences.get(line["id"])
            listed = Listed(
                *(line[name] for name in ("id", "kind", "currency", "fee", "net")),
                line["posting"] == "done",
                tuple(postings[line["id"]]),
                difference and Difference(*(difference[name] for name in _DIFFERENCE)),
                tuple(postings[line["part_id"] or payment_of.get(line["charge_id"])]),
            )
            check(listed, self._reached["premise"])
            if STRANGER in line["id"]:
                is_reported = line["verdict"] == "unknown_to_us"
                self.require("a_stranger_is_never_matched", is_reported, line["id"])

    def _check_payouts(self, postings):
        entries = {row["id"]: row for row in self.rows("bank_entries")}
        announced = sorted(self.rows("journal"), key=lambda row: row["position"])
        for row in self.rows("payouts"):
            events = tuple(
                Announcement(*map(event.get, ("id", "version", "state")))
                for each in announced
                if each["subject_id"] == row["id"]
                for event in events_in(each, KINDS)
            )
            entry, record = entries.get(row["bank_entry_id"]), json.loads(row["record"])
            payout = PaidOut(
                row["id"],
                row["state"],
                record["version"],
                row["amount"],
                row["currency"],
                tuple(postings[row["id"]]),
                events,
                row["bank_entry_id"] is not None,
                entry and (entry["amount"], entry["currency"]),
            )
            check(payout, self._reached["premise"])
            self._reached["edge"].update(pairwise([None, *(event.state for event in events)]))
            if entry and not record["credit"].get("confirmed_by"):
                is_quoted = record["provider_payout_id"] in entry["text"]
                self.require("only_a_reference_proves_a_credit", is_quoted, entry["text"])

    def check_closed(self, statement):
        """Once the provider's whole history and the bank's statement are in."""
        day = self._day
        lines = day.run(day.sandbox.lines(MERCHANT))
        theirs = Counter()
        for line in lines:
            if STRANGER not in line.id:
                theirs["provider", line.currency] += line.net
                theirs["fees", line.currency] += line.fee
            if account := _ACCOUNTS.get(line.kind):
                theirs[account, line.currency] -= line.net
        balances = day.ask("GET", "/ledger/balances")["data"]
        ours = Counter({(row["account"], row["currency"]): row["balance"] for row in balances})
        ours = Counter({key: ours[key] for key in ours if key[0] in _COMPARED})
        self.require("balances_equal_the_providers", ours == theirs, (ours, theirs))

        made = {payout.id: payout for payout in day.run(day.sandbox.payouts(MERCHANT)).data}
        expected = {line.id for line in lines if STRANGER in line.id}
        for payout in day.ask("GET", "/payouts?limit=100")["data"]:
            provider_id = payout["provider_payout_id"]
            if made[provider_id].status == "returned":
                expected.add(payout["id"])
            elif provider_id in statement:
                self.require("a_quoted_payout_is_proven", payout["bank_entry_id"], payout)
        still_open = {
            row["subject"]
            for row in self.rows("cases")
            if row["state"] == "open" and row["kind"] in _CASES_OF_RECONCILIATION
        }
        self.require(
            "only_true_exceptions_stay_open", still_open == expected, (still_open, expected)
        )


_ACCOUNTS = {"fee": "fees", "reserve": "reserve", "payout": "bank", "payout_return": "bank"}
_COMPARED = {"provider", *_ACCOUNTS.values()}
_CASES_OF_RECONCILIATION = ("settlement_mismatch", "missing_at_provider", "payout_mismatch")
