"""Load and faults together, and then the verdict."""

import asyncio
import random
from collections import Counter

from tests.faults.deployment import FAULTS, deployed
from tests.faults.load import CLIENTS, Load
from tests.faults.verdict import judge
from tests.faults.wire import Client, Endpoint

# The load outlasts the faults, so that each meets work in flight; this bounds how far.
MOST_EXTRA_PAYMENTS_A_FAULT = 2000
LEAST_PAYMENTS_BETWEEN_FAULTS = 20


async def run_campaign(folder, payments, faults, seed=0, say=print, at_once=CLIENTS):
    endpoint = Endpoint()
    async with await asyncio.start_server(endpoint.receive, "127.0.0.1", 0) as listener:
        with deployed(folder, listener.sockets[0].getsockname()[1]) as deployment:
            authorization = deployment.shop.client.headers["Authorization"]
            clients = [Client(instance.port, authorization) for instance in deployment.instances]
            load, caused = Load(clients, at_once), Counter()
            most = payments + faults * MOST_EXTRA_PAYMENTS_A_FAULT

            def wants_more():
                return load.started < (payments if caused.total() == faults else most)

            async with asyncio.TaskGroup() as tasks:
                loading = tasks.create_task(load.run(wants_more))
                for number, (fault, victim) in enumerate(_plan(deployment, faults, seed), 1):
                    share = payments * number // (faults + 1)
                    goal = max(share, load.started + LEAST_PAYMENTS_BETWEEN_FAULTS)
                    while load.started < goal and not loading.done():
                        await asyncio.wait([loading], timeout=0.02)
                    if loading.done():
                        load.findings.append(f"the load ended before fault {number}")
                        break
                    say(f"fault {number} of {faults}, at payment {load.started}: {fault.__name__}")
                    await asyncio.to_thread(fault, deployment, victim)
                    caused[fault.__name__] += 1
            for client in clients:
                client.close()
            say(f"the load ended at payment {load.started}; settling and checking")
            counts, findings = await asyncio.to_thread(judge, deployment, load, endpoint)
    return counts | {"faults": dict(caused)}, findings


def _plan(deployment, faults, seed):
    """Every kind once, and again in another order."""
    chance, kinds = random.Random(seed), list(FAULTS)
    while len(kinds) < faults:
        kinds += chance.sample(FAULTS, len(FAULTS))
    return [(kind, chance.choice(deployment.instances)) for kind in kinds[:faults]]
