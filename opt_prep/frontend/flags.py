"""A request's options as flags, grouped in `--help`."""

import itertools
from collections.abc import Callable
from dataclasses import MISSING
from typing import Any

import click
from click.core import ParameterSource

from opt_prep.core.options import EVERYDAY, GROUPS, Declared, Options, flag
from opt_prep.jit import ahead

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
            ahead.allow("opt_prep.cli.warming", "warm_if_useful")
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        ordered = sorted(flags, key=lambda param: (*_FIRST, param.name).index(param.name))
        for group in GROUPS:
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
