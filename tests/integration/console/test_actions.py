"""Each form acts once, and the page says what came of it."""

import csv
import io
import re
from dataclasses import replace

import pytest

from payonce_model.core.calls import Done
from tests.support.console import bounced_refund, fields_of, form_in, signed_in, text_of


@pytest.fixture
def world(quiet_world):
    return quiet_world


def script(world, payment, operation, behaviour):
    body = {"operation": operation, "behaviour": behaviour}
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/script", body).raise_for_status()


def silence(world, monkeypatch, method):
    async def unreachable(*arguments):
        raise ConnectionError

    monkeypatch.setattr(type(world.provider()), method, unreachable)


@pytest.mark.each_database
def test_a_refund_sent_three_times_is_made_once_and_names_who_sent_it(world):
    payment, person = world.pay(), signed_in(world, "finance")
    script(world, payment, "refund", "flaky")
    here = f"/payments/{payment['id']}"
    _, form = form_in(person.review(here, "refund", amount="2.50"))
    answers = world.finish(*(person.begin(f"{here}/refund", form) for _ in range(2)))
    for answer in (*answers, person.post(f"{here}/refund", form)):
        assert "Refunded $2.50." in text_of(answer)
    edited = person.post(f"{here}/refund", form | {"amount": "3"})
    assert "sent before with other values" in text_of(edited)
    assert [charge["amount_refunded"] for charge in world.charges(payment)] == [250]
    trail = world.items(f"{here}/events")
    (started,) = (e for e in trail if e["type"] == "created" and e["object_id"] != payment["id"])
    assert started["actor"].startswith("console:key_")
    assert f'title="{started["actor"].removeprefix("console:")}"' in edited.text


@pytest.mark.parametrize(
    ("verb", "behaviour", "said"),
    [
        ("refund", "decline", "The refund of $4.00 failed"),
        ("refund", "down", "The refund of $4.00 failed: provider unavailable. Nothing was paid."),
        ("refund", "pending", "The provider accepted the refund of $4.00, and has yet to pay."),
        ("refund", "silent", "The provider did not answer, so the refund of $4.00 may or may not"),
        ("capture", "normal", "Captured $4.00."),
        ("capture", "down", "The capture failed: provider unavailable. No money was taken."),
        ("cancel", "normal", "Canceled. No money was taken."),
    ],
)
def test_the_page_says_what_came_of_it(world, verb, behaviour, said):
    payment = world.pay(capture="automatic" if verb == "refund" else "manual")
    script(world, payment, verb, behaviour)
    assert said in signed_in(world).act(payment, verb, amount="4")


@pytest.mark.parametrize(
    ("verb", "said"), [("capture", "may or may not"), ("cancel", "not canceled")]
)
def test_an_unanswered_call_is_called_neither_done_nor_failed(world, monkeypatch, verb, said):
    payment = world.pay(capture="manual")
    for method in ("send", "look_up"):
        silence(world, monkeypatch, method)
    page = signed_in(world).act(payment, verb, amount="4")
    assert re.search(f"The provider did not answer, so [^.]*{said}", page)
    assert "no confirmed charge, but the outcome of 1 payment is not known yet." in page


def test_sync_tells_news_from_none_and_from_silence(world, monkeypatch):
    payment, person = world.pay(), signed_in(world, "support")
    world.advance(1)
    assert "The provider answered, and nothing has changed." in person.act(payment, "sync")
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/refund")
    world.advance(1)
    assert "had news, shown in the timeline. State: refunded." in person.act(payment, "sync")
    world.advance(1)
    silence(world, monkeypatch, "look_up")
    assert "The provider did not answer. This is the payment as" in person.act(payment, "sync")


def test_sync_tells_of_news_that_changes_no_state(world, monkeypatch):
    provider = type(world.provider())
    send = provider.send

    async def without_the_fee(*arguments):
        answer = await send(*arguments)
        return Done(tuple(replace(each, fee=None) for each in answer.observations))

    monkeypatch.setattr(provider, "send", without_the_fee)
    payment = world.pay()
    world.advance(0.1)
    assert world.reload(payment)["fee"] is None
    assert "The provider had news, shown in the details." in signed_in(world).act(payment, "sync")


@pytest.mark.parametrize("amount", ["10.01", "1,0,0", "0.001", "0", "-1", "", "9" * 25])
def test_a_bad_amount_refunds_nothing(world, amount):
    payment = world.pay()
    assert "Nothing was done." in signed_in(world).act(payment, "refund", amount=amount)
    assert world.items("/refunds") == []


def test_a_returned_refund_can_be_sent_again_once(make_world):
    world = make_world()
    made, person = bounced_refund(world), signed_in(world, "finance")
    assert "Refunded $4.00." in person.act(made.payment, "reissue")
    assert world.reload(made.payment)["amount_owed"] == 0
    assert "/reissue?" not in person.get(f"/payments/{made.payment['id']}").text


@pytest.mark.each_database
def test_a_case_is_resolved_once_and_exported_as_text(make_world):
    world = make_world()
    here, person = f"/cases/{bounced_refund(world).case['id']}", signed_in(world, "finance")
    typed = {"name": "007", "note": '=SUM(A1),"é"', "paid_elsewhere": "yes"}
    review = person.review(here, "resolve", **typed)
    for _ in range(2):
        said = text_of(person.send(review).raise_for_status())
        assert "Resolved by 007" in said
        assert said.count("Resolution sent: Console, key_") == 1
    assert "The case is not open." in text_of(person.do(here, "resolve", note="Another"))

    def exported(**query):
        content = person.get("/cases.csv", **query).content.decode("utf-8-sig")
        return [(row["resolved_by"], row["note"]) for row in csv.DictReader(io.StringIO(content))]

    assert exported(state="resolved") == [("'007", '\'=SUM(A1),"é"')]
    assert exported() == exported(state="all", kind="overdue") == []


def test_an_upload_sent_twice_makes_one_run(world):
    world.pay()
    person, content = signed_in(world, "finance"), world.get("/sandbox/settlement.csv").content
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    for _ in range(2):
        answer = person.post("/reconciliation", form, files={"files": ("day.csv", content)})
        assert "These files agree with the books." in text_of(answer)
    assert [run["summary"]["matched"] for run in world.items("/reconciliation")] == [1]


@pytest.mark.parametrize(
    "content", [b"what,is\nthis,file\n", b"charge_id,payment_id,amount,currency,status\nc,p,x,,\n"]
)
def test_a_broken_file_is_named(world, content):
    person = signed_in(world, "finance")
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    said = text_of(person.post("/reconciliation", form, files={"files": ("odd.csv", content)}))
    assert "In odd.csv, line" in said
    assert "Nothing was imported." in said
