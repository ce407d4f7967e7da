"""An action does what its review said, once, and a form that is refused loses nothing."""

import pytest
from sqlalchemy import func, select

from payonce.db import schema
from tests.support.books import decide, on_charge, refund
from tests.support.console import (
    bounced_refund,
    fields_of,
    form_in,
    is_review,
    signed_in,
    text_of,
)


def page_of(payment):
    return f"/payments/{payment['id']}"


def refunded(world):
    return sum(charge["amount_refunded"] for charge in world.items("/sandbox/charges"))


def rows_written(world):
    tables = schema.journal, schema.postings, schema.idempotency_keys
    counts = select(*(select(func.count()).select_from(t).scalar_subquery() for t in tables))
    return tuple(world.run(world.service.database.query(counts))[0])


def test_a_review_says_what_will_happen_and_writes_nothing(quiet_world):
    world = quiet_world
    here, person = page_of(world.pay(customer_id="ada")), signed_in(world, "finance")
    before = rows_written(world)

    review = person.review(here, "refund", amount="2,50", reason="duplicate")
    path, form = form_in(review)
    person.get(path, **form)  # a link can hold every field, and still does nothing

    assert "Refunds $2.50 to ada's " in text_of(review)
    assert "$7.50 of the $10.00 that was charged is then left to refund." in text_of(review)
    assert (rows_written(world), refunded(world)) == (before, 0)
    assert form_in(person.send(review, edit="yes"))[1]["amount"] == "2,50"
    assert "Refunded $2.50." in text_of(person.send(review))
    assert [each["reason"] for each in world.items("/refunds")] == ["duplicate"]


def test_a_confirmation_is_good_only_for_what_was_reviewed(world):
    here, person = page_of(world.pay()), signed_in(world)
    answer = person.send(person.review(here, "refund", amount="1"), amount="9")

    assert (answer.status_code, refunded(world)) == (409, 0)
    assert "Refunds $9.00" in text_of(answer)


@pytest.mark.parametrize("typed", ["4O.00", "10.01", "1,000"])
def test_a_refused_form_keeps_what_was_typed_at_an_address_that_works(world, typed):
    here, person = page_of(world.pay()), signed_in(world)
    answer = person.review(here, "refund", amount=typed, reason="duplicate")
    _, kept = form_in(answer)

    assert "Nothing was done." in text_of(answer)
    assert (kept["amount"], kept["reason"], is_review(answer)) == (typed, "duplicate", False)
    assert world.run(person.client.get(answer.url)).status_code == 200
    assert "Refunded $4.00." in text_of(person.send(person.send(answer, amount="4")))


def test_the_second_of_two_people_is_told_what_the_first_did(quiet_world):
    world = quiet_world
    here, first, second = page_of(world.pay()), signed_in(world), signed_in(world)
    world.advance(1)
    form = second.open(here, "refund")
    first.do(here, "refund", amount="3")

    said = text_of(second.send(form, amount="3"))

    assert "This has changed since you opened it. A refund of 3.00 USD was requested" in said
    assert "A payment of" not in said
    assert "$4.00 of the $10.00" in said


@pytest.mark.each_database
def test_of_people_who_confirm_at_once_one_refunds_and_the_rest_are_asked_again(world):
    here, people = page_of(world.pay()), [signed_in(world) for _ in range(3)]
    forms = [form_in(person.review(here, "refund", amount="3")) for person in people]

    answers = world.finish(*(p.begin(*form) for p, form in zip(people, forms, strict=True)))

    assert (sorted(each.status_code for each in answers), refunded(world)) == ([200, 409, 409], 300)
    again = next(filter(is_review, answers))
    assert "Nothing was done. This has changed since you opened it." in text_of(again)


def test_a_change_just_before_the_commit_is_noticed(quiet_world, monkeypatch):
    world = quiet_world
    payment, person, database = world.pay(), signed_in(world), world.service.database
    review, write = person.review(page_of(payment), "refund", amount="3"), database.write

    async def after_a_rival(writes):
        monkeypatch.setattr(database, "write", write)
        await world.begin("POST", "/refunds", {"payment_id": payment["id"], "amount": 100})
        await write(writes)

    monkeypatch.setattr(database, "write", after_a_rival)
    answer = person.send(review)

    assert (answer.status_code, refunded(world)) == (409, 100)
    assert "Refunded $3.00." in text_of(person.send(answer))


def test_going_back_and_sending_the_first_form_again_does_nothing_more(world):
    here, person = page_of(world.pay()), signed_in(world)
    form = person.open(here, "refund")
    person.send(person.send(form, amount="3"))

    assert "Refunded $3.00." in text_of(person.send(form, amount="3"))
    assert refunded(world) == 300


def test_a_link_cannot_put_one_payments_outcome_on_anothers_page(world):
    here, other, person = page_of(world.pay()), page_of(world.pay()), signed_in(world)
    done = dict(person.do(here, "refund", amount="3").url.params)

    assert "Refunded $3.00." in person.read(here, **done)
    assert "Refunded $3.00." not in person.read(other, **done)
    assert "Refunded $3.00." not in person.read(here, **done | {"once": "another"})


def test_a_form_outlives_its_session_and_is_reviewed_again(world):
    here, person = page_of(world.pay()), signed_in(world)
    review = person.review(here, "refund", amount="3")
    world.jump(12 * 3600)

    asked = person.send(review)
    assert (asked.status_code, "your form is kept" in asked.text) == (401, True)
    assert "Content-Security-Policy" in asked.headers
    mistyped = person.post("/sign-in", fields_of(asked, "/sign-in") | {"key": "po_wrong"})
    kept = person.post("/sign-in", fields_of(mistyped, "/sign-in") | {"key": person.key})
    assert "Amount 3" in text_of(kept)
    again = person.send(kept)

    assert (is_review(again), refunded(world)) == (True, 0)
    assert "Refunded $3.00." in text_of(person.send(again))


def test_a_form_is_kept_when_another_tab_has_signed_in_again(world):
    here, person = page_of(world.pay()), signed_in(world)
    form = person.open(here, "refund")
    person.sign_in()

    assert "Refunds $3.00" in text_of(person.send(person.send(form, amount="3")))


def test_a_form_from_another_site_is_not_kept(world):
    here, person = page_of(world.pay()), signed_in(world)
    form = form_in(person.review(here, "refund", amount="3"))
    person.client.cookies.clear()

    answer = person.post(*form, headers={"Sec-Fetch-Site": "cross-site"})

    assert set(fields_of(answer, "/sign-in")) == {"csrf", "next"}


def test_an_action_that_a_key_may_not_take_names_its_role(world):
    held, person = page_of(world.pay(capture="manual")), signed_in(world, "support")

    assert "Refund needs finance" in person.read(page_of(world.pay()))
    assert "Capture needs admin" in person.read(held)
    assert "This needs the admin role." in text_of(person.get(f"{held}/capture"))


def test_a_refund_that_came_back_cannot_be_paid_twice_by_a_new_refund(world):
    made, person = bounced_refund(world), signed_in(world)
    here = page_of(made.payment)

    assert "Refund…" not in person.read(here)
    assert "$4.00 is still owed. First send that again" in person.act(made.payment, "refund")
    assert "in place of what came back" in text_of(person.open(here, "reissue"))
    person.act(made.payment, "reissue")
    assert "Refund…" in person.read(here)


def test_a_refund_that_came_back_is_not_offered_during_a_dispute_or_after_a_chargeback(world):
    made, person = bounced_refund(world), signed_in(world)
    here = page_of(made.payment)
    review = person.open(here, "reissue")
    dispute = on_charge(world, made.payment, "dispute")
    assert "again…" not in person.read(here)
    decide(world, dispute, "lost")

    assert "again…" not in person.read(here)
    assert "Nothing was done." in text_of(person.send(review))
    assert len(world.items("/refunds")) == 1


def test_a_part_capture_is_shown_as_what_was_captured(world):
    payment, person = world.pay(64000, capture="manual"), signed_in(world)
    review = person.review(page_of(payment), "capture", amount="400")
    assert "Releases the other $240.00" in text_of(review)
    person.send(review)
    refund(world, payment, 100)

    said = person.read(page_of(payment))

    assert "$400.00 USD of a hold of $640.00" in said
    assert "The customer was charged $400.00" in said
    assert "The customer was refunded $1.00" in said


def test_a_new_install_leads_to_the_console_and_to_a_first_step(world):
    assert world.get("/", api_key=None).headers["location"] == "/console"
    person = signed_in(world)
    assert "Take a first payment" in person.read()
    world.pay()
    assert "Take a first payment" not in person.read()
