"""The console as a Litestar plugin: every feature's pages, and the templates that they use."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, pass_context
from litestar import Response
from litestar.config.app import AppConfig
from litestar.di import Provide
from litestar.plugins import InitPlugin
from litestar.plugins.jinja import JinjaTemplateEngine
from litestar.template import TemplateConfig
from litestar.types import ExceptionHandler

from payonce.billing import pages as billing
from payonce.books import pages as books
from payonce.cases import pages as cases
from payonce.clock import to_datetime
from payonce.collecting import pages as collecting
from payonce.console import overview, records, search
from payonce.kernel.api_keys import Role
from payonce.orders import pages as orders
from payonce.payments import pages as payments
from payonce.recovery import pages as recovery
from payonce.settlement import pages as settlement
from payonce.web.console import formats, forms, sessions
from payonce.web.console.confirming import Action
from payonce.web.console.handlers import ROOT, ConsoleRequest, kernel_of, link, see_other, time_zone
from payonce.web.console.router import NoSuchPage, console_routers

# Each has a `router`, and a folder of templates beside it. Some have `ACTIONS` too.
MODULES = (
    *(sessions, overview, search, records, payments, cases, settlement, books),
    *(orders, billing, collecting, recovery),
)
# A template offers one by its class's name.
ACTIONS: dict[str, type[Action]] = {
    action.__name__: action for module in MODULES for action in getattr(module, "ACTIONS", ())
}
FILTERS = (
    *("money", "timestamp", "day", "span", "cadence", "plural"),
    *("words", "sentence", "for_staff", "method_name"),
)
NAVIGATION = {
    "Overview": "",
    "Payments": "/payments",
    "Commerce": "/commerce",
    "Calendar": "/calendar",
    "Cases": "/cases",
    "Reconciliation": "/reconciliation",
    "Payouts": "/payouts",
}


class ConsolePlugin(InitPlugin):
    """The app must keep the service in its state, and have a handler for `Exception`."""

    def on_app_init(self, app_config: AppConfig) -> AppConfig:
        errors = app_config.exception_handlers = dict(app_config.exception_handlers)
        related = {"find_related": Provide(lambda: records.find_related, sync_to_thread=False)}
        pages = [module.router for module in MODULES]
        app_config.route_handlers += console_routers(pages, ACTIONS, related, errors)
        for status in (404, 405):
            errors[status] = partial(_unrouted, errors.get(status, errors[Exception]))
        app_config.template_config = TemplateConfig(
            JinjaTemplateEngine,
            [Path(str(module.__file__)).with_name("templates") for module in MODULES],
            _configure_templates,
        )
        return app_config


def _unrouted(
    otherwise: "ExceptionHandler[Any]", request: ConsoleRequest, error: Exception
) -> Response[Any]:
    if (request.method, request.scope["path"]) == ("GET", "/"):
        return see_other(link())
    is_ours = f"{request.scope['path']}/".startswith(f"{ROOT}/")
    return NoSuchPage(b"") if is_ours else otherwise(request, error)


def _configure_templates(templates: JinjaTemplateEngine) -> None:
    jinja = templates.engine
    jinja.undefined, jinja.auto_reload = StrictUndefined, False
    jinja.trim_blocks = jinja.lstrip_blocks = True
    for name in FILTERS:
        jinja.filters[name] = getattr(formats, name)
    jinja.filters["who"] = _who
    jinja.globals.update(
        link=link,
        instant=to_datetime,
        exact=formats.exact,
        navigation=NAVIGATION,
        record_nouns=list(records.RECORD_KINDS),
        csrf_cookie=sessions.CSRF_COOKIE,
        new_key=forms.new_key,
        control_fields=forms.CONTROL_FIELDS,
        actions_by_name=ACTIONS,
        status_phrase=lambda status: HTTPStatus(status).phrase,
    )
    templates.register_template_callable("may", _may)
    templates.register_template_callable("clock", _clock)
    templates.register_template_callable("age", _age)
    templates.register_template_callable("time_zone", _time_zone)
    templates.register_template_callable("provider_accounts", _provider_accounts)


@pass_context
def _who(context: Mapping[str, Any], actor: str) -> str:
    return formats.who(actor, context["request"].state.key_names)


def _may(context: Mapping[str, Any], role: str) -> bool:
    request: ConsoleRequest = context["request"]
    return request.auth.role.covers(Role(role))


def _clock(context: Mapping[str, Any]) -> int:
    return kernel_of(context["request"]).clock()


def _age(context: Mapping[str, Any], since: datetime) -> str:
    return formats.span(to_datetime(_clock(context)) - since)


def _provider_accounts(context: Mapping[str, Any]) -> list[str]:
    """Empty if there is only one, which no page need name."""
    names = [*context["request"].user.merchant.accounts]
    return names if len(names) > 1 else []


def _time_zone(context: Mapping[str, Any]) -> tzinfo:
    return time_zone(context["request"])
