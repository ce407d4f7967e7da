"""How every run ends: the faults stop, the work drains, and finance closes the books. Ours must
then be the provider's, and `payonce audit` must find nothing."""

import csv
from collections import Counter, defaultdict
from decimal import Decimal

from payonce_spec.invariants.clients import Retry, Told
from payonce_spec.invariants.progress import Alarms
from payonce_spec.invariants.subscriptions import SettledPeriod, Takings
from payonce_spec.invariants.system import Accounts, Audited, Close, Timelines
from tests.stateful.system.merchant import total
from tests.support.books import audit

MINUTE, HOUR, DAY = 60, 3600, 86400
# Past each deadline in turn: attempts, the resend window and the provider's keys. Each jump may
# begin a renewal, which the short pauses after it see through.
PAUSES = (3, 3, 10, 10, 16 * MINUTE, 10, 10, 7 * HOUR, 10, 10, 2 * DAY, 10, 10, 7 * HOUR, 10, 10)
MINOR_UNITS = {"USD": 100, "JPY": 1}
# Where each type of line in the provider's balance history took its money from, or sent it.
ACCOUNT_OF_TYPE = {
    "charge": "sales",
    "refund": "refunds",
    "refund_failure": "refunds",
    "adjustment": "chargebacks",
    "stripe_fee": "fees",
    "reserved_funds": "reserve",
    "payout": "bank",
    "payout_failure": "bank",
}


def end_run(machine):
    deployment = machine.deployment
    deployment.say("the faults stop")
    _drain(machine)
    for merchant in machine.merchants:
        _count_charges(merchant)
        merchant.check_keys()
        _close_the_books(merchant)
        _compare_accounts(merchant)
        _compare_payments(merchant)
    deployment.raise_worker_errors()
    deployment.check(Audited(tuple(audit(deployment)[0])))


def _drain(machine):
    deployment = machine.deployment
    for merchant, dispute in machine.disputes:
        if dispute["status"] in ("inquiry", "open"):
            dispute |= merchant.ask(f"/sandbox/disputes/{dispute['id']}/decide", outcome="won")
    deployment.pass_time(HOUR)
    if any(each.is_held for each in machine.merchants):
        machine.resume()
    for request in machine.unanswered():
        response = deployment.run(request.merchant.begin(request))
        deployment.check(Retry(Told(response.status_code, response.json().get("code"))))
        request.merchant.hear(request, response)
    machine.read_feeds()
    # With webhooks, everything must arrive by itself.
    if deployment.has_lost_webhooks:
        for merchant, payment in machine.every("payment"):
            merchant.ask(f"/payments/{payment['id']}/sync")
    for seconds in PAUSES:
        deployment.pass_time(seconds)
        machine.read_feeds()
        if not (waiting := [each for each in machine.merchants if _unfinished_ids(each)]):
            return
        for merchant in waiting:
            for case in merchant.items("/cases", state="open", kind="stuck_operation"):
                merchant.ask(f"/cases/{case['id']}/resolve", name="finance", note="looked into")


def _unfinished_ids(merchant):
    unfinished = (
        *merchant.all("payment", "created", "processing", "requires_action"),
        *merchant.all("refund", "pending"),
        *merchant.all("dispute", "inquiry", "open"),
    )
    return tuple(each["id"] for each in unfinished)


def _count_charges(merchant):
    charges = (each for each in merchant.items("/sandbox/charges") if each["amount_captured"])
    taken = Counter(merchant.purposes.get(each["payment_id"]) for each in charges)
    for purpose in sorted({merchant.purposes[each] for each in merchant.lost_payment_ids}):
        merchant.deployment.check(Timelines(purpose, taken[purpose]))


def _close_the_books(merchant):
    merchant.ask("/reconciliation/provider")
    if theirs := merchant.items("/sandbox/payouts"):
        statement = merchant.get("/sandbox/bank-statement.xml").content
        request = merchant.prepare("/reconciliation", statement)
        merchant.hear(request, merchant.deployment.run(merchant.begin(request)))
    ours = [merchant.get(f"/payouts/{each['id']}").json() for each in merchant.items("/payouts")]
    cases = merchant.items("/cases")
    open_cases = [each for each in cases if each["state"] == "open"]
    merchant.read_feed()
    close = Close(
        _unfinished_ids(merchant),
        frozenset(each["kind"] for each in open_cases),
        paid_payouts=sum(each["status"] == "paid" for each in theirs),
        reconciled_payouts=sum(each["is_reconciled"] for each in ours),
    )
    for case in open_cases:
        merchant.deployment.say(f"{merchant} has an open case: {case['summary']}")
    merchant.deployment.check(close)
    merchant.deployment.check(Alarms(frozenset(each["kind"] for each in cases), was_lied_to=False))


def _compare_accounts(merchant):
    ours, theirs = defaultdict(Counter), defaultdict(Counter)
    for row in merchant.get("/ledger/balances").json()["data"]:
        # The provider sees only what reached the card, and not what we still owe or have cleared.
        account = "refunds" if row["account"].startswith("refunds") else row["account"]
        ours[row["currency"]][account] += row["balance"]
        merchant.deployment.count("account", row["balance"] and row["account"])
    for line in csv.DictReader(merchant.get("/sandbox/balance-history.csv").text.splitlines()):
        currency = line["Currency"].upper()
        gross, fee, net = (
            int(Decimal(line[name]) * MINOR_UNITS[currency]) for name in ("Amount", "Fee", "Net")
        )
        theirs[currency].update(provider=net, fees=fee)
        theirs[currency][ACCOUNT_OF_TYPE[line["Type"]]] -= gross
    for currency in sorted({*ours, *theirs}):
        holder = f"{merchant} in {currency}"
        merchant.deployment.check(Accounts(holder, ours[currency], theirs[currency]))


def _compare_payments(merchant):
    """Two mistakes can cancel out in an account's total."""
    theirs, taken = defaultdict(Counter), Counter()
    for charge in merchant.items("/sandbox/charges"):
        figures = {"captured": charge["amount_captured"], "refunded": charge["amount_refunded"]}
        theirs[charge["payment_id"]].update(figures, charges=int(charge["amount_captured"] > 0))
    for payment in merchant.all("payment"):
        payment_id, captured = payment["id"], payment["amount_captured"]
        refunded = total(merchant.all("refund", "succeeded", payment_id=payment_id))
        ours = {"captured": captured, "refunded": refunded, "charges": int(captured > 0)}
        taken[payment["reference"]] += theirs[payment_id]["charges"]
        merchant.deployment.check(Accounts(payment_id, ours, theirs.pop(payment_id)))
    for payment_id, unknown_to_us in theirs.items():
        merchant.deployment.check(Accounts(payment_id, {}, unknown_to_us))
    for renewal in merchant.all("renewal"):
        takings = Takings(renewal["id"], taken[renewal["reference"]])
        was_paid = renewal["state"] in ("paid", "reversed")
        merchant.deployment.check(SettledPeriod(takings, was_paid, has_open_payment=False))
