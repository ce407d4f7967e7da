"""A merchant's requests, each a way into the loop."""

from payonce.engine.idempotency import Caller, ClientErrand, Reply, earlier_reply, refuse
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchant
from payonce.engine.rounds import Contended, Rounds
from payonce.errors import Problem
from payonce.store.payments import load_customer, reference_holder
from payonce_model.effects import Refusal
from payonce_model.money import Money
from payonce_model.payments.calls import OperationKind
from payonce_model.payments.decide import decide, open_payment
from payonce_model.payments.inputs import Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Terms
from payonce_model.risk import Customer


async def create_payment(engine: Engine, caller: Caller, terms: Terms) -> Reply:
    merchant = caller.merchant
    check_terms(merchant, terms)
    async for _ in Rounds():
        # Read before the key: if a twin of this request holds the reference, its key is there too.
        holder = terms.reference and await reference_holder(
            engine.database, merchant.id, terms.reference
        )
        if reply := await earlier_reply(engine, caller):
            return reply
        if holder:
            detail = f"{holder} has this reference, and has not failed or been canceled."
            raise Problem(409, "reference_in_use", detail, payment_id=holder)
        customer = await customer_to_charge(engine, merchant, terms.customer_id)
        now, payment_id = engine.clock(), engine.new_id("pay")
        change = open_payment(payment_id, terms, customer, merchant.risk, now, merchant.policy)
        errand = ClientErrand(caller, now, status=201, awaited_id=payment_id, shown_id=payment_id)
        if await engine.commit(errand, change, now):
            await engine.follow(errand, change)
            return errand.reply
    raise Contended


def check_terms(merchant: Merchant, terms: Terms) -> None:
    if merchant.limits:
        merchant.limits.check_amount(OperationKind.CHARGE, Money(terms.amount, terms.currency))
        merchant.limits.check_payment_method(terms.payment_method)


async def customer_to_charge(engine: Engine, merchant: Merchant, customer_id: str) -> Customer:
    customer = await load_customer(engine.database, merchant.id, customer_id)
    now = engine.clock()
    if not customer.is_at_limit(merchant.risk, now):
        return customer
    # Only now is it worth asking which attempts failed through no fault of the customer's.
    attempts = customer.recent_attempts(merchant.risk, now)
    payments = [await engine.load(merchant, attempt.payment_id) for attempt in attempts]
    outages = frozenset(p.id for p in payments if p.failure_reason == PROVIDER_UNAVAILABLE)
    return customer.without(outages)


def _check_amount(merchant: Merchant, command: Command, currency: str) -> None:
    if merchant.limits and isinstance(command, Capture | RequestRefund) and command.amount:
        kind = OperationKind.CAPTURE if isinstance(command, Capture) else OperationKind.REFUND
        merchant.limits.check_amount(kind, Money(command.amount, currency))


async def run_command(
    engine: Engine, caller: Caller, payment_id: str, command: Command, *, shows_refund: bool = False
) -> Reply:
    """Answers 200 with the payment, or 201 with the refund that the command makes."""
    awaited_id = getattr(command, "refund_id", payment_id)
    status, shown_id = (201, awaited_id) if shows_refund else (200, payment_id)
    async for _ in Rounds():
        if reply := await earlier_reply(engine, caller):
            return reply
        if isinstance(command, Reissue):
            # Somebody may have paid the debt in the provider's dashboard.
            looking = Errand(caller.merchant, caller.actor)
            await engine.follow(looking, await engine.apply(looking, payment_id, Sync()))
        payment = await engine.load(caller.merchant, payment_id)
        _check_amount(caller.merchant, command, payment.currency)
        now = engine.clock()
        try:
            change = decide(payment, command, now, caller.merchant.policy)
        except Refusal as refusal:
            about = {"payment_id": payment.id, "state": payment.state}
            if reply := await refuse(engine, caller, refusal, **about):
                return reply
            continue
        errand = ClientErrand(caller, now, status=status, awaited_id=awaited_id, shown_id=shown_id)
        if await engine.commit(errand, change, now):
            await engine.follow(errand, change)
            return errand.reply
    raise Contended
