from dataclasses import replace

import pytest

from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.settlement.layouts import SavedLayout, save

LAYOUT = SavedLayout(id="lay_1", name="Bank", header=("Day", "Sum"), definition="first")


def saving(layout, earlier=None):
    draft = Draft({(Record, "lay_1"): earlier}, 5)
    return save(draft, layout), [event.type for event in draft.events]


def test_a_new_header_gets_a_layout():
    saved, events = saving(LAYOUT)
    assert (saved.version, saved.definition, events) == (1, "first", ["layout.created"])


def test_saving_the_same_again_changes_nothing():
    earlier, _ = saving(LAYOUT)
    assert saving(LAYOUT, earlier) == (earlier, [])


@pytest.mark.parametrize("change", [{"name": "Other"}, {"definition": "second"}])
def test_a_header_keeps_one_layout_which_is_the_latest(change):
    earlier, _ = saving(LAYOUT)
    changed = replace(earlier, version=2, **change)
    assert saving(replace(LAYOUT, **change), earlier) == (changed, ["layout.updated"])
