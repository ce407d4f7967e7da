"""The demo's scenes. Each causes one kind of failure, and says what it saw and should have seen."""

import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx

from payonce.clock import system_clock
from payonce.demo.results import ANY, Line, Results
from payonce.demo.server import PAYONCE, environment, wait_until
from payonce.demo.shop import EU, RECOVERY_SECONDS, SECOND_ACCOUNT, Shop
from payonce.providers.sandbox.events import SIGNATURE_HEADER, write_event
from payonce.providers.signatures import sign
from payonce_model.core.calls import ChargeSeen, ChargeStatus
from payonce_model.core.money import Money
from payonce_model.core.time import HOUR, Duration

# The last two digits of the amount choose what the sandbox does.
BEHAVIOURS = {
    1000: ("charges", ("succeeded", "succeeded", 1, 1)),
    1002: ("declines", ("failed", "failed", 1, 0)),
    1003: ("wants 3-D Secure", ("requires_action", "succeeded", 1, 1)),
    1004: ("is down twice, then charges", ("succeeded", "succeeded", 3, 1)),
    1005: ("charges and never answers", ("processing", "succeeded", ANY, 1)),
    1006: ("answers pending", ("processing", "succeeded", 1, 1)),
    1007: ("stays down", ("failed", "failed", 4, 0)),
    1008: ("charges and hangs up", ("processing", "succeeded", ANY, 1)),
    1009: ("gets the request late", ("processing", "succeeded", ANY, 1)),
}
AT_ONCE = 20


def dollars(cents: int) -> str:
    return Money(cents, "USD").major


def provider_failures(shop: Shop) -> Results:
    with ThreadPoolExecutor(len(BEHAVIOURS)) as pool:
        lines = list(pool.map(partial(_pay, shop), BEHAVIOURS))
    headings = ("The provider", "First answer", "In the end", "Calls", "Charges")
    return Results("Whatever the provider does, nobody pays twice", headings, lines)


def _pay(shop: Shop, amount: int) -> Line:
    payment = shop.payment(amount)
    payment_id = payment["id"]
    if payment["state"] == "requires_action":
        shop.post(f"/sandbox/charges/{payment['provider_charge_id']}/authenticate")
        shop.post(f"/payments/{payment_id}/sync")
    last_state = shop.wait_for_outcome(payment_id)["state"]
    seen = (payment["state"], last_state, shop.calls(payment_id), shop.charges(payment_id))
    label, expected = BEHAVIOURS[amount]
    return Line(f"{amount % 100:02} {label}", seen, expected)


def client_retries(shop: Shop) -> Results:
    def line(label: str, key: str, answer: str, expected: str) -> Line:
        payments = shop.get("/payments", customer_id=f"cus_{key}")["data"]
        charges = sum(shop.charges(payment["id"]) for payment in payments)
        return Line(label, (answer, len(payments), charges), (expected, 1, 1))

    first = shop.pay(2500, "order-1")
    answer = f"{first.status_code} {first.json().get('state')}"
    lines = [line("pays USD 25.00", "order-1", answer, "201 succeeded")]

    again = shop.pay(2500, "order-1")
    answer = f"{again.status_code} {'same' if again.content == first.content else 'other'} bytes"
    lines.append(line("sends it again", "order-1", answer, "201 same bytes"))

    reused = shop.pay(9900, "order-1")
    answer = f"{reused.status_code} {reused.json().get('code')}"
    lines.append(line("reuses the key for 99.00", "order-1", answer, "422 idempotency_key_reused"))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        replies = list(pool.map(shop.pay, [4000] * AT_ONCE, ["order-2"] * AT_ONCE))
    originals = sum(r.is_success and "Idempotent-Replayed" not in r.headers for r in replies)
    answer = f"{originals} carried out"
    lines.append(line(f"sends a new key {AT_ONCE}x at once", "order-2", answer, "1 carried out"))

    headings = ("The client", "Answer", "Payments", "Charges")
    return Results("One idempotency key makes one payment", headings, lines)


def bad_webhooks(shop: Shop) -> Results:
    paid, declined, refunded = (shop.payment(amount) for amount in (3000, 3002, 3100))
    shop.post(f"/payments/{refunded['id']}/refund")
    lines = [
        Line("is genuine", _send_webhook(shop, paid), ("200 no_op", "succeeded")),
        Line("is delivered again", _send_webhook(shop, paid), ("200 duplicate", "succeeded")),
        Line(
            "is forged, for a declined card",
            _send_webhook(shop, declined, secret="a guess"),
            ("401 signature_mismatch", "failed"),
        ),
        Line(
            "was signed an hour ago",
            _send_webhook(shop, paid, age=HOUR),
            ("401 signature_stale", "succeeded"),
        ),
        Line(
            "comes late, after the refund",
            _send_webhook(shop, refunded),
            ("200 ignored_out_of_order", "refunded"),
        ),
    ]
    headings = ("A charge.succeeded that", "Answer", "The payment")
    return Results("No webhook counts twice or moves a payment backwards", headings, lines)


def _send_webhook(
    shop: Shop, payment: Any, secret: str | None = None, age: Duration = 0
) -> tuple[str, str]:
    signed_at = system_clock() - age
    charge_id, amount = payment["provider_charge_id"], payment["amount"]
    charge = ChargeSeen(payment["id"], charge_id, ChargeStatus.CAPTURED, amount, "USD")
    body = write_event(f"evt_{payment['id']}", charge, signed_at)
    signature = sign(body, [secret or shop.server.settings["webhook_secret"]], signed_at)
    reply = shop.client.post(
        "/webhooks/provider", content=body, headers={SIGNATURE_HEADER: signature}
    )
    word = reply.json()["outcome" if reply.is_success else "code"]
    return f"{reply.status_code} {word}", shop.state(payment["id"])


def crash(shop: Shop) -> Results:
    # The provider charges this amount and never answers, which holds the request open.
    amount, key = 7505, "order-3"
    with ThreadPoolExecutor(1) as pool:
        request = pool.submit(shop.pay, amount, key)
        wait_until(lambda: shop.charge_in_flight(key), RECOVERY_SECONDS)
        payment = shop.get("/payments", idempotency_key=key)["data"][0]
        payment_id = payment["id"]
        charged = (payment["state"], shop.charges(payment_id))
        shop.server.kill()
    client_saw = "no answer" if request.exception() else request.result().status_code

    shop.server.settings["sandbox_webhooks"] = "off"
    shop.server.start()
    recovered = (shop.wait_for_outcome(payment_id)["state"], shop.charges(payment_id))

    # Catching up at start can settle the payment before the killed request's deadline. Until
    # then its key is in progress, since no instance can know that it is not running on another.
    retried = _retry(shop, payment, key)
    lines = [
        Line("The provider has charged, and not yet answered", charged, ("processing", 1)),
        Line("kill -9; the client gets", (client_saw, ""), ("no answer", "")),
        Line("Restarted with webhooks off, it recovers", recovered, ("succeeded", 1)),
        Line("The client retries with its key", retried, ("201 same payment", 1)),
    ]
    return Results("The server is killed mid-charge", ("Step", "Result", "Charges"), lines)


def _retry(shop: Shop, payment: Any, key: str) -> tuple[str, int]:
    reply = shop.pay_until_answered(payment["amount"], key)
    which = "same" if reply.json().get("id") == payment["id"] else "another"
    answer = reply.json()["code"] if reply.is_error else f"{which} payment"
    return f"{reply.status_code} {answer}", shop.charges(payment["id"])


def failover(shop: Shop) -> Results:
    shop.server.kill()
    (shop.server.folder / "payonce.toml").write_text(SECOND_ACCOUNT)
    shop.server.start()

    def line(label: str, first: str, second: str, expected: tuple[str, str, int]) -> Line:
        fallback = {"provider_account": EU, "payment_method": f"pm_sandbox_{second}"}
        made = shop.pay(5000, payment_method=f"pm_sandbox_{first}", fallbacks=[fallback])
        payment = shop.wait_for_outcome(made.raise_for_status().json()["id"])
        tried = ", ".join("AB"[each["provider_account"] == EU] for each in payment["attempts"])
        return Line(label, (tried, payment["state"], shop.charges(payment["id"])), expected)

    lines = [
        line("A charges, and its answer is lost", "dropped", "normal", ("A", "succeeded", 1)),
        line("A declines", "decline", "normal", ("A", "failed", 0)),
        line("A is down", "down", "normal", ("A, B", "succeeded", 1)),
        line("A is down, and B's answer is lost", "down", "dropped", ("A, B", "succeeded", 1)),
        line("A is known to be down", "down", "normal", ("B", "succeeded", 1)),
    ]
    headings = ("Of the providers A and B", "Tried", "In the end", "Charges at both")
    return Results("An outage moves a payment on, and a lost answer never does", headings, lines)


def restore(shop: Shop) -> Results:
    server, key = shop.server, "order-4"
    subprocess.run(
        [*PAYONCE, "backup", "backup.db"],
        cwd=server.folder,
        env=environment(server.settings),
        capture_output=True,
        check=True,
    )
    payment = shop.pay(8800, key).raise_for_status().json()
    payment_id = payment["id"]
    paid = (payment["state"], shop.charges(payment_id))

    # The sandbox's books stay as they are, as a provider's would.
    server.kill()
    for path in server.folder.glob("payonce.db*"):
        path.unlink()
    shutil.copy(server.folder / "backup.db", server.folder / "payonce.db")
    server.start()
    sign = shop.get("/recovery")["sign"]
    wait_until(lambda: shop.get("/recovery")["state"] != "catching_up", RECOVERY_SECONDS)
    rebuilt = (shop.state(payment_id), shop.charges(payment_id))
    retried = _retry(shop, payment, key)
    hold = shop.get("/recovery")["state"]
    lines = [
        Line("After a backup, USD 88.00 is paid", paid, ("succeeded", 1)),
        Line("The backup is put back; payonce sees a", (sign, ""), ("backup", "")),
        Line("It rebuilds the payment from the provider", rebuilt, ("succeeded", 1)),
        Line("The client retries with its key", retried, ("201 same payment", 1)),
        Line("Until a person resumes, renewals are", (hold, ""), ("held", "")),
    ]
    return Results("The database goes back in time", ("Step", "Result", "Charges"), lines)


def refunds_and_disputes(shop: Shop) -> Results:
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
    return Results("A refund race and a dispute", ("What happens", "Result", "Net"), lines)


def ledger_totals(shop: Shop) -> Results:
    """Everything that the demo has done, added up twice."""
    (ledger,) = shop.get("/ledger/balances", currency="USD")["equations"]
    payments = shop.get("/payments", limit=100)["data"]

    def line(label: str, figure: str, field: str) -> Line:
        posted = dollars(ledger[figure])
        shown = dollars(sum(payment[field] for payment in payments))
        return Line(label, (posted, shown), (shown, posted))

    lines = [
        line("  captured", "captured", "amount_captured"),
        line("- refunded", "refunded", "amount_refunded"),
        line("- charged back", "charged_back", "amount_charged_back"),
        line("= net", "net", "net"),
    ]
    return Results("The books close", ("USD", "From the ledger", "From the payments"), lines)


def reconciliation(shop: Shop) -> Results:
    payment = shop.payment(6000)
    charge_id = payment["provider_charge_id"]
    settlement = shop.client.get("/sandbox/settlement.csv").raise_for_status().text
    untouched = len(settlement.splitlines()) - 2  # all but the header and the row to be changed
    settlement = settlement.replace(f"{payment['id']},6000,", f"{payment['id']},5900,")
    settlement += "ch_orphan,,4200,USD,captured\n"

    reply = shop.client.post(
        "/reconciliation", content=settlement, headers={"Content-Type": "text/csv"}
    )
    run = reply.raise_for_status().json()
    matched = run["summary"]["matched"]
    kinds = {exception["charge_id"]: exception["kind"] for exception in run["exceptions"]}

    def found(charge_id: str) -> tuple[str, int]:
        kind = kinds.get(charge_id, "nothing")
        return kind, run["summary"].get(kind, 0)

    lines = [
        Line("Charges as the provider made them", ("matched", matched), ("matched", untouched)),
        Line("USD 59.00 for a payment of 60.00", found(charge_id), ("amount_mismatch", 1)),
        Line("A charge that we never asked for", found("ch_orphan"), ("unknown_to_us", 1)),
        Line("Exceptions in all", ("", len(run["exceptions"])), ("", 2)),
    ]
    title = "The day's settlement file, with two errors planted in it"
    return Results(title, ("In the file", "Reported as", "Rows"), lines)


def payout(shop: Shop) -> Results:
    (made,) = shop.post("/sandbox/payouts", fee=250).raise_for_status().json()["data"]
    amount = dollars(made["amount"])

    (ours,) = shop.reconcile("/sandbox/balance-history.csv")["payouts"]
    summed, matched, before = (ours["proofs"][name] for name in ("lines", "payments", "bank"))
    pulled = shop.post("/reconciliation/provider").raise_for_status().json()
    (ours,) = shop.reconcile("/sandbox/bank-statement.xml")["payouts"]
    bank = ours["proofs"]["bank"]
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
    return Results(f"The provider pays out USD {amount}", ("Proof", "Result", "Figure"), lines)


def closing_report(shop: Shop) -> Results:
    (pull,) = (run for run in shop.get("/reconciliation")["data"] if run["files"][0]["is_complete"])
    closing = shop.get("/report", to=pull["to"])
    (usd,) = closing["currencies"]
    equation = usd["equation"]
    left = equation["net"] - equation["fees"] - usd["paid_out"]
    paid = dollars(sum(made["amount"] for made in shop.get("/sandbox/payouts")["data"]))
    open_cases = sum(each["count"] for each in closing["open_cases"])
    lines = [
        Line("The books close", ("yes" if usd["closes"] else "no",), ("yes",)),
        Line("Paid out, as the provider says", (dollars(usd["paid_out"]),), (paid,)),
        Line("Net, less fees and payouts", (dollars(left),), ("0.00",)),
        Line("Still unproven", (len(usd["unproven"] + closing["unproven"]),), (0,)),
        Line("Open cases: the two planted errors", (open_cases,), (2,)),
    ]
    return Results("The closing report", ("USD", "It shows"), lines)


# They share one server, and run in this order.
SCENES: tuple[Callable[[Shop], Results], ...] = (
    provider_failures,
    client_retries,
    bad_webhooks,
    crash,  # the sandbox sends no webhooks after this one
    reconciliation,
    refunds_and_disputes,
    ledger_totals,
    payout,
    closing_report,
    failover,  # it adds a second provider account
    restore,  # it leaves a hold, and its case
)


def run_scene(scene: Callable[[Shop], Results], shop: Shop) -> Results:
    """A scene that cannot finish is a wrong result, and the others still run."""
    try:
        return scene(shop)
    except (httpx.HTTPError, LookupError, subprocess.CalledProcessError) as error:
        line = Line(f"{type(error).__name__}: {error}", ("stopped",), ("finished",))
        return Results(scene.__name__, ("Error", "The scene"), [line])
