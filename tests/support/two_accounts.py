"""Stories of a payment at providers without a fence, and of one with fallbacks."""

from dataclasses import replace

from payonce_model.core.calls import NotProcessed, Received
from payonce_model.core.policy import ProviderAccount
from payonce_model.payments.inputs import Notified
from payonce_model.payments.records import Fallback
from payonce_spec.deciding import decide
from tests.support.changes import POLICY
from tests.support.story import Story, charge

_NO_FENCE = replace(
    POLICY.traits, has_fence=False, can_hold=lambda method: method != "ideal", is_listed=False
)
BY_ID = replace(POLICY, traits=_NO_FENCE)
BLIND = replace(POLICY, traits=replace(_NO_FENCE, can_look_up=False))
HELD, CAPTURED = charge("authorized"), charge("captured", amount_captured=1000, occurred_at=10)
OUTAGE = NotProcessed("503", rejection="provider_unavailable")
NAMES = "default", "second", "third"


def kinds(story):
    return [request.kind for request in story.sent]


def capturing(policy=BLIND):
    story = Story(HELD, policy=policy)
    story.meet(Received())
    return story


def paid():
    story = capturing()
    story.notify(CAPTURED)
    return story


def together(*policies):
    """The first account's policy, which knows of the others."""
    accounts = {}
    for name, policy in zip(NAMES, policies, strict=False):
        accounts[name] = replace(policy, account=ProviderAccount(name=name), accounts=accounts)
    return accounts["default"]


class WithFallbacks(Story):
    """It has an account for each policy, and falls back on them in order."""

    def __init__(self, *policies, **params):
        ways = tuple(Fallback(name, f"pm_{name}") for name in NAMES[1 : len(policies)])
        super().__init__(policy=together(*policies), **{"fallbacks": ways} | params)

    @property
    def route(self):
        return [(each.account.name, each.state) for each in self.payment.attempts]

    @property
    def calls(self):
        sends = (each.call for each in self.changes if hasattr(each.call, "request"))
        return [(each.account, each.request.kind) for each in sends]

    def take_at(self, account, input):
        self.changes.append(decide(self.payment, input, self.now, self.policy.at(account)))

    def notify_at(self, account, seen):
        self.take_at(account, Notified(seen))
        return dict(self.change.outcomes)[seen]
