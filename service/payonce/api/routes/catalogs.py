from functools import partial

from payonce.api.commerce import deciding, listing, showing
from payonce.api.exchange import Exchange
from payonce.api.shapes import ListQuery
from payonce.commerce.budget_views import CatalogView
from payonce.commerce.catalog_files import CatalogFile
from payonce.commerce.loop import Decision
from payonce.commerce.signing import trust_of
from payonce_model.commerce import catalogs
from payonce_model.commerce.catalogs import Catalog
from payonce_model.lifecycles.catalog import CatalogState

DISTRUST = (
    "catalog_unsigned",
    "catalog_untrusted",
    "catalog_tampered",
    "catalog_for_another_merchant",
    "catalog_not_effective",
)


class CatalogQuery(ListQuery):
    state: CatalogState | None = None


@deciding("/catalogs", CatalogView, *DISTRUST, "catalog_outdated", body=CatalogFile, status=201)
def create_catalog(exchange: Exchange) -> Decision[Catalog]:
    """Make a signed catalog the current one."""
    document, trust = exchange.body(CatalogFile).document(), trust_of(exchange.caller.merchant)
    return partial(catalogs.install, document=document, trust=trust)


list_catalogs = listing("/catalogs", Catalog, CatalogView, CatalogQuery)
get_catalog = showing("/catalogs/{catalog_id}", Catalog, CatalogView)
