"""The real Stripe adapter and SDK over the Stripe double, with gates where the sockets would be.

The rules and the oracle know only the reference provider's books. So the double's objects are
copied into that form, apart from the adapter, and each happening is played on the double.
"""

import asyncio
import json
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from unittest.mock import patch

import stripe
from multidict import CIMultiDict

from payonce.providers.stripe import transport
from payonce.providers.transport import ConnectionLost
from payonce.wiring import provider_for
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    OperationKind,
    RefundSeen,
)
from payonce_model.core.money import Money
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec.provider import Books, Verdict
from tests.stateful.network import FATES, TRAITS, Network
from tests.stateful.ports import Wrapper
from tests.support.stripe_double import faults, intents
from tests.support.stripe_double.books import API_VERSION, ApiError
from tests.support.stripe_double.double import Call, StripeDouble, _read_call

API_BASE = "https://stripe.invalid"
METHOD = "pm_card_visa"
PAYMENT_TAG = "payonce_payment_id"

OUTCOMES = {
    Verdict.APPROVE: intents.PAYS,
    Verdict.DECLINE: "insufficient_funds",
    Verdict.CHALLENGE: intents.CHALLENGES,
    Verdict.DEFER: intents.PENDS,
}
CHARGE_STATUSES = {
    "requires_confirmation": "created",
    "requires_payment_method": "declined",
    "processing": "pending",
    "requires_capture": "authorized",
    "succeeded": "captured",
}
DISPUTE_STATES = {
    "warning_needs_response": "inquiry",
    "warning_closed": "won",
    "needs_response": "open",
}
EVENTS_SENT = (
    *(f"payment_intent.{name}" for name in ("processing", "requires_action", "payment_failed")),
    *(f"payment_intent.{name}" for name in ("amount_capturable_updated", "succeeded", "canceled")),
    *(f"refund.{name}" for name in ("created", "updated")),
    *(f"charge.dispute.{name}" for name in ("created", "updated", "closed")),
)


@dataclass(frozen=True)
class Posted:
    """A POST, in the terms in which Network keeps a request that is late."""

    call: Call

    @property
    def key(self):
        return self.call.key

    @property
    def kind(self):
        name = self.call.route.name
        return OperationKind.REFUND if name == "refund.create" else name


class StripeNetwork(Network):
    signature_header = "stripe-signature"

    def __init__(self, gates, clock, witness):
        super().__init__(TRAITS["two_step"], gates, clock, witness)
        self.double = StripeDouble()
        self.double.clock = lambda: clock() / 1000
        # Stripe's ids are unique across accounts.
        numbers = count(1)
        self.double.books.new_id = lambda prefix: f"{prefix}_{witness.merchant_id}{next(numbers)}"
        self._raw_events = []
        # The refunds that have ever succeeded, and the disputes that have ever been lost.
        self._paid = set()

    def adapter(self, merchant_id, settings):
        """One for each instance. Its pacing is lifted, since no time passes between gates."""
        lifted = dict.fromkeys(("TEST_READS_PER_SECOND", "TEST_BUSY_RATE"), 10_000)
        with patch.multiple(transport, GuardedClient=partial(_Client, self), **lifted):
            return _Watched(
                provider_for(None, None, merchant_id, "default", settings), self._witness
            )

    # Requests.

    async def answer(self, call):
        if call.route.name == "account.retrieve":
            return self.double.process(call)
        posted, sent_at = call.key and Posted(call), self._clock()
        label = f"{call.route.name} {call.key or ''.join(call.ids)}"
        try:
            fate = FATES[await self._gates.wait("send" if posted else "look_up", label)]
        except asyncio.CancelledError:
            self.late += [(posted, sent_at)] if posted else []
            raise
        if fate.effect == "now":
            reply = self._receive(Posted(call), fate.verdict)
        elif fate.effect == "late" and posted:
            self.late.append((posted, sent_at))
        match fate.reply:
            case "refusal":
                return faults.lock_timeout(self.double, call)
            case "error" if fate.effect == "never" and not self.double.keys.earlier_reply(call):
                return faults.stored_500_without_effect(self.double, call)
            case "error":
                raise ConnectionLost
            case "silence":
                await asyncio.Future()
            case "garbled" if posted and "amount" in reply.body:
                self._witness.was_lied_to = True
                reply = replace(reply, body=reply.body | {"amount": reply.body["amount"] + 1})
        await self._gates.wait("reply", label)
        return reply

    def _receive(self, request, verdict):
        double, call = self.double, request.call
        double.intents.methods[METHOD] = OUTCOMES[verdict]
        double.refunds.first_status = "succeeded" if verdict is Verdict.APPROVE else "pending"
        if request.kind is OperationKind.REFUND and verdict is Verdict.DECLINE:
            refusal = faults.refused("charge_not_refundable")(double, call)
            return double.keys.earlier_reply(call) or double.keys.store(call, refusal)
        reply = double.process(call)
        self._copy_books()
        return reply

    # What happens without a request.

    def change(self, seen, happening, *arguments, **options):
        """Where Stripe refuses what the reference provider allows, nothing happens."""
        with suppress(ApiError):
            getattr(self, f"_{happening.__name__}")(seen, *arguments, **options)
        self._copy_books()

    def _conclude_charge(self, seen, verdict, traits):
        own, is_final = self.double.intents, verdict in (Verdict.APPROVE, Verdict.DECLINE)
        if seen.status == "pending":
            own.settle(seen.subject, OUTCOMES[verdict if is_final else Verdict.DEFER])
        elif seen.status == "requires_action" and is_final:
            own.authenticate(seen.subject, passed=verdict is Verdict.APPROVE)
        else:
            # As whoever holds the client secret can.
            own.methods[METHOD] = OUTCOMES[verdict]
            own.confirm(seen.subject, {"payment_method": METHOD})

    def _lapse(self, seen):
        self.double.intents.cancel(seen.subject, {"cancellation_reason": "expired"})

    def _refund_directly(self, seen, amount):
        self.double.refunds.first_status = "succeeded"
        self.double.refunds.in_dashboard(seen.subject, amount)

    def _move_refund(self, seen, status):
        refunds = self.double.refunds
        (refunds.succeed if status == "succeeded" else refunds.fail)(seen.subject)

    def _open_dispute(self, seen, amount, inquiry=False):
        status = "warning_needs_response" if inquiry else "needs_response"
        self.double.disputes.open(seen.subject, amount, status)

    def _move_dispute(self, seen, status):
        won = "warning_closed" if seen.status == "inquiry" else "won"
        word = {"open": "needs_response", "lost": "lost"}.get(status, won)
        self.double.disputes.move(seen.subject, word)

    # The double's books, in the reference provider's form.

    def books_of(self, payment_id):
        """Stripe has one word for a refund that failed and one that came back, and one for a
        dispute that was won and one that was overturned. If we missed the middle, both are true."""
        books = super().books_of(payment_id)
        if payment_id not in self._witness.records:
            return books
        ours = self._witness.ours(payment_id)
        held = {part.provider_id: part.state for part in ours.refunds + ours.disputes}
        short = {"returned": RefundState.FAILED, "overturned": DisputeState.WON}

        def as_we_saw_it(seen):
            is_short = seen.status in short and held.get(seen.subject) == short[seen.status]
            return replace(seen, status=short[seen.status]) if is_short else seen

        refunds, disputes = map(as_we_saw_it, books.refunds), map(as_we_saw_it, books.disputes)
        return replace(books, refunds=tuple(refunds), disputes=tuple(disputes))

    def _copy_books(self):
        changed = {}
        for event in self.double.new_events():
            about = event["data"]["object"]
            if about["object"] != "charge":
                seen = self._seen(about)
                changed[seen.payment_id] = None
                self._witness.say(f"at Stripe, {seen}")
                if event["type"] in EVENTS_SENT:
                    self.events.append(seen)
                    self._raw_events.append(event)
        for payment_id in changed:
            charges, refunds, disputes = (
                tuple(
                    seen
                    for seen in map(self._seen, self.double.books.all(kind))
                    if seen.payment_id == payment_id
                )
                for kind in ("payment_intent", "refund", "dispute")
            )
            self.books[payment_id] = Books(
                payment_id, charges=charges, refunds=refunds, disputes=disputes
            )
            self._witness.books_changed(payment_id)

    def _seen(self, about):
        objects, own_id, word = self.double.books.objects, about["id"], about["status"]
        intent_id = about.get("payment_intent", own_id)
        names = objects[intent_id]["metadata"][PAYMENT_TAG], intent_id
        money = about["amount"], about["currency"].upper()
        if about["object"] == "payment_intent":
            status = ChargeStatus(CHARGE_STATUSES.get(word, word))
            moves = self.double.books.all("balance_transaction", source=about["latest_charge"])
            return ChargeSeen(*names, status, *money, about["amount_received"], fee=_fee(moves))
        if word in ("succeeded", "lost"):
            self._paid.add(own_id)
        elif own_id in self._paid:
            word = {"failed": "returned", "won": "overturned"}[word]
        if about["object"] == "refund":
            our_id = about["metadata"].get("payonce_refund_id")
            return RefundSeen(*names, own_id, our_id, RefundState(word), *money)
        state = DisputeState(DISPUTE_STATES.get(word, word))
        return DisputeSeen(*names, own_id, state, *money, fee=_fee(about["balance_transactions"]))

    # Webhooks.

    def names_payment(self, seen):
        return isinstance(seen, ChargeSeen) or getattr(seen, "refund_id", None) is not None

    def write_event(self, event_id, seen, index=None, *, thin=False):
        """The double's event of that index, altered to say `seen`."""
        event = deepcopy(_A_SUCCESS if index is None else self._raw_events[index])
        about = event["data"]["object"]
        if "payment_intent" in about:
            about["payment_intent"] = seen.charge_id
        about.update(id=seen.subject, amount=seen.amount, currency=seen.currency.lower())
        if about["metadata"].pop(PAYMENT_TAG, None) and seen.payment_id:
            about["metadata"][PAYMENT_TAG] = seen.payment_id
        return json.dumps((self.double.thin(event) if thin else event) | {"id": event_id}).encode()


_A_SUCCESS = {
    "type": "payment_intent.succeeded",
    "api_version": API_VERSION,
    "data": {"object": {"status": "succeeded", "metadata": {PAYMENT_TAG: "any"}}},
}


def _fee(moves):
    return Money(sum(move["fee"] for move in moves), "USD") if moves else None


class _Client(stripe.HTTPClient):
    name = "gates"

    def __init__(self, network, api_base, timeout, proxy_url):
        super().__init__()
        self._network, self._seconds = network, timeout / 1000

    async def request_async(self, method, url, headers, post_data=None):
        target, body = url.removeprefix(API_BASE), (post_data or "").encode()
        call = _read_call(method.upper(), target, CIMultiDict(headers), body)
        async with asyncio.timeout(self._seconds):
            reply = await self._network.answer(call)
        return json.dumps(reply.body).encode(), reply.status, CIMultiDict(reply.headers)


class _Watched(Wrapper):
    def __init__(self, adapter, witness):
        super().__init__(adapter)
        self._witness = witness

    async def send(self, request):
        with self._witness.sending(request.key):
            return await self.real.send(request)
