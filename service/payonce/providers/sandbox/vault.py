"""The sandbox's saved methods and its form. It keeps no books for them: a token says it all."""

from hashlib import blake2s

from payonce.providers.sandbox.charges import BY_PAYMENT_METHOD, Behaviour, card_of
from payonce.providers.vault import BrowserForm, Purchase, SetupRequest
from payonce_model.core.calls import NextAction, SetupSeen, SetupStatus

_SETUP_STATUSES = {
    Behaviour.DECLINE: SetupStatus.DECLINED,
    Behaviour.CHALLENGE: SetupStatus.REQUIRES_ACTION,
    Behaviour.PENDING: SetupStatus.PENDING,
}
_CARDS = {
    Behaviour.NORMAL: "Pays at once",
    Behaviour.DECLINE: "Is declined",
    Behaviour.CHALLENGE: "Asks for 3-D Secure",
    Behaviour.PENDING: "Is pending, then pays",
}
_FAULTS = {
    Behaviour.FLAKY: "Fails twice, then pays",
    Behaviour.SILENT: "Pays, and never answers",
    Behaviour.DROPPED: "Pays, and drops the connection",
    Behaviour.LATE: "Arrives after the timeout",
    Behaviour.DOWN: "Is down",
}


class SandboxVault:
    async def create_customer(self, key: str) -> str:
        return f"cus_sandbox_{blake2s(key.encode(), digest_size=10).hexdigest()}"

    async def set_up(self, request: SetupRequest) -> SetupSeen:
        behaviour = BY_PAYMENT_METHOD.get(request.token, Behaviour.NORMAL)
        status = _SETUP_STATUSES.get(behaviour, SetupStatus.SUCCEEDED)
        return _seen(f"seti_{request.token}", status)

    async def read_setup(self, setup_id: str, *, is_back: bool) -> SetupSeen:
        behaviour = BY_PAYMENT_METHOD.get(setup_id.removeprefix("seti_"))
        is_waiting = behaviour is Behaviour.CHALLENGE and not is_back
        return _seen(setup_id, SetupStatus.REQUIRES_ACTION if is_waiting else SetupStatus.SUCCEEDED)

    async def detach(self, key: str, token: str) -> None:
        """It holds nothing to forget."""

    def browser_form(self, purchase: Purchase) -> BrowserForm:
        def by_token(labels: dict[Behaviour, str]) -> dict[str, str]:
            return {token: labels[b] for token, b in BY_PAYMENT_METHOD.items() if b in labels}

        if purchase.money is None:
            saved = {Behaviour.NORMAL: "Is saved at once", Behaviour.PENDING: "Is saved later"}
            return BrowserForm("sandbox", {"cards": by_token(_CARDS | saved), "faults": {}})
        return BrowserForm("sandbox", {"cards": by_token(_CARDS), "faults": by_token(_FAULTS)})

    def is_browser_token(self, token: str) -> bool:
        return token in BY_PAYMENT_METHOD


def _seen(setup_id: str, status: SetupStatus) -> SetupSeen:
    return SetupSeen(
        setup_id,
        status,
        card_of(setup_id.removeprefix("seti_")),
        NextAction("three_d_secure") if status is SetupStatus.REQUIRES_ACTION else None,
        "card_declined" if status is SetupStatus.DECLINED else None,
    )
