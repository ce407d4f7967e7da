from dataclasses import replace

import pytest

from payonce_model.books.locks import Day, PeriodLock, lock, note_last_position
from payonce_model.core.draft import Draft
from payonce_model.core.refusals import Refusal

DAY = Day("2027-01-15", "2027-01-16", 5000)
KEY = PeriodLock, DAY.date
LOCK = PeriodLock("2027-01-15", "2027-01-16", 5000, 5000, "key_1", "Zoë")


def locking(now, latest=None, stored=None):
    draft = Draft({KEY: stored}, now)
    return draft.finish(lock(draft, DAY, latest, "key_1", "Zoë"))


@pytest.mark.parametrize("latest", [None, replace(LOCK, id="2027-01-14")])
@pytest.mark.parametrize("now", [5000, 9000])
def test_a_day_is_locked_from_the_instant_that_it_ends(latest, now):
    change, made = locking(now, latest), replace(LOCK, created_at=now)
    assert (change.result, change.records) == (made, {KEY: made})


def test_a_day_that_has_not_ended_is_refused():
    with pytest.raises(Refusal, match="2027-01-15 has not ended"):
        locking(4999)


@pytest.mark.parametrize("through", ["2027-01-15", "2027-01-16"])
def test_a_day_that_is_locked_already_keeps_its_lock(through):
    theirs = replace(LOCK, id=through, actor="key_2")
    change = locking(9000, latest=theirs)
    assert (change.result, change.records) == (theirs, {})


def test_of_two_who_lock_one_day_the_second_gets_the_first_ones_lock():
    theirs = replace(LOCK, actor="key_2")
    change = locking(9000, stored=theirs)
    assert (change.result, change.records) == (theirs, {})


@pytest.mark.parametrize(("before", "after"), [(None, 7), (0, 0), (3, 3)])
def test_the_last_position_is_noted_once(before, after):
    draft = Draft({KEY: replace(LOCK, last_position=before)}, 9000)
    note_last_position(draft, DAY.date, 7)
    assert draft.records[KEY] == replace(LOCK, last_position=after)
