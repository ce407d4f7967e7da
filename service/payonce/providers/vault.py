"""What an adapter gives for saving payment methods, and for taking one from a browser.

None of these calls moves money. Each is tried once, and may be repeated under the same key.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from payonce.errors import Problem
from payonce_model.core.calls import CaptureMode, SetupSeen
from payonce_model.core.money import Money


class VaultUnavailable(Problem):
    """The call may or may not have taken effect. `cause` holds no secret."""

    def __init__(self, cause: str) -> None:
        detail = f"The provider could not be asked: {cause}. Nothing was charged; send it again."
        super().__init__(503, "unavailable", detail)


@dataclass(frozen=True, slots=True)
class SetupRequest:
    key: str
    provider_customer_id: str
    token: str = field(repr=False)
    return_url: str | None = field(repr=False)
    # What the browser brought back, for a provider whose setups cannot be read.
    action_result: str | None = field(default=None, repr=False)


@runtime_checkable
class Vault(Protocol):
    """A provider that saves methods. Each call may raise VaultUnavailable."""

    async def create_customer(self, key: str) -> str: ...

    async def set_up(self, request: SetupRequest) -> SetupSeen: ...

    async def read_setup(self, setup_id: str, *, is_back: bool) -> SetupSeen:
        """With `is_back`, the customer has returned from their bank."""

    async def detach(self, key: str, token: str) -> None:
        """Returns once the provider has the method no more, whoever removed it."""


@dataclass(frozen=True, slots=True)
class Purchase:
    """What a browser's form must agree with."""

    money: Money | None  # None if a method is only saved
    # In which a saved method would be charged, where that is known.
    currency: str | None
    capture: CaptureMode
    saves_method: bool


@dataclass(frozen=True, slots=True)
class BrowserForm:
    """How the payment page gets a token for one provider."""

    # The page has a template of this name for it.
    name: str
    options: Mapping[str, object]
    # What the page's content security policy must allow, by directive.
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Each is an https address, or the name of one of the page's own files.
    scripts: Sequence[str] = ()
    stylesheets: Sequence[str] = ()
    # The query parameter in which a browser brings back what the provider needs to go on.
    result_parameter: str | None = None
    # Those that the provider must be asked for. It never raises.
    more_options: Callable[[], Awaitable[Mapping[str, object]]] | None = None
    # What a customer calls this way to pay. Of forms with one label, the page offers one at a time.
    label: str = "Card"


@runtime_checkable
class Collects(Protocol):
    """A provider whose customers can pay at a link."""

    def browser_form(self, purchase: Purchase) -> BrowserForm:
        """Raises a 400 that names the setting, if one is missing."""

    def is_browser_token(self, token: str) -> bool:
        """Whether its form gives this. Anybody can post to a page, so no saved token may pass."""
