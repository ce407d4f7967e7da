"""The console, put together."""

import secrets
from http import HTTPStatus

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from litestar.handlers import HTTPRouteHandler

from payonce.billing import pages as billing_pages
from payonce.cases import pages as case_pages
from payonce.console import overview, search
from payonce.orders import pages as order_pages
from payonce.payments import pages
from payonce.settlement import pages as settlement_pages
from payonce.web.console import access, formats, records
from payonce.web.console.records import SECTIONS
from payonce.web.console.routing import Page, to_litestar
from payonce.web.console.timeline import who
from payonce.web.console.visit import Site, link

# Every page. To add some, list their module here, and a section in the navigation.


_MODULES = (
    *(access, overview, search, pages, case_pages, settlement_pages),
    *(records, billing_pages, order_pages),
)
_FOLDERS = ("web.console", "console", "payments", "orders", "billing", "settlement", "cases")

PAGES = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Page)]
NAVIGATION = {
    "Overview": "",
    "Payments": "/payments",
    "Commerce": "/commerce",
    "Cases": "/cases",
    "Reconciliation": "/reconciliation",
    "Payouts": "/payouts",
    "Report": "/report",
}

_FILTERS = (formats.money, formats.moment, formats.span, formats.words, formats.counted, who)
_COUNTING = (formats.plural, formats.times)


def build_site() -> Site:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(f"payonce.{folder}") for folder in _FOLDERS]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update({each.__name__: each for each in (*_FILTERS, *_COUNTING)})
    templates.globals.update(
        link=link,
        exact=formats.exact,
        navigation=NAVIGATION,
        commerce_sections=SECTIONS,
        new_key=lambda: f"console-{secrets.token_hex(12)}",
        status_phrase=lambda status: HTTPStatus(status).phrase,
    )
    return Site(templates)


def console_handlers(site: Site) -> list[HTTPRouteHandler]:
    return [to_litestar(site, page) for page in PAGES]
