"""Payments and renewals over two sandbox accounts, through outages, crashes and restores.

It runs on the whole service, through HTTP alone, and judges it by the sandbox's own books. In some
runs the sandbox has no fence and no listings, so that every charge begins as a hold.
"""

import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock, patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce.providers.port import ListedPage
from payonce.providers.sandbox import adapter, charges
from payonce_spec.invariants.attempts import (
    AcrossAccounts,
    AtAccount,
    FailoverChoice,
    FirstChoice,
    Hold,
    Routed,
)
from payonce_spec.invariants.system import Accounts, Audited
from tests.stateful.campaign import Broken
from tests.stateful.system.deployment import COMMIT_FAULTS, Course, Deployment
from tests.support import restoring, subscribing
from tests.support.accounts import config_with, route_of, way
from tests.support.books import audit

MINUTE, HOUR, DAY = 60, 3600, 86400
ACCOUNTS = "default", "backup"
BEHAVIOURS = ("down", "normal", "decline", "late", "silent", "dropped", "challenge", "pending")
OPEN = "processing", "requires_action"
NO_FENCE = replace(charges.TRAITS, has_fence=False, can_hold=lambda _: True, is_listed=False)
# Past each deadline in turn: an attempt, the resend window, and 3-D Secure.
PAUSES = (5, 16 * MINUTE, 5, 2 * HOUR, 5)

# With `overlap`, a request has only just begun when the next rule runs.
courses = st.builds(
    Course,
    st.sampled_from([None, "overlap"]) | st.sampled_from(COMMIT_FAULTS),
    st.integers(0, 6),
    st.sampled_from([0, 3]),
)
cards = st.sampled_from(BEHAVIOURS[:2]) | st.sampled_from(BEHAVIOURS)


class TwoAccounts(Deployment):
    def start(self):
        self.environ.setdefault("PAYONCE_CONFIG", str(config_with(Path.cwd(), backup={})))
        super().start()


class FailingOver(RuleBasedStateMachine):
    def __init__(self, template, reached=None):
        super().__init__()
        reached = defaultdict(set) if reached is None else reached
        self._template, self._reached, self._stack = template, reached, ExitStack()
        self.world = self.plan = self.copy = None
        self.has_fence, self.was_restored = True, False
        self._requests, self._running = [], []

    @initialize(has_fence=st.booleans())
    def begin(self, has_fence):
        self.has_fence = has_fence
        if not has_fence:
            self._stack.enter_context(patch.object(charges, "TRAITS", NO_FENCE))
            unlisted = {
                "traits": NO_FENCE,
                "list_page": AsyncMock(return_value=ListedPage([], None)),
            }
            self._stack.enter_context(patch.multiple(adapter.SandboxProvider, **unlisted))
        self.world = TwoAccounts(self._template, self._reached)
        self._stack.callback(self.world.close)
        self.world.say(f"the provider has {'a' if has_fence else 'no'} fence")

    def teardown(self):
        failure = sys.exception()
        with self._stack:
            try:
                if failure is None and self.world:
                    self._end()
            except AssertionError as error:
                failure = error
                raise
            finally:
                if isinstance(failure, AssertionError):
                    failure.add_note("\n  ".join(["The story:", *self.world.story]))

    # The merchant.

    @rule(first=cards, then=cards, course=courses)
    def pay(self, first, then, course):
        key = f"pay-{len(self._requests)}"
        body = self.world.payment_body(**way(first, "default"), fallbacks=[way(then)])
        self._requests.append((key, body))
        self._send(f"{key} pays by {first}, or else by {then}", "/payments", body, course, key=key)

    # With no listings, nothing remembers the key of a payment that a restore has lost.
    @precondition(lambda m: m._requests and (m.has_fence or not m.was_restored))
    @rule(course=courses)
    def pay_again(self, course):
        key, body = self._requests[-1]
        self._send(f"{key} is sent again", "/payments", body, course, key=key)

    @precondition(lambda machine: machine._requests)
    @rule(verb=st.sampled_from(["cancel", "refund"]), course=courses)
    def cancel_or_refund(self, verb, course):
        for payment in self.world.get("/payments", limit=1).json()["data"]:
            self._send(f"{verb} the latest", f"/payments/{payment['id']}/{verb}", {}, course)

    @precondition(lambda machine: not machine.plan)
    @rule(own=cards, other=st.sampled_from(["normal", "silent"]))
    def subscribe(self, own, other):
        """Its customer has saved a method at the other account. It first renews in an hour."""
        world = self.world
        self._say(f"a subscription pays by {own}, and its customer has saved {other}")
        saving = way(other) | {"customer_id": "ada", "save_method": True}
        world.post("/payments", world.payment_body(**saving)).raise_for_status()
        world.pass_time(3)
        first_at = subscribing.in_seconds(world, HOUR)
        self.plan = subscribing.subscribe(
            world, f"pm_sandbox_{own}", interval="day", anchor_at=first_at
        )

    # The world around it.

    @rule()
    def have_an_outage(self):
        """Once two payments have met it, the next does not wait to find out."""
        world = self.world
        self._say("the first account is down")
        self._settle()
        world.pass_time(MINUTE)
        for first, is_down in (("down", False), ("down", None), ("normal", True)):
            payment = world.pay(**way(first, "default"), fallbacks=[way("normal")])
            if is_down is not None:
                world.check(FirstChoice(ACCOUNTS, is_down, route_of(payment)[0][0]))
        self._check()

    @rule(seconds=st.sampled_from([3, 16 * MINUTE, HOUR, DAY]))
    def let_time_pass(self, seconds):
        self._say("the workers sleep")
        self.world.pass_time(seconds)
        self._check()

    @rule()
    def back_up(self):
        self._say("a backup is taken")
        self.copy = restoring.copy_of(self.world, marked=True)

    # With no listings, only a person can keep a lost renewal from being charged again.
    @precondition(lambda m: m.copy and (m.has_fence or not m.plan))
    @rule(seconds=st.sampled_from([0, 2 * DAY]))
    def restore(self, seconds):
        world, self.was_restored = self.world, True
        self._say("the database is lost")
        world.restore(self.copy, seconds, ())
        world.advance(restoring.CATCHING_UP_SECONDS)
        world.resume("default")
        self.copy, self._running = None, []
        self._check()

    def _say(self, line, depth=1):
        self.world.count("rule", sys._getframe(depth).f_code.co_name)
        self.world.say(line)

    def _send(self, saying, path, body, course, **options):
        world = self.world
        self._say(f"{saying}: {course}", depth=2)
        world.arm(course.fault, course.commits)
        self._running.append(world.begin("POST", path, body, **options))
        if course.fault == "overlap":
            world.advance(0.001)
            return
        self._settle()
        if course.seconds:
            world.pass_time(course.seconds)
        world.arm(None)
        self._check()

    def _settle(self):
        tasks, self._running = self._running, []
        if tasks:
            self.world.wait_for(*tasks)
        if any(not task.cancelled() and task.result().status_code == 500 for task in tasks):
            raise Broken("no_request_fails", self.world.story[-1])

    # The checks.

    def _check(self):
        """The provider is read last, since what we promise must hold from then on."""
        world = self.world
        world.raise_worker_errors()
        payments, theirs = world.items("/payments"), world.items("/sandbox/charges")
        for payment in payments:
            own = [each for each in theirs if each["payment_id"] == payment["id"]]
            route = tuple(route_of(payment))
            books = tuple(self._books(name, own) for name in ACCOUNTS)
            world.check(AcrossAccounts(payment["state"], route, books))
            self._check_choice(payment, own)
            is_renewal = "subscription_id" in payment["metadata"]
            world.count("route", (self.has_fence, is_renewal, *(state for _, state in route)))
            if payment["amount_captured"]:
                (paid,) = (each for each in own if each["id"] == payment["provider_charge_id"])
                world.check(Routed(payment["provider_account"], paid["provider_account"]))
        return payments, theirs

    def _books(self, name, own):
        here = [each for each in own if each["provider_account"] == name]
        is_live = any(each["status"] in ("pending", "requires_action") for each in here)
        captures = sum(bool(each["amount_captured"]) for each in here)
        return AtAccount(name, captures, is_live and self.has_fence)

    def _check_choice(self, payment, own):
        first, *later = payment["attempts"]
        # A restore can leave a payment at a fallback only because it may have got there.
        if later and not self.was_restored:
            here = (each for each in own if each["provider_account"] == first["provider_account"])
            was_declined = self.has_fence and any(each["status"] == "declined" for each in here)
            self.world.check(FailoverChoice(first["failure_reason"], was_declined, goes_on=True))

    def _end(self):
        world = self.world
        self._settle()
        if self.plan:
            world.post(f"/subscriptions/{self.plan['id']}/cancel", {})
        for seconds in PAUSES:
            world.pass_time(seconds)
        payments, theirs = self._check()
        in_cases = {case["payment_id"] for case in world.items("/cases", state="open")}
        if stuck := {each["id"] for each in payments if each["state"] in OPEN} - in_cases:
            raise Broken("everything_settles", stuck)
        if self.has_fence or not self.was_restored:
            self._check_books(theirs)
        world.check(Audited(tuple(audit(world)[0])))

    def _check_books(self, theirs):
        """Nothing is open any more, so no hold is in use and no release is still due."""
        taken = {name: Counter() for name in ACCOUNTS}
        for charge in theirs:
            taken[charge["provider_account"]].update(
                sales=-charge["amount_captured"], refunds=charge["amount_refunded"]
            )
            self.world.check(Hold(charge["status"] == "authorized", False, False, False, False))
        for name, sums in taken.items():
            ours = self.world.balances(provider_account=name)
            posted = {account: ours.get(account, 0) for account in ("sales", "refunds")}
            self.world.check(Accounts(name, posted, {account: sums[account] for account in posted}))
