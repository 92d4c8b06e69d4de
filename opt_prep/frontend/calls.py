"""How a dataclass of options becomes a public function with those keywords."""

import contextlib
import contextvars
import functools
import inspect
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, ParamSpec, TypeVar

from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.options import Declared, Options, Paths
from opt_prep.core.settings import LoadedTokenizer

_Keywords = ParamSpec("_Keywords")
_Request = TypeVar("_Request", bound="Request")
_Part = TypeVar("_Part", bound=Options)
_Result = TypeVar("_Result")

_in_command = contextvars.ContextVar("in_command", default=False)
# A quoted command keeps its flags.
_FLAG = re.compile(r"['`]opt-prep [^'`]*['`]|(?<![\w/'\"-])--(?P<name>[a-z][a-z-]*)(?P<rest> \w[\w-]*)?")


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """All that one command is told. It inherits its options from the sets that the command passes on."""

    # Keywords that a release accepted here to no effect.
    IGNORED: ClassVar[frozenset[str]] = frozenset()
    # The options that the caller named, whatever their values.
    given: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def as_released(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Bring values that a release tolerated into today's range."""
        return keywords

    def check(self) -> None:
        """Each set checks its own combinations, when `part` makes it."""

    def part(self, kind: type[_Part], **changes: Any) -> _Part:
        own = self.declared()
        return kind(**{name: getattr(self, name) for name in kind.declared() if name in own} | changes)


@dataclass(frozen=True)
class WithInputs:
    """Listed last among a request's bases, it makes `inputs` the first argument."""

    inputs: Paths = ()


def library_call(
    kind: Callable[_Keywords, _Request],
) -> Callable[[Callable[[_Request], _Result]], Callable[_Keywords, _Result]]:
    """The decorated function takes a request. Its callers, editors and mypy see the request's fields."""
    request_class: Any = kind
    signature = inspect.signature(kind)

    def decorate(run: Callable[[_Request], _Result]) -> Callable[_Keywords, _Result]:
        @functools.wraps(run)
        def call(*args: _Keywords.args, **keywords: _Keywords.kwargs) -> _Result:
            try:
                return run(_make_request(request_class, run.__name__, args, keywords))
            except OptPrepError as error:
                if not _in_command.get():
                    error.args = (in_keywords(str(error), request_class.declared()),)
                raise

        returns = run.__annotations__["return"]
        call.__signature__ = signature.replace(return_annotation=returns)  # type: ignore[attr-defined]
        call.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()} | {
            "return": returns
        }
        call.__doc__ = f"{inspect.getdoc(run)}\n{_keyword_docs(request_class.declared())}"
        return call

    return decorate


@contextlib.contextmanager
def speaking_in_flags() -> Iterator[None]:
    """Errors are written for the command line. Inside this block they are left so."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def in_keywords(message: str, declared: dict[str, Declared]) -> str:
    """`give --on-error skip` becomes `give on_error="skip"`."""

    def respell(found: re.Match[str]) -> str:
        name, rest = (found["name"] or "").replace("-", "_"), found["rest"] or ""
        if name not in declared:
            return found[0]
        if rest[1:] in declared[name].choices:
            return f'{name}="{rest[1:]}"'
        if rest in (" is", " was"):
            return name + rest
        return f"{name}=True{rest}" if declared[name].kind is bool else f"{name}={rest}"

    return _FLAG.sub(respell, message)


def warn(message: str) -> None:
    """Points at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("opt_prep."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _make_request(
    kind: type[_Request], function: str, args: Sequence[Any], keywords: dict[str, Any]
) -> _Request:
    declared, keywords = kind.declared(), kind.as_released(dict(keywords))
    for name in sorted(keywords.keys() & kind.IGNORED):
        if keywords.pop(name):
            warn(f"{name} has no effect in {function}")
    if unknown := sorted(keywords.keys() - kind.__dataclass_fields__.keys()):
        raise UsageError(
            f"{function} has no keyword {', '.join(unknown)}; its options are {', '.join(declared)}"
        )
    if isinstance(keywords.get("tokenizer"), LoadedTokenizer):
        from opt_prep.matching.tokenizers import name_of_loaded

        keywords["tokenizer"] = name_of_loaded(keywords["tokenizer"])
    for name in keywords.keys() & declared.keys():
        keywords[name] = _with_type_checked(declared[name], keywords[name])
    request = kind(*args, **keywords)
    request._set("given", frozenset(keywords))
    return request


def _with_type_checked(declared: Declared, value: Any) -> Any:
    """Releases did not refuse these, so they are only warned of."""
    if declared.kind is bool and value not in (True, False):
        warn(f"{declared.name} is {value!r}, but should be True or False; it counts as {bool(value)}")
    elif declared.kind is float and isinstance(value, bool):
        warn(f"{declared.name} is {value!r}, but should be a number")
    elif declared.kind is str and not declared.is_list and not isinstance(value, str | os.PathLike | None):
        warn(f"{declared.name} is {value!r}, but should be a string")
        return str(value) if value else value
    return value


def _keyword_docs(declared: dict[str, Declared]) -> str:
    lines = (
        f"\n{name}: {each.about.help}" + (f" Default: {each.about.usually}." if each.about.usually else "")
        for name, each in declared.items()
    )
    return in_keywords("".join(lines), declared)
