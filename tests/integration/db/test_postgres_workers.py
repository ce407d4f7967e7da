"""Two workers and their in-process sandbox, on a PostgreSQL that goes away and comes back."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from payonce.demo.server import wait_until
from tests.support.postgres import Cluster
from tests.support.processes import assert_charged_once, pay_until_answered, serving


def test_two_workers_charge_once_and_outlast_an_outage(tmp_path):
    keys = [f"key-{number}" for number in range(8) for _ in range(6)]
    with (
        closing(Cluster()) as cluster,
        serving(tmp_path, "--workers", "2", database_url=cluster.url) as shop,
    ):
        assert wait_until(lambda: shop.server.output.count("worker_started") == 2)
        shop.client.headers["Connection"] = "close"
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(lambda key: pay_until_answered(shop, 1000, key), keys))
        assert len({(key, answer["id"]) for key, answer in zip(keys, answers, strict=True)}) == 8
        shop.payment(1006)  # pending, so only background work can finish it

        cluster.stop("fast")
        assert {shop.client.get("/health").status_code for _ in range(8)} == {503}
        assert shop.pay(1000, "during").status_code == 503
        assert wait_until(lambda: '"work"' in shop.server.output)
        cluster.start()

        assert wait_until(lambda: shop.client.get("/health").status_code == 200)
        pay_until_answered(shop, 1000, "during")
        assert [p["state"] for p in assert_charged_once(shop).values()] == ["succeeded"] * 10
        assert shop.server.stop() == 0
        assert "Traceback" not in shop.server.output
