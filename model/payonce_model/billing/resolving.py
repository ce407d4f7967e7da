"""What a record does when a person resolves one of its cases.

Resolving sends no money. If the case was about a debt that still stands, a further one opens.
A renewal that is still due gets that from its next refusal.
"""

from payonce_model.billing.records import Renewal
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import Record
from payonce_model.core.refusals import illegal
from payonce_model.lifecycles.renewal import UNPAID
from payonce_model.orders import repaying
from payonce_model.orders.records import Order


def resolve(draft: Draft, owner_id: str, kind: CaseKind, resolution: Resolution) -> None:
    owner = draft.read(Record, owner_id)
    draft.receive(owner, resolution)
    if kind not in (CaseKind.ORDER_REFUND_FAILED, CaseKind.RENEWAL_MISSED):
        return
    assert isinstance(owner, Order | Renewal)
    if owner.case_id != resolution.case_id:
        raise illegal("This case is resolved already.")
    if isinstance(owner, Order):
        repaying.after_resolution(draft, owner, paid_elsewhere=resolution.paid_elsewhere)
    elif owner.state is UNPAID:
        _open_further_case(draft, owner)


def tick_renewal(draft: Draft, renewal: Renewal) -> Renewal:
    """An upgrade makes a renewal due if it is unpaid and its case is resolved."""
    if renewal.state is UNPAID:
        return _open_further_case(draft, renewal)
    return draft.revise(renewal, "nothing is owed for it", due_at=None)


def _open_further_case(draft: Draft, renewal: Renewal) -> Renewal:
    summary = (
        f"Period {renewal.period} of {renewal.parent_id} still has "
        f"{Money(renewal.amount, renewal.currency)} unpaid. "
        "Collect or waive it on the subscription's page, "
        f"or by POST /renewals/{renewal.id}/collect or /waive."
    )
    case_id = draft.open_case(renewal, CaseKind.RENEWAL_MISSED, summary)
    return draft.revise(renewal, "it is still unpaid", case_id=case_id, due_at=None)
