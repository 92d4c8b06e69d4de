"""How a command's request becomes both a public function and a command line.

A request is a dataclass of options. `library_call` makes its fields the keywords of a function, and
`command_for` makes them the flags of a click command, which then calls that function.
"""

import contextlib
import functools
import inspect
import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Literal, ParamSpec, TypeVar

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
from opt_prep.base.settings import LoadedEncoder, LoadedTokenizer, PresetName, SegmenterName, Settings
from opt_prep.commands.terminal import exit_on_signals, in_command
from opt_prep.files.web import fetching_once
from opt_prep.files.writing import refuse_to_replace

_Keywords = ParamSpec("_Keywords")
_Request = TypeVar("_Request", bound="Request")
_Part = TypeVar("_Part", bound=Options)
_Result = TypeVar("_Result")

# The options that name what a command writes.
_OUTPUTS = ("out", "candidates", "html", "plot")
# What `--help` calls a value of each of click's types.
_VALUE_NAMES = {"integer": "N", "float": "X", "text": "TEXT"}
_FLAG_IN_MESSAGE = re.compile(
    r"""
    ['`]opt-prep\ [^'`]*['`]        # a quoted command, which keeps its flags
    | (?<![\w/'"-])                 # not inside a path, or the user's quoted text
      --(?P<name>[a-z][a-z-]*)
      (?P<next_word>\ \w[\w-]*)?    # perhaps its value
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """All that one command is told. It inherits its options from the sets that the command passes on."""

    # The options that the caller named, whatever their values.
    given: ClassVar[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        for name, allowed in _path_arguments(type(self)).items():  # type: ignore[arg-type]
            self._set(name, allowed.settled(name, getattr(self, name)))
        super().__post_init__()

    def check(self) -> None:
        """Each set of options checks its own combinations, when `part` makes it."""

    def part(self, kind: type[_Part], **changes: Any) -> _Part:
        """Make one set of options from this request. Those that the request lacks keep their defaults."""
        values = {name: getattr(self, name) for name in kind.declared() if name in self.declared()}
        return kind(**(values | changes))

    def after_a_stop(self) -> str:
        """What the command says on Ctrl-C. Most write `out` whole or not at all."""
        out = getattr(self, "out", None)
        return "" if out in (None, "-") else f"{out} was not written."

    def refuse_to_replace_named_files(self) -> None:
        """No output may replace a file that another option names, such as that of `--ignore`."""
        outputs: list[str] = []
        named_files: list[str] = []
        for name, declared in self.declared().items():
            if not declared.is_path:
                continue
            paths = listed(getattr(self, name) or ())
            if name in _OUTPUTS:
                outputs += [path for path in paths if path != "-"]
            else:
                # A ranker may be given as its JSON.
                named_files += [path for path in paths if not path.startswith('{"')]
        # A folder is replaced only under `--overwrite`.
        if not getattr(self, "overwrite", False):
            outputs = [path for path in outputs if os.path.isfile(path)]
        refuse_to_replace(outputs, named_files)


@dataclass(frozen=True)
class WithInputs:
    """Listed last among a request's bases, it makes `inputs` the first argument."""

    inputs: Paths = ()


@dataclass(frozen=True, kw_only=True)
class ReadOptionsWithoutKeep(ReadOptions):
    """For a command that writes none of the input's columns."""

    # A field that is no argument is neither a keyword nor a flag.
    keep: str | Sequence[str] = field(default=(), init=False)


@dataclass(frozen=True, kw_only=True)
class SentenceOptions(Options):
    """Those of `Settings` that split a text into sentences and words."""

    lang: str = same_as(Settings, "lang")
    segmenter: SegmenterName = same_as(Settings, "segmenter")
    spacy_model: str | None = same_as(Settings, "spacy_model")
    lines: Literal["auto", "wrap", "break"] = same_as(Settings, "lines")
    markup: Literal["auto", "none"] = same_as(Settings, "markup")


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions(SentenceOptions):
    """Those of `Settings` that apply when documents are compared, even if no sentences are selected."""

    preset: PresetName = same_as(Settings, "preset")
    meaning: Literal["off", "fast", "full"] = same_as(Settings, "meaning")
    encoder: str | LoadedEncoder | None = same_as(Settings, "encoder")
    ignore: PathName | Sequence[PathName] = same_as(Settings, "ignore")
    ignore_text: str | Sequence[str] = same_as(Settings, "ignore_text")
    max_sentences: int = same_as(Settings, "max_sentences")
    max_links: int = same_as(Settings, "max_links")


def library_call(
    kind: Callable[_Keywords, _Request],
) -> Callable[[Callable[[_Request], _Result]], Callable[_Keywords, _Result]]:
    """Decorate a function that takes a request. Its callers, editors and mypy see the request's fields."""
    request_class: Any = kind
    signature = inspect.signature(kind)

    def decorate(run: Callable[[_Request], _Result]) -> Callable[_Keywords, _Result]:
        @functools.wraps(run)
        def call(*args: _Keywords.args, **keywords: _Keywords.kwargs) -> _Result:
            try:
                request = _make_request(request_class, run.__name__, args, keywords)
                request.refuse_to_replace_named_files()
                with _handling_signals(request), fetching_once():
                    return run(request)
            except OptPrepError as error:
                if not in_command.get():
                    error.args = tuple(in_keywords(line, request_class.declared()) for line in error.args)
                raise

        returns = run.__annotations__["return"]
        annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        call.__signature__ = signature.replace(return_annotation=returns)  # type: ignore[attr-defined]
        call.__annotations__ = annotations | {"return": returns}
        call.__doc__ = f"{inspect.getdoc(run)}\n{_keyword_docs(request_class.declared())}"
        return call

    return decorate


def command_for(request: type[Options], *everyday: str) -> Callable[[Callable[..., None]], click.Command]:
    """Use in place of `click.command`, to get a flag for each of the request's options.

    `--help` opens with the `everyday` options, in this order, and with any that are declared as everyday.
    """
    options = request.declared()
    flags = [_as_flag(options[name], EVERYDAY) for name in everyday]
    flags += [
        _as_flag(option, option.about.group) for option in options.values() if option.name not in everyday
    ]
    return click.command(cls=_GroupedCommand, params=flags)


def in_keywords(message: str, options: dict[str, Declared]) -> str:
    """Respell a message for a caller of the library: `give --on-error skip` becomes `give on_error="skip"`.

    Every message names options as flags. The code that raises one cannot know better: it may run in a worker,
    or store the message as the cause of a rejected row. So the spelling is changed here, in one place.
    """

    def respell(match: re.Match[str]) -> str:
        name = (match["name"] or "").replace("-", "_")
        if name not in options:
            return match[0]
        following = match["next_word"] or ""
        word = following.strip()
        if word in options[name].choices:
            return f'{name}="{word}"'
        if word in ("is", "was"):
            return f"{name} {word}"
        if options[name].kind is bool:
            return f"{name}=True{following}"
        return f"{name}={following}"

    return _FLAG_IN_MESSAGE.sub(respell, message)


class GroupedOption(click.Option):
    """A flag that `--help` lists under the heading `group`."""

    def __init__(self, *args: Any, group: str = EVERYDAY, **details: Any) -> None:
        super().__init__(*args, **details)
        self.group = group


@functools.cache
def _path_arguments(kind: type[Request]) -> dict[str, Allowed]:
    """The fields that hold paths and are not options, such as `inputs`."""
    return {
        member.name: Allowed(member.type)
        for member in fields(kind)
        if member.name not in kind.declared() and member.type in (PathName, Paths)
    }


def _make_request(
    kind: type[_Request], function: str, args: Sequence[Any], keywords: dict[str, Any]
) -> _Request:
    check_keywords(function, keywords, [member.name for member in fields(kind) if member.init])
    # Settings hold only names, so a model that is already loaded gets one.
    tokenizer = keywords.get("tokenizer")
    if isinstance(tokenizer, LoadedTokenizer):
        from opt_prep.matching.choice import name_of_loaded

        keywords["tokenizer"] = name_of_loaded(tokenizer)
    encoder = keywords.get("encoder")
    if isinstance(encoder, LoadedEncoder) and not isinstance(encoder, str):
        from opt_prep.matching.embedding import name_of_encoder

        keywords["encoder"] = name_of_encoder(encoder)
    request = kind(*args, **keywords)
    request._set("given", frozenset(keywords))
    return request


def _handling_signals(request: Request) -> contextlib.AbstractContextManager[None]:
    """The library leaves signals to its caller."""
    return exit_on_signals(request.after_a_stop()) if in_command.get() else contextlib.nullcontext()


def _keyword_docs(options: dict[str, Declared]) -> str:
    docs = ""
    for name, option in options.items():
        docs += f"\n{name}: {option.about.help}"
        if option.about.usually:
            docs += f" Default: {option.about.usually}."
    return in_keywords(docs, options)


class _GroupedCommand(click.Command):
    """Its function gets only the options that were given, so that the defaults are the request's."""

    def invoke(self, ctx: click.Context) -> Any:
        for param in self.params:
            name = str(param.name)
            if isinstance(param, click.Option) and ctx.get_parameter_source(name) == ParameterSource.DEFAULT:
                del ctx.params[name]
        if ctx.params.get("jobs") != 1:
            cache.allow_warming("opt_prep.commands.warming", "warm_if_useful")
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {EVERYDAY: []}
        for param in self.get_params(ctx):
            record = param.get_help_record(ctx) if isinstance(param, click.Option) else None
            if record:
                sections.setdefault(getattr(param, "group", EVERYDAY), []).append(record)
        particular = [heading for heading in sections if heading not in SHARED_HEADINGS]
        shared = [heading for heading in SHARED_HEADINGS if heading in sections]
        for heading in particular + shared:
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


class _NumberOrWord(click.ParamType):
    """A whole number, or a word such as `all`."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self.words = words
        self.name = "|".join(["N", *words])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value in self.words else click.INT.convert(value, param, ctx)


class _Several(click.ParamType):
    """Values of one type, with commas between them."""

    name = "list"

    def __init__(self, kind: click.ParamType) -> None:
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(word.strip(), param, ctx) for word in str(value).split(",")]


def _as_flag(option: Declared, heading: str) -> click.Option:
    details: dict[str, Any] = {"help": _help_of(option), "group": heading}
    if option.kind is bool:
        return GroupedOption([flag(option.name)], is_flag=True, **details)
    value_type = _click_type(option)
    if option.kind is None:
        metavar = option.about.metavar or "|".join(option.choices)
    else:
        metavar = option.about.metavar or _VALUE_NAMES.get(value_type.name, value_type.name)
    if option.about.several:
        value_type = _Several(value_type)
        metavar += ",..."
        details["callback"] = lambda ctx, param, lists: tuple(itertools.chain(*lists))
    return GroupedOption(
        [flag(option.name)],
        type=value_type,
        metavar=metavar,
        multiple=option.about.repeatable or option.about.several,
        required=option.default is MISSING,
        **details,
    )


def _help_of(option: Declared) -> str:
    if option.about.usually:
        return f"{option.about.help}  [default: {option.about.usually}]"
    if option.kind is bool or option.default in (MISSING, None, ()):
        return option.about.help
    return f"{option.about.help}  [default: {option.default}]"


def _click_type(option: Declared) -> click.ParamType:
    if not option.choices:
        return click.types.convert_type(option.kind)
    return _NumberOrWord(option.choices) if option.kind else click.Choice(option.choices)
