"""Short runs from a state, which are judged and then left. Their states are not counted.

A scenario has few commands, so that its states stay few. Probes ask all the others, and ask what
we would learn if the provider told us everything.
"""

from collections.abc import Iterator

from payonce_model.core.cases import Resolution
from payonce_model.payments.inputs import (
    Cancel,
    Capture,
    Command,
    Confirm,
    RefundedElsewhere,
    Reissue,
    RequestRefund,
    Sync,
)
from payonce_model.payments.records import Payment
from payonce_spec.explore.environment import Environment, Move, World
from payonce_spec.explore.events import RESULT, UNLISTED_CHARGE, FalseWebhook, For
from payonce_spec.explore.oracle import Breach


def every_command(environment: Environment, world: World) -> Iterator[Move]:
    for record in world.database.value.payments:
        for command in _commands(record.value):
            yield from environment.ask(world, For(record.value.id, command))


def _commands(payment: Payment) -> Iterator[Command]:
    """With amounts at each limit and just past it."""
    yield from (Confirm(RESULT), Cancel(), Sync(), Capture(), RequestRefund("ref_9"))
    yield from (Capture(payment.amount), Capture(payment.amount + 1))
    left = payment.amount_refundable
    for amount in sorted({1, left, left + 1} - {0}):
        yield from (RequestRefund("ref_9", amount), RefundedElsewhere(amount))
    yield from (Reissue("ref_9", refund.id) for refund in payment.refunds)
    yield from (Resolution(case.case_id, "finance", case.kind, True) for case in payment.cases)


def catching_up(
    environment: Environment, world: World
) -> Iterator[tuple[list[Move], Breach | None]]:
    """From a state of rest: by a sync alone, and by the latest webhook of each object alone."""
    oracle = environment.oracle
    syncs = [For(record.value.id, Sync()) for record in world.database.value.payments]
    webhooks = [each.value for each in environment.provider.latest_webhooks(world.remote)]
    was_misled = any(map(_is_of_unlisted_charge, environment.happened(world)))
    for inputs in (syncs, webhooks):
        path = environment.smoothly(world, inputs)
        end = path[-1].world if path else world
        # A call that follows the look-up may change a status that the look-up could not read.
        is_synced = inputs is syncs and world.remote.value.is_readable
        for record in end.database.value.payments:
            yield (
                path,
                oracle.judge_up_to_date(
                    record, end.remote, is_synced=is_synced, was_misled=was_misled
                ),
            )


def _is_of_unlisted_charge(event: object) -> bool:
    return isinstance(event, FalseWebhook) and ("charge_id", UNLISTED_CHARGE) in event.wrong
