"""One merchant's side of the API: what it has asked, and what its event feed has told it."""

import itertools
from dataclasses import dataclass, field

from payonce_spec.invariants.answers import Answered, Prediction, predict_resolution
from payonce_spec.invariants.clients import Exchange, KeyHistory, Told
from payonce_spec.invariants.records import Part
from payonce_spec.invariants.repayments import Owing, Purchase, PurchaseStep
from payonce_spec.invariants.system import Announced, Hold

ILLEGAL = "illegal_transition"
REFUND_REFUSALS = (ILLEGAL, "refund_exceeds_payment", "payment_disputed")
# By the last word of the path. The focused machines predict when each applies. A request that is
# not here must be accepted.
MAY_BE_REFUSED = {
    **dict.fromkeys(("refunds", "refund", "reissue"), REFUND_REFUSALS),
    **dict.fromkeys(("checkout", "cancellations", "accept", "retry-refund"), (ILLEGAL,)),
    **dict.fromkeys(("cancel", "collect", "waive", "return"), (ILLEGAL,)),
    "returns": (ILLEGAL, "return_exceeds_order"),
}
# A reconciliation's key is kept for a day from its claim, which is a little before its answer.
KEY_MS = 23 * 3_600_000
# What a request was about may have gone with a restore.
AFTER_A_RESTORE = frozenset({"not_found", "lost_in_restore"})
# Clients send these again after a restore, even if they were answered.
MOVES_MONEY = (
    *("payments", "checkout", "subscriptions", "collect"),
    *("refunds", "refund", "reissue", "returns", "accept", "retry-refund"),
)


@dataclass
class Request:
    merchant: "Merchant"
    path: str
    body: dict | bytes
    key: str
    # If it is not predicted by its path alone.
    prediction: Prediction | None = None
    exchanges: list = field(default_factory=list)
    # The body of its acceptance, once that has been heard.
    result: dict | None = None
    is_answered: bool = False
    first_heard_at: int | None = None
    # It was made before a restore, and the backup may lack it.
    is_lost: bool = False

    @property
    def command(self):
        return self.path.rpartition("/")[2]

    @property
    def draws_on_a_wallet(self):
        return self.command == "checkout" and "wallet_ids" in self.body


class Merchant:
    def __init__(self, deployment, name):
        self.name, self.deployment = name, deployment
        self.api_key = deployment.new_key(name)
        self.requests, self.downloads = [], []
        # Both merchants count from one, so they use the same keys and names.
        self._numbers = itertools.count(1)
        self.forget_the_feed()
        self.is_held = self._knows_of_restore = False
        # No restore takes these back: what each payment was for, and the events that were read.
        self.purposes, self.lost_payment_ids = {}, set()
        self._event_ids, self._versions, self._lost_versions = set(), {}, {}

    def __repr__(self):
        return self.name

    def forget_the_feed(self):
        """The next `read_feed` begins at the first event."""
        self._cursor = {}
        self.objects, self._purchases, self._debts = {}, {}, {}

    def back_up(self):
        self._kept_keys = {each.key for each in self.requests if each.is_answered}
        self._kept_payment_ids = set(self.objects.get("payment", ()))

    def go_back(self):
        """Returns the payments that the backup lacks."""
        lost_ids = self.purposes.keys() - self._kept_payment_ids
        self.lost_payment_ids |= lost_ids
        self._lost_versions, self._knows_of_restore = dict(self._versions), False
        self.forget_the_feed()
        for request in self.requests:
            if request.key not in self._kept_keys and not request.path.startswith("/sandbox"):
                request.is_lost, request.exchanges = True, []
                request.is_answered &= request.command not in MOVES_MONEY
        return lost_ids

    def recovery_state(self):
        return self.get("/recovery").json()["state"]

    def new_name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    # Requests.

    def get(self, path, **query):
        return self.deployment.get(path, api_key=self.api_key, **query).raise_for_status()

    def items(self, path, **query):
        return self.deployment.items(path, api_key=self.api_key, **query)

    def prepare(self, path, body, prediction=None):
        self.requests.append(Request(self, path, body, self.new_name("key"), prediction))
        return self.requests[-1]

    def begin(self, request):
        shown = request.body if isinstance(request.body, dict) else "with a file"
        self.deployment.say(f"{self}: POST {request.path} {shown} under {request.key}")
        options = {"key": request.key, "api_key": self.api_key}
        return self.deployment.begin("POST", request.path, request.body, **options)

    def ask(self, path, **body):
        """A request that meets no fault. Returns its result, or None if it is refused."""
        request = self.prepare(path, body)
        self.hear(request, self.deployment.run(self.begin(request)))
        return request.result

    def hear(self, request, response, *, is_lost=False):
        """An answer that is lost on its way is still judged, and a retry must get it again."""
        content, check = response.json(), self.deployment.check
        refusal = content["code"] if response.is_error else None
        replayed = "Idempotent-Replayed" in response.headers
        told = Told(response.status_code, refusal, content.get("id"), replayed=replayed)
        self.deployment.say(f"{request.key}: {told.status} {refusal or content.get('state')}")
        check(told)
        if refusal in ("unavailable", "request_in_progress"):
            return
        check(Answered(request.path, refusal, self._predictions(request, refusal)))
        self.deployment.count("answer", (request.command, refusal))
        if self.is_held and request.draws_on_a_wallet and not replayed:
            check(Hold(spending_keys=() if refusal else (request.key,)))
        now = self.deployment.clock()
        request.first_heard_at = request.first_heard_at or now
        if request.path.startswith("/reconciliation") and now - request.first_heard_at >= KEY_MS:
            request.exchanges = []
        turn = 2 * len(request.exchanges)
        request.exchanges.append(Exchange("", told, turn, turn + 1))
        request.is_answered = not is_lost
        if request.is_answered and not refusal:
            request.result = content

    def _predictions(self, request, refusal):
        command = request.command
        first = request.prediction or Prediction(may=frozenset(MAY_BE_REFUSED.get(command, ())))
        if request.is_lost and request.path != "/payments":
            first = Prediction(may=first.must | first.may | AFTER_A_RESTORE)
        if self.is_held and request.draws_on_a_wallet:
            first = Prediction(first.must, first.may | {"recovery_hold"})
        if command != "resolve" or refusal != ILLEGAL:
            return (first,)
        # It may have been closed since it was chosen.
        case = self.get(request.path.removesuffix("/resolve")).json()
        return first, resolution_of(case, request.body["paid_elsewhere"])

    def check_keys(self):
        """A payment or subscription whose answer nobody heard is found by its customer."""
        for request in self.requests:
            made = {e.told.object_id for e in request.exchanges if e.told.status < 300} - {None}
            if request.path in ("/payments", "/subscriptions"):
                noun, customer_id = request.path[1:-1], request.body["customer_id"]
                made |= {each["id"] for each in self.all(noun, customer_id=customer_id)}
            self.deployment.check(KeyHistory(tuple(request.exchanges), frozenset(made)))

    # The feed.

    def all(self, noun, *states, **fields):
        """Oldest first, each as its latest event showed it."""
        return [
            each
            for each in self.objects.get(noun, {}).values()
            if not states or each["state"] in states
            if all(each[name] == value for name, value in fields.items())
        ]

    def read_feed(self):
        """Each event is judged by what we knew when it was written, whatever has come since."""
        touched = {}
        for event in self.items("/events", order="oldest_first", **self._cursor):
            self._cursor = {"starting_after": event["id"]}
            noun, data = event["type"].partition(".")[0], event["data"]
            self.objects.setdefault(noun, {})[event["object_id"]] = data
            if event["id"] not in self._event_ids:
                self._note_new_event(event)
            payment_id = event["payment_id"] or data.get("payment_id")
            self.deployment.count("event", event["type"])
            if payment := self.objects.get("payment", {}).get(payment_id):
                self.deployment.count("event", (self.owner_of(payment), event["type"]))
                self._check_purchase(payment)
                touched[payment_id] = payment
        for payment in touched.values():
            self._check_debt(payment)

    def _note_new_event(self, event):
        self._event_ids.add(event["id"])
        object_id, data, check = event["object_id"], event["data"], self.deployment.check
        # A backup that was taken during a hold can be resumed with its restore still unknown.
        self._knows_of_restore |= object_id == "recovery" and data["state"] != "normal"
        if version := data.get("version"):
            if self._knows_of_restore:
                check(Announced(object_id, version, self._lost_versions.get(object_id, 0)))
            self._versions[object_id] = max(version, self._versions.get(object_id, 0))
        # One that is rebuilt is known already, and may have lost what it was for.
        if event["type"] == "payment.created" and object_id not in self.purposes:
            metadata = data["metadata"]
            purpose = metadata.get("order_id") or data["reference"] or data["customer_id"]
            self.purposes[object_id] = purpose
            is_signup = purpose.endswith(":1")
            if self.is_held and metadata.get("prompt") == "schedule" and not is_signup:
                check(Hold(renewal_payment_ids=(object_id,)))

    def owner_of(self, payment):
        if "subscription_id" in payment["metadata"]:
            return "renewal"
        orders = self.all("order", payment_id=payment["id"])
        if orders and self.all("subscription", order_id=orders[0]["id"]):
            return "first_order"
        return "order" if orders else None

    def _check_purchase(self, payment):
        payment_id = payment["id"]
        live = self.all("refund", "pending", "succeeded", payment_id=payment_id)
        paid_orders = [each for each in self.all("order", payment_id=payment_id) if each["paid_at"]]
        repaying = self.all("return", payment_id=payment_id) + self.all(
            "cancellation", payment_id=payment_id
        )
        purchase = Purchase(
            paid_orders[0]["total"] if paid_orders else payment["amount_captured"],
            refunded=total(each for each in live if each["origin"] != "provider"),
            to_wallets=total(r for each in repaying for r in each["repayments"] if r["wallet_id"]),
            paid_elsewhere=payment["amount_paid_elsewhere"],
            refunded_at_provider=total(each for each in live if each["origin"] == "provider"),
            charged_back=total(self.all("dispute", "lost", payment_id=payment_id)),
            disputed=total(self.all("dispute", "open", payment_id=payment_id)),
        )
        self.deployment.check(PurchaseStep(self._purchases.get(payment_id, purchase), purchase))
        self.deployment.check(purchase)
        self._purchases[payment_id] = purchase

    def _check_debt(self, payment):
        payment_id = payment["id"]
        children = self.all("refund", payment_id=payment_id) + self.all(
            "dispute", payment_id=payment_id
        )
        parts = tuple(Part(each["id"], each["state"], each["amount"], None) for each in children)
        direct_ids = {
            each["id"] for each in self.all("refund", payment_id=payment_id, origin="api")
        }
        for order in self.all("order", payment_id=payment_id):
            direct_ids -= set(order["refund_ids"])
        before = self._debts.get(payment_id, Owing())
        is_owned = self.owner_of(payment) is not None
        step = before.then(payment["amount_owed"], parts, direct_ids if is_owned else ())
        self.deployment.check(step)
        self._debts[payment_id] = step.after


def total(objects):
    return sum(each["amount"] for each in objects)


def resolution_of(case, paid_elsewhere):
    if case["kind"] == "database_restored":
        # Only the end of its hold closes it.
        return Prediction(frozenset({ILLEGAL}), frozenset({"invalid_request"}))
    # A refund may start at any instant here, so one is never ruled out.
    return predict_resolution(
        case["kind"],
        is_open=case["state"] == "open",
        paid_elsewhere=paid_elsewhere,
        has_pending_refund=True,
    )
