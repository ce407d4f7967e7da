"""The log and the pages name the key behind each request."""

from structlog.testing import capture_logs

from tests.support.console import Person, signed_in
from tests.support.settlements import itemized, line, payout, statement, today, upload


def requests(logs):
    lines = [each for each in logs if each["event"] == "request"]
    return [(each["route"], each["status"], each["merchant"], each["actor"]) for each in lines]


def test_a_refused_key_is_named_in_the_log(world):
    key = world.new_key("default", "support")
    with capture_logs() as logs:
        world.post("/payments", world.payment_body(), api_key=key)
    ((route, status, merchant, actor),) = requests(logs)
    assert (route, status, merchant, actor[:4]) == ("/payments", 403, "default", "key_")


def test_forms_and_failed_sign_ins_are_logged_without_what_was_typed(world):
    person = Person(world)
    with capture_logs() as logs:
        refused = person.sign_in(key="typed-by-mistake")
        person.sign_in()
        person.post("/sign-out", person.token())
    failed, _, (route, _, merchant, actor) = requests(logs)
    assert failed == ("/console/sign-in", 401, None, None)
    assert (route, merchant, actor[:12]) == ("/console/sign-out", "default", "console:key_")
    assert refused.headers["X-Request-Id"].startswith("req_")
    assert "typed-by-mistake" not in str(logs)
    assert person.key not in str(logs)


def test_the_api_records_its_key_on_a_run_a_case_and_a_payout(world):
    run = upload(world, itemized(world, line("novelty", 5), payout("po_1", 100)))
    (shown,) = upload(world, statement(today(world), (100, "Transfer")))["payouts"]
    case, paid = f"/cases/{run['exceptions'][0]['case_id']}", f"/payouts/{shown['id']}"
    entry_id = shown["proofs"]["bank"]["entries"][0]["id"]
    world.post(f"{case}/resolve", {"name": "Finance", "note": "Known."}).raise_for_status()
    world.post(f"{paid}/confirm", {"name": "Finance", "bank_entry_id": entry_id}).raise_for_status()
    person = signed_in(world)
    assert "Started: API, key_" in person.read(f"/reconciliation/{run['id']}")
    assert "Resolution sent: API, key_" in person.read(case)
    assert "Confirmation sent: API, key_" in person.read(paid)
