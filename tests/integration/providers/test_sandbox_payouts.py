"""The sandbox's payouts, its files, and the same lines pulled from it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from payonce.clock import to_datetime
from payonce.demo import scenes as scene
from payonce.demo.shop import Shop
from payonce.providers.port import IncompleteListing
from tests.support.books import decide, on_charge, refund, send_back
from tests.support.processes import ForkedServer, run_payonce, serving

HISTORY, STATEMENT = "/sandbox/balance-history.csv", "/sandbox/bank-statement.xml"


def pay_out(world, **terms):
    return world.post("/sandbox/payouts", terms).raise_for_status().json()["data"]


def imported(world, download):
    content = world.get(download).raise_for_status().content
    return world.post("/reconciliation", content).raise_for_status().json()


def pull(world, **query):
    world.advance(1)
    return world.post("/reconciliation/provider", params=query)


def now(world, seconds=0):
    return to_datetime(world.loop.now() + seconds * 1000).isoformat()


def test_a_payout_carries_every_kind_of_movement_and_reconciles(world):
    refunded, won, lost, asked = (world.pay(10000) for _ in range(4))
    refund(world, refunded, 1000).raise_for_status()
    send_back(world, refund(world, refunded, 500).json())
    decide(world, on_charge(world, won, "dispute"), "won")
    decide(world, on_charge(world, lost, "dispute", amount=4000), "lost")
    decide(world, on_charge(world, asked, "dispute", inquiry=True), "won")
    world.pay(1002)
    world.pay(1000, capture="manual")

    (made,) = pay_out(world, fee=250, reserve=700)
    run = imported(world, HISTORY)
    (payout,) = imported(world, STATEMENT)["payouts"]

    assert made["amount"] == 4 * 9700 - 1000 - 4000 - 2 * 1500 - 250 - 700
    assert (run["summary"]["matched"], run["exceptions"]) == (10, [])
    assert (payout["provider_payout_id"], payout["is_reconciled"]) == (made["id"], True)
    assert "provider" not in world.balances()
    assert [each["amount"] for each in pay_out(world)] == [700]
    assert pay_out(world) == []


def test_each_currency_has_its_own_payout_and_a_debt_waits(world):
    world.pay(5000, currency="JPY")
    world.pay(5000, currency="KWD")
    on_charge(world, world.pay(1000), "dispute")

    first = pay_out(world)
    world.pay(10000)
    second = pay_out(world)

    assert [(each["currency"], each["amount"]) for each in first + second] == [
        ("JPY", 4850),
        ("KWD", 4850),
        ("USD", 970 - 2500 + 9700),
    ]
    assert imported(world, HISTORY)["exceptions"] == []
    assert [each["is_reconciled"] for each in imported(world, STATEMENT)["payouts"]] == [True] * 3


@pytest.mark.each_database
def test_racing_payouts_pay_once_and_racing_returns_return_once(world):
    world.pay(1000)

    replies = world.finish(*(world.begin("POST", "/sandbox/payouts") for _ in range(5)))
    (made,) = [payout for reply in replies for payout in reply.json()["data"]]
    path = f"/sandbox/payouts/{made['id']}/return"
    replies = world.finish(*(world.begin("POST", path) for _ in range(3)))

    assert sorted(reply.status_code for reply in replies) == [200, 409, 409]
    assert world.post("/sandbox/payouts/po_none/return").status_code == 404
    assert [each["amount"] for each in pay_out(world)] == [970]
    assert [each["status"] for each in world.items("/sandbox/payouts")] == ["paid", "returned"]
    assert imported(world, STATEMENT)["exceptions"] == []


def test_a_pull_and_a_download_count_once(world):
    refund(world, world.pay(1000), 100)
    pay_out(world, fee=20)

    pulled = pull(world).json()
    postings = world.items("/ledger/postings")
    downloaded = imported(world, HISTORY)

    assert pulled["files"][0]["is_complete"]
    assert pulled["summary"] == downloaded["summary"]
    assert (pulled["summary"]["matched"], pulled["exceptions"]) == (2, [])
    assert world.items("/ledger/postings") == postings


def test_a_period_brings_all_the_lines_of_its_payouts_and_no_others(world):
    world.pay(1000)
    world.pay(1000, currency="EUR")
    pay_out(world, fee=970)
    world.pay(1000)
    world.idle(60)
    start = now(world)
    pay_out(world, fee=970)

    run = pull(world, **{"from": start}).json()

    assert (run["summary"]["matched"], run["exceptions"]) == (2, [])
    assert [payout["proofs"]["lines"]["status"] for payout in run["payouts"]] == ["proven"]


def test_time_that_has_not_passed_is_never_called_completely_listed(world):
    assert pull(world, to=now(world, 60)).status_code == 400
    assert pull(world, **{"from": now(world, 60)}).status_code == 400


def test_a_listing_that_breaks_off_imports_nothing(world, monkeypatch):
    world.pay(1000)
    pay_out(world)
    whole = world.provider().settlement_lines

    async def broken(start, end):
        async for line in whole(start, end):
            yield line
        raise IncompleteListing("The next page did not come.")

    monkeypatch.setattr(world.provider(), "settlement_lines", broken)
    reply = pull(world)

    assert reply.status_code == 503
    assert reply.json()["detail"] == "The next page did not come. Nothing was imported."
    assert world.items("/payouts") == world.items("/reconciliation") == []


def test_two_workers_pay_out_once_and_the_command_pulls_it(tmp_path):
    with serving(tmp_path, "--workers", "2") as shop, ThreadPoolExecutor(6) as pool:
        shop.payment(1000)
        replies = list(pool.map(shop.post, ["/sandbox/payouts"] * 6))
    result = run_payonce(tmp_path, "reconcile", "--provider", "--json")

    assert [each["amount"] for reply in replies for each in reply.json()["data"]] == [970]
    assert result.returncode == 0, result.stderr
    assert [payout["amount"] for payout in json.loads(result.stdout)["payouts"]] == [970]


def test_a_sandbox_in_its_own_process_pays_out(tmp_path_factory):
    with (
        ForkedServer(tmp_path_factory.mktemp("sandbox"), "sandbox") as sandbox,
        ForkedServer(tmp_path_factory.mktemp("service"), sandbox_url=sandbox.url) as server,
    ):
        sandbox.start()
        server.start()
        shop = Shop(server)
        shop.payment(1000)

        lines = scene.payout(shop).lines
        (payout,) = shop.get("/sandbox/payouts")["data"]
        returns = [shop.post(f"/sandbox/payouts/{payout['id']}/return") for _ in range(2)]

    assert [line for line in lines if not line.is_right] == []
    assert [reply.status_code for reply in returns] == [200, 409]
