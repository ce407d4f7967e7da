"""The routes of payment links and saved methods."""

from functools import partial
from typing import Any

from litestar import Response, delete, get, post
from litestar.params import FromPath, JSONBody
from msgspec.structs import asdict, replace

from payonce.codec import decode, encode
from payonce.collecting.locales import locale_named
from payonce.collecting.offers import offers_for
from payonce.collecting.payment_page import url_of
from payonce.collecting.schemas import PaymentLinkView, PaymentMethodView, link_view, method_view
from payonce.db.paging import Page
from payonce.errors import invalid_request
from payonce.fields import (
    Amount,
    CurrencyText,
    Metadata,
    Method,
    Name,
    Prose,
    Time,
    Url,
    metadata_pairs,
)
from payonce.kernel import records
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext, Decision, Kernel
from payonce.kernel.idempotency import Caller, Reply, answer
from payonce.payments.methods import begin_saving, carry_on
from payonce.payments.routes import ConfirmRequest, NewPayment
from payonce.web.controller import ApiController, CallerDep, KernelDep, Query, respond
from payonce.web.guards import admin, support
from payonce.web.problems import ILLEGAL
from payonce.web.records import trail
from payonce.web.request import ApiRequest
from payonce.web.schemas import ListQuery, Strict, currency, instant
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.calls import CaptureMode
from payonce_model.core.draft import Draft
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payment_link import LinkState
from payonce_model.lifecycles.saved_method import ACTIVE, MethodState
from payonce_model.payments import methods
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import METHOD_PREFIX

_SUBJECTS = ("amount", "order_id", "renewal_id", "subscription_id")


class NewPaymentLink(Strict):
    amount: Amount | None = None
    currency: CurrencyText | None = None
    customer_id: Name | None = None
    order_id: Name | None = None
    renewal_id: Name | None = None
    subscription_id: Name | None = None
    reference: Name | None = None
    description: Prose | None = None
    metadata: Metadata | None = None
    capture: CaptureMode = CaptureMode.AUTOMATIC
    save_method: bool | None = None
    return_url: Url | None = None
    locale: Name | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        named = [name for name in _SUBJECTS if getattr(self, name)]
        if len(named) > 1:
            raise invalid_request(f"A link is for `{named[0]}` or `{named[1]}`, and not both.")
        if not named and not self.save_method:
            raise invalid_request(
                "Give an `amount`, an `order_id`, a `renewal_id` or a `subscription_id`. "
                "To save a method and charge nothing, give `save_method: true`."
            )
        if self.subscription_id and self.save_method is False:
            raise invalid_request("A subscription's link only saves a method - at `$.save_method`")
        if not self.customer_id and named in ([], ["amount"]):
            raise invalid_request("Object missing required field `customer_id`")
        if self.amount and not self.currency:
            raise invalid_request("Object missing required field `currency`")
        if not self.amount and (self.reference or self.capture is CaptureMode.MANUAL):
            raise invalid_request("`reference` and `capture` go with an `amount`.")
        if self.currency and named not in ([], ["amount"]):
            raise invalid_request(f"`{named[0]}` has its own currency - at `$.currency`")
        if self.locale and not locale_named(self.locale):
            raise invalid_request("Expected a language tag such as de-CH - at `$.locale`")
        self.currency = self.currency and currency(self.currency)
        # They go on to a payment, so they pass the same checks as one.
        NewPayment(1, "USD", self.customer_id or "any", self.reference, return_url=self.return_url)


class LinkQuery(ListQuery):
    customer_id: Name | None = None
    state: LinkState | None = None
    order_id: Name | None = None
    renewal_id: Name | None = None
    subscription_id: Name | None = None

    def filters(self) -> dict[str, Any]:
        parents = list(filter(None, (self.order_id, self.renewal_id, self.subscription_id)))
        if len(parents) > 1:
            raise invalid_request("Give one of `order_id`, `renewal_id` and `subscription_id`.")
        parent_id = parents[0] if parents else None
        return {"customer_id": self.customer_id, "state": self.state, "parent_id": parent_id}


class NewPaymentMethod(Strict):
    customer_id: Name
    payment_method: Method
    return_url: Url | None = None
    provider_account: Name | None = None

    def __post_init__(self) -> None:
        NewPayment(1, "USD", self.customer_id, return_url=self.return_url)
        if methods.is_saved_id(self.payment_method):
            raise invalid_request("This method is saved already - at `$.payment_method`")


class MethodQuery(ListQuery):
    customer_id: Name | None = None
    state: MethodState = ACTIVE


def link_decision(
    kernel: Kernel, caller: Caller, wanted: NewPaymentLink, expires_at: Instant | None
) -> Decision[PaymentLink]:
    fields = asdict(wanted)
    fields["expires_at"] = expires_at
    fields["metadata"] = metadata_pairs(wanted.metadata)
    new = links.NewLink(seed=caller.new_id(kernel, "seed"), **fields)

    def create(draft: Draft) -> PaymentLink:
        link = links.create(draft, new)
        # So that the merchant hears of what is wrong, and not the customer.
        offers_for(draft, caller.merchant, link)
        return link

    return create


class CollectingController(ApiController):
    tags = ("Payment links and saved methods",)

    @post("/payment-links", guards=[admin], refusals=[ILLEGAL])
    async def create_payment_link(
        self,
        request: ApiRequest,
        data: JSONBody[NewPaymentLink],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Response[PaymentLinkView]:
        """Make a URL at which a customer pays once, or saves a method."""
        create = link_decision(kernel, caller, data, instant(data.expires_at))
        return await _with_url(request, kernel, await answer(kernel, caller, create, 201))

    @get("/payment-links", guards=[support])
    async def list_payment_links(
        self, request: ApiRequest, params: Query[LinkQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[PaymentLinkView]:
        """List payment links, newest first."""
        ours = kernel, caller.merchant.id, PaymentLink
        page = await records.list_records(*ours, params.window(), **params.filters())
        shown = [_shown_link(request, each) for each in page.data if isinstance(each, PaymentLink)]
        return Page(shown, page.has_more)

    @get("/payment-links/{link_id:str}", guards=[support])
    async def get_payment_link(
        self, request: ApiRequest, link_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> PaymentLinkView:
        """Read a payment link."""
        context = CommandContext(caller.merchant, "recovery")
        return _shown_link(request, await kernel.execute(context, partial(links.read, id=link_id)))

    list_payment_link_trail = trail("/payment-links/{link_id:str}/events", PaymentLink)

    @post(
        "/payment-links/{link_id:str}/expire", guards=[admin], status_code=200, refusals=[ILLEGAL]
    )
    async def expire_payment_link(
        self, request: ApiRequest, link_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Response[PaymentLinkView]:
        """End a link now. A payment on its way may win: read `state`."""
        reply = await answer(kernel, caller, partial(links.expire, link_id=link_id))
        return await _with_url(request, kernel, reply)

    @post("/payment-methods", guards=[admin])
    async def create_payment_method(
        self, data: JSONBody[NewPaymentMethod], kernel: KernelDep, caller: CallerDep
    ) -> Response[PaymentMethodView]:
        """Save a method without a payment. The answer is 201 whatever came of it: read `state`."""
        caller = replace(caller, merchant=caller.merchant.at(data.provider_account))
        if caller.merchant.limits:
            caller.merchant.limits.check_payment_method(data.payment_method)
        method_id = caller.new_id(kernel, METHOD_PREFIX)
        given = data.customer_id, data.payment_method, data.return_url
        reply = await begin_saving(
            kernel, caller, data.customer_id, lambda d: methods.begin_setup(d, method_id, *given)
        )
        if reply.status >= 400:
            return respond(reply)
        # A repeat finishes what the first began, and so shows the method as it is now.
        method = await _carried_on(kernel, caller, method_id, is_back=False)
        return respond(replace(reply, body=encode(method)))

    @get("/payment-methods", guards=[support])
    async def list_payment_methods(
        self, params: Query[MethodQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[PaymentMethodView]:
        """List saved methods, newest first: the active ones, unless `state` names others."""
        ours = kernel, caller.merchant, SavedMethod
        page: Page[Any] = await records.show_page(*ours, params.window(), **params.filters())
        return page

    @get("/payment-methods/{method_id:str}", guards=[support])
    async def get_payment_method(
        self, request: ApiRequest, method_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> PaymentMethodView:
        """Read a saved method."""
        method = await kernel.load(caller.merchant.id, SavedMethod, method_id)
        return _with_secret(method) if request.auth is Role.ADMIN else method_view(method)

    list_payment_method_trail = trail("/payment-methods/{method_id:str}/events", SavedMethod)

    @post("/payment-methods/{method_id:str}/confirm", guards=[admin], status_code=200)
    async def confirm_payment_method(
        self,
        method_id: FromPath[str],
        data: JSONBody[ConfirmRequest],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> PaymentMethodView:
        """Finish saving a method once the customer is back from 3-D Secure."""
        return await _carried_on(kernel, caller, method_id, is_back=True, result=data.action_result)

    @delete("/payment-methods/{method_id:str}", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def delete_payment_method(
        self, method_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> PaymentMethodView:
        """Remove a method for good, here and at the provider. Nothing more is charged to it."""
        context = CommandContext(caller.merchant, caller.actor)
        await kernel.execute(context, partial(methods.remove, id=method_id))
        return await _carried_on(kernel, caller, method_id, is_back=False)


def _shown_link(request: ApiRequest, link: PaymentLink) -> PaymentLinkView:
    return replace(link_view(link), url=url_of(request, request.user.merchant, link))


async def _with_url(request: ApiRequest, kernel: Kernel, reply: Reply) -> Response[Any]:
    """No stored reply holds the address. It is put into each answer."""
    if reply.status >= 400:
        return respond(reply)
    merchant, body = request.user.merchant, decode(reply.body, dict[str, Any])
    link = await kernel.load(merchant.id, PaymentLink, body["id"])
    return respond(replace(reply, body=encode(body | {"url": url_of(request, merchant, link)})))


def _with_secret(method: SavedMethod) -> PaymentMethodView:
    return replace(method_view(method), next_action=method.next_action)


async def _carried_on(
    kernel: Kernel, caller: Caller, method_id: str, *, is_back: bool, result: str | None = None
) -> PaymentMethodView:
    merchant = caller.merchant
    method = await kernel.load(merchant.id, SavedMethod, method_id)
    who = kernel, merchant, caller.actor
    return _with_secret(await carry_on(*who, method, is_back=is_back, action_result=result))
