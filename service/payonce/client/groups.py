"""How one definition of a method serves both clients, and is typed for each.

A method returns its steps (`calls.py`). `@call` and `@listing` hand them to the client's driver.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from payonce.client.calls import Items, Steps, build, paged, send
from payonce.client.drivers import Awaiting, Blocking, Driver

D = TypeVar("D", bound=Driver)
P = ParamSpec("P")
T = TypeVar("T")


class Group(Generic[D]):
    """The methods of one resource."""

    def __init__(self, driver: D) -> None:
        self._driver = driver

    def _send(
        self,
        route: str,
        kind: Any,
        arguments: Mapping[str, Any],
        query: Sequence[str] = (),
        *,
        is_slow: bool = False,
    ) -> Steps[Any]:
        return send(build(route, arguments, query, is_slow=is_slow), kind, self._driver.retry_for)

    def _list(self, route: str, kind: Any, arguments: Mapping[str, Any]) -> Items[Any]:
        return paged(route, kind, arguments, self._driver.retry_for)


class call(Generic[P, T]):  # noqa: N801
    """A method that returns one answer, or a coroutine of it."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @wraps(steps)
        def blocking(group: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return group._driver.run(steps(group, *args, **kwargs))

        @wraps(steps)
        async def awaiting(group: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return await group._driver.run(steps(group, *args, **kwargs))

        self._blocking, self._awaiting, self.__doc__ = blocking, awaiting, steps.__doc__

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: Group[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, group: Group[Awaiting], owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, group: Group[Any] | None, owner: type) -> Any:
        if group is None:
            return self
        is_async = isinstance(group._driver, Awaiting)
        return MethodType(self._awaiting if is_async else self._blocking, group)


class listing(Generic[P, T]):  # noqa: N801
    """A method whose items are looped over, with `for` or `async for`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        @wraps(steps)
        def items(group: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return group._driver.iterate(steps(group, *args, **kwargs))

        self._items, self.__doc__ = items, steps.__doc__

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: Group[Blocking], owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, group: Group[Awaiting], owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, group: Group[Any] | None, owner: type) -> Any:
        return self if group is None else MethodType(self._items, group)
