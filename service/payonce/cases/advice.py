"""What each kind of case means, and what to do. The console and docs/cases.md both show this."""

from typing import NamedTuple

from payonce_model.core.cases import CaseKind


class Advice(NamedTuple):
    """Plain text, with commands between backticks."""

    means: str
    to_do: str
    closes_when: str | None = None


ADVICE = {
    CaseKind.STUCK_OPERATION: Advice(
        "A charge, capture, cancel or refund has no known outcome after its attempts and its "
        "resend window, or a bank has had a debit for too long.",
        "Look for the key in the summary at the provider. If it took effect, sync the payment. "
        "If not, resolve the case. Do not repeat it by hand.",
        "the outcome is learned",
    ),
    CaseKind.OVERDUE: Advice(
        "A refund is still pending, or a dispute undecided, past its deadline.",
        "Ask the provider. Resolving the case sets a new deadline.",
        "it is decided",
    ),
    CaseKind.REFUND_RETURNED: Advice(
        "The customer's bank sent a refund back.",
        "Check with the customer, then send the refund again from its payment. If you have paid "
        "them another way, say so when you resolve the case.",
        "a refund or a chargeback has paid what is owed",
    ),
    CaseKind.STRAY_CHARGE: Advice(
        "The provider reports a second charge, or one for a payment that has ended.",
        "Refund that charge at the provider, then resolve the case.",
    ),
    CaseKind.AMOUNT_MISMATCH: Advice(
        "The provider confirms another amount or currency than ours.",
        "Find out which is right. Refund a wrong charge at the provider; its payment then fails "
        "and frees its reference. Then resolve the case.",
    ),
    CaseKind.CONTRADICTION: Advice(
        "The provider disagrees with a final state, made one refund twice, or does not list what "
        "it reported.",
        "Take the summary to the provider, and resolve the case with their answer.",
    ),
    CaseKind.UNVERIFIED_EVENT: Advice(
        "The provider said something that needs a look-up, and has answered none for as long as "
        "the resend window.",
        "Check the provider's status and your credentials, then sync the payment.",
        "a look-up is answered",
    ),
    CaseKind.UNKNOWN_STATUS: Advice(
        "The provider gave a status that its adapter does not know, so nothing was moved.",
        "Look at the object at the provider, and have payonce upgraded.",
        "a look-up shows a known status",
    ),
    CaseKind.FAILED_FOR_NOW: Advice(
        "The provider says that a capture or refund has failed, and may try it again by itself.",
        "Ask the provider, and resolve the case only once it has given up. A refund is then owed "
        "to the customer, and a capture was never paid.",
        "the provider reports a later success, or a refund's final failure",
    ),
    CaseKind.HOLD_STANDING: Advice(
        "A hold at the provider will never be captured, and payonce could not cancel it.",
        "Cancel it at the provider, so that the customer has the use of their money. Then resolve "
        "the case.",
        "the provider reports that the hold has ended",
    ),
    CaseKind.ORDER_REFUND_FAILED: Advice(
        "The card's part of a return or cancellation was not refunded.",
        "Retry the refund from its order. If you have paid the customer another way, say so when "
        "you resolve the case.",
        "the card has been refunded",
    ),
    CaseKind.PROVIDER_ACCOUNT: Advice(
        "Calls fail because of your account or key, and not the customer's card. Payments fail as "
        "`provider_unavailable`, and renewals wait.",
        "Put right what the summary names, then resolve the case. If calls still fail, another "
        "opens.",
    ),
    CaseKind.DATABASE_RESTORED: Advice(
        "The database went back in time. The summary has the span that was lost.",
        "Do again what the summary lists. Then have an admin resume, in the console or with "
        "`payonce recovery resume`. This case cannot be resolved.",
        "the hold ends",
    ),
    CaseKind.OWNER_LOST: Advice(
        "A payment was rebuilt, and its order or subscription is lost or has changed.",
        "Refund it, or give the customer what they paid for, then resolve the case.",
    ),
    CaseKind.REFERENCE_TAKEN: Advice(
        "A payment was rebuilt, and another has its reference.",
        "Refund one if the customer paid twice, then resolve the case.",
    ),
    CaseKind.COPY_AT_WORK: Advice(
        "A copy of this database is making payments at the provider.",
        "Have the copy stopped, then resolve the case.",
    ),
    CaseKind.UNCLAIMED_CHARGES: Advice(
        "The provider has charges that release 0.1.0 made, and the database lacks them.",
        "If they belong here, run `payonce import`. Then resolve the case.",
    ),
    CaseKind.CANNOT_CATCH_UP: Advice(
        "The provider's listings cannot be read.",
        "Give the provider's key the permission that the summary names.",
        "they are read",
    ),
    CaseKind.CLOCKS_DISAGREE: Advice(
        "A worker's clock is minutes from the provider's, so its renewals and expiries wait.",
        "Have that machine's clock set.",
        "the clocks agree",
    ),
    CaseKind.SETTLEMENT_MISMATCH: Advice(
        "A provider's line disagrees with our records.",
        "Find out which side is right. Refund a second charge at the provider. If the provider "
        "knows more, sync the payment and reconcile the day again. If the file was wrong, "
        "withdraw its run. Otherwise resolve the case with what you found.",
        "a later run finds that line sound",
    ),
    CaseKind.MISSING_AT_PROVIDER: Advice(
        "No file lists a capture, refund or chargeback of ours.",
        "Fetch that day and the next from the provider, or upload the file that should have it. "
        "If it is still missing, ask the provider, and resolve the case with their answer.",
        "a line lists it",
    ),
    CaseKind.PAYOUT_MISMATCH: Advice(
        "A payout's lines do not add up to it, the bank shows another amount or a reversal, or it "
        "was returned; or a batch does not close.",
        "Open the payout to see which proof fails. Reconcile the rest of its lines, or a later "
        "statement. For a return, correct your bank details at the provider, then resolve the "
        "case.",
        "its proofs hold, unless it was returned",
    ),
    CaseKind.RENEWAL_MISSED: Advice(
        "A subscription's period ended unpaid, as after downtime, or was unpaid when it lapsed; "
        "or it is due, and a limit refuses its amount.",
        "Collect the renewal or waive it, from its subscription. For a refused amount, change the "
        "limit or cancel the subscription.",
        "it is paid or waived",
    ),
    CaseKind.CHARGED_AFTER_CANCEL: Advice(
        "A renewal was under way when its subscription was canceled, and succeeded.",
        "Refund its payment or honour the period, then resolve the case.",
    ),
    CaseKind.RENEWAL_REVERSED: Advice(
        "A subscription's period was charged back, or its order was undone. Billing has stopped, "
        "unless only a part went back.",
        "Talk to the customer, start another subscription or cancel this one, then resolve the "
        "case.",
    ),
}
