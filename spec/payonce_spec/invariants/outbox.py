"""The events that we send, against what each endpoint received."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

MAX_ATTEMPTS = 13


@dataclass(frozen=True, slots=True)
class Post:
    """One attempt, as it reaches an endpoint."""

    event: str
    # Of the endpoint's merchant, of a type that it wants, and committed since it was registered.
    is_owed: bool
    is_as_in_the_feed: bool
    has_the_endpoints_secret: bool
    # It was disabled, was deleted or answered 410, and every worker has since been idle.
    is_switched_off: bool


@dataclass(frozen=True, slots=True)
class DeliveryShown:
    state: str
    attempts: int
    last_error: str | None


@dataclass(frozen=True, slots=True)
class Owed:
    """An event and an endpoint that it is owed to, once the faults have stopped."""

    event: str
    # What the endpoint answered each time. None is no answer.
    statuses: tuple[int | None, ...]
    deliveries: tuple[DeliveryShown, ...]
    resends: int
    is_deleted: bool


@invariant(Post, when=lambda post: True)
def an_endpoint_gets_only_its_events(post: Post) -> bool:
    """An endpoint is sent only its own merchant's events, of the types that it asked for, from
    its registration on. Each is as the feed has it, and is signed with that endpoint's secret."""
    return post.is_owed and post.is_as_in_the_feed and post.has_the_endpoints_secret


@invariant(Post, when=lambda post: True)
def a_disabled_endpoint_gets_nothing(post: Post) -> bool:
    """Once the work in hand is done, nothing is sent to an endpoint that is disabled or gone."""
    return not post.is_switched_off


@invariant(Owed, when=lambda owed: True)
def every_event_arrives_or_fails_visibly(owed: Owed) -> bool:
    """Each event gets one delivery to each endpoint, and one more for each resend. Each succeeds
    by a 2xx of its own, or shows as failed after 13 attempts or once its endpoint is deleted."""
    taken = sum(status is not None and 200 <= status < 300 for status in owed.statuses)
    fewest = 0 if owed.is_deleted else 1 + owed.resends
    return (
        fewest <= len(owed.deliveries) <= 1 + owed.resends
        and sum(each.state == "succeeded" for each in owed.deliveries) <= taken
        and sum(each.attempts for each in owed.deliveries) <= len(owed.statuses)
        and all(_has_ended(each, owed.is_deleted) for each in owed.deliveries)
    )


def _has_ended(delivery: DeliveryShown, is_deleted: bool) -> bool:
    if delivery.state != "failed":
        return delivery.state == "succeeded"
    is_abandoned = is_deleted and delivery.last_error == "endpoint_deleted"
    return is_abandoned or delivery.attempts >= MAX_ATTEMPTS
