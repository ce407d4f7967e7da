"""The price catalog lifecycle. A merchant has one current catalog at most."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class CatalogState(StrEnum):
    CURRENT = "current"
    SUPERSEDED = "superseded"


CURRENT = CatalogState.CURRENT
SUPERSEDED = CatalogState.SUPERSEDED

CATALOG = Lifecycle(
    "catalog",
    stages=[[CURRENT], [SUPERSEDED]],
    entries=[CURRENT],
    transitions=[
        {"trigger": "supersede", "source": CURRENT, "dest": SUPERSEDED},
    ],
)
