"""How the console does anything: fill in a form, review what it would do, and confirm.

An action has one address for all three steps. Its review runs the real decision on a copy of the
Draft, and commits nothing. The confirming form carries the object's version and a digest of that
review. Both are checked inside the decision that is committed, so what is done is what was shown.
One idempotency key goes through all the steps, and only that commit claims it.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from copy import copy
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple
from urllib.parse import urlencode

import msgspec
from litestar import route
from litestar.handlers import HTTPRouteHandler
from litestar.response import Redirect, Template

from payonce.clock import to_instant
from payonce.db.paging import Window
from payonce.errors import Problem, invalid_request, refusals_as_problems
from payonce.fields import Name
from payonce.kernel import receipts
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext, Decision
from payonce.kernel.idempotency import Reply, answer, run_once
from payonce.kernel.receipts import KeyRecord
from payonce.web.console.effects import Effect, effects_of
from payonce.web.console.formats import who, words
from payonce.web.console.forms import (
    CONTROL_FIELDS,
    Form,
    Notice,
    caller_once,
    checked,
    invalid_field,
    new_key,
    typed_amount,
)
from payonce.web.console.handlers import PAGE_ROWS, ConsoleRequest, kernel_of, link, see_other
from payonce.web.console.records import TimelineEntry, plain_reason
from payonce.web.console.sessions import requires
from payonce_model.core.draft import Draft
from payonce_model.core.money import currency_code
from payonce_model.core.records import AuditType, Stored
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import MINUTE

POLL_SECONDS = 0.1
CHANGES_SHOWN = 5
# How long a review holds, at most, if its amounts depend on the time.
PRORATED_REVIEW_SPAN = 10 * MINUTE

_PARAMETER = re.compile(r"{\w+:str}")
_CHANGES = (AuditType.CREATED, AuditType.TRANSITION, AuditType.UPDATED)


class Field(NamedTuple):
    name: str
    label: str
    kind: Literal[
        "text", "amount", "count", "code", "date", "prose", "select", "radio", "checkbox"
    ] = "text"
    default: str = ""
    hint: str = ""
    # Labels, by their values.
    choices: Mapping[str, str] = {}
    is_optional: bool = False


class _Outdated(Exception):
    """The object, or what the action would do to it, is not as the person saw it."""

    def __init__(self, effects: Sequence[Effect] | None = None) -> None:
        # The new review, where it has been made already. That can take a whole report.
        self.effects = effects


class Action:
    """One request about one action. Override `decision`, or else `preview` and `perform`."""

    # Below /console, with at most one parameter, which is `id`.
    path: ClassVar[str]
    role: ClassVar[Role]
    title: ClassVar[str]
    # The kind of record that `id` names, if it has a version to compare.
    subject: ClassVar[type[Stored] | None] = None
    # False only for what moves no money and can be undone.
    asks: ClassVar[bool] = True
    # Its amounts move by the second, so only the rest of its review must stay the same.
    is_prorated: bool = False
    done: ClassVar[str] = "Done."
    template: ClassVar[str] = "action.html"

    def __init__(self, request: ConsoleRequest, id: str, sent: Mapping[str, str]) -> None:
        self.request, self.id, self.sent = request, id, dict(sent)
        self.kernel = kernel_of(request)
        self.merchant = request.user.merchant
        self.typed = {name: text for name, text in sent.items() if name not in CONTROL_FIELDS}
        self.once = sent.get("once", "").strip() or new_key()
        self.caller = caller_once(request, Form(self.once), sorted(self.typed.items()))
        self.context = CommandContext(self.merchant, request.user.actor)
        self.context.is_asked, self.context.cause = True, self.caller.cause

    # What an action overrides.

    @property
    def page(self) -> str:
        """Where it was offered."""
        return self.address(self.id).rpartition("/")[0]

    async def about(self) -> str:
        """Names the object, above the title."""
        return f"{words(self.subject.noun).capitalize()} {self.id}" if self.subject else self.id

    async def fields(self) -> Sequence[Field]:
        return ()

    async def decision(self) -> Decision[Any]:
        """Reads the form. A Problem that it raises is shown above what was typed."""
        raise NotImplementedError

    def describe(self, draft: Draft, result: Any) -> Sequence[Effect]:
        """It must give the same words again a minute later, if nothing has changed."""
        return effects_of(draft)

    async def preview(self) -> Sequence[Effect]:
        decision = await self.decision()
        return await self.kernel.execute(self.context, lambda d: self._rehearse(d, decision))

    async def perform(self) -> str:
        """Returns what the next page says."""
        await self.kernel.execute(self.context, self.as_reviewed(await self.decision()))
        return self.done

    async def outcome(self, key: KeyRecord) -> Notice:
        if key.body is None:
            return Notice("warn", "This has not finished. Reload to see how it ended.")
        return Notice("good", key.body)

    async def destination(self, key: KeyRecord) -> str:
        return self.page

    # What an action calls.

    @classmethod
    def address(cls, id: str = "") -> str:
        return _PARAMETER.sub(lambda _: id, cls.path)

    def text(self, name: str, kind: Any = Name) -> str:
        return checked(name, self.typed.get(name, ""), kind)

    def optional(self, name: str, kind: Any = Name) -> str | None:
        return self.text(name, kind) if self.typed.get(name, "").strip() else None

    def amount(self, name: str, currency: str) -> int:
        return typed_amount(self.text(name), currency)

    def number(self, name: str, kind: Any) -> int:
        try:
            number: int = msgspec.convert(self.text(name), kind, strict=False)
        except msgspec.ValidationError as error:
            raise invalid_field(name, str(error)) from None
        return number

    def currency(self, name: str) -> str:
        try:
            return currency_code(self.text(name))
        except ValueError as error:
            raise invalid_request(f"{error}.") from None

    def new_id(self, prefix: str) -> str:
        return self.caller.new_id(self.kernel, prefix)

    def as_reviewed(self, decision: Decision[Any]) -> Decision[Any]:
        def reviewed(draft: Draft) -> Any:
            if self.subject and self.is_outdated(draft.read(self.subject, self.id)):
                raise _Outdated
            effects = self._rehearse(draft, decision)
            if self.asks and self.digest(effects) != self.sent.get("agreed"):
                raise _Outdated
            return decision(draft)

        return reviewed

    # The mechanism.

    def _rehearse(self, draft: Draft, decision: Decision[Any]) -> Sequence[Effect]:
        """A refusal becomes a Problem, which leaves the form's key free for the next try."""
        trial = copy(draft)
        written = {name: copy(v) for name, v in vars(draft).items() if isinstance(v, list | dict)}
        vars(trial).update(written, loaded=draft.loaded)
        with refusals_as_problems():
            if isinstance(result := decision(trial), Refusal):
                raise result
            self.kernel.kinds.let_dependents_follow(trial)
            return self.describe(trial, result)

    def digest(self, effects: Sequence[Effect]) -> str:
        said = "\n".join(effect.text for effect in effects)
        if self.is_prorated:
            said = re.sub(r"[\d,]", "", said) + str(self.kernel.clock() // PRORATED_REVIEW_SPAN)
        return sha256(msgspec.json.encode([said, sorted(self.typed.items())])).hexdigest()[:32]

    def is_outdated(self, record: Any) -> bool:
        return self.sent.get("seen", str(record.version)) != str(record.version)

    async def commit(self) -> None:
        async def work() -> Reply:
            if self.asks and self.digest(now := await self.preview()) != self.sent.get("agreed"):
                # A review of a record must follow the reading of its version.
                raise _Outdated(None if self.subject else now)
            return Reply(200, (await self.perform()).encode())

        await run_once(self.kernel, self.caller, work)

    async def used_key(self) -> KeyRecord | None:
        named = self.merchant.id, self.once, f"POST {link(self.address(self.id))}"
        return await receipts.find_key(self.kernel.database, *named, self.kernel.clock())


class RecordAction(Action):
    """Its decision returns a record, a payment or a refund. Its key is part of the same commit."""

    async def commit(self) -> None:
        await answer(self.kernel, self.caller, self.as_reviewed(await self.decision()))

    async def outcome(self, key: KeyRecord) -> Notice:
        return Notice("good", self.done)


def handler_of(kind: type[Action]) -> HTTPRouteHandler:
    @route(kind.path, http_method=["GET", "POST"], guards=[requires(kind.role)], status_code=200)
    async def handle(request: ConsoleRequest) -> Template | Redirect:
        is_sent = request.method == "POST"
        given = await request.form() if is_sent else request.query_params
        sent = {name: text for name, text in given.items() if isinstance(text, str)}
        action = kind(request, next(iter(request.path_params.values()), ""), sent)
        return await (_receive(action) if is_sent else _open(action))

    return handle


async def _open(action: Action) -> Template:
    fields = await action.fields()
    action.typed = {field.name: field.default for field in fields} | action.typed
    return await _show(action, is_review=action.asks and not fields)


async def _receive(action: Action) -> Template | Redirect:
    is_confirmed = "agreed" in action.sent or not action.asks
    if "edit" in action.sent:
        return await _show(action, is_review=False)
    if not is_confirmed and not await action.used_key():
        return await _show(action, is_review=True)
    try:
        await action.commit()
    except (_Outdated, Problem) as error:
        if isinstance(error, Problem) and error.status >= 500:
            raise  # it may have been committed, so the form must keep its key
        key, ours = await action.used_key(), action.caller.idempotency_key
        if key is None:
            problem = error if isinstance(error, Problem) else None
            is_review = action.asks and not problem
            outdated = error if isinstance(error, _Outdated) else None
            return await _show(action, problem, is_review=is_review, outdated=outdated)
        if ours and key.fingerprint != ours.fingerprint:
            action.once = new_key()
            detail = "This form was sent before with other values, and that was done. Check first."
            return await _show(
                action, Problem(422, "idempotency_key_reused", detail), is_review=False
            )
    return await _lead_on(action)


async def _lead_on(action: Action) -> Redirect:
    # After a double click the browser shows the second answer, so that waits for the first.
    while (key := await action.used_key()) and key.body is None:
        if action.kernel.clock() >= key.deadline_at:
            break
        await asyncio.sleep(POLL_SECONDS)
    if key is None:  # the first was refused
        return see_other(link(action.address(action.id), **action.typed))
    done = urlencode({"did": type(action).__name__, "of": action.id, "once": action.once})
    destination = link(await action.destination(key))
    return see_other(f"{destination}{'&' if '?' in destination else '?'}{done}")


async def _show(
    action: Action,
    problem: Problem | None = None,
    *,
    is_review: bool,
    outdated: _Outdated | None = None,
) -> Template:
    # Before the review, so that a change between the two makes the confirmation fail.
    kernel, now, subject = action.kernel, action.kernel.clock(), action.subject
    record: Any = subject and await kernel.load(action.merchant.id, subject, action.id)
    is_changed = bool(record) and action.is_outdated(record)
    fields, effects = await action.fields(), outdated.effects if outdated else None
    if is_review and effects is None:
        try:
            effects = await action.preview()
        except Problem as error:
            if error.status >= 500:
                raise
            problem = error
    carried = {"once": action.once} | ({"seen": record.version, "opened": now} if record else {})
    context = {
        "action": action,
        "about": await action.about(),
        "fields": fields,
        "effects": effects,
        "agreed": effects is not None and action.digest(effects),
        "carried": carried,
        "problem": problem,
        "was_outdated": bool(outdated),
        "changes": await _changes(action) if is_changed else None,
    }
    status = problem.status if problem else 409 if outdated else 200
    return Template(action.template, context=context, status_code=status)


async def _changes(action: Action) -> list[TimelineEntry]:
    """What happened to the object since the person's page was made, oldest first."""
    opened = action.sent.get("opened", "")
    since = int(opened) if re.fullmatch(r"[0-9]{1,15}", opened) else 0
    trail = await action.kernel.journal(action.merchant.id).trail(action.id, Window(PAGE_ROWS))
    recent = [e for e in trail.data if e.type in _CHANGES and to_instant(e.created_at) >= since]
    names = action.request.state.key_names
    # One for each commit, which is its first entry.
    firsts = {each.id.split("_")[1]: each for each in recent if plain_reason(each)}
    return [
        TimelineEntry(each.created_at, plain_reason(each), "plain", "", who(each.actor, names))
        for each in list(firsts.values())[:CHANGES_SHOWN][::-1]
    ]


async def outcome_for(request: ConsoleRequest, kinds: Mapping[str, type[Action]]) -> Notice | None:
    """Read back from the database, so that no link can make a page claim something untrue."""
    did, of, once = (request.query_params.get(name, "") for name in ("did", "of", "once"))
    if did not in kinds or not once or not of.isprintable():
        return None
    action = kinds[did](request, of, {"once": once})
    if (key := await action.used_key()) is None:
        return None
    pages = (action.page, await action.destination(key))
    is_its_page = request.url.path.rstrip("/") in [link(p).partition("?")[0] for p in pages]
    return await action.outcome(key) if is_its_page else None
