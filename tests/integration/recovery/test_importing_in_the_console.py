"""An admin takes in an account's earlier charges."""

from payonce.recovery import pages
from tests.integration.recovery.test_importing import earlier_charge
from tests.support.console import signed_in, text_of


def test_an_import_that_runs_out_of_time_says_so_and_the_next_one_finishes(
    stripe_shop, stripe, monkeypatch
):
    stripe.refunds.in_dashboard(earlier_charge(stripe, 2000), 500)
    person, since = signed_in(stripe_shop), {"from": "2027-01-01"}
    assert "Give each day like" in text_of(person.do("/recovery", "import", **{"from": "soon"}))
    with monkeypatch.context() as patch:
        patch.setattr(pages, "IMPORT_SPAN", -1)
        assert "Imported 1 charge so far" in text_of(person.do("/recovery", "import", **since))

    assert "Imported 0 of" in text_of(person.do("/recovery", "import", **since))
    assert [each["amount_refunded"] for each in stripe_shop.items("/payments")] == [500]
