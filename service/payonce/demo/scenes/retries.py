from concurrent.futures import ThreadPoolExecutor

from payonce.demo.findings import Findings, Line
from payonce.demo.shop import Shop

RIVALS = 20


def play(shop: Shop) -> Findings:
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

    with ThreadPoolExecutor(RIVALS) as pool:
        replies = list(pool.map(shop.pay, [4000] * RIVALS, ["order-2"] * RIVALS))
    originals = sum(r.is_success and "Idempotent-Replayed" not in r.headers for r in replies)
    answer = f"{originals} carried out"
    lines.append(line(f"sends a new key {RIVALS}x at once", "order-2", answer, "1 carried out"))

    headings = ("The client", "Answer", "Payments", "Charges")
    return Findings("One idempotency key makes one payment", headings, lines)
