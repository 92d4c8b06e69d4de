"""`opt-prep pairs`, and its function."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opt_prep.commands.pairs_or_shards import PairsOrShardsRequest
from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.options import EVERYDAY, PathName, listed, option, required
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.wording import counted
from opt_prep.frontend.calls import library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.sets.set_options import SetOptions
from opt_prep.storage.locations import is_remote
from opt_prep.storage.writing import refuse_to_replace, whole_folder

if TYPE_CHECKING:
    from opt_prep.core.batch import PairBatch
    from opt_prep.sets.training_set import SetSummary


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

    from opt_prep.execution.loading import checked_batches
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.input import paths_of
    from opt_prep.sets.banners import share_only_banners
    from opt_prep.sets.pool import document_pool
    from opt_prep.sets.training_set import TrainingSet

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
    from opt_prep.pairing.sets import DOCUMENT_FILES, SET_MANIFEST, SPLIT_FILES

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
def command(out: str, **options: Any) -> None:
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
