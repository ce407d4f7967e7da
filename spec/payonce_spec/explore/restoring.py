"""Catching up after a restore, as one move: the gate lets nothing else change a payment meanwhile.

It makes the service's two passes over the listings, with the model's own `look_at` and `rebuild`.
The recovery record lives only that long, since a hold decides nothing about a payment.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from payonce_model.core.calls import ListedCharge, LookUp, Report
from payonce_model.core.draft import Draft, Key, Unloaded, Work
from payonce_model.core.policy import Policy
from payonce_model.core.recovery import RebuiltKey, current, finish_catching_up
from payonce_model.lifecycles.recovery import CATCHING_UP
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered
from payonce_model.payments.inputs import Restored as WentBack
from payonce_model.payments.records import Payment
from payonce_model.recovery.catching_up import Finding, look_at, rebuild
from payonce_spec.explore.abstraction import NOW, Numbering, rebased
from payonce_spec.explore.merchant import Database
from payonce_spec.explore.remote import Remote, account_of
from payonce_spec.invariants.system import Accounts, Restored

T = TypeVar("T")
PASSES = 2


class CatchUp:
    def __init__(
        self, backup: Database, remote: Remote, accounts: Sequence[Policy], number: Numbering
    ) -> None:
        """The accounts take their turns in this order."""
        self._backup, self._remote, self._number = backup, remote, number
        self._accounts_in_turn, self._policy = accounts, accounts[0]
        self._written: dict[Key, Any] = {}
        self.database = backup

    def run(self) -> list[object]:
        """Returns what the invariants must judge of its result."""
        remote = self._remote
        for policy in self._accounts_in_turn:
            self._policy = policy
            for _ in range(PASSES if policy.traits.is_listed else 0):
                self._read_listings()
        for policy in self._accounts_in_turn:
            self._policy = policy
            for each in () if policy.traits.is_listed else self.database.payments:
                self._execute(partial(decide, id=each.value.id, input=WentBack()))
            record = self._execute(current)
            if record.state is CATCHING_UP:
                finishing = partial(finish_catching_up, noticed_at=record.lost_until_at, reason="")
                record = self._execute(finishing)
        listed = (b for b in remote.books if self._policy.at(account_of(b)).traits.is_listed)
        paid = [c for books in listed for c in books.charges if c.is_captured]
        ids = frozenset(str(charge.payment_id) for charge in paid)
        lost_ids = frozenset(each for each in ids if not self._backup.payment(each))
        return [Restored(False, lost_ids, record.state), *map(self._accounts, sorted(ids))]

    def _read_listings(self) -> None:
        remote, account = self._remote, self._policy.account.name
        for listed in remote.listed_charges(account):
            if self._look_at(listed) is Finding.LOST:
                options = {"customer_id": None, "calendar": _no_calendar, "may_wait": False}
                self._execute(partial(rebuild, listed=listed, **options))  # type: ignore[arg-type]
        for books in (each for each in remote.books if account_of(each) == account):
            for seen in (*books.refunds, *books.disputes):
                self._look_at(remote.report(seen, books))

    def _accounts(self, payment_id: str) -> Accounts:
        charges = [each for books in self._remote.everywhere(payment_id) for each in books.charges]
        ours = {}
        if record := self.database.payment(payment_id):
            payment = record.value
            ours = {"captured": payment.amount_captured, "refunded": payment.amount_paid_back}
        theirs = {
            "captured": sum(charge.amount_captured or 0 for charge in charges),
            "refunded": sum(charge.amount_refunded or 0 for charge in charges),
        }
        return Accounts(payment_id, ours, theirs)

    def _look_at(self, item: ListedCharge | Report) -> Finding:
        return self._execute(partial(look_at, item=item, since=NOW))

    def _execute(self, decision: Callable[[Draft], T]) -> T:
        loaded = dict(self._written)
        while True:
            draft = Draft(loaded, NOW, self._policy)
            draft.paused = frozenset(Work)
            try:
                change = draft.finish(decision(draft))
                break
            except Unloaded as missing:
                family = missing.family
                loaded |= {(family, each): self.database.load(family, each) for each in missing.ids}
        for key, record in change.records.items():
            self._store(key, record)
        if call := change.call:
            assert isinstance(call, LookUp), "nothing is sent while catching up"
            traits = self._policy.at(call.account).traits
            answer = Answered(call, self._remote.look_up(call, traits))
            self._execute(partial(decide, id=call.payment_id, input=answer))
        return change.result

    def _store(self, key: Key, record: object) -> None:
        database = self.database
        if isinstance(record, Payment):
            payments = {each.value.id: each for each in database.payments}
            payments[record.id] = self._number(rebased(record))
            self.database = replace(database, payments=tuple(payments.values()))
        elif isinstance(record, RebuiltKey):
            self.database = replace(database, request_keys=database.request_keys | {record.id})
        else:
            self._written[key] = record


def _no_calendar(*_: object) -> int:
    raise AssertionError("the search has no subscriptions")
