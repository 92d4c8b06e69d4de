"""`pairs` and `audit`: making a training set, and checking one."""

import functools
import json
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base.errors import UsageError
from opt_prep.base.messages import counted, printable, shortened
from opt_prep.base.options import EVERYDAY, PathName, listed, option, required, same_as
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import CostName, LoadedEncoder, Settings
from opt_prep.commands.calls import (
    ComparisonOptions,
    ReadOptionsWithoutKeep,
    Request,
    WithInputs,
    command_for,
    library_call,
)
from opt_prep.commands.terminal import say
from opt_prep.files.locations import is_remote
from opt_prep.files.writing import refuse_to_replace, whole_folder
from opt_prep.mining.options import SetOptions
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.base.batch import PairBatch
    from opt_prep.mining.training_set import SetSummary
    from opt_prep.review.audit import Audit
    from opt_prep.runs.results import Results

_SHOWN_LABELS = 8
_SHOWN_EXAMPLES = 3
_LINE_WIDTH = 110
_ON_SHORTCUTS = (
    "How well the label follows from one cue. An AUC of 0.5 is chance, and both 0 and 1 are certain."
)


@dataclass(frozen=True, kw_only=True)
class PairsOrShardsRequest(Request, ReadOptionsWithoutKeep, ComparisonOptions, WithInputs):
    """The request of a command whose inputs are either pairs or folders of shards."""

    jobs: int | None = same_as(RunOptions, "jobs")

    @functools.cached_property
    def runs(self) -> "list[Results]":
        """The inputs, if they are shards."""
        from opt_prep.runs.results import results_among

        return results_among(listed(self.inputs))

    def settings(self) -> Settings:
        """Return the request's settings. Shards keep their stored ones, but for those that were given."""
        from opt_prep.matching.presets import with_files_read

        asked = with_files_read(self.part(Settings))
        if not self.runs:
            return asked
        stored = self.runs[0].shards.settings
        changes = {name: getattr(asked, name) for name in self.given & Settings.declared().keys()}
        changes["ignore_text"] = (*stored.ignore_text, *asked.ignore_text)
        return replace(stored, **changes)


@dataclass(frozen=True, kw_only=True)
class SetRequest(PairsOrShardsRequest, SetOptions):
    out: PathName = field(metadata=required("A new folder, which is then an input of select.", "DIR"))
    overwrite: bool = option(False, EVERYDAY, "Replace the set in --out.")
    seed: int = same_as(Settings, "seed", help="The seed of the negatives and the splits.")
    encoder: str | LoadedEncoder | None = same_as(
        Settings, "encoder", help="The model's name or folder, for --meaning."
    )


@library_call(SetRequest)
def pairs(request: SetRequest) -> "SetSummary":
    """Make a labelled set from positive pairs, or from the shards of `mine`, in the folder `out`.

    It adds negative pairs, and makes splits that share no document.
    """
    options = request.part(SetOptions)
    reading = request.part(ReadOptions)

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.mining.pool import document_pool, share_only_banners
    from opt_prep.mining.training_set import TrainingSet, refuse_unread_labels
    from opt_prep.runs.job import checked_batches

    opened = [] if request.runs else open_inputs(listed(request.inputs), reading)
    refuse_unread_labels(opened)
    _check_output(request)
    refuse_to_replace([request.out], paths_of(opened))
    banners = 0

    def of_shards() -> Iterator["PairBatch"]:
        nonlocal banners
        for run in request.runs:
            columns = ["label", "passages"] if run.is_mined else ["label"]
            for rows, batch in run.with_texts(None, columns):
                is_banner = share_only_banners(rows, batch)
                banners += int(is_banner.sum())
                yield batch.take((~is_banner).nonzero()[0])

    with document_pool(request.settings(), request.jobs) as pool:
        batches = of_shards() if request.runs else checked_batches(opened, request.jobs)
        training_set = TrainingSet(pool, batches, options, request.seed)
        with whole_folder(request.out, replacing=True) as draft:
            return training_set.write(draft, banners)


def _check_output(request: SetRequest) -> None:
    from opt_prep.corpus.pair_files import DOCUMENT_FILES, SET_MANIFEST, SPLIT_FILES

    location = os.fspath(request.out)
    out = Path(location)
    if is_remote(location) or not location or out.is_file():
        raise UsageError(f"--out is {request.out!r}, but must be a local folder")
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    files_of_a_set = {SET_MANIFEST, *DOCUMENT_FILES, *SPLIT_FILES.values()}
    if names and (SET_MANIFEST not in names or names - files_of_a_set):
        raise UsageError(
            f"{out} holds files that opt-prep pairs did not write; give --out a new or empty folder"
        )
    if names and not request.overwrite:
        raise UsageError(f"{out} holds a set already; give --overwrite to replace it")


@command_for(SetRequest, "out", "negatives", "negative_kind", "splits", "seed", "overwrite")
@click.argument("inputs", nargs=-1)
def pairs_command(out: str, **options: Any) -> None:
    """Make a labelled set from positive pairs: add negatives, and split it so that no document is shared.

    INPUTS are pairs, as for `select`, or the shards of `mine`. Pairs with the label 0 are passed over.
    """
    made = pairs(out=out, **options)
    total = sum(sum(counts.values()) for counts in made.splits.values())
    kept = sum(counts["positive"] for counts in made.splits.values())
    say(f"Wrote {counted(total, 'pair')} of {counted(made.documents, 'document')} to {out}")
    for split, counts in made.splits.items():
        say(
            f"  {split}: {counts['positive']:,} positive; {counts['hard']:,} hard and "
            f"{counts['random']:,} random negatives"
        )
    say(
        f"  kept {kept / (kept + made.cut):.1%} of the positives; dropped {made.cut:,} that joined two splits"
    )
    if made.without_label:
        say(f"  passed over {counted(made.without_label, 'pair')} without a label, since others have one")
    negative = made.not_positive - made.without_label - made.banners
    if negative or made.repeated:
        repeated = counted(made.repeated, "repeated one")
        say(f"  passed over {counted(negative, 'negative pair')} and {repeated}")
    if made.banners:
        say(f"  passed over {counted(made.banners, 'pair')} that may share only a banner")
    if made.near_copies:
        say(f"  near copies, each kept in the split of its original: {made.near_copies:,}")


@dataclass(frozen=True, kw_only=True)
class AuditRequest(PairsOrShardsRequest):
    cost: CostName = same_as(Settings, "cost")


@library_call(AuditRequest)
def audit(request: AuditRequest) -> "Audit":
    """Check pairs or shards for leaks between splits, conflicting labels, rare classes and shortcuts.

    The result is what `opt-prep audit --json` prints. A leak raises no error: see its `leak`.
    """
    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.mining.pool import document_pool
    from opt_prep.review.audit import audit_facts, facts_of_inputs, facts_of_shards
    from opt_prep.runs.job import Job

    settings = request.settings()
    notes: list[str] = []
    with document_pool(settings, request.jobs) as pool:
        if request.runs:
            return audit_facts(facts_of_shards(request.runs, pool, notes), notes)
        job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
        return audit_facts(facts_of_inputs(job, pool, request.jobs), notes)


@command_for(AuditRequest, "dataset", "meaning")
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def audit_command(as_json: bool = False, **options: Any) -> None:
    """Check pairs or shards for leaks between splits, conflicting labels and shortcuts.

    Exits 1 when there is a leak, or when not all could be checked.
    """
    report = audit(**options)
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo("\n".join(map(printable, _audit_lines(report))))
    if report["leak"] or not report["complete"]:
        raise click.exceptions.Exit(1)


def _audit_lines(report: "Audit") -> Iterator[str]:
    yield f"{counted(report['pairs'], 'pair')} of {counted(report['documents'], 'different document')}"
    for split, counts in report["labels"].items():
        labels = [_label_count(label, count) for label, count in counts.items()]
        more = ", ..." if len(labels) > _SHOWN_LABELS else ""
        yield f"  {split}: {', '.join(labels[:_SHOWN_LABELS])}{more}"
    if report["shortcuts"]:
        yield ""
        yield _ON_SHORTCUTS
        for shortcut in report["shortcuts"].values():
            yield f"  {shortcut['auc']:.2f}  {shortcut['cue']}"
    for finding in report["findings"]:
        text = f"{finding['severity'].title()}: {finding['message']}"
        if finding["examples"]:
            text += f" For example: {', '.join(map(shortened, finding['examples'][:_SHOWN_EXAMPLES]))}"
        yield ""
        yield from textwrap.wrap(text, _LINE_WIDTH, subsequent_indent="  ")
    for note in report["notes"]:
        yield from ("", note)
    if report["leak"]:
        yield from ("", "The splits leak.")
    elif not report["complete"]:
        yield from ("", "A leak cannot be ruled out.")
    elif len(report["labels"]) > 1:
        yield from ("", "No leak was found.")


def _label_count(label: str, count: int) -> str:
    if label == "None":
        return f"{count:,} without a label"
    return f"{count:,} with label {shortened(label, 20)}"
