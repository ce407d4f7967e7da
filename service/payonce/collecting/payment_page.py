"""The page at a link's address. Everything that a customer's browser needs is under /pay/.

It needs no key and sets no cookie: the address is the only credential. Each form is answered with
a redirect to the page, which shows the link as it stands, so a reload never repeats a form.
"""

import re
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias

from babel.dates import format_date
from litestar import Request, Response, Router, get, post
from litestar.config.app import AppConfig
from litestar.datastructures import CacheControlHeader, State
from litestar.params import FromPath
from litestar.plugins import InitPlugin
from litestar.response import Redirect, Template
from litestar.static_files import create_static_files_router
from litestar.types import ExceptionHandlersMap
from yarl import URL

from payonce.billing.calendar import period_end
from payonce.clock import to_datetime
from payonce.codec import decode
from payonce.collecting import locales
from payonce.collecting.offers import Offer, choices_among, form_for, offers_for
from payonce.errors import Problem, found, invalid_request, not_found
from payonce.fields import MAX_METHOD_LENGTH
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.idempotency import Caller, answer
from payonce.kernel.merchants import Merchant
from payonce.logs import log_request
from payonce.payments.methods import carry_on, ensure_provider_customer
from payonce.providers.sandbox.actions import Authenticate
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.holders import holder_of
from payonce.providers.vault import BrowserForm
from payonce.settings import MERCHANT_ID
from payonce.web import problems
from payonce.web.admission import Traffic
from payonce_model.collecting import links, owners
from payonce_model.collecting.records import PaymentLink, Purpose, address_of, link_id_at
from payonce_model.core.time import MINUTE, SECOND
from payonce_model.lifecycles.payment_link import OPEN
from payonce_model.lifecycles.saved_method import PENDING
from payonce_model.payments.declines import TECHNICAL_REASONS
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment

ROOT = "/pay"
# No merchant's id begins with an underscore.
STATIC = f"{ROOT}/_"
ACTOR = "customer"
# A form writes a character as three at worst.
MAX_FORM_BYTES = 3 * MAX_METHOD_LENGTH
# For this long a page that is waiting reloads itself. After that the wait may be days.
RELOADING_SPAN = MINUTE

AnyRequest: TypeAlias = Request[Any, Any, State]

_ADDRESS = re.compile(r"[0-9a-f]{32}")
_POLICY = {
    "default-src": "'none'",
    "style-src": "'self'",
    "img-src": "'self'",
    "script-src": "'self'",
    "form-action": "'self'",
    "base-uri": "'none'",
    "frame-ancestors": "'none'",
}
_HEADERS = {
    "Cache-Control": "no-store",
    # The shop and the provider learn the host, and never the address.
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def url_of(request: AnyRequest, merchant: Merchant, link: PaymentLink) -> str:
    base = request.app.state.service.public_url or str(request.base_url)
    address = address_of(merchant.policy.install, link.seed)
    return f"{base.rstrip('/')}{ROOT}/{merchant.id}/{address}"


class _CustomerContext(CommandContext):
    is_asked = True


@dataclass(frozen=True, slots=True)
class _Visit:
    """Its merchant is at the preferred account, until `at` gives another."""

    request: AnyRequest
    kernel: Kernel
    merchant: Merchant
    link: PaymentLink

    @property
    def url(self) -> str:
        return url_of(self.request, self.merchant, self.link)

    def at(self, account: str) -> "_Visit":
        return replace(self, merchant=self.merchant.at(account))

    async def attempt(self, id: str) -> Payment | SavedMethod:
        if self.link.purpose is Purpose.SAVE_METHOD:
            return await self.kernel.load(self.merchant.id, SavedMethod, id)
        return await self.kernel.load(self.merchant.id, Payment, id)

    async def offers(self) -> list[Offer]:
        found: list[Offer] = await self.execute(offers_for, preferred=self.merchant, link=self.link)
        return found

    def execute(self, decision: Any, **arguments: Any) -> Awaitable[Any]:
        context = _CustomerContext(self.merchant, ACTOR)
        return self.kernel.execute(context, partial(decision, **arguments))

    def reload(self, refusal: str | None = None) -> Redirect:
        path = URL(self.url).with_query({"refused": refusal} if refusal else None).path_qs
        return Redirect(path, status_code=303, headers=_headers())

    @contextmanager
    def admitted(self) -> Iterator[None]:
        with self.request.app.state.service.admission.place(Traffic.CUSTOMER, self.merchant.id):
            yield


def _account_of(attempt: Payment | SavedMethod) -> str:
    return attempt.account.name if isinstance(attempt, Payment) else attempt.provider_account


async def _arrive(request: AnyRequest, merchant_id: str, address: str) -> _Visit:
    """Whatever is wrong with the address, the answer is the same."""
    service = request.app.state.service
    if not MERCHANT_ID.fullmatch(merchant_id) or not _ADDRESS.fullmatch(address):
        raise not_found("link")
    with service.admission.place(Traffic.ANONYMOUS):
        merchant = found(await service.merchants.find(merchant_id), "link")
        link = await service.kernel.load(merchant.id, PaymentLink, link_id_at(address))
    return _Visit(request, service.kernel, merchant, link)


@get("/{merchant_id:str}/{address:str}")
async def show_page(
    request: AnyRequest, merchant_id: FromPath[str], address: FromPath[str]
) -> Response[Any]:
    visit = await _arrive(request, merchant_id, address)
    with visit.admitted():
        if "returned" in request.query_params:
            if attempt_id := visit.link.open_attempt_id:
                there = visit.at(_account_of(await visit.attempt(attempt_id)))
                name = form_for(there.merchant, visit.link).result_parameter
                await _check(there, result=request.query_params.get(name) if name else None)
            # This also takes the provider's secrets out of the address bar.
            return visit.reload()
        return await _render(visit)


@post("/{merchant_id:str}/{address:str}", status_code=303)
async def take_form(
    request: AnyRequest, merchant_id: FromPath[str], address: FromPath[str]
) -> Redirect:
    started, visit = perf_counter(), await _arrive(request, merchant_id, address)
    form = {name: str(value) for name, value in (await request.form()).items()}
    if not re.fullmatch(r"[0-9]{1,3}", form.get("attempt", "")):
        raise invalid_request("The form names no attempt.")
    number, refusal = int(form["attempt"]), None
    with visit.admitted():
        match form.get("step"):
            case "pay":
                refusal = await _pay(visit, number, form.get("token", ""), form.get("way"))
            case "abandon":
                await _abandon(visit, number, "canceled_by_customer")
            case "pass" | "fail" as verdict:
                await _play_bank(visit, number, passed=verdict == "pass")
            case _:
                raise invalid_request("The form names no step.")
    route = request.scope["path_template"]
    log_request("POST", route, 303, perf_counter() - started, visit.merchant.id, ACTOR)
    return visit.reload(refusal)


async def _pay(visit: _Visit, number: int, token: str, way: str | None) -> str | None:
    """Returns the code of a refusal. A token works only at the account whose form gave it."""
    offers = await visit.offers()
    chosen = next((each for each in offers if way in (None, each.id) and each.accepts(token)), None)
    if chosen is None:
        return "no_method"
    visit = visit.at(chosen.merchant.account_name)
    kernel, merchant, link = visit.kernel, visit.merchant, visit.link
    if link.save_method and link.state is OPEN:
        try:
            await ensure_provider_customer(kernel, merchant, ACTOR, link.customer_id)
        except Problem:
            await visit.execute(links.note_outage, link_id=link.id)
            return PROVIDER_UNAVAILABLE
    form = links.Submission(number, token, f"{visit.url}?returned=1")
    submitting = partial(links.submit, link_id=link.id, form=form, calendar=period_end)
    reply = await answer(kernel, Caller(merchant, ACTOR), submitting)
    if reply.status >= 400:
        return str(decode(reply.body, dict[str, Any])["code"])
    if link.purpose is Purpose.SAVE_METHOD:
        method = await _check(visit)
        if method and method.state is PENDING and not method.setup_id and len(offers) > 1:
            # A setup moves no money, so there is no need to wait until the provider answers.
            await _abandon(visit, number, PROVIDER_UNAVAILABLE)
    return None


async def _check(
    visit: _Visit, *, is_back: bool = False, result: str | None = None
) -> SavedMethod | None:
    if method := await visit.execute(links.check, link_id=visit.link.id, action_result=result):
        who = visit.kernel, visit.merchant, ACTOR
        return await carry_on(*who, method, is_back=is_back, action_result=result)
    return None


async def _abandon(visit: _Visit, number: int, why: str) -> None:
    await visit.execute(links.abandon, link_id=visit.link.id, number=number, why=why)


async def _play_bank(visit: _Visit, number: int, *, passed: bool) -> None:
    """The sandbox's 3-D Secure, which this page stands in for."""
    link = visit.link
    if not any(each.is_sandbox for each in visit.merchant.accounts.values()):
        raise not_found("link")
    if not link.open_attempt_id or number != link.attempts:
        return
    attempt = await visit.attempt(link.open_attempt_id)
    visit = visit.at(account := _account_of(attempt))
    if not isinstance(provider := visit.merchant.provider, SandboxProvider):
        raise not_found("link")
    if isinstance(attempt, Payment):
        if charge_id := attempt.provider_charge_id:
            holder = holder_of(visit.merchant.id, account)
            with suppress(Problem):  # another tab has answered
                await provider.sandbox.perform(holder, charge_id, Authenticate(passed))
    elif not passed:
        await _abandon(visit, number, "authentication_failed")
    await _check(visit, is_back=True)


async def _render(visit: _Visit) -> Template:
    request, kernel, merchant = visit.request, visit.kernel, visit.merchant
    link: PaymentLink = await visit.execute(links.read, id=visit.link.id)
    visit = replace(visit, link=link)
    attempt_id = link.payment_id or link.open_attempt_id or link.saved_method_id
    attempt = await visit.attempt(attempt_id) if attempt_id else None
    now = kernel.clock()
    is_stopping = isinstance(attempt, Payment) and attempt.stop
    action = attempt.next_action if attempt and not is_stopping else None
    step, form, chosen, choices = "form", None, None, []
    if link.state is not OPEN:
        step = link.state
    elif link.open_attempt_id:
        step = "challenge" if action else "waiting"
    elif await visit.execute(owners.is_being_paid, link=link):
        step = "busy"
    elif now < link.next_attempt_at:
        step = "paused"
    if step == "challenge" and attempt:
        form = form_for(merchant.at(_account_of(attempt)), link)
    elif step == "form":
        choices, way = choices_among(await visit.offers()), request.query_params.get("way")
        chosen = next((each for each in choices if each.id == way), choices[0])
        if (form := chosen.form).more_options:
            form = replace(form, options={**form.options, **await form.more_options()})
    locale = locales.customers_locale(link.locale, request.headers.get("accept-language", ""))
    zone = kernel.time_zone(merchant.id)
    context = {
        **_frame(request),
        "shop": request.app.state.service.display_names.get(merchant.id),
        "is_test": not merchant.policy.account.livemode,
        "here": URL(visit.url).path,
        "return_to": f"{visit.url}?returned=1",
        "link": link,
        "lines": await visit.execute(owners.lines_of, link=link),
        "charge": await visit.execute(owners.charge_of, link=link),
        "is_moot": step == "expired" and not await visit.execute(owners.is_payable, link=link),
        "is_paid": step == "expired" and await visit.execute(owners.is_paid, link=link),
        "step": step,
        "form": form,
        "choices": choices,
        "chosen": chosen,
        "is_technical": link.failure_reason in TECHNICAL_REASONS,
        "is_rerouted": bool(
            chosen
            and link.failed_accounts
            and chosen.merchant.account_name not in link.failed_accounts
        ),
        "action": action,
        "payment": attempt if isinstance(attempt, Payment) else None,
        "method": attempt and (attempt.method if isinstance(attempt, Payment) else attempt.details),
        "refused": request.query_params.get("refused"),
        "is_fresh": now < (link.attempted_at or 0) + RELOADING_SPAN,
        "pause_seconds": ceil((link.next_attempt_at - now) / SECOND),
        "price": lambda amount: locales.money(amount, link.currency or "", locale),
        "date": lambda at: format_date(to_datetime(at).astimezone(zone), "long", locale),
    }
    return Template("pay/link.html", context=context, headers=_headers(form))


def _frame(request: AnyRequest) -> dict[str, Any]:
    prefix = URL(request.app.state.service.public_url or "").path.rstrip("/")
    return {"static": f"{prefix}{STATIC}", "shop": None, "is_test": False}


def _headers(form: BrowserForm | None = None) -> dict[str, str]:
    policy = dict(_POLICY)
    for directive, sources in (form.sources if form else {}).items():
        policy[directive] = " ".join((policy.get(directive, ""), *sources)).strip()
    text = "; ".join(f"{directive} {sources}" for directive, sources in policy.items())
    return _HEADERS | {"Content-Security-Policy": text}


def _show_problem(request: AnyRequest, error: Exception) -> Template:
    """A customer is told nothing of the cause, which may name a setting or a record."""
    status = problems.respond(request, error).status_code or 500
    context = _frame(request) | {"status": status}
    return Template("pay/problem.html", context=context, status_code=status, headers=_headers())


def _no_file(request: AnyRequest, error: Exception) -> Template:
    return _show_problem(request, not_found("file"))


class PaymentPagePlugin(InitPlugin):
    """It comes after the plugin that configures the app's templates."""

    def on_app_init(self, app_config: AppConfig) -> AppConfig:
        # Each of the app's handlers is overridden, or Litestar could prefer it to ours.
        errors: ExceptionHandlersMap = dict.fromkeys(app_config.exception_handlers, _show_problem)
        app_config.route_handlers += [
            Router(
                ROOT,
                route_handlers=[show_page, take_form],
                exception_handlers=errors,
                request_max_body_size=MAX_FORM_BYTES,
                include_in_schema=False,
            ),
            create_static_files_router(
                STATIC,
                [Path(__file__).with_name("static")],
                cache_control=CacheControlHeader(max_age=300),
                exception_handlers=dict.fromkeys([*errors, ValueError], _no_file),
            ),
        ]
        templates = app_config.template_config
        assert templates
        assert isinstance(templates.directory, list)
        templates.directory.append(Path(__file__).with_name("templates"))
        return app_config
