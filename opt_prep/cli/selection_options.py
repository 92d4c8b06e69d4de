"""The options that fill `Settings`, shared by the commands that select."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import click

from opt_prep.core.settings import COSTS, PRESETS, SEGMENTERS, SELECTORS, Settings, flag
from opt_prep.selection.presets import DEFAULT_ENCODER, DEFAULT_TOKENIZER

Decorator = Callable[[Any], Any]


class SentenceCount(click.ParamType):
    name = "N|all"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "all" else click.INT.convert(value, param, ctx)


class _Several(click.ParamType):
    def __init__(self, kind: Any) -> None:
        self._kind = click.types.convert_type(kind)
        self.name = "|".join(getattr(kind, "choices", [self._kind.name.upper()])) + ",..."

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name.replace("ALL", "all")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(item.strip(), param, ctx) for item in str(value).split(",")]


_OPTIONS: dict[str, dict[str, Any]] = {
    "k": {"type": SentenceCount(), "help": "Sentences to keep on each side."},
    "eps": {"type": float, "help": "Share of the shorter document that transport moves, in (0, 1]."},
    "preset": {
        "type": click.Choice(PRESETS),
        "help": "Words, similarity and solver: ours, the paper's, or its authors' code's.",
    },
    "reg": {"type": float, "help": "Entropic regularisation.  [default: the preset's]"},
    "iters": {"type": int, "help": "Most rounds of the solver.  [default: the preset's]"},
    "lang": {"metavar": "CODE", "help": "Language of the stop words, abbreviations and stemmer."},
    "selector": {"type": click.Choice(SELECTORS), "help": "How sentences are scored."},
    "seed": {"type": int, "help": "Seed of all that is drawn at random."},
    "invert": {"is_flag": True, "help": "Keep the sentences that were not selected."},
    "cost": {"type": click.Choice(COSTS), "help": "Word overlap, or the cosine of sentence embeddings."},
    "encoder": {
        "metavar": "NAME",
        "help": f"Model name or folder for --cost embedding.  [default: {DEFAULT_ENCODER}]",
    },
    "max_tokens": {
        "type": int,
        "help": "Keep the best of the k sentences that fit this window, with both sides and special tokens.",
    },
    "tokenizer": {
        "metavar": "NAME",
        "help": f"Model name or folder that counts --max-tokens.  [default: {DEFAULT_TOKENIZER}]",
    },
    "segmenter": {"type": click.Choice(SEGMENTERS), "help": "The compiled sentence scanner, or spaCy."},
    "spacy_model": {"metavar": "NAME", "help": "An installed spaCy pipeline.  [default: the sentencizer]"},
    "max_sentences": {"type": int, "help": "Refuse a document with more sentences."},
    "max_links": {
        "type": int,
        "help": "Refuse a pair in which more sentence pairs must be compared (20 bytes each).",
    },
}


def selection_options(without: Iterable[str] = (), several: Iterable[str] = ()) -> Decorator:
    """Add the options, less those that a command defines itself. Values arrive under their fields' names.

    The `several` may be repeated or hold commas, and arrive as tuples.
    """
    return stack(_option(name, name in several) for name in _OPTIONS if name not in without)


def _option(name: str, several: bool) -> Decorator:
    details = {"default": getattr(Settings, name), "show_default": True, **_OPTIONS[name]}
    if several:
        default = () if details["default"] is None else (details["default"],)
        details |= {"type": _Several(details["type"]), "default": default, "multiple": True}
        details["callback"] = lambda ctx, param, lists: tuple(itertools.chain(*lists))
    return click.option(flag(name), **details)


def stack(decorators: Iterable[Decorator]) -> Decorator:
    ordered = list(decorators)

    def apply(command: Any) -> Any:
        for decorator in reversed(ordered):
            command = decorator(command)
        return command

    return apply


jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), help="Threads.  [default: all that the job was given]"
)
