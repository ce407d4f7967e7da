"""A path through the search, as sentences."""

from collections.abc import Sequence

from payonce_model.core.calls import Done, LookUp, NotProcessed, Received, Send
from payonce_model.core.cases import Resolution
from payonce_model.payments.inputs import Answered, Notified
from payonce_spec import provider
from payonce_spec.explore.environment import Move
from payonce_spec.explore.events import PAYMENT_ID, For, Happening, Pay, QuirksEnd
from payonce_spec.explore.remote import account_of


def tell(moves: Sequence[Move]) -> tuple[str, ...]:
    """One line for each move, with what came of it on both sides."""
    lines = []
    for previous, move in zip((moves[0], *moves), moves, strict=False):
        clauses = [move.text.format(move.subject and _phrase(move.subject.value))]
        before, after = previous.world.remote.value, move.world.remote.value
        news = (
            seen
            for b in after.books
            for seen in provider.news(before.of(b.payment_id, account_of(b)), b)
        )
        clauses += [f"at the provider, {seen}" for seen in news]
        if decision := move.decision:
            clauses += decision.remarks
            if decision.call:
                clauses.append(f"{_phrase(decision.call.value)} is ready to send")
        lines.append("; ".join(clauses))
    return tuple(lines)


def _phrase(subject: object) -> str:
    match subject:
        case Send(request, attempt):
            return f"{request.kind} attempt {attempt} (key {request.key})"
        case LookUp():
            return "a look-up"
        case Answered(call, Done(observations)):
            said = ", ".join(map(str, observations)) or "nothing is there"
            return f'the answer "{said}" to {_phrase(call)}'
        case Answered(call, answer):
            said = {NotProcessed: "not processed", Received: "received"}.get(
                type(answer), "unknown"
            )
            return f'the answer "{said}" to {_phrase(call)}'
        case Notified(seen):
            return str(seen)
        case Pay(id):
            return "a payment" if id == PAYMENT_ID else f"another payment, {id}"
        case For(id, input):
            return _phrase(input) + ("" if id == PAYMENT_ID else f" of {id}")
        case Resolution(note=kind, paid_elsewhere=is_paid):
            return f"the {kind} case" + (" as paid elsewhere" if is_paid else "")
        case Happening(text) | QuirksEnd(text):
            return text
    return repr(subject).removesuffix("()")
