"""The console's pages for payment links and saved methods."""

from functools import partial

from litestar import Router, get
from litestar.params import FromPath
from litestar.response import Template

from payonce.collecting import actions
from payonce.collecting.payment_page import url_of
from payonce.collecting.schemas import link_view, method_view
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant
from payonce.web.console.handlers import ConsoleRequest, Injected
from payonce.web.console.records import RecordListing, timeline_of
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink
from payonce_model.lifecycles.payment_link import LinkState
from payonce_model.lifecycles.saved_method import MethodState
from payonce_model.payments.methods import SavedMethod

RECORD_KINDS = (PaymentLink, SavedMethod)
ACTIONS = actions.ACTIONS

_HEADLINES = {
    ("payment_link", "created"): ("The link was made", "plain"),
    ("payment_link", "completed"): ("The customer used the link", "good"),
    ("payment_link", "expired"): ("The link expired", "warn"),
    ("payment_method", "created"): ("The customer gave the method", "plain"),
    ("payment_method", "active"): ("The method was saved", "good"),
    ("payment_method", "failed"): ("The method could not be saved", "bad"),
    ("payment_method", "removing"): ("The method was removed here", "plain"),
    ("payment_method", "removed"): ("The method was removed at the provider", "plain"),
}


@get("/payment_links")
async def list_links(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(PaymentLink, LinkState))


@get("/payment_links/{link_id:str}")
async def show_link(
    request: ConsoleRequest, kernel: Injected[Kernel], link_id: FromPath[str]
) -> Template:
    merchant = request.user.merchant
    # Reading it expires it, if what it was for has been paid some other way.
    reading = partial(links.read, id=link_id)
    link = await kernel.execute(CommandContext(merchant, "recovery"), reading)
    context = {
        "shown": link_view(link),
        "url": url_of(request, merchant, link),
        "is_being_used": link.open_attempt_id is not None,
        "timeline": await timeline_of(kernel, merchant, {link.id: link.noun}, _HEADLINES),
    }
    return Template("payment_link.html", context=context)


@get("/payment_methods")
async def list_methods(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(SavedMethod, MethodState))


@get("/payment_methods/{method_id:str}")
async def show_method(
    kernel: Injected[Kernel], merchant: Injected[Merchant], method_id: FromPath[str]
) -> Template:
    method = await kernel.load(merchant.id, SavedMethod, method_id)
    context = {
        "method": method_view(method),
        "users": await actions.subscriptions_using(kernel, merchant.id, method),
        "timeline": await timeline_of(kernel, merchant, {method.id: method.noun}, _HEADLINES),
    }
    return Template("payment_method.html", context=context)


router = Router("/commerce", route_handlers=[list_links, show_link, list_methods, show_method])
