"""A case is resolved once, with a name and a note."""

import pytest

RESOLUTION = {"name": "finance desk", "note": "The provider has no such charge."}


@pytest.fixture
def case(quiet_world):
    quiet_world.webhook("charge.succeeded", quiet_world.pay(), charge_id="ch_second")
    (opened,) = quiet_world.items("/cases", state="open", kind="stray_charge")
    return opened


def test_resolving_records_who_and_why(quiet_world, case):
    world = quiet_world
    resolved = world.post(f"/cases/{case['id']}/resolve", RESOLUTION, key=None).json()
    trail = world.items(f"/payments/{case['payment_id']}/events")

    assert (resolved["resolved_by"], resolved["note"]) == tuple(RESOLUTION.values())
    assert world.items("/cases", state="resolved", payment_id=case["payment_id"]) == [resolved]
    assert world.items("/cases", state="open") == []
    assert [e["type"] for e in trail if "case" in e["type"]] == ["case_opened", "case_resolved"]


def test_dismissing_a_charge_that_the_provider_never_listed_empties_suspense(quiet_world, case):
    before = quiet_world.balances()
    quiet_world.post(f"/cases/{case['id']}/resolve", RESOLUTION)

    assert (before.pop("suspense"), before.pop("unexplained")) == (1000, -1000)
    assert quiet_world.balances() == before


def test_a_resolution_is_replayed_but_not_overwritten(quiet_world, case):
    world, path = quiet_world, f"/cases/{case['id']}"
    first, again = (world.post(f"{path}/resolve", RESOLUTION, key="k") for _ in range(2))
    other = world.post(f"{path}/resolve", {"name": "support desk", "note": "Never mind."})

    assert (again.content, again.headers["Idempotent-Replayed"]) == (first.content, "true")
    assert (other.status_code, other.json()["code"]) == (409, "illegal_transition")
    assert world.get(path).json() == first.json()
