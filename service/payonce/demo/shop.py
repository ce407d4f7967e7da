"""A merchant's side of the API, with the provider's own books as a second opinion."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from rich import box
from rich.table import Table
from rich.text import Text

from payonce.demo.client import Answer
from payonce.demo.server import ServerProcess, wait_until
from payonce_model.core.money import Money

# Work orphaned by a crash must be settled within this.
SETTLE_SECONDS = 20.0


class Shop:
    def __init__(self, server: ServerProcess) -> None:
        self.server = server
        self.client = server.client

    def get(self, path: str, **query: str | int) -> Any:
        return self.client.get(path, params=query).raise_for_status().json()

    def post(self, path: str, key: str | None = None, **body: object) -> Answer:
        return self.client.post(path, json=body, headers={"Idempotency-Key": key or uuid4().hex})

    def pay(self, amount: int, key: str | None = None) -> Answer:
        """Each key is another customer's, so the velocity rule stays out of the way."""
        key = key or uuid4().hex
        return self.post("/payments", key, amount=amount, currency="USD", customer_id=f"cus_{key}")

    def payment(self, amount: int) -> Any:
        return self.pay(amount).raise_for_status().json()

    def reconcile(self, download: str) -> Any:
        """Imports a file that the sandbox serves."""
        content = self.client.get(download).raise_for_status().content
        return self.client.post("/reconciliation", content=content).raise_for_status().json()

    def state(self, payment_id: str) -> str:
        state: str = self.get(f"/payments/{payment_id}")["state"]
        return state

    def settled(self, payment_id: str) -> Any:
        """The payment once it has left `processing`, or as it is when time runs out."""
        wait_until(lambda: self.state(payment_id) != "processing", SETTLE_SECONDS)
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


# What a scene saw, beside what it should have seen.


WIDTH = 80
# In place of an expected value, for one that depends on timing.
ANY = object()


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    seen: tuple[object, ...]
    expected: tuple[object, ...]

    @property
    def is_right(self) -> bool:
        return all(map(_agrees, self.seen, self.expected)) and len(self.seen) == len(self.expected)


@dataclass(frozen=True, slots=True)
class Findings:
    title: str
    headings: tuple[str, ...]
    lines: list[Line]

    def table(self, width: int) -> Table:
        table = Table(
            title=Text(self.title, style="bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            header_style="dim",
            width=min(width, WIDTH),
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        table.add_column(self.headings[0], ratio=1)
        for heading in (*self.headings[1:], ""):
            table.add_column(heading, overflow="fold")
        for line in self.lines:
            verdict = Text("ok", "green") if line.is_right else Text("WRONG", "bold red")
            table.add_row(Text(line.label), *map(_cell, line.seen, line.expected), verdict)
        return table


def dollars(cents: int) -> str:
    return Money(cents, "USD").major


def _agrees(seen: object, expected: object) -> bool:
    return expected is ANY or seen == expected


def _cell(seen: object, expected: object) -> Text:
    if _agrees(seen, expected):
        return Text(str(seen))
    return Text(f"{seen}\nexpected {expected}", "red")
