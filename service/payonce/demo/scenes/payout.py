from payonce.demo.findings import Findings, Line, dollars
from payonce.demo.shop import Shop

FEE = 250


def play(shop: Shop) -> Findings:
    (made,) = shop.post("/sandbox/payouts", fee=FEE).raise_for_status().json()["data"]
    amount = dollars(made["amount"])

    (payout,) = shop.reconcile("/sandbox/balance-history.csv")["payouts"]
    summed, matched, before = (payout["proofs"][name] for name in ("lines", "payments", "bank"))
    pulled = shop.post("/reconciliation/provider").raise_for_status().json()
    (payout,) = shop.reconcile("/sandbox/bank-statement.xml")["payouts"]
    bank = payout["proofs"]["bank"]
    credited = dollars(sum(entry["amount"] for entry in bank["entries"]))
    count = f"{matched['matched']} of {matched['lines']}"
    again = len(pulled["exceptions"]), len(shop.get("/payouts")["data"])

    lines = [
        Line(
            "Its lines add up to it",
            (summed["status"], dollars(summed["total"])),
            ("proven", amount),
        ),
        Line(
            "Each payment's line agrees with us",
            (matched["status"], count),
            ("proven", f"{matched['lines']} of {matched['lines']}"),
        ),
        Line(
            "The same lines, pulled from the API",
            (f"{again[0]} exceptions", f"{again[1]} payout"),
            ("0 exceptions", "1 payout"),
        ),
        Line("The bank, before its statement", (before["status"], ""), ("unproven", "")),
        Line("The bank credited it", (bank["status"], credited), ("proven", amount)),
    ]
    return Findings(f"The provider pays out USD {amount}", ("Proof", "Result", "Figure"), lines)


def report(shop: Shop) -> Findings:
    (pull,) = (run for run in shop.get("/reconciliation")["data"] if run["files"][0]["is_complete"])
    closing = shop.get("/report", to=pull["to"])
    (usd,) = closing["currencies"]
    equation = usd["equation"]
    left = equation["net"] - equation["fees"] - usd["paid_out"]
    paid = dollars(sum(payout["amount"] for payout in shop.get("/sandbox/payouts")["data"]))
    open_cases = sum(each["count"] for each in closing["open_cases"])
    lines = [
        Line("The books close", ("yes" if usd["closes"] else "no",), ("yes",)),
        Line("Paid out, as the provider says", (dollars(usd["paid_out"]),), (paid,)),
        Line("Net, less fees and payouts", (dollars(left),), ("0.00",)),
        Line("Still unproven", (len(usd["unproven"] + closing["unproven"]),), (0,)),
        Line("Open cases: the two planted errors", (open_cases,), (2,)),
    ]
    return Findings("The closing report", ("USD", "It shows"), lines)
