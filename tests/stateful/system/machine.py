"""Every feature at once, for two merchants, through HTTP and the sandbox's routes alone.

To add something that can happen, write a rule that ends in `self._send` or `self._go_on`. Both
take a `Course`, so the rule meets every fault and overlaps with every other rule.
"""

import sys
from collections import defaultdict, namedtuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce_spec.invariants.answers import Prediction
from payonce_spec.invariants.system import Restored
from tests.stateful.system.deployment import CALM, FAULTS, Course, Deployment
from tests.stateful.system.ending import end_run
from tests.stateful.system.merchant import ILLEGAL, Merchant, resolution_of
from tests.stateful.system.scenes import SCENES
from tests.support.restoring import copy_of

HOUR, DAY = 3600, 86400
PRICE, SUBSCRIPTION_PRICE = 9000, 15000
PAID = ("succeeded", "partially_refunded", "refunded")
BEHAVIOURS = ("decline", "pending", "silent", "dropped", "late", "flaky", "down")
DECISIONS = {"inquiry": ("open", "won"), "open": ("lost", "won"), "lost": ("won",)}
# Far more than two passes over the listings take, with a crash in them.
MOST_PAUSES_TO_CATCH_UP = 20

Backup = namedtuple("Backup", "path is_marked")

courses = st.builds(
    Course, st.none() | st.sampled_from(FAULTS), st.integers(0, 2), st.sampled_from([1, 0, 5])
)
behaviours = st.just("normal") | st.sampled_from(BEHAVIOURS)
merchants = st.integers(0, 1)
picks = st.sampled_from([0, 0, 0, 1, 2, 3])
shares = st.sampled_from(["part", "all"])


def any_of(noun, *states):
    return precondition(lambda machine: machine.every(noun, *states))


def pick(options, index):
    """Counted from the newest."""
    return options[-1 - index % len(options)]


class System(RuleBasedStateMachine):
    # If set, the scene with which every run begins.
    scene = None

    def __init__(self, template, reached=None):
        super().__init__()
        self.deployment = Deployment(template, defaultdict(set) if reached is None else reached)
        self.merchants = [Merchant(self.deployment, name) for name in ("default", "tokyo")]
        # As the provider has them, each with its merchant.
        self.disputes = []
        self._held = []
        self.backup = None
        for merchant in self.merchants:
            merchant.ask("/products", sku="mug", price=PRICE, currency="USD", stock=1000)

    @initialize(scene=st.sampled_from(list(SCENES)))
    def begin(self, scene):
        self.deployment.count("scene", self.scene or scene)
        SCENES[self.scene or scene](self)

    def teardown(self):
        failure = sys.exception()
        try:
            if failure is None:
                self.send_together([], CALM)
                end_run(self)
        except AssertionError as error:
            failure = error
            raise
        finally:
            if isinstance(failure, AssertionError):
                failure.add_note("\n  ".join(["The story:", *self.deployment.story]))
            self.deployment.close()

    def every(self, noun, *states):
        """Each with its merchant, oldest first."""
        found = [(m, each) for m in self.merchants for each in m.all(noun, *states)]
        return sorted(found, key=lambda pair: pair[1]["created_at"])

    def read_feeds(self):
        for merchant in self.merchants:
            merchant.read_feed()

    def send_together(self, requests, course):
        deployment = self.deployment
        requests, self._held = [*self._held, *requests], []
        deployment.arm(course.fault, course.commits)
        if len(requests) > 1:
            deployment.count("fault", "overlap")
        if tasks := [each.merchant.begin(each) for each in requests]:
            deployment.wait_for(*tasks)
        if course.seconds:
            deployment.pass_time(course.seconds)
        deployment.arm(None)
        for request, task in zip(requests, tasks, strict=True):
            if not task.cancelled():
                is_lost = course.fault == "answer_lost"
                request.merchant.hear(request, task.result(), is_lost=is_lost)
                if is_lost:
                    deployment.count("fault", course.fault)
        deployment.raise_worker_errors()
        self.read_feeds()

    def _send(self, merchant, path, body, course, prediction=None):
        """Returns the result, if one is heard."""
        self.deployment.count("rule", sys._getframe(1).f_code.co_name)
        request = merchant.prepare(path, body, prediction)
        if course.fault == "overlap":
            self._held.append(request)
        else:
            self.send_together([request], course)
        return request.result

    def _go_on(self, course, requests=()):
        """For a rule that makes no new request of its own."""
        self.deployment.count("rule", sys._getframe(1).f_code.co_name)
        self.send_together(requests, course)

    def _script_refund(self, merchant, payment_id, behaviour):
        if payment_id and (
            charge_id := merchant.objects["payment"][payment_id]["provider_charge_id"]
        ):
            merchant.ask(
                f"/sandbox/charges/{charge_id}/script", operation="refund", behaviour=behaviour
            )

    # Selling.

    @rule(who=merchants, currency=st.sampled_from(["USD", "JPY"]), how=behaviours, course=courses)
    def pay(self, who, currency, how="normal", course=CALM):
        merchant = self.merchants[who]
        body = {"amount": 20000, "currency": currency, "customer_id": merchant.new_name("cus")}
        self._send(merchant, "/payments", body | {"payment_method": f"pm_sandbox_{how}"}, course)

    @rule(who=merchants, in_wallet=st.sampled_from([5000, 0]), how=behaviours, course=courses)
    def check_out(self, who, in_wallet, how="normal", course=CALM):
        merchant = self.merchants[who]
        customer = {"customer_id": merchant.new_name("cus")}
        order = merchant.ask("/orders", lines=[{"sku": "mug", "quantity": 2}], **customer)
        path = f"/orders/{order['id']}"
        approval = merchant.ask(f"{path}/approvals", revision=1, total=2 * PRICE, **customer)
        body = {"approval_id": approval["id"], "payment_method": f"pm_sandbox_{how}"}
        if in_wallet:
            wallet = merchant.ask("/wallets", kind="credit", currency="USD", amount=in_wallet)
            body["wallet_ids"] = [wallet["id"]]
        self._send(merchant, f"{path}/checkout", body, course)

    @rule(who=merchants, from_order=st.booleans(), how=behaviours, course=courses)
    def subscribe(self, who, from_order, how="normal", course=CALM):
        merchant, prediction = self.merchants[who], None
        body = {"amount": SUBSCRIPTION_PRICE, "currency": "USD", "interval": "week"}
        body |= {"customer_id": merchant.new_name("cus"), "payment_method": f"pm_sandbox_{how}"}
        body["reference"] = body["customer_id"]
        if from_order and (orders := merchant.all("order", "paid")):
            body |= {"order_id": orders[-1]["id"], "customer_id": orders[-1]["customer_id"]}
            prediction = Prediction(may=frozenset({ILLEGAL, "already_exists", "invalid_request"}))
        self._send(merchant, "/subscriptions", body, course, prediction)

    @any_of("subscription")
    @rule(index=picks, how=behaviours, course=courses)
    def replace_method(self, index, how, course=CALM):
        merchant, subscription = pick(self.every("subscription"), index)
        path = f"/subscriptions/{subscription['id']}/payment-method"
        self._send(merchant, path, {"payment_method": f"pm_sandbox_{how}"}, course)

    @any_of("subscription", "active", "past_due")
    @rule(index=picks, when=st.sampled_from(["period_end", "now"]), course=courses)
    def unsubscribe(self, index, when, course=CALM):
        merchant, subscription = pick(self.every("subscription", "active", "past_due"), index)
        self._send(merchant, f"/subscriptions/{subscription['id']}/cancel", {"when": when}, course)

    @any_of("renewal", "unpaid")
    @rule(index=picks, verb=st.sampled_from(["collect", "waive"]), course=courses)
    def decide_on_a_period(self, index, verb, course=CALM):
        merchant, renewal = pick(self.every("renewal", "unpaid"), index)
        self._send(merchant, f"/renewals/{renewal['id']}/{verb}", {}, course)

    # Paying back.

    @any_of("order", "paid", "partially_returned")
    @rule(index=picks, quantity=st.integers(1, 2), how=behaviours, course=courses)
    def take_back(self, index, quantity, how="normal", course=CALM):
        merchant, order = pick(self.every("order", "paid", "partially_returned"), index)
        self._script_refund(merchant, order["payment_id"], how)
        body = {"lines": [{"sku": "mug", "quantity": quantity}]}
        self._send(merchant, f"/orders/{order['id']}/returns", body, course)

    @any_of("order", "open", "paid", "partially_returned")
    @rule(index=picks, how=behaviours, course=courses)
    def cancel_order(self, index, how="normal", course=CALM):
        merchant, order = pick(self.every("order", "open", "paid", "partially_returned"), index)
        self._script_refund(merchant, order["payment_id"], how)
        asked = merchant.ask(f"/orders/{order['id']}/cancellations")
        if asked_id := asked["id"] if asked else order["cancellation_id"]:
            self._send(merchant, f"/cancellations/{asked_id}/accept", {}, course)

    @precondition(lambda self: any(order["case_id"] for _, order in self.every("order")))
    @rule(index=picks, how=behaviours, course=courses)
    def retry_refund(self, index, how="normal", course=CALM):
        merchant, order = pick([pair for pair in self.every("order") if pair[1]["case_id"]], index)
        self._script_refund(merchant, order["payment_id"], how)
        self._send(merchant, f"/orders/{order['id']}/retry-refund", {}, course)

    @any_of("payment", *PAID)
    @rule(index=picks, share=shares, how=behaviours, course=courses)
    def refund(self, index, share, how="normal", course=CALM):
        merchant, payment = pick(self.every("payment", *PAID), index)
        self._script_refund(merchant, payment["id"], how)
        if share == "all":
            self._send(merchant, f"/payments/{payment['id']}/refund", {}, course)
        else:
            body = {"payment_id": payment["id"], "amount": payment["amount"] // 2}
            self._send(merchant, "/refunds", body, course)

    @any_of("refund", "returned")
    @rule(index=picks, how=behaviours, course=courses)
    def reissue(self, index, how="normal", course=CALM):
        merchant, refund = pick(self.every("refund", "returned"), index)
        self._script_refund(merchant, refund["payment_id"], how)
        self._send(merchant, f"/refunds/{refund['id']}/reissue", {}, course)

    # The provider and the banks. The fault strikes the commit of their webhook.

    @any_of("refund", "succeeded")
    @rule(index=picks, course=courses)
    def bank_returns_a_refund(self, index, course=CALM):
        merchant, refund = pick(self.every("refund", "succeeded"), index)
        merchant.ask(f"/sandbox/refunds/{refund['provider_refund_id']}/return")
        self._go_on(course)

    @any_of("payment", *PAID)
    @rule(index=picks, course=courses)
    def refund_at_the_provider(self, index, course=CALM):
        merchant, payment = pick(self.every("payment", *PAID), index)
        merchant.ask(f"/sandbox/charges/{payment['provider_charge_id']}/refund", amount=1000)
        self._go_on(course)

    @any_of("payment", *PAID)
    @rule(
        index=picks, share=shares, to=st.sampled_from(["lost", "open", "inquiry"]), course=courses
    )
    def dispute(self, index, share, to, course=CALM):
        merchant, payment = pick(self.every("payment", *PAID), index)
        body = {"amount": payment["amount"] // (1 if share == "all" else 2)}
        path = f"/sandbox/charges/{payment['provider_charge_id']}/dispute"
        dispute = merchant.ask(path, inquiry=to == "inquiry", **body)
        self.disputes.append((merchant, dispute))
        if to == "lost":
            dispute |= merchant.ask(f"/sandbox/disputes/{dispute['id']}/decide", outcome=to)
        self._go_on(course)

    @precondition(lambda self: any(each["status"] in DECISIONS for _, each in self.disputes))
    @rule(index=picks, way=st.integers(0, 1), course=courses)
    def decide_a_dispute(self, index, way, course=CALM):
        merchant, dispute = pick([p for p in self.disputes if p[1]["status"] in DECISIONS], index)
        outcome = pick(DECISIONS[dispute["status"]], way)
        dispute |= merchant.ask(f"/sandbox/disputes/{dispute['id']}/decide", outcome=outcome)
        self._go_on(course)

    @rule(fee=st.sampled_from([0, 250]), reserve=st.sampled_from([0, 700]), bounces=st.booleans())
    def pay_out(self, fee, reserve, bounces=False):
        """To both merchants at one instant, so that their payouts have the same ids."""
        for merchant in self.merchants:
            made = merchant.ask("/sandbox/payouts", fee=fee, reserve=reserve)["data"]
            if made and bounces:
                merchant.ask(f"/sandbox/payouts/{made[0]['id']}/return")
        self._go_on(CALM)

    # Finance and support.

    @rule(
        who=merchants,
        source=st.sampled_from(["pull", "history", "statement", "old_file"]),
        course=courses,
    )
    def reconcile(self, who, source, course=CALM):
        merchant = self.merchants[who]
        self.deployment.count("source", source)
        if source == "pull":
            self._send(merchant, "/reconciliation/provider", {}, course)
            return
        is_statement = source == "statement" and merchant.items("/sandbox/payouts")
        name = "bank-statement.xml" if is_statement else "balance-history.csv"
        merchant.downloads.append(merchant.get(f"/sandbox/{name}").content)
        file = merchant.downloads[0 if source == "old_file" else -1]
        self._send(merchant, "/reconciliation", file, course)

    @rule(index=picks, paid_elsewhere=st.booleans(), course=courses)
    def resolve_a_case(self, index, paid_elsewhere, course=CALM):
        """Whoever owns it. Mostly one that is open, and now and then any."""
        cases = [(m, each) for m in self.merchants for each in reversed(m.items("/cases"))]
        open_cases = [pair for pair in cases if pair[1]["state"] == "open"]
        if cases := (index < 3 and open_cases) or cases:
            merchant, case = pick(cases, index)
            body = {"name": "finance", "note": "looked into", "paid_elsewhere": paid_elsewhere}
            prediction = resolution_of(case, paid_elsewhere)
            if self._send(merchant, f"/cases/{case['id']}/resolve", body, course, prediction):
                self.deployment.count("resolution", case["kind"])

    @any_of("payment")
    @rule(index=picks, course=courses)
    def sync(self, index, course=CALM):
        merchant, payment = pick(self.every("payment"), index)
        self._send(merchant, f"/payments/{payment['id']}/sync", {}, course)

    @any_of("payment", *PAID)
    @rule(index=picks)
    def refund_for_the_other_merchant(self, index):
        owner, payment = pick(self.every("payment", *PAID), index)
        (other,) = (each for each in self.merchants if each is not owner)
        not_found = Prediction(must=frozenset({"not_found"}))
        self._send(other, f"/payments/{payment['id']}/refund", {}, CALM, not_found)

    # Clients, time and the process.

    def unanswered(self):
        requests = (each for merchant in self.merchants for each in merchant.requests)
        return [r for r in requests if not r.is_answered and all(r is not h for h in self._held)]

    @precondition(unanswered)
    @rule(index=picks, course=courses)
    def retry(self, index, course=CALM):
        self._go_on(course, [pick(self.unanswered(), index)])

    @rule(seconds=st.sampled_from([7 * DAY, 30, HOUR, DAY, 15 * DAY]), course=courses)
    def let_time_pass(self, seconds, course=CALM):
        self._go_on(course._replace(seconds=seconds))

    @rule(webhooks=st.booleans())
    def restart(self, webhooks):
        self.deployment.restart(webhooks=webhooks)
        self._go_on(CALM)

    # The database goes back, and the provider does not.

    @rule(marked=st.booleans())
    def back_up(self, marked):
        """A request that waits to overlap goes on waiting, so an order can outlive its checkout."""
        self.deployment.count("rule", "back_up")
        self.read_feeds()
        self.backup = Backup(copy_of(self.deployment, marked=marked), marked)
        self.deployment.say(f"{self.backup.path.name} is taken, {'marked' if marked else 'plain'}")
        for merchant in self.merchants:
            merchant.back_up()

    @precondition(lambda self: self.backup)
    @rule(keys_expired=st.booleans(), is_told=st.booleans(), retries=st.booleans(), course=courses)
    def restore(self, keys_expired, is_told=False, retries=False, course=CALM):
        """With `retries`, a client does not wait for the catching up, which the fault strikes."""
        deployment, is_marked = self.deployment, self.backup.is_marked
        deployment.count("rule", "restore")
        deployment.count("restore", (is_marked, keys_expired))
        self.read_feeds()
        lost = {merchant: merchant.go_back() for merchant in self.merchants}
        holds = [each.name for each in self.merchants if is_told]
        deployment.restore(self.backup.path, 2 * DAY if keys_expired else 1, holds)
        for merchant in self.merchants:
            charges = merchant.items("/sandbox/charges")
            taken = {each["payment_id"] for each in charges if each["amount_captured"]}
            lost[merchant] = frozenset(lost[merchant] & taken)
            merchant.is_held = bool(is_told or is_marked or lost[merchant])
        waiting = [each for each in self.unanswered() if each.merchant.is_held]
        held, self._held = self._held, []
        self.send_together(waiting[-1:] if retries else [], course._replace(seconds=3))
        self._held = held
        for _ in range(MOST_PAUSES_TO_CATCH_UP):
            if all(each.recovery_state() != "catching_up" for each in self.merchants):
                break
            deployment.pass_time(3)
        self.read_feeds()
        for merchant in self.merchants:
            state = merchant.recovery_state()
            if not is_told:
                deployment.check(Restored(is_marked, lost[merchant], state))
            merchant.is_held = state == "held"

    @precondition(lambda self: any(each.is_held for each in self.merchants))
    @rule()
    def resume(self):
        self.deployment.count("rule", "resume")
        self.read_feeds()
        held = [each for each in self.merchants if each.is_held]
        for merchant in held:
            merchant.is_held = False
            self.deployment.resume(merchant.name)
        self.read_feeds()
