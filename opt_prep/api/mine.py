"""`mine`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from opt_prep.api.calls import Request, WithInputs, library_call
from opt_prep.core.errors import UsageError
from opt_prep.core.extras import require
from opt_prep.core.options import EVERYDAY, PathName, listed, option, same_as
from opt_prep.core.read_options import DocumentOptions, ReadOptions, SplitName
from opt_prep.core.settings import Settings
from opt_prep.corpus.options import MiningOptions
from opt_prep.execution.options import RunOptions
from opt_prep.storage import locations

if TYPE_CHECKING:
    from opt_prep.corpus.runs import MiningSummary
    from opt_prep.execution.progress import Stages

_SUFFIXES = (".parquet", ".csv", ".jsonl")


@dataclass(frozen=True, kw_only=True)
class MineRequest(Request, RunOptions, DocumentOptions, Settings, MiningOptions, WithInputs):
    out: PathName | None = option(
        None, EVERYDAY, "A folder or URL for the shards: new, empty, or one to resume.", metavar="DIR|URL"
    )
    candidates: PathName | None = option(
        None,
        EVERYDAY,
        "In place of --out: stop early, and list the likely pairs in this table.",
        metavar="FILE",
    )
    against: PathName | Sequence[PathName] = option(
        (),
        EVERYDAY,
        "Compare with these documents, or this index, and not with each other. Repeatable.",
        metavar="DOCS",
        repeatable=True,
    )
    index: PathName | None = option(
        None,
        EVERYDAY,
        "An index to compare with too, and to add the documents to: those of --against, if it is given.",
        metavar="DIR|URL",
    )
    split: SplitName | None = same_as(
        ReadOptions, "split", help="The split that the pairs belong to.", usually="train"
    )
    passages: bool = same_as(
        Settings, "passages", default=True, help="Always on: a pair without a passage is left out."
    )


@library_call(MineRequest)
def mine(request: MineRequest) -> "MiningSummary":
    """Find the pairs of documents that share text, and write them to `out` as shards with passages.

    `inputs` are files, folders, globs, or tables of `id` and `text`. The same call again resumes.
    """
    return run_mine(request)


def run_mine(request: MineRequest, stages: "Stages" = lambda noun: None) -> "MiningSummary":
    settings, reading, how = request.part(Settings), request.part(ReadOptions), request.part(RunOptions)
    _check_output(request)
    if how.scheduler:
        require("dask", "distributed")

    from opt_prep.corpus.mining import Collections
    from opt_prep.corpus.runs import MiningRun
    from opt_prep.selection.presets import with_files_read

    given = Collections(listed(request.inputs), listed(request.against), request.index)
    run = MiningRun(given, reading, with_files_read(settings), request.part(MiningOptions), how, stages)
    return run.into_shards(request.out) if request.out else run.into_table(request.candidates or "")


def _check_output(request: MineRequest) -> None:
    out, table = request.out, request.candidates
    if bool(out) == bool(table):
        raise UsageError("give either --out for shards or --candidates for a table of likely pairs")
    if out == "-":
        raise UsageError("mine writes a folder, which it also works in; give --out its name")
    if table and Path(table).suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--candidates is {table!r}, but must end in one of {', '.join(_SUFFIXES)}")
    if table and request.rank is not None:
        raise UsageError(
            "--candidates writes one file, which ranks cannot share; give --out, or use --scheduler"
        )
    if out and request.index:
        inner, outer = (
            os.path.normpath(locations.anchored(os.fspath(each))) + os.sep for each in (out, request.index)
        )
        if inner.startswith(outer) or outer.startswith(inner):
            raise UsageError("--index and --out must be two folders, and neither inside the other")
