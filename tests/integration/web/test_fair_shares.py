"""No merchant, provider or report takes all of a worker."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from payonce.web import admission
from tests.support.console import fields_of, signed_in

PLACES = 12
FILE = b"charge_id,payment_id,amount,currency,status\nch_1,pay_1,1050,USD,captured\n"


@pytest.fixture
def world(make_world, monkeypatch):
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", PLACES)
    return make_world(sandbox_webhooks="off")


def hang(world, merchant="default"):
    async def silent(*arguments):
        await asyncio.Event().wait()

    provider = world.provider(merchant)
    provider.send = provider.look_up = silent


def begin_payments(world, count, **options):
    begun = [
        world.begin("POST", "/payments", world.payment_body(), **options) for _ in range(count)
    ]
    world.advance(0.1)
    return begun


def answered(requests):
    return [request.result().status_code for request in requests if request.done()]


class Gate:
    """Holds the work that calls a method of the database, until it is opened."""

    def __init__(self, world, method, holds=lambda *arguments: True):
        self.held, self._opened = 0, asyncio.Event()
        original = getattr(world.service.database, method)

        async def wait(*arguments):
            if holds(*arguments):
                self.held += 1
                await self._opened.wait()

        @asynccontextmanager
        async def snapshot():
            await wait()
            async with original() as taken:
                yield taken

        async def call(*arguments):
            await wait(*arguments)
            return await original(*arguments)

        setattr(world.service.database, method, snapshot if method == "snapshot" else call)

    def open(self):
        self._opened.set()


def reading(text):
    return lambda query, *values: text in str(query)


def test_a_hung_provider_keeps_out_only_its_own_merchants_writes(world):
    other, person, earlier = world.new_key("other"), signed_in(world), world.pay()
    hang(world)
    hung = begin_payments(world, PLACES + 5)

    assert answered(hung) == [503] * 5
    assert answered(begin_payments(world, PLACES // 2, api_key=other)) == [201] * (PLACES // 2)
    assert world.reload(earlier)["state"] == "succeeded"
    assert world.webhook("charge.succeeded", earlier) == "no_op"
    assert person.get("/payments").status_code == person.sign_in().status_code == 200
    world.finish(*hung)


def test_several_hung_providers_leave_a_share_for_the_next_merchant(world):
    keys, hung = {name: world.new_key(name) for name in "abc"}, []
    for name, key in keys.items():
        hang(world, name)
        hung += begin_payments(world, PLACES, api_key=key)

    assert len(hung) - len(answered(hung)) == PLACES + PLACES // 2 + PLACES // 3
    assert world.pay()["state"] == "succeeded"
    world.finish(*hung)


def test_webhooks_that_wait_on_a_hung_provider_are_bounded_and_keep_nobody_out(world):
    other, payments = world.new_key("other"), [world.pay() for _ in range(PLACES + 3)]
    hang(world)
    # A charge that the payment does not know has to be looked up.
    bodies = [world.event_body("charge.succeeded", p, charge_id=f"ch_{p['id']}") for p in payments]
    hooks = [
        world.begin("POST", "/webhooks/provider", b, headers=world.signature(b)) for b in bodies
    ]
    world.advance(0.1)

    assert answered(hooks) == [503] * 3
    assert answered(begin_payments(world, 1, api_key=other)) == [201]
    world.finish(*hooks)


@pytest.mark.parametrize(
    ("path", "gated"),
    [
        ("/report", ["snapshot"]),
        ("/report.csv", ["snapshot"]),
        ("/console/report?from=", ["snapshot"]),
        ("/console/report.csv", ["snapshot"]),
        ("/ledger/balances", ["query", reading("sum(sums.amount)")]),
        ("/metrics", ["query", reading("sum(cases.resolved_at")]),
        ("/console", ["query", reading("max(webhook_events.received_at")]),
        ("/console/cases.csv", ["query", reading("FROM cases")]),
    ],
)
def test_twelve_heavy_requests_are_all_answered_in_turn_while_payments_go_on(world, path, gated):
    client, key = signed_in(world).client, {"Authorization": f"Bearer {world.key}"}
    gate = Gate(world, *gated)
    asked = [world.loop.create_task(client.get(path, headers=key)) for _ in range(12)]
    world.advance(0.1)

    assert gate.held == 1
    assert world.pay()["state"] == "succeeded"
    gate.open()
    assert [response.status_code for response in world.finish(*asked)] == [200] * 12


def test_merchants_take_turns_at_reports(world):
    other, gate, finished = world.new_key("other"), Gate(world, "snapshot"), []
    asked = [world.begin("GET", "/report", api_key=key) for key in [world.key] * 5 + [other]]
    for request in asked:
        request.add_done_callback(finished.append)
    world.advance(0.1)

    assert world.get("/ledger/balances").status_code == 200
    gate.open()
    world.finish(*asked)
    assert finished.index(asked[-1]) == 1


def test_a_merchants_queue_of_reports_has_an_end(make_world):
    world = make_world()
    gate = Gate(world, "snapshot")
    asked = [world.begin("GET", "/report") for _ in range(66)]
    world.advance(0.1)

    assert answered(asked) == [503] * 2
    gate.open()
    assert [response.status_code for response in world.finish(*asked)] == [200] * 64 + [503] * 2


def test_a_consoles_run_keeps_its_turn_and_place_after_its_upload_is_answered(world, monkeypatch):
    person = signed_in(world)
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    world.pay()
    ours = world.get("/sandbox/settlement.csv").content
    gate = Gate(world, "query", reading("payouts"))
    upload = person.begin("/reconciliation", form, files={"files": ("lines.csv", ours)})
    world.advance(0.1)
    second = world.begin("POST", "/reconciliation", ours)
    world.advance(0.1)

    assert [run["state"] for run in world.items("/reconciliation")] == ["running"]
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 2)
    assert world.post("/payments", world.payment_body()).status_code == 503
    gate.open()
    world.finish(upload, second)
    assert [run["state"] for run in world.items("/reconciliation")] == ["finished"] * 2


def test_a_storm_of_refusals_is_spread_over_a_second(world):
    hang(world)
    begin_payments(world, PLACES)

    refused = begin_payments(world, 600)
    assert 1 <= len(answered(refused)) < 100
    world.advance(1)
    assert answered(refused) == [503] * 600
