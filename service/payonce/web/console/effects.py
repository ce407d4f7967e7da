"""What a decision would do, in plain words. It is read from the Draft that the decision left."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from payonce.web.console.formats import method_name, money, words
from payonce_model.core.calls import OperationKind
from payonce_model.core.draft import Draft
from payonce_model.core.ledger import Posting
from payonce_model.core.pools import Flow
from payonce_model.core.records import Record
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import Payment


class Effect(NamedTuple):
    text: str
    # `money` is shown large, and `warn` as a warning.
    tone: Literal["money", "warn", "plain"] = "plain"


_WALLET_FLOWS = {
    Flow.GRANT: "Adds {} to wallet {}",
    Flow.RESTORE: "Gives {} back to wallet {}",
    Flow.RELEASE: "Releases {} that is held in wallet {}",
    Flow.SPEND: "Takes {} from wallet {}",
    Flow.EXPIRE: "Lets {} expire in wallet {}",
}


def effects_of(draft: Draft) -> list[Effect]:
    """What any decision can do. An action adds what only its own kind of record shows."""
    effects: list[Effect] = []
    changed = draft.finish(None).records
    for key, record in changed.items():
        if isinstance(record, Payment):
            effects += _of_payment(draft, draft.loaded.get(key), record)
    for posting in draft.postings:
        effects += _of_posting(draft, posting)
    for key, record in changed.items():
        before = draft.loaded.get(key)
        if isinstance(record, Record) and before and record.state != before.state:
            move = f"from {words(before.state)} to {words(record.state or '')}"
            effects.append(Effect(f"The {words(record.noun)} goes {move}."))
    effects += [Effect(f"Resolves case {each.case_id}.") for each in draft.resolutions]
    effects += [Effect(f"Opens a case: {each.summary}", "warn") for each in draft.cases]
    return effects


def _of_payment(draft: Draft, before: Payment | None, after: Payment) -> Iterator[Effect]:
    def sum_of(amount: int) -> str:
        return money(amount, after.currency)

    saved_id = after.params.saved_method_id
    saved = draft.get(Record, saved_id) if saved_id else None
    details = after.method or (saved.details if isinstance(saved, SavedMethod) else None)
    method = f"{after.params.customer_id}'s {method_name(details)}"
    if before is None:
        if after.is_ended:
            why = words(after.failure_reason or after.state)
            yield Effect(f"The charge of {sum_of(after.amount)} fails at once: {why}.", "warn")
        else:
            yield Effect(f"Charges {sum_of(after.amount)} to {method}.", "money")
            if others := ", ".join(way.provider_account for way in after.params.fallbacks):
                yield Effect(f"If {after.account.name} is down, their method at {others} pays.")
        return
    for refund in after.refunds[len(before.refunds) :]:
        instead = ", in place of what came back" if refund.repays_first else ""
        yield Effect(f"Refunds {sum_of(refund.amount)} to {method}{instead}.", "money")
        yield Effect(
            f"{sum_of(after.amount_refundable)} of the {sum_of(after.amount_captured)} "
            "that was charged is then left to refund."
        )
    capture = after.operation(OperationKind.CAPTURE)
    if capture and not before.operation(OperationKind.CAPTURE):
        yield Effect(f"Captures {sum_of(capture.request.amount)} from {method}.", "money")
        if rest := after.amount - capture.request.amount:
            yield Effect(f"Releases the other {sum_of(rest)}, which cannot be captured later.")
    if (after.stop or after.is_ended) and not (before.stop or before.is_ended):
        yield Effect(f"Cancels the payment of {sum_of(after.amount)} by {method}.", "money")
        if before.is_approved:
            yield Effect("Releases the hold, which cannot be captured later.")
        elif before.may_move_money:
            yield Effect("A charge that is already on its way may still go through.", "warn")
    if more := after.amount_paid_elsewhere - before.amount_paid_elsewhere:
        text = f"Records that {sum_of(more)} was paid back another way. payonce sends nothing."
        yield Effect(text, "money")


def _of_posting(draft: Draft, posting: Posting) -> Iterator[Effect]:
    pool_id, is_pool, _ = posting.source.rpartition(":")
    amount = money(posting.amount, posting.currency)
    if not is_pool:
        yield Effect(
            f"Books {amount} from {words(posting.source)} to {words(posting.destination)}."
        )
    elif (owner := draft.get(Record, pool_id)) and owner.noun == "wallet":
        text = _WALLET_FLOWS.get(Flow(posting.movement), "Moves {} within wallet {}")
        yield Effect(f"{text.format(amount, pool_id)}.", "money")
