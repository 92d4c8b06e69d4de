"""Options are dataclass fields. The command line, the library and resume all read them from there.

The field's annotation gives the type and the choices, and `option` gives the rest.
"""

import functools
import inspect
import math
import os
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, ParamSpec, Self, TypeVar

from opt_prep.base.errors import UsageError
from opt_prep.base.messages import shortened

# The headings of `--help`. A command opens with its everyday options. The headings of its own follow, and
# then those that commands share, in this order.
EVERYDAY = "Everyday options"
SELECTING = "Which sentences are kept"
COMPARING = "How texts are compared"
SPLITTING = "How text is split into sentences and words"
COLUMNS = "Columns of the input"
READING = "Finding and reading the input"
WRITING = "Output"
RUNNING = "Threads and clusters"
LIMITS = "Limits"
SHARED_HEADINGS = (SELECTING, COMPARING, SPLITTING, COLUMNS, READING, WRITING, RUNNING, LIMITS)

_Keywords = ParamSpec("_Keywords")
_Result = TypeVar("_Result")
_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a string"}
# Kernels take whole numbers of 64 bits.
_LARGEST = 2**63 - 1
_LARGEST_FLOAT = 1e300

PathName = str | os.PathLike[str]
Paths = PathName | Sequence[PathName]


@dataclass(frozen=True, kw_only=True)
class Option:
    """What is known of an option beside its type and default."""

    help: str
    # Its heading in `--help`.
    group: str
    # What `--help` calls the value.
    metavar: str | None = None
    # The default in words, where the value does not tell it.
    usually: str | None = None
    # A whole number lies in [least, most], and a fraction in (least, most].
    least: float = 0
    most: float = math.inf
    # On resume: "compared" must be as before, "free" may differ, and a raised "limit" retries rejected rows.
    resume: Literal["compared", "free", "limit"] = "compared"
    # Whether it takes several values, each of which is tried.
    several: bool = False
    # Whether its flag may be given again, which adds a value.
    repeatable: bool = False


def option(default: Any, group: str, help: str, **details: Any) -> Any:
    """Declare a field of `Options` as an option. The details are fields of `Option`."""
    return field(default=default, metadata={Option: Option(help=help, group=group, **details)})


def required(help: str, metavar: str) -> Mapping[Any, Option]:
    """The metadata of an option without a default. Type checkers see that only in a plain `field` call."""
    return {Option: Option(help=help, group=EVERYDAY, metavar=metavar)}


def same_as(owner: type["Options"], name: str, **changes: Any) -> Any:
    """Another command's option, perhaps with another default or other details."""
    original = owner.declared()[name]
    default = changes.pop("default", original.default)
    return option(default, **(vars(original.about) | changes))


def listed(paths: Paths) -> list[str]:
    """Return one path or several as a list of strings."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def check_suffix(name: str, path: PathName, suffixes: Sequence[str]) -> None:
    if Path(path).suffix.lower() not in suffixes:
        allowed = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise UsageError(f"{flag(name)} is {os.fspath(path)!r}, but must end in {allowed}")


def flag(name: str) -> str:
    """The command-line spelling of a field's name."""
    return "--" + name.replace("_", "-")


def refusal(name: str, value: object, expected: str) -> UsageError:
    return UsageError(f"{flag(name)} is {shortened(repr(value))}, but must be {expected}")


def check_keywords(function: str, given: Iterable[str], known: Iterable[str]) -> None:
    unknown = sorted(set(given) - set(known))
    if unknown:
        raise UsageError(f"{function} has no keyword {', '.join(unknown)}; it takes {', '.join(known)}")


def type_checked(*exempt: str) -> Callable[[Callable[_Keywords, _Result]], Callable[_Keywords, _Result]]:
    """Check a public function's arguments against its annotations. It checks the `exempt` ones itself."""

    def decorate(function: Callable[_Keywords, _Result]) -> Callable[_Keywords, _Result]:
        signature = inspect.signature(function, eval_str=True)
        allowed = {name: Allowed(parameter.annotation) for name, parameter in signature.parameters.items()}

        @functools.wraps(function)
        def call(*args: _Keywords.args, **keywords: _Keywords.kwargs) -> _Result:
            check_keywords(function.__qualname__.removesuffix(".__init__"), keywords, allowed)
            given = signature.bind(*args, **keywords).arguments
            for name in given.keys() - {"self", *exempt}:
                given[name] = allowed[name].settled(name, given[name])
            return function(**given)  # type: ignore[call-arg]

        return call

    return decorate


class Allowed:
    """The values that an annotation allows: its words, its plain type, and perhaps None or a list."""

    def __init__(self, annotation: Any) -> None:
        members = list(_members(annotation))
        self.choices = tuple(dict.fromkeys(member for member in members if isinstance(member, str)))
        self.is_optional = type(None) in members
        self.is_list = Sequence in members
        self.is_path = os.PathLike[str] in members
        self.kind = next((member for member in members if member in _KINDS), None)

    def settled(self, name: str, value: Any) -> Any:
        """Return the value as a plain Python one, or a tuple of such. Raise `UsageError` for a wrong one."""
        if value is None and self.is_optional:
            return None
        # A frame would pass for the list of its columns' names.
        is_one = isinstance(value, str | bytes | Mapping) or hasattr(value, "columns")
        if self.is_list and isinstance(value, Iterable) and not is_one:
            return tuple(self._settled(name, element) for element in value)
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
        single = "a path" if self.is_path else _KINDS[self.kind]
        return f"{single} or a list of them" if self.is_list else single


class Declared(Allowed):
    """One option of a class: its name, its default, the values that it allows, and all else `about` it."""

    def __init__(self, declared: Field[Any]) -> None:
        super().__init__(declared.type)
        self.name = declared.name
        self.default = declared.default
        self.about: Option = declared.metadata[Option]

    def settled(self, name: str, value: Any) -> Any:
        if value is None and self.about.repeatable:
            return self.default
        value = super().settled(name, value)
        return (value,) if self.about.several and not isinstance(value, tuple | None) else value

    def is_in_range(self, number: float) -> bool:
        least = self.about.least
        most = self.about.most
        if self.kind is int:
            return least <= number <= (_LARGEST if most == math.inf else most)
        if least == -math.inf:
            return not math.isnan(number)
        return least < number <= min(most, _LARGEST_FLOAT)

    def expected(self) -> str:
        least = self.about.least
        most = self.about.most
        if self.kind is int:
            numbers = f"a whole number from {least} " + (f"to {most}" if most < _LARGEST else "up")
            return ", or ".join([numbers, *map(repr, self.choices)])
        if self.kind is float and least > -math.inf:
            return f"a number above {least}" + (f" and at most {most}" if most < math.inf else ", and finite")
        return super().expected()


@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of options. Each value is checked when the set is made, and a bad one raises `UsageError`."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            value = getattr(self, name)
            if value is not declared.default:
                self._set(name, declared.settled(flag(name), value))
        self.check()

    def check(self) -> None:
        """Check what the declarations cannot say, such as which options go together."""

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Declared]:
        """The options of this class, by name."""
        return {member.name: Declared(member) for member in fields(cls) if Option in member.metadata}

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Missing names take their defaults; unknown ones are refused."""
        unknown = sorted(values.keys() - cls.declared().keys())
        if unknown:
            raise UsageError(
                f"unknown option {', '.join(unknown)}; the options are {', '.join(cls.declared())}"
            )
        return cls(**values)

    @classmethod
    def from_record(cls, values: Mapping[str, Any]) -> Self:
        """Read options that shards or a run stored. Earlier releases stored a switch as any true value."""
        switches = {name for name, declared in cls.declared().items() if declared.kind is bool}
        return cls.from_dict(
            {name: bool(value) if name in switches else value for name, value in values.items()}
        )

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def _members(annotation: Any) -> Iterator[Any]:
    """The types and literal values that an annotation allows, and `Sequence` if it allows several."""
    origin = typing.get_origin(annotation)
    if origin is Sequence:
        yield Sequence
    if origin in (Literal, typing.Union, types.UnionType, Sequence):
        for argument in typing.get_args(annotation):
            yield from _members(argument)
    else:
        yield annotation
