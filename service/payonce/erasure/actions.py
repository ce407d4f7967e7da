"""The console's button that erases a customer."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import urlencode

from payonce.erasure.erasing import erase_customer, survey
from payonce.errors import not_found
from payonce.kernel.api_keys import Role
from payonce.kernel.receipts import KeyRecord
from payonce.web.console.confirming import Action
from payonce.web.console.effects import Effect
from payonce.web.console.formats import plural, words
from payonce.web.console.forms import Form, caller_once
from payonce.web.console.handlers import ConsoleRequest
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import TOMBSTONE

_TOMBSTONE = re.compile(f"{TOMBSTONE}[0-9a-f]+")


class EraseCustomer(Action):
    # The id is a field, so that the key's scope does not hold it.
    path = "/customer/erase"
    role, title = Role.ADMIN, "Erase"
    template = "erase.html"

    def __init__(self, request: ConsoleRequest, id: str, sent: Mapping[str, str]) -> None:
        super().__init__(request, id, sent)
        # Not `text`, which strips the spaces that may be part of an id.
        self.customer = self.typed.get("customer", "")
        digest = self.merchant.policy.install.digest("erasure", self.customer)
        self.caller = caller_once(request, Form(self.once), digest)

    @property
    def page(self) -> str:
        return _page_of(self.customer)

    async def about(self) -> str:
        return f"Customer {self.customer}"

    async def preview(self) -> Sequence[Effect]:
        self.text("customer")
        if not (belongings := await survey(self.kernel, self.merchant, self.customer)):
            raise not_found("customer")
        counts = Counter(each.noun for each in belongings)
        kinds = ", ".join(plural(count, words(noun)) for noun, count in sorted(counts.items()))
        effects = [
            Effect(
                "Their id, references, descriptions, metadata, card details and the notes on their "
                f"cases are removed for good from these records: {kinds}.",
                "warn",
            ),
            Effect("Amounts and the books stay as they are. Any open payment link ends.", "plain"),
        ]
        if counts[SavedMethod.noun]:
            effects.append(Effect("Their saved methods are detached at the provider.", "warn"))
        return effects

    async def perform(self) -> str:
        erasure = await erase_customer(self.kernel, self.merchant, self.caller.actor, self.customer)
        if erasure.waiting_for:
            waits = f"It finishes by itself, and waits for {', '.join(erasure.waiting_for)}."
            return f"The erasure has begun, under {erasure.tombstone}. {waits}"
        return f"The customer was erased. Their records belong to {erasure.tombstone}."

    async def destination(self, key: KeyRecord) -> str:
        found = _TOMBSTONE.search(key.body or "")
        return _page_of(found[0]) if found else ""


def _page_of(customer_id: str) -> str:
    return f"/customer?{urlencode({'id': customer_id})}"
