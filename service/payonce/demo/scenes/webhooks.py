from typing import Any

from payonce.clock import system_clock
from payonce.codec import encode
from payonce.demo.findings import Findings, Line
from payonce.demo.shop import Shop
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.signatures import sign
from payonce_model.instants import HOUR, SECOND, Duration


def play(shop: Shop) -> Findings:
    paid, declined, refunded = (shop.payment(amount) for amount in (3000, 3002, 3100))
    shop.post(f"/payments/{refunded['id']}/refund")
    lines = [
        Line("is genuine", _announce(shop, paid), ("200 no_op", "succeeded")),
        Line("is delivered again", _announce(shop, paid), ("200 duplicate", "succeeded")),
        Line(
            "is forged, for a declined card",
            _announce(shop, declined, secret="a guess"),
            ("401 signature_mismatch", "failed"),
        ),
        Line(
            "was signed an hour ago",
            _announce(shop, paid, age=HOUR),
            ("401 signature_stale", "succeeded"),
        ),
        Line(
            "comes late, after the refund",
            _announce(shop, refunded),
            ("200 ignored_out_of_order", "refunded"),
        ),
    ]
    headings = ("A charge.succeeded that", "Answer", "The payment")
    return Findings("No webhook counts twice or moves a payment backwards", headings, lines)


def _announce(
    shop: Shop, payment: Any, secret: str | None = None, age: Duration = 0
) -> tuple[str, str]:
    signed_at = system_clock() - age
    data = {
        "charge_id": payment["provider_charge_id"],
        "payment_id": payment["id"],
        "amount": payment["amount"],
        "currency": payment["currency"],
    }
    heading = {"id": f"evt_{payment['id']}", "type": "charge.succeeded"}
    body = encode({**heading, "created": signed_at // SECOND, "data": data})
    signature = sign(body, [secret or shop.server.settings["webhook_secret"]], signed_at)
    reply = shop.client.post(
        "/webhooks/provider", content=body, headers={SIGNATURE_HEADER: signature}
    )
    word = reply.json()["outcome" if reply.is_success else "code"]
    return f"{reply.status_code} {word}", shop.state(payment["id"])
