"""From SQLAlchemy's expressions to the SQL and arguments that a driver takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from types import MappingProxyType
from typing import Any

from sqlalchemy import ClauseElement, Dialect

from payonce.database.port import Query, Statement, Values

NO_VALUES: Values = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class Prepared:
    """A statement as one database's SQL, with its parameters in order."""

    sql: str
    names: tuple[str, ...]
    constants: Values
    _pick: Callable[[Values], Any]

    @classmethod
    def of(cls, clause: ClauseElement, dialect: Dialect, *, expand: bool = False) -> "Prepared":
        compiled: Any = clause.compile(
            dialect=dialect, compile_kwargs={"render_postcompile": expand}
        )
        names, given = tuple(compiled.positiontup), compiled.params
        constants = given if expand else {k: v for k, v in given.items() if v is not None}
        pick = itemgetter(*names) if len(names) > 1 else lambda values: [values[n] for n in names]
        return cls(str(compiled), names, constants, pick)

    def arguments(self, values: Values) -> Sequence[Any]:
        arguments: Sequence[Any] = self._pick(
            {**self.constants, **values} if self.constants else values
        )
        return arguments


def bound(query: Query, values: Values, dialect: Dialect) -> tuple[str, Sequence[Any]]:
    if isinstance(query, Statement):
        prepared = prepare(query, dialect)
    else:
        prepared = Prepared.of(query, dialect, expand=True)
    return prepared.sql, prepared.arguments(values)


@cache
def prepare(statement: Statement, dialect: Dialect) -> Prepared:
    return Prepared.of(statement.clause, dialect)
