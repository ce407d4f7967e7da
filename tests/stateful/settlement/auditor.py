"""The oracle: it describes our rows and the sandbox's own books, and the spec judges them."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.journal import events_in
from payonce_model.core.time import MINUTE
from payonce_spec.invariants import check
from payonce_spec.invariants.books import Announcement, Posting
from payonce_spec.invariants.settlement import (
    BankMatch,
    ClosedDay,
    Listed,
    ListedMovement,
    PaidOut,
    Reconciling,
    Withdrawn,
    balances_of,
)
from tests.stateful.payments.witness import MERCHANT, payment_entries, payments_written

# In the id of each line that the sandbox made without us, and of each that it never made.
STRANGER, FORGED = "other", "forged"
BACKUP = "backup"
_TABLES = ("payouts", "postings", "journal", "cases", "bank_entries", "settlement_lines")
_TABLES += ("fee_differences", "payments", "refunds", "disputes", "reconciliation_runs")
_SELECTS = {name: Statement(getattr(schema, name).select()) for name in _TABLES}
_OF_PAYOUTS = ("payout", "payout_return")
# The sandbox cannot tell these apart: a refund that came back, for one, is owed only in our books.
_OF_CUSTOMERS = ("refunds", "refunds_owed", "disputed", "chargebacks")
_ACCOUNTS = {"fee": "fees", "reserve": "reserve", "adjustment": "adjustments"}
_ACCOUNTS |= dict.fromkeys(_OF_PAYOUTS, "bank")
_CASES_OF_RECONCILIATION = ("settlement_mismatch", "missing_at_provider", "payout_mismatch")


def _described(rows):
    return tuple(Posting(r["source"], r["destination"], r["amount"], r["currency"]) for r in rows)


class Auditor:
    def __init__(self, day, reached):
        self.story = []
        self._day, self._reached = day, reached
        self._payment_writers = set()
        self._is_stale = False
        # What the machine tells it: the times that the sandbox gives its lines, whether somebody
        # else's file has come and is unconfirmed, and the lines of each run that stands.
        self.listed_at, self.has_unconfirmed, self.standing = {}, False, {}
        self._locks = {}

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

    def judge(self, subject):
        check(subject, self._reached["premise"])

    def note_lock(self, open_from):
        self._locks[open_from] = self._before(open_from, self.rows("postings"))

    def _before(self, day, postings):
        return balances_of(_described(row for row in postings if row["accounting_date"] < day))

    def check_now(self):
        if not self._is_stale:
            return
        self._is_stale = False
        posted = sorted(self.rows("postings"), key=lambda row: row["position"])
        by_cause = defaultdict(list)
        for row in posted:
            by_cause[row["cause_id"]].append(row)
            self.count("movement", row["movement"])
        lines, cases = {row["id"]: row for row in self.rows("settlement_lines")}, self.rows("cases")
        self.judge(self._describe_books(lines, cases, posted))
        self._check_lines(lines, cases, by_cause, self._check_payouts(by_cause))

    def _describe_books(self, lines, cases, posted):
        names = [*lines, *(row["subject"] for row in cases)]
        return Reconciling(
            payment_writers=frozenset(self._payment_writers),
            # A summary ends with where it was found, which differs from run to run.
            cases=tuple(
                (row["kind"], row["subject"], row["summary"].partition(" Found ")[0])
                for row in cases
            ),
            strangers_verdicts=tuple(
                row["verdict"]
                for name, row in lines.items()
                if STRANGER in name and row["kind"] != "adjustment"
            ),
            # A download gives times to the minute.
            times=tuple(
                (row["occurred_at"] // MINUTE, self.listed_at[row["cause_id"]] // MINUTE)
                for row in posted
                if row["cause_id"] in self.listed_at
            ),
            unconfirmed=sum("company" in name for name in names) if self.has_unconfirmed else None,
            lost=tuple(each for ids in self.standing.values() for each in ids - lines.keys())
            if self.standing
            else None,
            locked=tuple((then, self._before(day, posted)) for day, then in self._locks.items()),
        )

    def _check_lines(self, lines, cases, by_cause, payout_ids):
        differences = {row["id"]: row["amount"] for row in self.rows("fee_differences")}
        ours = {row["provider_charge_id"]: row["id"] for row in self.rows("payments")}
        ours |= {r["provider_id"]: r["id"] for t in ("refunds", "disputes") for r in self.rows(t)}
        subjects, movements = {row["subject"] for row in cases}, defaultdict(list)
        for line in lines.values():
            named = line["source_id"] or line["charge_id"]
            booked = by_cause[(ours | payout_ids).get(named)]
            listed = Listed(
                *(line[name] for name in ("id", "kind", "currency", "fee", "net", "verdict")),
                _described(by_cause[line["id"]]),
                _described(booked),
                has_case=line["id"] in subjects,
                is_known=bool(booked),
                fee_difference=differences.get(line["id"], 0),
            )
            movements[line["kind"], named or line["id"]].append((line["posting"] == "due", listed))
            self.count("verdict", line["verdict"])
        due = {named for (_, named), own in movements.items() if any(each[0] for each in own)}
        for (_, named), own in movements.items():
            if named not in due:
                listed = tuple(line for _, line in own)
                for subject in (ListedMovement(listed), *listed):
                    self.judge(subject)
        for cause_id, rows in by_cause.items():
            if (
                rows
                and cause_id.removeprefix(f"{BACKUP}:").startswith("txn_")
                and cause_id not in lines
            ):
                self.judge(Withdrawn(_described(rows)))

    def _check_payouts(self, by_cause, statement=""):
        """Gives the ids of those that stand, by the provider's."""
        entries, standing = {row["id"]: row for row in self.rows("bank_entries")}, {}
        announced = sorted(self.rows("journal"), key=lambda row: row["position"])
        for row in self.rows("payouts"):
            events = tuple(
                Announcement(*map(event.get, ("id", "version", "state")))
                for each in announced
                if each["subject_id"] == row["id"]
                for event in events_in(each, KINDS)
            )
            entry, record = entries.get(row["bank_entry_id"]), json.loads(row["record"])
            name, is_tied = record["provider_payout_id"], row["bank_entry_id"] is not None
            about = row["id"], row["state"], record["version"], row["amount"], row["currency"]
            at_bank = is_tied, entry and (entry["amount"], entry["currency"])
            self.judge(PaidOut(*about, _described(by_cause[row["id"]]), events, *at_bank))
            self._reached["edge"].update(pairwise([None, *(event.state for event in events)]))
            is_confirmed = bool(record.get("credit", {}).get("confirmed_by"))
            is_free = row["state"] == "paid" and "corrections" not in record
            quotes = bool(entry and name in entry["text"]), is_free and name in statement
            self.judge(BankMatch(is_tied, is_confirmed, *quotes))
            standing |= {} if row["state"] == "withdrawn" else {name: row["id"]}
        return standing

    def check_closed(self, statement):
        """Once the provider's whole listing and the bank's statement are in."""
        day, by_cause = self._day, defaultdict(list)
        posted = sorted(self.rows("postings"), key=lambda row: row["position"])
        for row in posted:
            by_cause[row["cause_id"]].append(row)
        payout_ids = self._check_payouts(by_cause, statement)
        lines = day.run(day.sandbox.lines(MERCHANT))
        true = {
            payout_ids.get(line.source_id) if line.kind == "payout_return" else line.id
            for line in lines
            if line.kind == "payout_return"
            or (STRANGER in line.id and line.kind != "adjustment" and not line.install_id)
        }
        still_open = {
            row["subject"]
            for row in self.rows("cases")
            if row["state"] == "open" and row["kind"] in _CASES_OF_RECONCILIATION
        }
        theirs = _accounts_of(lines, day.run(day.network.balances()))
        self.judge(ClosedDay(self._held("default"), theirs, frozenset(still_open), frozenset(true)))
        theirs = _accounts_of(day.backups_lines(), day.run(day.backup.balances()))
        self.judge(ClosedDay(self._held(BACKUP), theirs, frozenset(), frozenset()))

    def _held(self, provider_account):
        ours, path = Counter(), f"/ledger/balances?provider_account={provider_account}"
        for row in self._day.ask("GET", path)["data"]:
            account = "customers" if row["account"] in _OF_CUSTOMERS else row["account"]
            ours[account, row["currency"]] += row["balance"]
        return ours


def _accounts_of(lines, stated):
    """What every account must hold, by the sandbox's own books."""
    theirs = Counter({("provider", money.currency): money.amount for money in stated})
    for line in lines:
        if line.kind not in _ACCOUNTS and STRANGER in line.id:
            theirs["external", line.currency] -= line.net
            continue
        theirs["fees", line.currency] += line.fee
        if line.kind in _ACCOUNTS:
            theirs[_ACCOUNTS[line.kind], line.currency] -= line.gross
            continue
        paid = line.amount if line.gross > 0 else -line.amount
        theirs["sales" if line.kind == "capture" else "customers", line.amount_currency] -= paid
        theirs["conversion", line.amount_currency] += paid
        theirs["conversion", line.currency] -= line.gross
    return theirs
