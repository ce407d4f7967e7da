"""Actions that are recorded in a person's name, which is that of their key."""

from collections.abc import Sequence

from payonce.fields import Prose
from payonce.kernel.api_keys import Role, rename_key
from payonce.web.console.confirming import Action, Field
from payonce.web.console.effects import Effect
from payonce.web.console.forms import Form, record_action

_NAME = Field("name", "Your name", hint="Your key has no name yet, and keeps this one.")


class SignedAction(Action):
    """A key that has no name is asked for one, once."""

    role = Role.FINANCE

    async def fields(self) -> Sequence[Field]:
        return () if self.request.auth.name else (_NAME,)

    @property
    def name(self) -> str:
        return self.request.auth.name or self.text("name")

    @property
    def note(self) -> str:
        return self.text("note", Prose)

    def signature(self) -> list[Effect]:
        """The last lines of a review."""
        has_note = "note" in self.typed
        said = [Effect(f"Signed by {self.name}" + (f": “{self.note}”" if has_note else "."))]
        if not self.request.auth.name:
            said.append(Effect(f"Gives your key, {self.request.auth.id}, that name."))
        return said

    async def record(self, object_id: str, action: str) -> None:
        await record_action(self.request, Form(self.once), object_id, action)

    async def commit(self) -> None:
        await super().commit()
        if not self.request.auth.name:
            await rename_key(self.kernel.database, self.request.auth, self.name)
