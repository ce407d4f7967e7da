"""A key has a name, which signs what its holder does."""

import pytest

from tests.support.closing import FIRST, SECOND, command, go_to
from tests.support.console import Person, signed_in, text_of
from tests.support.settlements import itemized, line, payout, statement, upload


def cases(world, count):
    run = upload(world, itemized(world, *(line("novelty", 5 + n) for n in range(count))))
    return [f"/cases/{each['case_id']}" for each in run["exceptions"]]


@pytest.mark.sqlite
def test_a_named_key_signs_in_the_console_whatever_name_is_sent(world):
    person, (case,) = Person(world), cases(world, 1)
    person.key = command(world, "keys", "create", "--name", " [b]Zoë ").stdout.strip()
    person.sign_in()
    assert 'name="name"' not in person.get(case).text
    assert "Resolved by [b]Zoë" in text_of(person.do(case, "resolve", note="Known.", name="Ada"))
    assert "[b]Zoë" in command(world, "keys", "list").stdout


@pytest.mark.each_database
def test_a_key_without_a_name_is_asked_once_and_only_a_confirmed_action_names_it(world):
    person, (first, second) = signed_in(world, "finance"), cases(world, 2)
    review = person.review(first, "resolve", note="Known.", name="Zoë")
    assert "Signed by Zoë: “Known.” Gives your key" in text_of(review)
    assert 'name="name"' in person.get(second).text
    person.send(review)
    assert 'name="name"' not in person.get(second).text
    assert "Resolved by Zoë" in text_of(person.do(second, "resolve", note="Known."))


@pytest.mark.sqlite
def test_the_api_signs_with_the_keys_name_of_that_time_unless_it_is_given_one(world):
    def resolve(case, **fields):
        return world.post(f"{case}/resolve", {"note": "Known.", **fields}).json()["resolved_by"]

    first, second, third = cases(world, 3)
    key_id = resolve(first)
    assert command(world, "keys", "rename", key_id, "Nightly job").exit_code == 0
    assert (resolve(second), resolve(third, name="Ada")) == ("Nightly job", "Ada")
    assert world.get(first).json()["resolved_by"] == key_id

    run = upload(world, itemized(world, payout("po_1", 100)))
    (paid,) = upload(world, statement(FIRST, (100, "Transfer")))["payouts"]
    entry = {"bank_entry_id": paid["proofs"]["bank"]["entries"][0]["id"]}
    go_to(world, f"{SECOND}T09:00Z")
    assert {
        world.post(f"/payouts/{paid['id']}/confirm", entry).json()["confirmed_by"],
        world.post(f"/reconciliation/{run['id']}/withdraw", {}).json()["withdrawal"]["name"],
        world.post("/books/close", {"through": FIRST}).json()["name"],
    } == {"Nightly job"}


@pytest.mark.sqlite
def test_a_bad_name_or_an_unknown_key_changes_nothing(world):
    before = command(world, "keys", "list").stdout
    for arguments, why in (
        (("create", "--name", " "), "one line"),
        (("rename", world.key, "a\nb"), "one line"),
        (("rename", "key_none", "Ada"), "no such key"),
    ):
        refused = command(world, "keys", *arguments)
        assert (refused.exit_code, why in refused.stderr) == (2, True)
    assert command(world, "keys", "list").stdout == before
