"""Lists are newest first, filtered exactly, and paged without gaps or repeats."""

from datetime import datetime, timedelta, timezone


def ids(items):
    return [item["id"] for item in items]


def test_paging_is_undisturbed_by_new_payments(world):
    newest_first = ids(world.pay() for _ in range(4))[::-1]
    first = world.get("/payments", limit=2).json()
    world.pay()
    second = world.get("/payments", limit=2, starting_after=first["data"][-1]["id"]).json()

    assert ids(first["data"] + second["data"]) == newest_first
    assert (first["has_more"], second["has_more"]) == (True, False)


def test_every_list_reads_the_same_in_pages_of_one(world):
    for payment in (world.pay(), world.pay()):
        world.post(f"/payments/{payment['id']}/refund")
    trail = f"/payments/{payment['id']}/events"

    for path in ("/payments", "/refunds", "/ledger/postings", "/sandbox/charges", trail):
        whole = world.get(path, limit=100).json()["data"]
        assert len(whole) > 1
        assert world.items(path, limit=1) == whole


def test_each_filter_finds_its_payment_and_filters_combine(world):
    world.pay(1002)
    wanted = world.post("/payments", world.payment_body(reference="a&b %"), key="k").json()
    world.pay(1003, reference="a&b")

    for name in ("customer_id", "reference", "state", "provider_charge_id"):
        assert world.items("/payments", **{name: wanted[name]}) == [wanted]
    assert world.items("/payments", idempotency_key="k") == [wanted]
    assert world.items("/payments", idempotency_key="k", state="failed") == []


def test_from_is_inclusive_and_to_is_not_in_any_offset(world):
    made = []
    for _ in range(3):
        made.append(world.pay())
        world.advance(1)
    india = timezone(timedelta(hours=5, minutes=30))
    start = datetime.fromisoformat(made[1]["created_at"]).astimezone(india).isoformat()

    assert made[1]["created_at"].endswith("Z")
    assert world.items("/payments", **{"from": start, "to": made[2]["created_at"]}) == [made[1]]
    assert world.items("/payments", to="0001-01-01T00:00:00+23:59") == []
    assert len(world.items("/payments", to="9999-12-31T23:59:59-23:59")) == 3
