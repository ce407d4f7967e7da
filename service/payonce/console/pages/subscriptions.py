"""The list of subscriptions, and a subscription with its periods."""

from payonce.commerce import requests
from payonce.console.pages.commerce import filtered_page
from payonce.console.record_timeline import timeline_of
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce_model.commerce.subscription_records import Renewal, Subscription
from payonce_model.lifecycles.subscription import SubscriptionState


@page("GET", "/commerce/subscriptions")
async def list_subscriptions(visit: Visit) -> Answer:
    return visit.render(
        "subscriptions", **await filtered_page(visit, Subscription, SubscriptionState)
    )


@page("GET", "/commerce/subscriptions/{subscription_id}")
async def show_subscription(visit: Visit) -> Answer:
    ours = visit.engine, visit.caller.merchant
    subscription = await requests.load(*ours, Subscription, visit.path("subscription_id"))
    moments, is_cut = await timeline_of(visit, [subscription])
    return visit.render(
        "subscription",
        subscription=await requests.show(*ours, Subscription, subscription.id),
        renewals=await requests.show_page(
            *ours, Renewal, visit.window(), parent_id=subscription.id
        ),
        moments=moments,
        is_trail_cut=is_cut,
    )
