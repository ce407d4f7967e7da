"""Careful clients that send every key to both instances at once, and remember what they heard."""

import asyncio
import json
from collections import Counter, defaultdict

from tests.faults.wire import CUT_OFF

CLIENTS = 16
# A client goes on at the first answer, so that one instance is busy while the other is away.
UNFINISHED_FOR_EACH_CLIENT = 6
KEY_PATIENCE_SECONDS = 180
RETRY_SECONDS = 0.25
# The sandbox's behaviours, but for 3-D Secure, which waits for a customer.
ENDINGS = (0, 2, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9, 0, 0, 0, 0, 0)
REFUND_EVERY = 5
# The rest have no second account to go to.
FALLBACK_EVERY = 2
FALLBACK_METHODS = ("normal", "normal", "silent", "late", "down", "dropped", "flaky")


class Load:
    def __init__(self, clients, at_once=CLIENTS):
        self._clients, self._at_once = clients, at_once
        self._unfinished = asyncio.Semaphore(UNFINISHED_FOR_EACH_CLIENT * at_once)
        self.started = 0
        # For each key, every (id, state) that an instance acknowledged.
        self.payments = defaultdict(set)
        self.refunds = defaultdict(set)
        self.requests = {}
        self.outcomes = Counter()
        self.findings = []

    async def run(self, wants_more):
        async def keep_paying():
            while wants_more() and not self.findings:
                self.started += 1
                await self._purchase(self.started)

        async with asyncio.TaskGroup() as self._tasks:
            for _ in range(self._at_once):
                self._tasks.create_task(keep_paying())

    async def repeat_everything(self):
        """Each key once more, whether or not it has been answered."""
        async with asyncio.TaskGroup() as self._tasks:
            for request in list(self.requests.values()):
                self._tasks.create_task(self._ask_both(*request))

    async def _purchase(self, number):
        amount = 1000 + 100 * (number % 50) + ENDINGS[number % len(ENDINGS)]
        fields = {"amount": amount, "currency": "USD", "customer_id": f"cus_{number}"}
        if number % FALLBACK_EVERY == 0:
            method = f"pm_sandbox_{FALLBACK_METHODS[number % len(FALLBACK_METHODS)]}"
            fields["fallbacks"] = [{"provider_account": "backup", "payment_method": method}]
        payment = await self._ask_both("/payments", f"pay-{number}", fields, self.payments)
        if payment.get("state") == "succeeded" and number % REFUND_EVERY == 0:
            # Each is more than half, so there is room for only one.
            fields = {"payment_id": payment["id"], "amount": amount // 200 * 100 + 100}
            keys = (f"refund-{number}-{rival}" for rival in "ab")
            await asyncio.gather(
                *(self._ask_both("/refunds", key, fields, self.refunds) for key in keys)
            )

    async def _ask_both(self, path, key, fields, heard):
        self.requests[key] = path, key, fields, heard
        await self._unfinished.acquire()
        asking = [
            self._tasks.create_task(self._ask(client, path, key, fields, heard))
            for client in self._clients
        ]
        asyncio.gather(*asking).add_done_callback(lambda _: self._unfinished.release())
        answered, _ = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
        return answered.pop().result()

    async def _ask(self, client, path, key, fields, heard):
        try:
            async with asyncio.timeout(KEY_PATIENCE_SECONDS):
                while (answer := await self._try(client, path, key, fields)) is None:  # noqa: ASYNC110
                    await asyncio.sleep(RETRY_SECONDS)
        except TimeoutError:
            self.findings.append(f"the key {key} got no final answer")
            return {}
        if "id" in answer or answer.get("code") == "refund_exceeds_payment":
            heard[key].add((answer.get("id"), answer.get("state")))
        return answer

    async def _try(self, client, path, key, fields):
        """None if the same key should be sent again."""
        try:
            status, body = await client.post(path, key, fields)
        except CUT_OFF:
            self.outcomes["no answer"] += 1
            return None
        answer = json.loads(body) if status in (201, 409, 503) else {}
        outcome = "created" if status == 201 else answer.get("code", str(status))
        self.outcomes[outcome] += 1
        if outcome in ("unavailable", "overloaded", "request_in_progress"):
            return None
        if outcome not in ("created", "refund_exceeds_payment"):
            self.findings.append(f"the key {key} was answered {status}: {body.decode()}")
        return answer
