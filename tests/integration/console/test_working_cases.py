"""Cases say what to do, are filtered, counted and exported, lead on, and are resolved in bulk."""

import html
import re

import pytest

from payonce.cases import actions
from payonce.cases.advice import ADVICE
from payonce_model.core.cases import CaseKind
from tests.support import case_table
from tests.support.closing import FIRST, SECOND, go_to, rows_of
from tests.support.console import bounced_refund, fields_of, is_review, signed_in, text_of
from tests.support.settlements import accept, itemized, line

SIGNED = {"name": "Zoë", "note": "Known."}


def run_with_cases(world, count):
    content = itemized(world, *(line("novelty", 100 + number) for number in range(count)))
    return accept(world, content, to=SECOND), content


def open_ids(world, **query):
    return [case["id"] for case in world.items("/cases", state="open", **query)]


def review_bulk(person, **chosen):
    return person.send(person.get("/cases/resolve", **chosen), **SIGNED)


def test_every_kind_has_advice_and_the_docs_give_the_same():
    assert set(ADVICE) == set(CaseKind)
    page = case_table.PAGE.read_text()
    assert case_table.with_table(page) == page, "run `make docs`"


def test_a_case_says_what_to_do_and_links_to_where_it_is_done(world):
    made, (run, _) = bounced_refund(world), run_with_cases(world, 1)
    person = signed_in(world, "support")
    page = person.get(f"/cases/{made.case['id']}")
    assert ADVICE[CaseKind.REFUND_RETURNED].to_do in text_of(page)
    assert f'/payments/{made.payment["id"]}">Open the payment' in page.text
    assert "Resolve the case needs finance" in text_of(page)
    of_run = person.get(f"/cases/{run['exceptions'][0]['case_id']}")
    assert f'/reconciliation/{run["id"]}"' in of_run.text


@pytest.mark.each_database
def test_the_list_its_count_its_export_and_the_api_take_the_same_filters(world):
    bounced_refund(world)
    first, content = run_with_cases(world, 2)
    go_to(world, f"{SECOND}T09:00Z")
    (second, _), repeated = run_with_cases(world, 3), accept(world, content, to=SECOND)
    world.post(f"/cases/{second['exceptions'][0]['case_id']}/resolve", SIGNED)
    person = signed_in(world, "support")
    for count, chosen in (
        (5, {}),
        (2, {"run_id": first["id"]}),
        (2, {"run_id": repeated["id"]}),
        (3, {"day": FIRST}),
        (2, {"day": FIRST, "kind": "settlement_mismatch"}),
        (1, {"day": SECOND, "state": "resolved"}),
        (0, {"day": FIRST, "run_id": second["id"]}),
    ):
        chosen = {"state": "open"} | chosen
        listed = [case["id"] for case in world.items("/cases", **chosen)]
        page = person.get("/cases", **chosen)
        exported = rows_of(person.get("/cases.csv", **chosen).content.decode("utf-8-sig"))
        assert len(listed) == count, chosen
        assert f"<h2>{count} {chosen['state']} case" in page.text
        assert re.findall(r"/cases/(case_\w+)", page.text) == listed
        assert [row["id"] for row in exported] == listed
    assert signed_in(world, merchant="other").get("/cases", run_id=first["id"]).status_code == 404


def test_resolving_leads_to_the_next_case_of_the_list_and_then_to_the_day(world):
    other, _ = bounced_refund(world).case, run_with_cases(world, 3)
    person, chosen = signed_in(world, "finance"), {"day": FIRST, "kind": "settlement_mismatch"}
    top, middle, bottom = open_ids(world, **chosen)
    page, visited = person.get(f"/cases/{middle}", **chosen), []
    assert f"/cases/{bottom}?" in re.search(r'rel="next"[^>]*', page.text)[0]
    while form := fields_of(page, "/resolve"):
        visited.append(page.url.path.rpartition("/")[2])
        typed = SIGNED if 'name="name"' in page.text else {"note": "Known."}
        page = person.send(person.post(f"/cases/{visited[-1]}/resolve", form | typed))
        assert re.search("This is the next case|That was the last one", text_of(page))
    assert (visited, page.url.path) == ([middle, bottom, top], f"/console/calendar/{FIRST}")
    assert open_ids(world) == [other["id"]]
    assert {case["resolved_by"] for case in world.items("/cases", state="resolved")} == {"Zoë"}


def test_fifty_five_cases_are_resolved_with_one_note_and_a_debt_is_left_open(world):
    debt, _ = bounced_refund(world).case, run_with_cases(world, 55)
    person = signed_in(world, "finance")
    assert "56 open cases Resolve those ticked… Resolve 55 of them…" in person.read("/cases")
    review = review_bulk(person, all="yes")
    assert "Resolves 55 cases: 55 settlement mismatch." in text_of(review)
    assert "Leaves open 1 refund returned: each needs its own decision." in text_of(review)
    assert len(open_ids(world)) == 56
    for _ in range(2):
        assert "Resolved 55 cases." in text_of(person.send(review))
    resolved = world.items("/cases", state="resolved")
    assert [(case["resolved_by"], case["note"]) for case in resolved] == [("Zoë", "Known.")] * 55
    assert open_ids(world) == [debt["id"]]
    assert "Resolution sent: Console, key_" in person.read(f"/cases/{resolved[0]['id']}")
    assert "Each of these needs its own" in text_of(review_bulk(person, all="yes"))


@pytest.mark.each_database
def test_only_ticked_cases_of_ones_own_are_resolved(world):
    run_with_cases(world, 3)
    person, (kept, *ticked) = signed_in(world, "finance"), open_ids(world)
    assert f'type="checkbox" name="{kept}"' in person.get("/cases").text
    outsider = signed_in(world, merchant="other")
    for somebody, chosen in ((person, {}), (outsider, {kept: "yes"})):
        refused = review_bulk(somebody, **chosen)
        assert "No open case is chosen." in text_of(refused)
        assert ">Known.</textarea>" in html.unescape(refused.text)
    person.send(review_bulk(person, **dict.fromkeys(ticked, "yes")))
    assert open_ids(world) == [kept]


def test_a_review_holds_only_for_the_cases_that_it_counted(world):
    run_with_cases(world, 7)
    person = signed_in(world, "finance")
    review = review_bulk(person, all="yes")
    world.post(f"/cases/{open_ids(world)[0]}/resolve", {"note": "Mine."}).raise_for_status()
    run_with_cases(world, 1)
    again = person.send(review)
    assert (again.status_code, is_review(again), len(open_ids(world))) == (409, True, 7)


def test_over_the_limit_the_oldest_are_resolved_and_the_rest_are_counted(world, monkeypatch):
    monkeypatch.setattr(actions, "MAX_AT_ONCE", 2)
    run_with_cases(world, 3)
    person, newest = signed_in(world, "finance"), open_ids(world)[0]
    review = review_bulk(person, all="yes")
    assert "Leaves open 1 settlement mismatch: over the limit." in text_of(review)
    person.send(review)
    assert open_ids(world) == [newest]
