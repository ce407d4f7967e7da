"""Two real servers on one PostgreSQL."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from payonce.demo.server import TIMEOUT_SECONDS, wait_until
from tests.support.processes import assert_charged_once, everything, run_payonce, serving

BUYERS, CAP = 100, 10


def test_a_hundred_checkouts_redeem_a_cap_of_ten_exactly_ten_times(tmp_path, postgres):
    url = postgres.new_database()
    with serving(tmp_path, database_url=url) as one, serving(tmp_path, database_url=url) as two:
        two.client.headers["Authorization"] = one.client.headers["Authorization"]
        item = one.post("/products", sku="mug", price=1000, currency="USD", stock=BUYERS).json()
        offer = one.post("/promotions", code="TEN", percent_off=10, max_redemptions=CAP).json()
        together = Barrier(BUYERS, timeout=TIMEOUT_SECONDS)

        def approve(number):
            buyer = {"customer_id": f"cus_{number}"}
            lines = [{"sku": "mug", "quantity": 1}]
            order = one.post("/orders", **buyer, lines=lines, promotion_code="TEN").json()
            path = f"/orders/{order['id']}"
            return path, two.post(f"{path}/approvals", **buyer, revision=1, total=900).json()["id"]

        def check_out(shop, path, approval_id):
            replies = []

            def is_answered():
                replies.append(shop.post(f"{path}/checkout", "buy", approval_id=approval_id))
                return replies[-1].json().get("code") not in ("unavailable", "request_in_progress")

            together.wait()
            assert wait_until(is_answered)
            return replies[-1].status_code, replies[-1].json().get("code")

        paths, approval_ids = zip(*map(approve, range(BUYERS)), strict=True)
        with ThreadPoolExecutor(BUYERS) as pool:
            answers = Counter(pool.map(check_out, [one, two] * (BUYERS // 2), paths, approval_ids))

        assert answers == {(200, None): CAP, (409, "promotion_exhausted"): BUYERS - CAP}
        assert [payment["amount"] for payment in assert_charged_once(one).values()] == [900] * CAP
        states = Counter(order["state"] for order in everything(two, "/orders"))
        assert states == {"paid": CAP, "open": BUYERS - CAP}
        assert two.get(f"/promotions/{offer['id']}")["redemptions"] == CAP
        assert two.get(f"/products/{item['id']}")["available"] == BUYERS - CAP
        audited = run_payonce(tmp_path, "audit", database_url=url)
        assert audited.returncode == 0, audited.stdout + audited.stderr
