"""The yardstick: a bare Litestar route that decodes a payment with msgspec and sends it back."""

import sys

import msgspec
from litestar import Litestar, get, post

from payonce.cli.servers import run_server


class Payment(msgspec.Struct):
    amount: int
    currency: str
    customer_id: str


@post("/payments")
async def create(data: Payment) -> Payment:
    return data


@get("/health")
async def health() -> str:
    return "ok"


if __name__ == "__main__":
    run_server(lambda: Litestar([create, health]), "127.0.0.1", int(sys.argv[-1]))
