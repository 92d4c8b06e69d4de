"""`evaluate` and `fit`: measuring a selection, and learning a better one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.base.errors import InputError, UsageError, require
from opt_prep.base.messages import counted, printable
from opt_prep.base.options import (
    PathName,
    check_suffix,
    flag,
    listed,
    option,
    required,
    same_as,
)
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import CostName, PresetName, SegmenterName, SelectorName, SentenceCount, Settings
from opt_prep.commands.calls import (
    ComparisonOptions,
    GroupedOption,
    ReadOptionsWithoutKeep,
    Request,
    WithInputs,
    command_for,
    library_call,
)
from opt_prep.commands.terminal import say, show_progress
from opt_prep.files.writing import check_writable, write_whole
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.corpus.pair_input import PairInput
    from opt_prep.files.table import Table
    from opt_prep.review.fitting import FitSummary, Gain
    from opt_prep.review.pairs import Evaluation
    from opt_prep.review.summary import Report


# A heading of `--help`.
_MEASURING = "Measuring"
_PLOTTED_COUNTS = (1, 2, 3, 5, 10, 20)
# The columns by which the output of these commands is known, and what to evaluate in its place.
_RESULTS = {
    "predict": {"prediction", "probability", "source_indices"},
    "export": {"source_text", "source_coverage"},
}
_INSTEAD = {
    "predict": "Give that file by itself, to score its predictions",
    "export": "Evaluate the pairs that it was made from, or their shards",
}
# The options that were fixed when shards or predictions were written.
_FIXED_BY_SHARDS = {*Settings.declared(), *ReadOptions.declared(), "sample"} - {"k", "split", "seed"}
_FIXED_BY_PREDICTIONS = {*Settings.declared(), "plot", "sample", "split"} - {"seed"}


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest(Request, ReadOptionsWithoutKeep, Settings, WithInputs):
    # These take several values here. The request is never used as `Settings`, only taken apart.
    k: SentenceCount | Sequence[SentenceCount] = same_as(Settings, "k", several=True)  # type: ignore[assignment]
    eps: float | Sequence[float] = same_as(Settings, "eps", several=True)  # type: ignore[assignment]
    reg: float | Sequence[float] | None = same_as(Settings, "reg", several=True)  # type: ignore[assignment]
    preset: PresetName | Sequence[PresetName] = same_as(Settings, "preset", several=True)  # type: ignore[assignment]
    selector: SelectorName | Sequence[SelectorName] = same_as(Settings, "selector", several=True)  # type: ignore[assignment]
    cost: CostName | Sequence[CostName] = same_as(Settings, "cost", several=True)  # type: ignore[assignment]
    segmenter: SegmenterName | Sequence[SegmenterName] = same_as(Settings, "segmenter", several=True)  # type: ignore[assignment]
    plot: PathName | None = option(
        None, _MEASURING, "Draw R@k and P@k against k, as .png, .svg or .pdf.", metavar="FILE"
    )
    bootstrap: int = option(1000, _MEASURING, "Resamples behind each interval; 0 for none.", most=1_000_000)
    resample: Literal["pair", "source", "target"] = option(
        "pair", _MEASURING, "Draw single pairs, or one side's documents with all their pairs."
    )
    sample: float = option(
        1.0,
        _MEASURING,
        "Evaluate only about this share of the pairs, drawn by --seed.",
        metavar="SHARE",
        most=1,
    )
    jobs: int | None = same_as(RunOptions, "jobs")

    def values(self, name: str) -> tuple[Any, ...]:
        """Return the values of an option that takes several. An empty list stands for the default."""
        value = getattr(self, name)
        if not isinstance(value, tuple):
            return (value,)
        return value or (self.declared()[name].default,)


@library_call(EvaluateRequest)
def evaluate(request: EvaluateRequest) -> "Report":
    """Measure selections against labelled sentences, and scores against labels.

    `inputs` are pairs, as for `select_files`, folders of shards, or files of `predict`. Give a list, as in
    `k=[3, 5]`, to compare every combination on the same pairs.
    The result is what `opt-prep evaluate --json` prints.
    """
    if request.plot:
        check_suffix("plot", request.plot, (".png", ".svg", ".pdf"))
        require("plot", "matplotlib")

    from opt_prep.review.summary import summarise

    report = summarise(_measure(request), request.bootstrap, request.seed, request.resample)
    if request.plot:
        from opt_prep.review.tables import draw

        write_whole(request.plot, [draw(report, Path(request.plot).suffix[1:].lower())])
    return report


def _measure(request: EvaluateRequest) -> "Evaluation":
    from opt_prep.review.evaluating import evaluate_shards
    from opt_prep.review.predictions import evaluate_predictions
    from opt_prep.runs.results import results_among
    from opt_prep.runs.texts import input_paths

    inputs = listed(request.inputs)
    predictions = _predictions_among(request, inputs)
    if predictions:
        _refuse_options(request, _FIXED_BY_PREDICTIONS, f"the predictions in {inputs[0]}")
        return evaluate_predictions(predictions)
    runs = results_among(inputs)
    if not runs:
        return _measure_inputs(request, inputs)
    _refuse_options(request, _FIXED_BY_SHARDS, f"the shards in {inputs[0]}; give their input")
    if request.plot:
        for run in runs:
            check_writable(request.plot, input_paths(run.shards, request.plot))
    counts = request.values("k") if "k" in request.given else ()
    return evaluate_shards(runs, counts, request.split)


def _refuse_options(request: EvaluateRequest, fixed: set[str], what: str) -> None:
    refused = sorted(request.given & fixed)
    if refused:
        raise UsageError(f"{', '.join(map(flag, refused))} cannot apply to {what}")


def _predictions_among(request: EvaluateRequest, inputs: list[str]) -> "dict[str, Table]":
    from opt_prep.review.predictions import open_predictions

    reading = request.part(ReadOptions)
    if request.source_col or not inputs or not open_predictions(inputs[0], reading):
        return {}
    tables = {}
    for location in inputs:
        table = open_predictions(location, reading)
        if table:
            tables[location] = table
    if len(tables) < len(set(inputs)):
        raise UsageError(f"{inputs[0]} holds predictions, which cannot be read together with other inputs")
    return tables


def _measure_inputs(request: EvaluateRequest, inputs: list[str]) -> "Evaluation":
    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.review.evaluating import SWEPT, combine, evaluate_inputs

    swept = {name: request.values(name) for name in SWEPT}
    if request.plot and "k" not in request.given:
        swept["k"] = _PLOTTED_COUNTS
    candidates = combine({name: getattr(request, name) for name in Settings.declared()}, swept)
    opened = open_inputs(inputs, request.part(ReadOptions))
    _refuse_results(request, opened)
    if request.plot:
        check_writable(request.plot, paths_of(opened))
    with show_progress("pair") as progress:
        return evaluate_inputs(opened, candidates, request.sample, request.jobs, progress)


def _refuse_results(request: EvaluateRequest, inputs: Sequence["PairInput"]) -> None:
    """Refuse our own output, whose sentences would pass for documents and be selected from again."""
    if request.source_col:
        return
    for pair_input in inputs:
        for command, columns in _RESULTS.items():
            if columns <= set(pair_input.column_names()):
                raise InputError(
                    f"{pair_input.location} is the output of 'opt-prep {command}', which holds only "
                    "the selected sentences. " + _INSTEAD[command]
                )


@command_for(EvaluateRequest, "k", "eps", "selector", "dataset", "passages", "plot")
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--differences",
    cls=GroupedOption,
    group=_MEASURING,
    is_flag=True,
    help="Show each line's paired difference from the first.",
)
def evaluate_command(as_json: bool = False, differences: bool = False, **options: Any) -> None:
    """Measure selections against labelled sentences, and scores against labels.

    INPUTS are pairs, as for `select`, folders of shards, or the output of `predict`. Give an option several
    values, as in `--selector opt,greedy --k 3,5`, to compare every combination on the same pairs.
    """
    report = evaluate(**options)

    from opt_prep.review.tables import format_report

    text = json.dumps(report, indent=2) if as_json else format_report(report, differences)
    click.echo("\n".join(map(printable, text.split("\n"))))
    if options.get("plot"):
        say(f"Wrote {options['plot']}")


@dataclass(frozen=True, kw_only=True)
class FitRequest(Request, ReadOptionsWithoutKeep, ComparisonOptions, WithInputs):
    out: PathName = field(metadata=required("A .json file, for --ranker.", "FILE"))
    k: SentenceCount = same_as(Settings, "k", help="Sentences on each side at which the gain is measured.")
    source_k: SentenceCount | None = same_as(Settings, "source_k")
    target_k: SentenceCount | None = same_as(Settings, "target_k")
    eps: float = same_as(Settings, "eps")
    reg: float | None = same_as(Settings, "reg")
    iters: int | None = same_as(Settings, "iters")
    # A ranker builds on scores that come from the words, which those of `lead` and `random` do not.
    selector: Literal["opt", "greedy", "ot", "sot", "pagerank"] = same_as(Settings, "selector")
    cost: CostName = same_as(Settings, "cost")
    jobs: int | None = same_as(RunOptions, "jobs")


@library_call(FitRequest)
def fit(request: FitRequest) -> "FitSummary":
    """Fit a ranker on pairs with labelled sentences, write it to `out`, and return what it gains.

    The gain is cross-validated, with the pairs that share a document in one fold.
    """
    settings = request.part(Settings)
    if request.out == "-":
        raise UsageError("fit writes a file; give --out its name")

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.review.fitting import as_stored, cross_validate, read_examples
    from opt_prep.runs.job import Job

    job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
    check_writable(request.out, paths_of(job.inputs))
    sides = read_examples(job, request.jobs)
    summary = cross_validate(sides, job.engine)
    ranker = json.dumps(as_stored(sides, job.engine, summary), indent=1, ensure_ascii=False)
    write_whole(request.out, [f"{ranker}\n".encode()])
    return summary


@command_for(FitRequest, "out", "k", "dataset")
@click.argument("inputs", nargs=-1)
def fit_command(out: str, **options: Any) -> None:
    """Fit a ranker on pairs with labelled sentences, and print what it gains over the default.

    INPUTS are pairs, as for `select`, with source_gold or target_gold. Give the file to --ranker.
    """
    summary = fit(out=out, **options)
    click.echo(
        f"{counted(summary.pairs, 'pair')}, cross-validated in {summary.folds}. In brackets: 95% intervals."
    )
    click.echo(f"source: {_in_words(summary.source)}\ntarget: {_in_words(summary.target)}")
    say(f"Wrote {out}")


def _in_words(side: "Gain | None") -> str:
    if side is None:
        return "too few labels to learn from, so this side keeps the default."
    figures = (
        f"R@{side.k} from {side.default:.3f} to {side.ranker:.3f}, {side.gain:+.3f} "
        f"[{side.low:+.3f}, {side.high:+.3f}]."
    )
    if side.gain <= 0:
        return f"{figures} There is no gain, so this side keeps the default."
    return figures if side.low > 0 else f"{figures} No gain is shown: this could be chance."
