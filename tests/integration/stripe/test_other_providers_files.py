from tests.support.export_files import ACTIVITY
from tests.support.reader_files import ADYEN
from tests.support.settlements import accept, counts, held


def test_paypals_and_adyens_files_leave_a_stripe_balance_as_it_is(shop):
    shop.pay()
    before = held(shop)
    for content in (ACTIVITY, ADYEN):
        run = accept(shop, content.encode())
        assert (run["state"], counts(run).keys()) == ("finished", {"unknown_to_us"})
    assert (held(shop), shop.items("/payouts")) == (before, [])
