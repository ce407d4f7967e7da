"""What each request writes at the provider, so that a restored database can rebuild it."""

import pytest

from payonce_model.core.calls import CaptureMode
from payonce_model.core.draft import Draft
from payonce_model.core.provenance import Cause, Provenance
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Capture, Reissue, RequestRefund
from payonce_model.payments.records import Payment
from tests.support.changes import NOW, POLICY
from tests.support.story import PAID, Story, refunding
from tests.support.two_accounts import BY_ID, HELD

CAUSE = Cause("key", "body")


def test_a_charge_has_only_the_digests_of_its_customer_and_its_reference():
    provenance, digest = Story(reference="r-1").sent[0].provenance, POLICY.install.digest

    assert provenance.customer == digest("customer", "cus_1")
    assert provenance.reference == digest("reference", "r-1")


@pytest.mark.parametrize(
    ("capture", "is_manual"), [(CaptureMode.MANUAL, True), (CaptureMode.AUTOMATIC, False)]
)
def test_a_hold_says_whether_the_merchant_asked_for_it(capture, is_manual):
    (request,) = Story(policy=BY_ID, capture=capture).sent

    assert (request.capture, request.is_manual) == ("manual", is_manual)


@pytest.mark.parametrize(
    ("story", "command", "cause", "replaces"),
    [
        (Story(HELD, capture=CaptureMode.MANUAL), Capture(), CAUSE, None),
        (Story(PAID), RequestRefund("ref_1"), CAUSE, None),
        (Story(PAID, owner_id="ord"), RequestRefund("ref_1", is_by_owner=True), None, None),
        (refunding("returned"), Reissue("ref_2", "ref_1"), CAUSE, "ref_1"),
    ],
)
def test_a_capture_or_a_refund_names_the_request_that_asked_for_it(story, command, cause, replaces):
    draft = Draft({(Payment, "pay_1"): story.payment}, NOW, POLICY)
    draft.cause = CAUSE

    decide(draft, "pay_1", command)

    assert draft.call.request.provenance == Provenance("", "", cause, parent_id=replaces)
