"""How a dataclass of options becomes a public function with those keywords."""

import contextlib
import functools
import inspect
import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

import click
from click.core import ParameterSource

from opt_prep.base import cache
from opt_prep.base.errors import OptPrepError
from opt_prep.base.options import (
    EVERYDAY,
    SHARED_HEADINGS,
    Allowed,
    Declared,
    Options,
    PathName,
    Paths,
    check_keywords,
    flag,
    listed,
    same_as,
)
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import LoadedEncoder, LoadedTokenizer, Settings
from opt_prep.commands.terminal import exit_on_signals, in_command
from opt_prep.files.web import fetching_once
from opt_prep.files.writing import refuse_to_replace
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.runs.results import Results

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
        from opt_prep.matching.presets import name_of_loaded

        keywords["tokenizer"] = name_of_loaded(keywords["tokenizer"])
    if isinstance(encoder := keywords.get("encoder"), LoadedEncoder) and not isinstance(encoder, str):
        from opt_prep.matching.embedding import name_of_encoder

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


# A request's options as flags, grouped in `--help`.

# The order within the first group. Its other options follow.
_FIRST = ("out", "k", "eps", "dataset")
_VALUE_NAMES = {"integer": "N", "float": "X", "text": "TEXT"}


class GroupedOption(click.Option):
    def __init__(self, *args: Any, group: str = EVERYDAY, **details: Any) -> None:
        super().__init__(*args, **details)
        self.group = group


class _GroupedCommand(click.Command):
    """Its function gets only the options that were given. The defaults are the request's."""

    def invoke(self, ctx: click.Context) -> Any:
        for param in self.params:
            name = str(param.name)
            if isinstance(param, click.Option) and ctx.get_parameter_source(name) == ParameterSource.DEFAULT:
                del ctx.params[name]
        if ctx.params.get("jobs") != 1:
            cache.allow_warming("opt_prep.commands.warming", "warm_if_useful")
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        ordered = sorted(flags, key=lambda param: (*_FIRST, param.name).index(param.name))
        groups = dict.fromkeys([EVERYDAY, *(getattr(param, "group", EVERYDAY) for param in ordered)])
        for group in (*(group for group in groups if group not in SHARED_HEADINGS), *SHARED_HEADINGS):
            own = (param for param in ordered if getattr(param, "group", EVERYDAY) == group)
            if records := list(filter(None, (param.get_help_record(ctx) for param in own))):
                with formatter.section(group):
                    formatter.write_dl(records)


class _NumberOrWord(click.ParamType):
    def __init__(self, words: tuple[str, ...]) -> None:
        self.words, self.name = words, "|".join(["N", *words])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value in self.words else click.INT.convert(value, param, ctx)


class _Several(click.ParamType):
    name = "list"

    def __init__(self, kind: click.ParamType) -> None:
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(item.strip(), param, ctx) for item in str(value).split(",")]


def command_for(request: type[Options]) -> Callable[[Callable[..., None]], click.Command]:
    """In place of `click.command`: it adds a flag for each of the request's options."""
    return click.command(cls=_GroupedCommand, params=list(map(_as_flag, request.declared().values())))


def _as_flag(declared: Declared) -> click.Option:
    about, default = declared.about, declared.default
    plain = default not in (MISSING, None, ()) and declared.kind is not bool
    shown = about.usually or (str(default) if plain else None)
    details: dict[str, Any] = {"help": about.help + (f"  [default: {shown}]" if shown else "")}
    if declared.kind is bool:
        details["is_flag"] = True
    else:
        kind = _click_type(declared)
        name = about.metavar or (
            "|".join(declared.choices) if declared.kind is None else _VALUE_NAMES.get(kind.name, kind.name)
        )
        details |= {
            "type": kind,
            "metavar": name,
            "multiple": about.repeatable,
            "required": default is MISSING,
        }
        if about.several:
            details |= {"type": _Several(kind), "metavar": f"{name},...", "multiple": True}
            details["callback"] = lambda ctx, param, lists: tuple(itertools.chain(*lists))
    return GroupedOption([flag(declared.name)], group=about.group, **details)


def _click_type(declared: Declared) -> click.ParamType:
    if not declared.choices:
        return click.types.convert_type(declared.kind)
    return _NumberOrWord(declared.choices) if declared.kind else click.Choice(declared.choices)


# The request of a command that reads either pairs or shards.


@dataclass(frozen=True, kw_only=True)
class PairsOrShardsRequest(Request, ReadOptions, Settings, WithInputs):
    jobs: int | None = same_as(RunOptions, "jobs")

    @functools.cached_property
    def runs(self) -> "list[Results]":
        """The inputs, if they are shards."""
        from opt_prep.runs.results import results_among

        return results_among(listed(self.inputs))

    def settings(self) -> Settings:
        """For shards, their own with the given ones on top."""
        from opt_prep.matching.presets import with_files_read

        own = with_files_read(self.part(Settings))
        if not self.runs:
            return own
        stored = self.runs[0].shards.settings
        given = {name: getattr(own, name) for name in self.given & Settings.declared().keys()}
        given["ignore_text"] = (*stored.ignore_text, *own.ignore_text)
        return replace(stored, **given)
