"""How a dataclass of options becomes a public function with those keywords."""

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, ParamSpec, TypeVar

from opt_prep.core.annotations import Allowed, check_keywords
from opt_prep.core.errors import OptPrepError
from opt_prep.core.options import Declared, Options, PathName, Paths, listed
from opt_prep.core.settings import LoadedEncoder, LoadedTokenizer
from opt_prep.frontend.signals import exit_on_signals
from opt_prep.frontend.terminal import in_command
from opt_prep.storage.fetched import fetching_once
from opt_prep.storage.writing import refuse_to_replace

_Keywords = ParamSpec("_Keywords")
_Request = TypeVar("_Request", bound="Request")
_Part = TypeVar("_Part", bound=Options)
_Result = TypeVar("_Result")

_OUTPUTS = ("out", "candidates", "html", "plot")
# A quoted command keeps its flags.
_FLAG = re.compile(r"['`]opt-prep [^'`]*['`]|(?<![\w/'\"-])--(?P<name>[a-z][a-z-]*)(?P<rest> \w[\w-]*)?")


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """All that one command is told. It inherits its options from the sets that the command passes on."""

    # The options that the caller named, whatever their values.
    given: ClassVar[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        for name, allowed in _path_arguments(type(self)).items():  # type: ignore[arg-type]
            self._set(name, allowed.settled(name, getattr(self, name)))
        super().__post_init__()

    def after_a_stop(self) -> str:
        """What the command says on Ctrl-C. Most write `out` whole or not at all."""
        out = getattr(self, "out", None)
        return "" if out in (None, "-") else f"{out} was not written."

    def check(self) -> None:
        """Each set checks its own combinations, when `part` makes it."""

    def spare_own_files(self) -> None:
        """No output may replace a file that an option names, such as that of `--ignore`."""
        paths = {
            name: listed(getattr(self, name) or ()) for name, each in self.declared().items() if each.is_path
        }
        outputs = [path for name in _OUTPUTS for path in paths.pop(name, ()) if path != "-"]
        doomed = outputs if getattr(self, "overwrite", False) else filter(os.path.isfile, outputs)
        refuse_to_replace(
            doomed, (path for own in paths.values() for path in own if not path.startswith('{"'))
        )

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
                request = _make_request(request_class, run.__name__, args, keywords)
                request.spare_own_files()
                with (
                    exit_on_signals(request.after_a_stop()) if in_command.get() else contextlib.nullcontext(),
                    fetching_once(),
                ):
                    return run(request)
            except OptPrepError as error:
                if not in_command.get():
                    error.args = tuple(in_keywords(line, request_class.declared()) for line in error.args)
                raise

        returns = run.__annotations__["return"]
        call.__signature__ = signature.replace(return_annotation=returns)  # type: ignore[attr-defined]
        call.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()} | {
            "return": returns
        }
        call.__doc__ = f"{inspect.getdoc(run)}\n{_keyword_docs(request_class.declared())}"
        return call

    return decorate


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


@functools.cache
def _path_arguments(kind: type[Request]) -> dict[str, Allowed]:
    arguments = (each for each in fields(kind) if each.name not in kind.declared())
    return {each.name: Allowed(each.type) for each in arguments if each.type in (PathName, Paths)}


def _make_request(
    kind: type[_Request], function: str, args: Sequence[Any], keywords: dict[str, Any]
) -> _Request:
    check_keywords(function, keywords, [each.name for each in fields(kind)])
    if isinstance(keywords.get("tokenizer"), LoadedTokenizer):
        from opt_prep.matching.tokenizers import name_of_loaded

        keywords["tokenizer"] = name_of_loaded(keywords["tokenizer"])
    if isinstance(encoder := keywords.get("encoder"), LoadedEncoder) and not isinstance(encoder, str):
        from opt_prep.similarity.embedding import name_of_encoder

        keywords["encoder"] = name_of_encoder(encoder)
    request = kind(*args, **keywords)
    request._set("given", frozenset(keywords))
    return request


def _keyword_docs(declared: dict[str, Declared]) -> str:
    lines = (
        f"\n{name}: {each.about.help}" + (f" Default: {each.about.usually}." if each.about.usually else "")
        for name, each in declared.items()
    )
    return in_keywords("".join(lines), declared)
