"""The console is under the same limits as the API."""

from payonce.web import admission
from tests.support.console import fields_of, form_in, signed_in, text_of


def test_pages_and_the_api_share_a_rate_limit_that_stops_forms_but_not_signing_out(make_world):
    world = make_world(rate_limit=4)
    person, stranger, payment = signed_in(world), signed_in(world, merchant="other"), world.pay()
    here = f"/payments/{payment['id']}"
    world.advance(1)
    page = person.review(here, "refund", amount="1.00")
    _, refund = form_in(page)
    world.advance(2 - world.loop.seconds % 1)
    served = [person.get("/cases").status_code for _ in range(4)]
    refused = person.post(f"{here}/refund", refund)

    assert served == [200] * 4
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert world.get("/cases").status_code == 429
    assert stranger.get("/cases").status_code == 200
    assert person.post("/sign-out", fields_of(page, "/sign-out")).url.path == "/console/sign-in"
    world.advance(1)
    assert world.items("/refunds") == []


def test_a_refusal_just_after_a_refund_does_not_say_that_nothing_was_done(make_world):
    world = make_world(rate_limit=4)
    person, here = signed_in(world), f"/payments/{world.pay()['id']}"
    world.advance(1)
    _, refund = form_in(person.review(here, "refund", amount="1.00"))
    world.advance(2 - world.loop.seconds % 1)
    for _ in range(3):
        world.get("/cases")
    refused = person.post(f"{here}/refund", refund)
    world.advance(1)

    assert (refused.status_code, len(world.items("/refunds"))) == (429, 1)
    assert "Nothing was done" not in text_of(refused)


def test_an_overloaded_worker_refuses_pages_and_signing_in(world, monkeypatch):
    person = signed_in(world)
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 1)
    with world.service.admission.place(admission.Traffic.ANONYMOUS):
        statuses = [person.get("/cases").status_code, person.sign_in().status_code]
        assert person.get("/static/console.css").status_code == 200

    assert statuses == [503, 503]
    assert person.get("/cases").status_code == 200
