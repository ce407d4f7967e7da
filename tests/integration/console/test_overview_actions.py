"""What an admin does from the overview."""

from tests.support.console import signed_in, text_of
from tests.support.receivers import StubNetwork, answering


def test_an_endpoint_that_was_disabled_is_enabled_and_gets_what_waited(make_world, monkeypatch):
    network = StubNetwork(monkeypatch)
    network.answers["/hook"] = answering(410)
    world = make_world()
    world.post("/endpoints", {"url": "https://shop.example/hook"}).raise_for_status()
    world.pay()
    world.advance(2)
    network.answers["/hook"] = answering(200)
    assert "disabled Enable needs admin" in signed_in(world, "finance").read()

    assert "The endpoint is enabled" in text_of(signed_in(world).do("", "enable"))

    world.advance(2)
    assert "pending" not in {each["state"] for each in world.items("/deliveries")}
