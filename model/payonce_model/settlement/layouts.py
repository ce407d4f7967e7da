"""The layouts in which a merchant has described the columns of their CSV files."""

from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.records import Record


@dataclass(frozen=True, kw_only=True)
class SavedLayout(Record):
    """Its id is derived from its header, so a header has one layout."""

    noun = "layout"

    name: str
    header: tuple[str, ...]
    definition: str  # in TOML


def save(draft: Draft, layout: SavedLayout) -> SavedLayout:
    if (earlier := draft.find(SavedLayout, layout.id)) is None:
        return draft.add(layout, "a person described it")
    if (earlier.name, earlier.definition) == (layout.name, layout.definition):
        return earlier
    reason = "a person described it again"
    return draft.revise(earlier, reason, name=layout.name, definition=layout.definition)
