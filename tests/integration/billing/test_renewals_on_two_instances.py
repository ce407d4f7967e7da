"""Two real servers on one PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from payonce.demo.server import wait_until
from tests.support.processes import assert_charged_once, everything, run_payonce, serving
from tests.support.subscribing import PAYS, PLAN

SUBSCRIBERS = 12


def test_two_instances_charge_each_period_once(tmp_path, postgres):
    url = postgres.new_database()
    with serving(tmp_path, database_url=url) as one, serving(tmp_path, database_url=url) as two:
        two.client.headers["Authorization"] = one.client.headers["Authorization"]
        anchor_at = datetime.now(UTC) + timedelta(seconds=1)
        body = PLAN | {"payment_method": PAYS, "anchor_at": anchor_at.isoformat()}
        ids = [one.post("/subscriptions", f"k{n}", **body).json()["id"] for n in range(SUBSCRIBERS)]

        def prompt(number):
            """The workers claim work apart, so requests make both instances decide on each."""
            shop, path = (one, two)[number % 2], f"/subscriptions/{ids[number // 2]}"
            shop.post(f"{path}/payment-method", f"m{number}", payment_method=PAYS)

        assert wait_until(lambda: datetime.now(UTC) >= anchor_at)
        with ThreadPoolExecutor(2 * SUBSCRIBERS) as pool:
            list(pool.map(prompt, range(2 * SUBSCRIBERS)))
        assert wait_until(lambda: len(two.get("/renewals", state="paid")["data"]) == SUBSCRIBERS)

        paid = [p for p in assert_charged_once(one).values() if p["state"] == "succeeded"]
        assert sorted(p["metadata"]["subscription_id"] for p in paid) == sorted(ids)
        assert {each["state"] for each in everything(two, "/subscriptions")} == {"active"}
        audited = run_payonce(tmp_path, "audit", database_url=url)
        assert audited.returncode == 0, audited.stdout + audited.stderr


def test_two_tabs_on_two_instances_sign_up_once(tmp_path, postgres):
    url = postgres.new_database()
    with serving(tmp_path, database_url=url) as one, serving(tmp_path, database_url=url) as two:
        two.client.headers["Authorization"] = one.client.headers["Authorization"]

        def sign_up(number):
            body = PLAN | {"payment_method": PAYS, "reference": f"plan-{number // 2}"}
            return (one, two)[number % 2].post("/subscriptions", f"k{number}", **body)

        with ThreadPoolExecutor(2 * SUBSCRIBERS) as pool:
            answers = list(pool.map(sign_up, range(2 * SUBSCRIBERS)))

        for tabs in zip(answers[::2], answers[1::2], strict=True):
            won, lost = (tab.json() for tab in sorted(tabs, key=lambda tab: tab.status_code))
            assert (lost["code"], lost["subscription_id"]) == ("reference_in_use", won["id"])
        assert len(assert_charged_once(one)) == SUBSCRIBERS
