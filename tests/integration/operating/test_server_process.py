"""The real server, killed, stopped, multiplied and starved of disk."""

import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from payonce.db.sqlite import connect
from payonce.demo.server import wait_until
from tests.support.processes import assert_charged_once, pay_until_answered, serving

ENDINGS = (0, 2, 3, 4, 5, 6, 7, 8, 9)
CLIENTS = 18
KILLS = 3
MOST_PAYMENTS_A_CLIENT = 200


def test_kills_under_load_lose_nothing_and_charge_nobody_twice(tmp_path):
    acknowledged, enough = {}, threading.Event()

    def keep_paying(client):
        for turn in range(MOST_PAYMENTS_A_CLIENT):
            if enough.is_set():
                return
            key, amount = f"{client}-{turn}", 1000 + ENDINGS[(client + turn) % len(ENDINGS)]
            acknowledged[key] = pay_until_answered(shop, amount, key)

    with serving(tmp_path, sandbox_webhooks="off", provider_timeout="0.3") as shop:
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_paying, client) for client in range(CLIENTS)]
            try:
                for _ in range(KILLS):
                    goal = len(acknowledged) + 3 * CLIENTS
                    assert wait_until(lambda goal=goal: len(acknowledged) >= goal)
                    assert shop.server.kill() == -signal.SIGKILL
                    shop.server.start()
            finally:
                enough.set()
        for client in clients:
            client.result()

        payments = assert_charged_once(shop)
        assert sorted(payments) == sorted(payment["id"] for payment in acknowledged.values())
        for key, answer in acknowledged.items():
            assert shop.pay(answer["amount"], key).json()["id"] == answer["id"]
            if answer["state"] != "processing":
                assert payments[answer["id"]]["state"] == answer["state"]
        states = {payment["state"] for payment in payments.values()}
        assert {"succeeded", "failed"} <= states <= {"succeeded", "failed", "requires_action"}
        assert "Traceback" not in shop.server.output


def test_sigterm_lets_a_request_finish(tmp_path):
    with serving(tmp_path) as shop, ThreadPoolExecutor(1) as pool:
        request = pool.submit(shop.pay, 1005, "slow")
        assert wait_until(lambda: shop.charge_in_flight("slow"))
        assert not request.done()

        assert shop.server.stop() == 0
        assert request.result().status_code == 201


def test_two_workers_make_one_payment_of_one_key_and_stop_with_their_supervisor(tmp_path):
    keys = [f"key-{number}" for number in range(8) for _ in range(12)]
    with serving(tmp_path, "--workers", "2") as shop:
        # Until a worker has started, the other takes every connection.
        assert wait_until(lambda: shop.server.output.count("worker_started") == 2)
        shop.client.headers["Connection"] = "close"
        with ThreadPoolExecutor(24) as pool:
            answers = list(pool.map(lambda key: pay_until_answered(shop, 1000, key), keys))

        assert len({(key, answer["id"]) for key, answer in zip(keys, answers, strict=True)}) == 8
        assert [p["state"] for p in assert_charged_once(shop).values()] == ["succeeded"] * 8

        shop.server.kill()
        assert wait_until(lambda: is_free(shop.server.port)), "a worker outlived its supervisor"


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def assert_refused_for_now(shop, keys):
    with ThreadPoolExecutor(len(keys)) as pool:
        for reply in pool.map(lambda key: shop.pay(1000, key), keys):
            assert (reply.status_code, reply.json()["code"]) == (503, "unavailable")
            assert int(reply.headers["Retry-After"]) > 0


def assert_recovers(shop, before, keys):
    after = [pay_until_answered(shop, 1000, key) for key in keys]
    payments = assert_charged_once(shop)
    assert sorted(payments) == sorted(payment["id"] for payment in (*before, *after))
    assert {payment["state"] for payment in payments.values()} == {"succeeded"}
    assert "Traceback" not in shop.server.output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_is_a_503_until_there_is_room(tmp_path):
    with serving(tmp_path) as shop:
        # The second is still pending when the disk fills, so background work meets it too.
        before = [shop.payment(1000), shop.payment(1006)]
        pid, keys = shop.server.process.pid, ["a", "b", "c"]
        room = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        size = (tmp_path / "payonce.db-wal").stat().st_size
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, room[1]))

        assert_refused_for_now(shop, keys)
        assert_refused_for_now(shop, keys)
        assert shop.state(before[0]["id"]) == "succeeded"
        assert wait_until(lambda: '"work"' in shop.server.output)

        resource.prlimit(pid, resource.RLIMIT_FSIZE, room)
        assert_recovers(shop, before, keys)


def test_a_locked_database_is_a_503_until_it_is_released(tmp_path):
    with serving(tmp_path) as shop:
        before, keys = [shop.payment(1000)], ["a", "b", "c"]
        with closing(connect(tmp_path / "payonce.db", 60)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            assert_refused_for_now(shop, keys)
            assert shop.state(before[0]["id"]) == "succeeded"
        assert_recovers(shop, before, keys)
