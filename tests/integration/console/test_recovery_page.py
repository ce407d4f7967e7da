"""An admin begins and ends the hold that follows a restore."""

from tests.support.books import DAY
from tests.support.console import form_in, signed_in, text_of
from tests.support.restoring import CATCHING_UP_SECONDS, lost, recovery_of
from tests.support.subscribing import subscribe, taken


def test_the_hold_after_a_restore_is_ended_once_and_its_renewals_go_on(quiet_world):
    world = quiet_world
    plan = subscribe(world, interval="day")
    with lost(world, marked=True):
        world.pay()
    world.jump(DAY)
    person = signed_in(world)
    assert 'href="/console/recovery">See what to check' in person.get("/payments").text
    assert plan["id"] in person.read("/recovery")
    assert "tick the box" in text_of(person.do("/recovery", "resume"))
    review = person.review("/recovery", "resume", checked="yes")
    assert "Whatever is due from 1 subscription is charged at once." in text_of(review)
    assert sorted(taken(world)) == [1000, 1500]

    for answer in world.finish(*(person.begin(*form_in(review)) for _ in range(2))):
        assert "The hold has ended." in text_of(answer)

    world.advance(2)
    assert (recovery_of(world)["state"], sorted(taken(world))) == ("normal", [1000, 1500, 1500])


def test_a_hold_that_somebody_else_ended_is_not_ended_again(quiet_world):
    world = quiet_world
    first, second = signed_in(world), signed_in(world)
    assert "The hold has begun." in text_of(first.do("/recovery", "hold"))
    world.advance(CATCHING_UP_SECONDS)
    review = second.review("/recovery", "resume", checked="yes")
    first.do("/recovery", "resume", checked="yes")

    assert "Nothing was done. There is no hold to end." in text_of(second.send(review))
