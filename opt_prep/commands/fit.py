"""`opt-prep fit`, and its function."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, listed, required, same_as
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.storage.writing import check_writable, write_whole

if TYPE_CHECKING:
    from opt_prep.evaluation.fitting.validation import FitSummary, Gain


@dataclass(frozen=True, kw_only=True)
class FitRequest(Request, ReadOptions, Settings, WithInputs):
    out: PathName = field(metadata=required("A .json file, for --ranker.", "FILE"))
    jobs: int | None = same_as(RunOptions, "jobs")


@library_call(FitRequest)
def fit(request: FitRequest) -> "FitSummary":
    """Fit a ranker on pairs with labelled sentences, write it to `out`, and return what it gains.

    The gain is cross-validated, with the pairs that share a document in one fold.
    """
    settings = request.part(Settings, passages=False, links=False)
    if settings.ranker or settings.invert or settings.selector in ("lead", "random") or request.out == "-":
        raise UsageError(
            "fit writes a file, and takes neither --ranker nor --invert nor a selector that reads no words"
        )

    from opt_prep.evaluation.fitting.examples import read_examples
    from opt_prep.evaluation.fitting.validation import as_stored, cross_validate
    from opt_prep.execution.job import Job
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.input import paths_of

    job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
    check_writable(request.out, paths_of(job.inputs))
    sides = read_examples(job, request.jobs)
    summary = cross_validate(sides, job.engine)
    write_whole(
        request.out,
        [json.dumps(as_stored(sides, job.engine, summary), indent=1, ensure_ascii=False).encode(), b"\n"],
    )
    return summary


@command_for(FitRequest)
@click.argument("inputs", nargs=-1)
def command(out: str, **options: Any) -> None:
    """Fit a ranker on pairs with labelled sentences, and print what it gains over the default.

    INPUTS are pairs, as for `select`, with source_gold or target_gold. Give the file to --ranker.
    """
    summary = fit(out=out, **options)
    click.echo(
        f"{counted(summary.pairs, 'pair')}, cross-validated in {summary.folds}. In brackets: 95% intervals."
    )
    click.echo(f"source: {_in_words(summary.source)}\ntarget: {_in_words(summary.target)}")
    say(f"Wrote {out}")


def _in_words(found: "Gain | None") -> str:
    if found is None:
        return "too few labels to learn from, so this side keeps the default."
    figures = (
        f"R@{found.k} from {found.default:.3f} to {found.ranker:.3f}, {found.gain:+.3f} "
        f"[{found.low:+.3f}, {found.high:+.3f}]."
    )
    if found.gain <= 0:
        return f"{figures} There is no gain, so this side keeps the default."
    return figures if found.low > 0 else f"{figures} No gain is shown: this could be chance."
