"""The lifecycle of an endpoint, to which a merchant's events are sent."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class EndpointState(StrEnum):
    ENABLED = "enabled"
    DISABLED = "disabled"
    GONE = "gone"  # it answered 410; the API shows it as disabled, with that reason
    DELETED = "deleted"  # kept, because its deliveries still name it


ENABLED = EndpointState.ENABLED
DISABLED = EndpointState.DISABLED
GONE = EndpointState.GONE
DELETED = EndpointState.DELETED

ENDPOINT = Lifecycle(
    "endpoint",
    stages=[[ENABLED, DISABLED, GONE], [DELETED]],
    entries=[ENABLED],
    transitions=[
        {"trigger": "disable", "source": [ENABLED, GONE], "dest": DISABLED},
        {"trigger": "answer_410", "source": ENABLED, "dest": GONE},
        {"trigger": "enable", "source": [DISABLED, GONE], "dest": ENABLED},
        {"trigger": "delete", "source": [ENABLED, DISABLED, GONE], "dest": DELETED},
    ],
)
