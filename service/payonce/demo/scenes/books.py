from concurrent.futures import ThreadPoolExecutor

from payonce.demo.findings import Findings, Line, dollars
from payonce.demo.shop import Shop


def play(shop: Shop) -> Findings:
    payment = shop.payment(10000)
    path = f"/payments/{payment['id']}"

    def refund(amount: int) -> str:
        reply = shop.post("/refunds", payment_id=payment["id"], amount=amount)
        return str(reply.json().get("code", reply.status_code))

    def line(label: str, seen: object, expected: object, net: str) -> Line:
        # Asking spares the wait for a webhook.
        synced = shop.post(f"{path}/sync").raise_for_status().json()
        return Line(label, (seen, dollars(synced["net"])), (expected, net))

    lines = [line("USD 100.00 is paid", payment["state"], "succeeded", "100.00")]
    with ThreadPoolExecutor(2) as pool:
        winner, loser = sorted(pool.map(refund, [6000, 6000]))
    (charge,) = shop.get("/sandbox/charges", payment_id=payment["id"])["data"]
    paid_out = dollars(charge["amount_refunded"])
    lines += [
        line("Two refunds of 60.00 race: one gets", winner, "201", "40.00"),
        line("the other gets", loser, "refund_exceeds_payment", "40.00"),
        line("and the provider pays out", paid_out, "60.00", "40.00"),
    ]

    dispute = shop.post(f"/sandbox/charges/{charge['id']}/dispute", amount=3000).json()
    lines.append(line("30.00 is disputed", dispute["status"], "open", "40.00"))
    lines.append(line("A refund meanwhile gets", refund(1000), "payment_disputed", "40.00"))
    decided = shop.post(f"/sandbox/disputes/{dispute['id']}/decide", outcome="lost").json()
    lines.append(line("The dispute is decided", decided["status"], "lost", "10.00"))
    return Findings("A refund race and a dispute", ("What happens", "Result", "Net"), lines)


def close(shop: Shop) -> Findings:
    """Everything that the demo has done, added up twice."""
    (ledger,) = shop.get("/ledger/balances", currency="USD")["equations"]
    payments = shop.get("/payments", limit=100)["data"]

    def line(label: str, figure: str, field: str) -> Line:
        posted, shown = (
            dollars(ledger[figure]),
            dollars(sum(payment[field] for payment in payments)),
        )
        return Line(label, (posted, shown), (shown, posted))

    lines = [
        line("  captured", "captured", "amount_captured"),
        line("- refunded", "refunded", "amount_refunded"),
        line("- charged back", "charged_back", "amount_charged_back"),
        line("= net", "net", "net"),
    ]
    return Findings("The books close", ("USD", "From the ledger", "From the payments"), lines)
