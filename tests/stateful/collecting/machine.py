"""Customers' tabs at payment links, racing each other, a checkout and a renewal's own retry.

It runs on the whole service, through HTTP alone. A rule's request may be held back, and is then
sent together with the next. The merchant has two provider accounts.
"""

import sys
from collections import Counter, defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce_spec.invariants.links import Form, Link, LinkPayment, Payable
from payonce_spec.invariants.system import Audited
from tests.stateful.campaign import Broken
from tests.stateful.system.deployment import CALM, COMMIT_FAULTS, Course, Deployment
from tests.support import shopping, subscribing
from tests.support.books import audit
from tests.support.paying import Tab, link_for, new_link, way_at

MINUTE, HOUR, DAY = 60, 3600, 86400
PURPOSES = ("payment", "order", "renewal", "save_method")
ACCOUNTS = ("default", "backup")
FAULTS = (*COMMIT_FAULTS, "overlap")
BEHAVIOURS = ("decline", "challenge", "normal", "pending", "silent", "dropped", "late", "down")
# Past each deadline in turn: an attempt, the resend window, 3-D Secure, and the link's own.
PAUSES = (5, 16 * MINUTE, 5, 2 * HOUR, 5, 31 * DAY, 5)

courses = st.builds(
    Course,
    st.sampled_from([None, "overlap"]) | st.sampled_from(FAULTS),
    st.integers(0, 2),
    st.sampled_from([0, 2]),
)
cards = st.sampled_from(BEHAVIOURS[:2]) | st.sampled_from(BEHAVIOURS)
tabs = st.integers(0, 2)


class Collecting(RuleBasedStateMachine):
    def __init__(self, template, reached=None):
        super().__init__()
        self.world = Deployment(template, defaultdict(set) if reached is None else reached)
        self.purpose = self.owner = None
        self.links, self.tabs, self._held = [], [], []

    @initialize(purpose=st.sampled_from(PURPOSES))
    def begin(self, purpose):
        """Two tabs are at one link. The third is at another, for the same order or renewal."""
        world, self.purpose = self.world, purpose
        world.say(f"a link for: {purpose}")
        world.count("purpose", purpose)
        if purpose == "order":
            self.owner = shopping.order(world, shopping.product(world), customer_id="ada")
            self.links = [link_for(world, order_id=self.owner["id"]) for _ in "12"]
        elif purpose == "renewal":
            self.plan = subscribing.after_a_trial(world, subscribing.DECLINES, interval="year")
            (self.owner,) = subscribing.renewals(world, self.plan)
            until = shopping.in_seconds(world, 20 * DAY)
            self.links = [
                link_for(world, renewal_id=self.owner["id"], expires_at=until) for _ in "12"
            ]
        elif purpose == "payment":
            self.links = [new_link(world, save_method=True)]
        else:
            self.links = [link_for(world, customer_id="ada", save_method=True)]
        at = self.links[0], self.links[0], self.links[-1]
        self.tabs = [Tab(world, link) for link in at]

    def teardown(self):
        failure = sys.exception()
        try:
            if failure is None and self.links:
                self._end()
        except AssertionError as error:
            failure = error
            raise
        finally:
            if isinstance(failure, AssertionError):
                failure.add_note("\n  ".join(["The story:", *self.world.story]))
            self.world.close()

    # The customer.

    @rule(tab=tabs, card=cards, course=courses)
    def pay(self, tab, card, course):
        """With the form that the tab last showed, so this is a double click and Back as well."""
        page, link = self.tabs[tab], self.links[-1 if tab == 2 else 0]
        shown, before = page.next_attempt - 1, self._read(link)["attempts"]
        is_alone = not self._held and course.fault != "overlap"
        self._send(f"tab {tab} pays by {card}", page, "pay", f"pm_sandbox_{card}", course=course)
        if is_alone:
            self.world.check(Form(link["id"], shown, before, self._read(link)["attempts"]))

    @rule(tab=tabs, account=st.sampled_from(ACCOUNTS[::-1]))
    def take_the_form_of(self, tab, account):
        """As a tab has that was loaded while the other account was down."""
        self.world.count("rule", "take_the_form_of")
        self.world.say(f"tab {tab} has the form of {account}")
        self.tabs[tab].way = way_at(self.world, account)

    @rule(tab=tabs)
    def reload(self, tab):
        self.world.count("rule", "reload")
        self.world.say(f"tab {tab} is reloaded")
        self.tabs[tab].load("?returned=1")

    @rule(tab=tabs, step=st.sampled_from(["pass", "fail", "abandon"]), course=courses)
    def answer_the_bank(self, tab, step, course):
        self._send(f"tab {tab} presses {step}", self.tabs[tab].load(), step, course=course)

    # The merchant.

    @precondition(lambda machine: machine.purpose == "order")
    @rule(card=cards, course=courses)
    def check_out(self, card, course):
        if (approval := shopping.approving(self.world, self.owner)).is_success:
            body = {"approval_id": approval.json()["id"], "payment_method": f"pm_sandbox_{card}"}
            path = f"/orders/{self.owner['id']}/checkout"
            self._send(f"a checkout pays by {card}", None, path, body, course=course)

    @precondition(lambda machine: machine.purpose == "renewal")
    @rule(card=cards, course=courses)
    def replace_the_method(self, card, course):
        path = f"/subscriptions/{self.plan['id']}/payment-method"
        body = {"payment_method": f"pm_sandbox_{card}"}
        self._send(f"the method becomes {card}", None, path, body, course=course)

    @rule(course=courses)
    def expire(self, course):
        path = f"/payment-links/{self.links[-1]['id']}/expire"
        self._send("the last link is expired", None, path, course=course)

    @rule(seconds=st.sampled_from([DAY, MINUTE, 2 * HOUR, 2 * DAY]))
    def let_time_pass(self, seconds):
        """What was held back is sent as the workers wake, and so races a retry or an expiry."""
        self.world.count("rule", "let_time_pass")
        self.world.say(f"{seconds} s pass")
        self.world.loop.seconds += seconds
        self._send_together(Course(seconds=2))

    def _send(self, saying, tab, *request, course):
        self.world.count("rule", sys._getframe(1).f_code.co_name)
        self.world.say(saying + ", held back" * (course.fault == "overlap"))
        self._held.append((tab, request))
        if course.fault != "overlap":
            self._send_together(course)

    def _send_together(self, course):
        world, held, self._held = self.world, self._held, []
        world.arm(course.fault, course.commits)
        if len(held) > 1:
            world.count("fault", "overlap")
        tasks = [tab.begin(*sent) if tab else world.begin("POST", *sent) for tab, sent in held]
        if tasks:
            world.wait_for(*tasks)
        if course.seconds:
            world.pass_time(course.seconds)
        world.arm(None)
        for (tab, _), task in zip(held, tasks, strict=True):
            if not task.cancelled():
                response = task.result()
                if response.status_code == 500:
                    raise Broken("no_request_fails", response.url)
                if tab:
                    tab.show(response)
        world.raise_worker_errors()
        self._check()

    # The checks.

    def _read(self, link):
        return self.world.get(f"/payment-links/{link['id']}").raise_for_status().json()

    def _snapshot(self):
        """Read again if a worker committed anything meanwhile."""
        world, latest = self.world, None
        while latest != (latest := world.get("/events", limit=1).json()["data"][0]["id"]):
            links, payments = world.items("/payment-links"), world.items("/payments")
            owner = self.owner and world.get(f"/{self.purpose}s/{self.owner['id']}").json()
            saved = [
                method
                for state in ("active", "pending")
                for method in world.items("/payment-methods", state=state)
            ]
        return links, payments, owner, saved

    def _check(self):
        world = self.world
        links, payments, owner, saved = self._snapshot()
        taken = (each for each in world.items("/sandbox/charges") if each["amount_captured"])
        charges = Counter(each["payment_id"] for each in taken)
        for link in links:
            made = tuple(
                LinkPayment(p["id"], p["state"], p["amount"], charges[p["id"]])
                for p in payments
                if p["payment_link_id"] == link["id"]
            )
            methods = sum(method["payment_link_id"] == link["id"] for method in saved)
            named = (link[name] for name in ("id", "state", "amount", "payment_id"))
            world.check(Link(*named, made, methods))
            world.count("ending", (self.purpose, link["state"]))
            world.count("expiry", link["expiry_reason"])
            if link["state"] == "completed":
                (winner,) = (
                    each
                    for each in payments + saved
                    if each["id"] == (link["payment_id"] or link["saved_method_id"])
                )
                world.count("account", (self.purpose, winner["provider_account"]))
        if owner:
            paid = [payment for payment in payments if payment["state"] == "succeeded"]
            world.check(Payable(owner["id"], owner["state"] == "paid", charges.total(), len(paid)))
            for payment in paid:
                world.count("winner", (self.purpose, bool(payment["payment_link_id"])))
        return links

    def _end(self):
        self._send_together(CALM)
        for seconds in PAUSES:
            if not (waiting := [link["id"] for link in self._check() if link["state"] == "open"]):
                break
            self.world.pass_time(seconds)
        else:
            # A renewal's last decline can give a link of its own, which lasts another 30 days.
            if stuck := set(waiting) & {link["id"] for link in self.links}:
                raise Broken("every_link_ends", stuck)
        self.world.raise_worker_errors()
        self.world.check(Audited(tuple(audit(self.world)[0])))
