"""Files as a provider and a bank would write them, about payments in a world."""

import csv
import io
from itertools import count

from payonce.clock import to_datetime
from payonce_model.core.money import Money

_HEADER = (
    *("balance_transaction_id", "reporting_category", "currency", "gross", "fee", "net"),
    *("created_utc", "payment_intent_id", "source_id", "automatic_payout_id"),
)
_numbers = count(1)


def line(category, gross, fee=0, *, charge="", source="", payout="", currency="USD"):
    return {
        "id": f"txn_{next(_numbers)}",
        "category": category,
        "gross": gross,
        "fee": fee,
        "currency": currency,
        "charge": charge,
        "source": source,
        "payout": payout,
    }


def capture(payment, fee=0, **given):
    return line("charge", payment["amount"], fee, charge=payment["provider_charge_id"], **given)


def payout(provider_id, amount):
    return line("payout", -amount, source=provider_id, payout=provider_id)


def today(world):
    return to_datetime(world.loop.now()).date().isoformat()


def itemized(world, *lines):
    """In the layout of Stripe's balance report."""
    output, now = io.StringIO(), f"{to_datetime(world.loop.now()):%Y-%m-%d %H:%M:%S}"
    writer = csv.writer(output)
    writer.writerow(_HEADER)
    for each in lines:
        amounts = each["gross"], each["fee"], each["gross"] - each["fee"]
        money = [Money(amount, each["currency"]).major for amount in amounts]
        ids = each["charge"], each["source"], each["payout"]
        writer.writerow([each["id"], each["category"], each["currency"], *money, now, *ids])
    return output.getvalue().encode()


def statement(day, *credits, closing=None):
    """A camt.053 statement of (amount, remittance text) pairs. A debit is negative."""

    def amount(units):
        major, way = Money(abs(units), "USD").major, "DBIT" if units < 0 else "CRDT"
        return f'<Amt Ccy="USD">{major}</Amt><CdtDbtInd>{way}</CdtDbtInd>'

    def balance(code, units):
        return f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{amount(units)}</Bal>"

    entries = "".join(
        f"<Ntry>{amount(units)}<Sts>BOOK</Sts><BookgDt><Dt>{day}</Dt></BookgDt>"
        f"<NtryDtls><TxDtls><RmtInf><Ustrd>{text}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>"
        for units, text in credits
    )
    balances = balance("OPBD", 0) + balance("CLBD", closing or sum(units for units, _ in credits))
    return (
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>'
        f"<Acct><Id><IBAN>DE00</IBAN></Id></Acct>{balances}{entries}</Stmt></BkToCstmrStmt></Document>"
    ).encode()


def upload(world, content, **query):
    """A first file of only fees and payouts waits, and is confirmed here as the merchant's own."""
    response = world.post("/reconciliation", content, params=query)
    assert response.status_code == 200, response.text
    run = response.json()
    is_untied = run["doubts"] and all("can be tied to" in each for each in run["doubts"])
    return act_on(world, run, "confirm") if is_untied else run


def accept(world, content, **query):
    """Uploads a file, and confirms it if it waits for that."""
    run = upload(world, content, **query)
    return act_on(world, run, "confirm") if run["state"] == "needs_confirmation" else run


def act_on(world, run, verb):
    response = world.post(
        f"/reconciliation/{run['id']}/{verb}", {"name": "Ada", "note": "Checked."}
    )
    assert response.status_code == 200, response.text
    return response.json()


def pull(world):
    world.advance(1)  # a period does not include its end
    return world.post("/reconciliation/provider").raise_for_status().json()


def held(world):
    """Each account's balance that is not zero, by its name and currency."""
    rows = world.get("/ledger/balances").raise_for_status().json()["data"]
    return {(row["account"], row["currency"]): row["balance"] for row in rows if row["balance"]}


def counts(run):
    return {kind: number for kind, number in run["summary"].items() if number}


def open_cases(world):
    return sorted(case["kind"] for case in world.items("/cases", state="open"))
