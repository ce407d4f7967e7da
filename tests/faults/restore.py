"""A backup that is taken under load, and put back while the load goes on. Then the verdict."""

import asyncio
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

from payonce.demo.server import wait_until
from payonce.demo.shop import Shop
from tests.faults.deployment import SECRET, add_second_account
from tests.faults.load import CLIENTS, Load
from tests.faults.verdict import (
    PAID,
    check_acknowledged,
    check_audit,
    check_logs,
    check_money,
    listed,
)
from tests.faults.wire import Client
from tests.support.postgres import Cluster, find_binaries, run_sql
from tests.support.processes import ForkedServer, run_payonce

# Catching up waits out an attempt's deadline, which follows from this.
PROVIDER_TIMEOUT = "0.5"


class Sqlite:
    """One instance, and a copy that `payonce backup` marks."""

    instances, sign = 1, "backup"

    def __init__(self, folder, stack):
        self._folder, self.url = folder, f"sqlite:///{folder}/payonce.db"

    def back_up(self, settings):
        run_payonce(self._folder, "backup", "backup.db", **settings).check_returncode()

    def restore(self):
        for path in self._folder.glob("payonce.db*"):
            path.unlink()
        shutil.copy(self._folder / "backup.db", self._folder / "payonce.db")


class Postgres:
    """Two instances, and a dump. Only the provider's listings show that it was put back."""

    instances, sign = 2, "provider"

    def __init__(self, folder, stack):
        self._cluster, self._dump = stack.enter_context(closing(Cluster())), folder / "backup.dump"
        self.url = self._cluster.new_database()

    def back_up(self, settings):
        self._run("pg_dump", "--format=custom", "--file", self._dump)

    def restore(self):
        name = self.url.rpartition("/")[2]
        run_sql(self._cluster.url, f"DROP DATABASE {name} WITH (FORCE)", f"CREATE DATABASE {name}")
        self._run("pg_restore", "--single-transaction", self._dump)

    def _run(self, program, *arguments):
        subprocess.run([find_binaries() / program, "--dbname", self.url, *arguments], check=True)


DATABASES = {"sqlite": Sqlite, "postgresql": Postgres}


class Deployment:
    def __init__(self, database, sandbox, instances):
        self.database, self.sandbox, self.instances = database, sandbox, instances
        self.shop = Shop(instances[0])

    def back_up(self):
        self.database.back_up(self.instances[0].settings)

    def restore(self):
        """Nobody runs `payonce recovery hold`."""
        for instance in self.instances:
            instance.kill()
        self.database.restore()
        for instance in self.instances:
            instance.start()

    def stored(self):
        payments = listed(self.shop, "/payments", "state", "amount", "amount_refunded")
        return payments, listed(self.shop, "/refunds", "state", "amount", "payment_id")

    def is_settled(self):
        unfinished = {"/payments": "processing", "/refunds": "pending"}
        return not any(self.shop.get(path, state=s)["data"] for path, s in unfinished.items())


@contextmanager
def deployed(folder, name):
    with ExitStack() as stack:
        add_second_account(folder, PROVIDER_TIMEOUT)
        database = DATABASES[name](folder, stack)
        sandbox = stack.enter_context(ForkedServer(folder, "sandbox", webhook_secret=SECRET))
        settings = {
            "database_url": database.url,
            "sandbox_url": sandbox.url,
            "webhook_secret": SECRET,
            "provider_timeout": PROVIDER_TIMEOUT,
        }
        instances = [
            stack.enter_context(ForkedServer(folder, **settings)) for _ in range(database.instances)
        ]
        sandbox.start("--webhook-url", f"{instances[0].url}/webhooks/provider")
        for instance in instances:
            instance.start()
        yield Deployment(database, sandbox, instances)


async def run_restore(folder, database, payments, say=print, at_once=CLIENTS):
    """About a third of the payments come before the backup, and a third are lost."""
    with ExitStack() as stack:
        deployment = await asyncio.to_thread(stack.enter_context, deployed(folder, database))
        authorization = deployment.shop.client.headers["Authorization"]
        clients = [Client(instance.port, authorization) for instance in deployment.instances]
        load, last = Load(clients, at_once), float("inf")
        async with asyncio.TaskGroup() as tasks:
            loading = tasks.create_task(load.run(lambda: load.started < last))

            async def let_a_third_start(until=lambda: True):
                goal = load.started + payments // 3
                while (load.started < goal or not until()) and not loading.done():
                    await asyncio.wait([loading], timeout=0.02)

            def count_lost():
                return {
                    "payments lost": len(_paid_ids(load.payments, maybe_kept)),
                    "refunds lost": len(_paid_ids(load.refunds, maybe_kept)),
                }

            await let_a_third_start()
            await asyncio.to_thread(deployment.back_up)
            say(f"backed up by payment {load.started}")
            maybe_kept = set(load.requests)
            await let_a_third_start(until=lambda: all(count_lost().values()))
            lost = count_lost()
            await asyncio.to_thread(deployment.restore)
            say(f"restored at payment {load.started}")
            last = load.started + payments // 3
        # Before the keys come again, since a retry could make what was not rebuilt.
        findings = await asyncio.to_thread(list, _check_rebuilt(deployment, load))
        say(f"the load ended at payment {load.started}; sending every key again")
        await load.repeat_everything()
        for client in clients:
            client.close()
        counts, found_at_the_end = await asyncio.to_thread(_judge, deployment, load)
    return lost | counts, findings + found_at_the_end


def _paid_ids(heard, but_for=()):
    answers = (answer for key in heard if key not in but_for for answer in heard[key])
    return {object_id for object_id, state in answers if object_id and state in PAID}


def _check_rebuilt(deployment, load):
    recovery = deployment.shop.get("/recovery")
    if (recovery["state"], recovery["sign"]) != ("held", deployment.database.sign):
        yield f"the restore left {recovery}"
    for heard, stored in zip((load.payments, load.refunds), deployment.stored(), strict=True):
        for object_id in _paid_ids(heard):
            if (state := stored.get(object_id, {}).get("state", "lost")) not in PAID:
                yield f"{object_id} was acknowledged as paid, and after the restore is {state}"


def _judge(deployment, load):
    shop = deployment.shop
    findings = [*load.findings, *([] if wait_until(deployment.is_settled) else ["stuck"])]
    payments, refunds = deployment.stored()
    charges = listed(shop, "/sandbox/charges", "payment_id", "amount_captured", "amount_refunded")
    cases = listed(shop, "/cases", "kind", "summary").values()
    findings += [
        *check_acknowledged(load.payments, payments),
        *check_acknowledged(load.refunds, refunds),
        *check_money(payments, refunds, charges),
        *(f"a case was opened: {case}" for case in cases if case["kind"] != "database_restored"),
        *check_audit(deployment.instances[0]),
        *check_logs(deployment),
    ]
    counts = {
        "payments": dict(Counter(payment["state"] for payment in payments.values())),
        "refunds": dict(Counter(refund["state"] for refund in refunds.values())),
        "answers": dict(load.outcomes),
    }
    return counts, findings
