"""The list of price catalogs, and a catalog."""

from payonce.commerce import requests
from payonce.commerce.signing import trust_of
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce_model.commerce.catalogs import Catalog, approver_of
from payonce_model.effects import Refusal


@page("GET", "/commerce/catalogs")
async def list_catalogs(visit: Visit) -> Answer:
    found = await requests.show_page(visit.engine, visit.caller.merchant, Catalog, visit.window())
    return visit.render("catalogs", catalogs=found)


@page("GET", "/commerce/catalogs/{catalog_id}")
async def show_catalog(visit: Visit) -> Answer:
    ours = visit.engine, visit.caller.merchant
    catalog, distrust = await requests.load(*ours, Catalog, visit.path("catalog_id")), None
    try:
        approver_of(catalog.document, trust_of(visit.caller.merchant), visit.engine.clock())
    except Refusal as refusal:
        distrust = refusal.detail
    view = await requests.show(*ours, Catalog, catalog.id)
    return visit.render("catalog", catalog=view, distrust=distrust)
