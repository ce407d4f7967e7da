"""What an instance is plugged into, and how a fault gets between the two.

A statement is known by its verb, its table and its columns, which are the stored format. Renaming
or moving the service's code therefore changes no fault.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

from sqlalchemy import BinaryExpression, Table, true
from sqlalchemy.sql import visitors


@dataclass(frozen=True)
class Ports:
    database: object
    provider: object
    clock: object
    kinds: object


# Functions from Ports to Ports, which every instance applies as it starts.
PLANTED_NOW = []


def with_faults(ports):
    for fault in PLANTED_NOW:
        ports = fault(ports)
    return ports


class Wrapper:
    """Passes on whatever a subclass does not define."""

    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)


def wrapping(port, wrapper, *arguments):
    return lambda ports: replace(ports, **{port: wrapper(getattr(ports, port), *arguments)})


class _Rewriting(Wrapper):
    def __init__(self, real, rewrite):
        super().__init__(real)
        self._rewrite = rewrite

    async def write(self, writes):
        for commit in self._rewrite(writes):
            if commit:
                await self.real.write(commit)


def committing(rewrite):
    """In place of each commit, the database makes the commits that `rewrite(writes)` gives."""
    return wrapping("database", _Rewriting, rewrite)


def changing(action, change, when=lambda writes: True):
    """Each write such as "update payments" becomes `change(statement, values)`; None drops it."""

    def rewrite(writes):
        if when(writes):
            writes = [
                change(*write) if action_of(write[0]) == action else write for write in writes
            ]
        yield [write for write in writes if write]

    return committing(rewrite)


def setting(action, **columns):
    return changing(action, lambda statement, values: (statement, {**values, **columns}))


def dropping(action, when=lambda writes: True):
    return changing(action, lambda *_: None, when)


def ignoring_conflict(action):
    """It is no Conflict that the statement changes no row."""
    return changing(action, lambda statement, values: (_lenient(statement), values))


@cache
def _lenient(statement):
    return replace(statement, must_change_row=False)


@cache
def unconditional(statement, column):
    """The statement without its condition on that column."""
    condition = _condition(statement, column)
    clause = visitors.replacement_traverse(
        statement.clause, {}, lambda part: true() if part is condition else None
    )
    return replace(statement, clause=clause)


def action_of(query):
    return _action_of(_clause(query))


@lru_cache(maxsize=256)
def _action_of(clause):
    verb = "insert" if clause.is_insert else "update" if clause.is_update else "delete"
    return f"{verb} {clause.table.name}"


def reads(query, table):
    parts = visitors.iterate(_clause(query))
    tables = (part if isinstance(part, Table) else getattr(part, "table", None) for part in parts)
    return any(getattr(each, "name", None) == table for each in tables)


def rows_of(writes, action):
    return [values for statement, values in writes if action_of(statement) == action]


def ids_of(writes, *actions):
    return [id_of(*write) for write in writes if action_of(write[0]) in actions]


def id_of(statement, values):
    """Of the row that the statement inserts or updates."""
    return values["id" if statement.clause.is_insert else _condition(statement, "id").right.key]


def altered(query, row, **columns):
    """A row that the query returned, with other values in these columns."""
    return _Row(dict(zip(_clause(query).selected_columns.keys(), row, strict=False)) | columns)


class _Row:
    def __init__(self, cells):
        self._cells = cells

    def __getitem__(self, key):
        return self._cells[key] if isinstance(key, str) else list(self)[key]

    def __iter__(self):
        return iter(self._cells.values())


def _clause(query):
    return getattr(query, "clause", query)


@cache
def _condition(statement, column):
    (found,) = (
        part
        for part in visitors.iterate(statement.clause.whereclause)
        if isinstance(part, BinaryExpression) and getattr(part.left, "name", None) == column
    )
    return found
