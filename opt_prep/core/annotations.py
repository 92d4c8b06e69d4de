"""What an annotation allows, and the check of a public function's arguments against it."""

import functools
import inspect
import os
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, ParamSpec, TypeVar

from opt_prep.core.errors import UsageError
from opt_prep.core.wording import shortened

_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a string"}
_Keywords = ParamSpec("_Keywords")
_Result = TypeVar("_Result")


class Allowed:
    """An annotation taken apart: its words, its plain type, and whether it allows None or a list."""

    def __init__(self, annotation: Any) -> None:
        members = list(_members(annotation))
        self.choices = tuple(dict.fromkeys(each for each in members if isinstance(each, str)))
        self.is_optional, self.is_list = type(None) in members, Sequence in members
        self.is_path = os.PathLike[str] in members
        self.kind = next((each for each in members if each in _KINDS), None)

    def settled(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, or a tuple of such. Any other raises `UsageError`."""
        if value is None and self.is_optional:
            return None
        # A frame would pass for the list of its columns' names.
        is_one = isinstance(value, str | bytes | Mapping) or hasattr(value, "columns")
        if self.is_list and isinstance(value, Iterable) and not is_one:
            return tuple(self._settled(name, each) for each in value)
        return self._settled(name, value)

    def _settled(self, name: str, value: Any) -> Any:
        if type(value).__module__ == "numpy" and value.shape == ():
            value = value.item()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, bool):
            if self.kind is bool:
                return value
        elif isinstance(value, str):
            if self.kind is str or value in self.choices:
                return value
        elif self.kind in (int, float) and isinstance(value, Integral if self.kind is int else Real):
            number = int(value) if isinstance(value, Integral) else float(value)
            if self.is_in_range(number):
                return number
        raise UsageError(f"{name} is {shortened(repr(value))}, but must be {self.expected()}")

    def is_in_range(self, number: float) -> bool:
        return True

    def expected(self) -> str:
        if self.kind is None:
            return f"one of {', '.join(self.choices)}"
        return ("a path" if self.is_path else _KINDS[self.kind]) + (
            " or a list of them" if self.is_list else ""
        )


def type_checked(
    *exempt: str,
) -> Callable[[Callable[_Keywords, _Result]], Callable[_Keywords, _Result]]:
    """For a public function without a request. It checks the `exempt` arguments itself."""

    def decorate(function: Callable[_Keywords, _Result]) -> Callable[_Keywords, _Result]:
        signature = inspect.signature(function, eval_str=True)
        allowed = {name: Allowed(each.annotation) for name, each in signature.parameters.items()}

        @functools.wraps(function)
        def call(*args: _Keywords.args, **keywords: _Keywords.kwargs) -> _Result:
            check_keywords(function.__qualname__.removesuffix(".__init__"), keywords, allowed)
            given = signature.bind(*args, **keywords).arguments
            for name in given.keys() - {"self", *exempt}:
                given[name] = allowed[name].settled(name, given[name])
            return function(**given)  # type: ignore[call-arg]

        return call

    return decorate


def check_keywords(function: str, given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise UsageError(f"{function} has no keyword {', '.join(unknown)}; it takes {', '.join(known)}")


def _members(annotation: Any) -> Iterator[Any]:
    """The types and literal values that an annotation allows, and `Sequence` if it allows several."""
    origin = typing.get_origin(annotation)
    if origin is Sequence:
        yield Sequence
    if origin in (Literal, typing.Union, types.UnionType, Sequence):
        for each in typing.get_args(annotation):
            yield from _members(each)
    else:
        yield annotation
