"""The processor time that the client spends on one payment, beside that of bare HTTP libraries.

python -m tests.benchmarks.client

The server is another process, so its time is not counted.
"""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median

import aiohttp
import httpx
import urllib3

from payonce.client import AsyncClient, Client
from payonce.demo.server import ServerProcess

CALLS, ROUNDS = 200, 5
BODY = b'{"amount": 1000, "currency": "USD", "customer_id": "%s"}'


async def measure(url, key):
    def bare(name):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": name}
        return headers, BODY % name.encode()

    def order(name):
        return {"amount": 1000, "currency": "USD", "customer_id": name}

    async def by_client(name):
        client.payments.create(**order(name))

    async def by_urllib3(name):
        headers, body = bare(name)
        assert pool.request("POST", f"{url}/payments", body, headers=headers).status == 201

    async def by_httpx(name):
        headers, body = bare(name)
        blocking.post("/payments", content=body, headers=headers).raise_for_status()  # noqa: ASYNC212

    async def by_async_client(name):
        await async_client.payments.create(**order(name))

    async def by_aiohttp(name):
        headers, body = bare(name)
        await (await session.post("/payments", data=body, headers=headers)).read()

    async def by_async_httpx(name):
        headers, body = bare(name)
        (await awaiting.post("/payments", content=body, headers=headers)).raise_for_status()

    ways = by_client, by_urllib3, by_httpx, by_async_client, by_aiohttp, by_async_httpx
    rounds = {way: [] for way in ways}
    client, pool, blocking = Client(url, key), urllib3.PoolManager(), httpx.Client(base_url=url)
    async with (
        AsyncClient(url, key) as async_client,
        aiohttp.ClientSession(url, raise_for_status=True) as session,
        httpx.AsyncClient(base_url=url) as awaiting,
    ):
        for way in ways * ROUNDS:
            started = time.process_time()
            for _ in range(CALLS):
                await way(uuid.uuid4().hex)
            rounds[way].append((time.process_time() - started) / CALLS)
    for way, seconds in rounds.items():
        print(f"{way.__name__:16} {median(seconds) * 1000:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ServerProcess(Path(folder)) as server:
        server.start()
        asyncio.run(measure(server.url, server.client.headers["Authorization"].split()[1]))
