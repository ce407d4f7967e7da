"""What format 1 stored can be searched."""

import pytest

from tests.support.searching import derived_terms, stored_terms


@pytest.mark.each_database
def test_the_migration_gives_every_record_the_terms_that_the_service_would(upgrade):
    shop = upgrade()
    stored = stored_terms(shop)

    assert stored == derived_terms(shop)
    assert {term[0] for _, term, _ in stored} >= set("=+/")
    found = shop.items("/payments", q="CAFÉ", api_key=shop.old.keys["default"])
    assert found
    assert all("café" in str(payment).lower() for payment in found)
