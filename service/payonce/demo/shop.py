"""A merchant's client of the API, which can also read the sandbox's books to check a result."""

from typing import Any
from uuid import uuid4

import httpx

from payonce.demo.server import ServerProcess, wait_until

# A payment that a crash interrupted must have its outcome within this.
RECOVERY_SECONDS = 20.0
EU = "eu"
# In payonce.toml.
SECOND_ACCOUNT = f'[merchants.default.accounts.{EU}]\nprovider = "sandbox"\n'


class Shop:
    def __init__(self, server: ServerProcess) -> None:
        self.server = server
        self.client = server.client

    def get(self, path: str, **query: str | int) -> Any:
        return self.client.get(path, params=query).raise_for_status().json()

    def post(self, path: str, key: str | None = None, **body: object) -> httpx.Response:
        return self.client.post(path, json=body, headers={"Idempotency-Key": key or uuid4().hex})

    def pay(self, amount: int, key: str | None = None, **fields: object) -> httpx.Response:
        """Each key has its own customer, so that the velocity rule never applies."""
        key = key or uuid4().hex
        fields |= {"amount": amount, "currency": "USD", "customer_id": f"cus_{key}"}
        return self.post("/payments", key, **fields)

    def pay_until_answered(self, amount: int, key: str) -> httpx.Response:
        """As the API asks of a client: the same key again, for as long as it is told to wait."""
        replies = []

        def is_answered() -> bool:
            replies.append(self.pay(amount, key))
            return replies[-1].json().get("code") not in ("request_in_progress", "unavailable")

        wait_until(is_answered, RECOVERY_SECONDS)
        return replies[-1]

    def payment(self, amount: int) -> Any:
        return self.pay(amount).raise_for_status().json()

    def reconcile(self, download: str) -> Any:
        """Imports a file that the sandbox serves."""
        content = self.client.get(download).raise_for_status().content
        return self.client.post("/reconciliation", content=content).raise_for_status().json()

    def state(self, payment_id: str) -> str:
        state: str = self.get(f"/payments/{payment_id}")["state"]
        return state

    def wait_for_outcome(self, payment_id: str) -> Any:
        """The payment once it has left `processing`, or as it is when time runs out."""
        wait_until(lambda: self.state(payment_id) != "processing", RECOVERY_SECONDS)
        return self.get(f"/payments/{payment_id}")

    def charges(self, payment_id: str) -> int:
        """How many times the provider took the customer's money."""
        charges = self.get("/sandbox/charges", payment_id=payment_id)["data"]
        return sum(charge["amount_captured"] > 0 for charge in charges)

    def calls(self, payment_id: str) -> int:
        """How many times the provider was asked to charge."""
        uses = self.get("/sandbox/calls", payment_id=payment_id)["data"]
        return sum(use["calls"] for use in uses if use["operation"] == "charge")

    def charge_in_flight(self, key: str) -> str | None:
        """The payment made under this key, once the provider has charged for it."""
        found = self.get("/payments", idempotency_key=key)["data"]
        return next((payment["id"] for payment in found if self.charges(payment["id"])), None)
