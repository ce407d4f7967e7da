"""The console, put together."""

import secrets
from http import HTTPStatus

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar.handlers import HTTPRouteHandler

from payonce.console import formats
from payonce.console.pages import NAVIGATION, PAGES
from payonce.console.pages.commerce import SECTIONS
from payonce.console.routing import to_litestar
from payonce.console.timeline import who
from payonce.console.visit import Site, link

_FILTERS = (formats.money, formats.moment, formats.span, formats.words, formats.counted, who)
_COUNTING = (formats.plural, formats.times)


def build_site() -> Site:
    templates = Environment(
        loader=PackageLoader("payonce.console"),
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
