"""`pairs` and `audit`: making a training set, and checking one."""

import json
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.messages import counted, printable, shortened
from opt_prep.base.options import EVERYDAY, PathName, listed, option, required
from opt_prep.base.read_options import ReadOptions
from opt_prep.commands.calls import PairsOrShardsRequest, command_for, library_call
from opt_prep.commands.terminal import say
from opt_prep.files.locations import is_remote
from opt_prep.files.writing import refuse_to_replace, whole_folder
from opt_prep.mining.options import SetOptions

if TYPE_CHECKING:
    from opt_prep.base.batch import PairBatch
    from opt_prep.mining.training_set import SetSummary
    from opt_prep.review.audit import Audit

# `opt-prep pairs`, and its function.


@dataclass(frozen=True, kw_only=True)
class SetRequest(PairsOrShardsRequest, SetOptions):
    out: PathName = field(metadata=required("A new folder, which is then an input of select.", "DIR"))
    overwrite: bool = option(False, EVERYDAY, "Replace the set in --out.")


@library_call(SetRequest)
def pairs(request: SetRequest) -> "SetSummary":
    """Make a labelled set from positive pairs, or from the shards of `mine`, in the folder `out`.

    It adds negative pairs, and makes splits that share no document.
    """
    options, reading = request.part(SetOptions), request.part(ReadOptions)

    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.corpus.pair_input import paths_of
    from opt_prep.mining.pool import document_pool, share_only_banners
    from opt_prep.mining.training_set import TrainingSet
    from opt_prep.runs.job import checked_batches

    opened = [] if request.runs else open_inputs(listed(request.inputs), reading)
    for pair_input in opened:
        if column := pair_input.unread_labels():
            raise InputError(
                f"{pair_input.location}: the column {column!r} may hold labels; name it with --label-col, "
                "or give --label-col '' if every pair is positive"
            )
    _check_output(request)
    refuse_to_replace([request.out], paths_of(opened))
    banners = 0

    def of_shards() -> Iterator["PairBatch"]:
        nonlocal banners
        for run in request.runs:
            for rows, batch in run.with_texts(None, ["label", "passages"][: 1 + run.is_mined]):
                is_banner = share_only_banners(rows, batch)
                banners += int(is_banner.sum())
                yield batch.take((~is_banner).nonzero()[0])

    with document_pool(request.settings(), request.jobs) as pool:
        found = TrainingSet(
            pool,
            of_shards() if request.runs else checked_batches(opened, request.jobs),
            options,
            request.seed,
        )
        with whole_folder(request.out, replacing=True) as draft:
            return found.write(draft, banners)


def _check_output(request: SetRequest) -> None:
    from opt_prep.corpus.pair_files import DOCUMENT_FILES, SET_MANIFEST, SPLIT_FILES

    if (
        is_remote(os.fspath(request.out))
        or not os.fspath(request.out)
        or (out := Path(request.out)).is_file()
    ):
        raise UsageError(f"--out is {request.out!r}, but must be a local folder")
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    if names and (
        SET_MANIFEST not in names or names - {SET_MANIFEST, *DOCUMENT_FILES, *SPLIT_FILES.values()}
    ):
        raise UsageError(
            f"{out} holds files that opt-prep pairs did not write; give --out a new or empty folder"
        )
    if names and not request.overwrite:
        raise UsageError(f"{out} holds a set already; give --overwrite to replace it")


@command_for(SetRequest)
@click.argument("inputs", nargs=-1)
def pairs_command(out: str, **options: Any) -> None:
    """Make a labelled set from positive pairs: add negatives, and split it so that no document is shared.

    INPUTS are pairs, as for `select`, or the shards of `mine`. Pairs with the label 0 are passed over.
    """
    made = pairs(out=out, **options)
    total = sum(sum(own.values()) for own in made.splits.values())
    kept = sum(own["positive"] for own in made.splits.values())
    say(f"Wrote {counted(total, 'pair')} of {counted(made.documents, 'document')} to {out}")
    for split, own in made.splits.items():
        say(
            f"  {split}: {own['positive']:,} positive; {own['hard']:,} hard and "
            f"{own['random']:,} random negatives"
        )
    say(
        f"  kept {kept / (kept + made.cut):.1%} of the positives; dropped {made.cut:,} that joined two splits"
    )
    if made.without_label:
        say(f"  passed over {counted(made.without_label, 'pair')} without a label, since others have one")
    if (negative := made.not_positive - made.without_label - made.banners) or made.repeated:
        say(
            f"  passed over {counted(negative, 'negative pair')} and {counted(made.repeated, 'repeated one')}"
        )
    if made.banners:
        say(f"  passed over {counted(made.banners, 'pair')} that may share only a banner")
    if made.near_copies:
        say(f"  near copies, each kept in the split of its original: {made.near_copies:,}")


# `opt-prep audit`, and its function.

_SHOWN_LABELS = 8


@library_call(PairsOrShardsRequest)
def audit(request: PairsOrShardsRequest) -> "Audit":
    """Check pairs or shards for leaks between splits, conflicting labels, rare classes and shortcuts.

    The result is what `opt-prep audit --json` prints. A leak raises no error: see its `leak`.
    """
    from opt_prep.corpus.discovery import open_inputs
    from opt_prep.mining.pool import document_pool
    from opt_prep.review.audit import audit_facts, facts_of_inputs, facts_of_shards
    from opt_prep.runs.job import Job

    settings, notes = request.settings(), list[str]()
    with document_pool(settings, request.jobs) as pool:
        if request.runs:
            return audit_facts(facts_of_shards(request.runs, pool, notes), notes)
        job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
        return audit_facts(facts_of_inputs(job, pool, request.jobs), notes)


@command_for(PairsOrShardsRequest)
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def audit_command(as_json: bool = False, **options: Any) -> None:
    """Check pairs or shards for leaks between splits, conflicting labels and shortcuts.

    Exits 1 when there is a leak, or when not all could be checked.
    """
    found = audit(**options)
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(map(printable, _lines(found))))
    if found["leak"] or not found["complete"]:
        raise click.exceptions.Exit(1)


def _lines(found: "Audit") -> Iterator[str]:
    yield f"{counted(found['pairs'], 'pair')} of {counted(found['documents'], 'different document')}"
    for split, counts in found["labels"].items():
        shown = [
            f"{count:,} without a label"
            if label == "None"
            else f"{count:,} with label {shortened(label, 20)}"
            for label, count in counts.items()
        ]
        yield f"  {split}: {', '.join(shown[:_SHOWN_LABELS])}{', ...' if len(shown) > _SHOWN_LABELS else ''}"
    if found["shortcuts"]:
        yield ""
        yield (
            "How well the label follows from one cue. An AUC of 0.5 is chance, and both 0 and 1 are certain."
        )
        yield from (f"  {each['auc']:.2f}  {each['cue']}" for each in found["shortcuts"].values())
    for finding in found["findings"]:
        text = f"{finding['severity'].title()}: {finding['message']}"
        if finding["examples"]:
            text += f" For example: {', '.join(map(shortened, finding['examples'][:3]))}"
        yield from ("", *textwrap.wrap(text, 110, subsequent_indent="  "))
    yield from (line for note in found["notes"] for line in ("", note))
    if found["leak"]:
        yield from ("", "The splits leak.")
    elif not found["complete"]:
        yield from ("", "A leak cannot be ruled out.")
    elif len(found["labels"]) > 1:
        yield from ("", "No leak was found.")
