"""`mine` and `forget`: finding copies, and keeping an index."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base import cache
from opt_prep.base.errors import UsageError, require
from opt_prep.base.messages import counted, shortened
from opt_prep.base.options import EVERYDAY, WRITING, PathName, Paths, check_suffix, listed, option, same_as
from opt_prep.base.read_options import DocumentOptions, ReadOptions, SplitName
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import Request, WithInputs, command_for, library_call
from opt_prep.commands.select import rows_written, spare_blas_threads, state_of_folder
from opt_prep.commands.terminal import how_to_resume, say, show_stages
from opt_prep.corpus.in_memory import with_tables_named
from opt_prep.files import locations
from opt_prep.mining.options import MiningOptions
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.mining.run import MiningSummary


_SHOWN_SENTENCES = 3
_SHOWN_NOTES = 10
_GROUP_KINDS = {"duplicates": "of exact duplicates", "copied": "of documents that copy one text"}


@dataclass(frozen=True, kw_only=True)
class MineRequest(Request, RunOptions, DocumentOptions, Settings, MiningOptions, WithInputs):
    out: PathName | None = option(
        None, EVERYDAY, "A folder or URL for the shards: new, empty, or one to resume.", metavar="DIR|URL"
    )
    candidates: PathName | None = option(
        None,
        WRITING,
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
    originals: PathName | Sequence[PathName] = option(
        (),
        EVERYDAY,
        "Compare with each other, and with these documents, which are known to be first. Repeatable.",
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
        ReadOptions, "split", group=WRITING, help="The split that the pairs belong to.", usually="train"
    )
    # `mine` always finds passages, so this is neither a keyword nor a flag.
    passages: bool = field(default=True, init=False)

    def __post_init__(self) -> None:
        for name in ("inputs", "against", "originals"):
            self._set(name, with_tables_named(getattr(self, name)))
        super().__post_init__()

    def after_a_stop(self) -> str:
        return f"Finished work is kept: {how_to_resume(self.overwrite)}"


@library_call(MineRequest)
def mine(request: MineRequest) -> "MiningSummary":
    """Find the pairs of documents that share text, and write them to `out` as shards with passages.

    `inputs` are files, folders, globs, or tables of `id` and `text`, which may be Arrow tables or frames.
    The same call again resumes.
    """
    settings = request.part(Settings, passages=True)
    reading = request.part(ReadOptions)
    running = request.part(RunOptions)
    _check_output(request)
    if running.scheduler:
        require("dask", "distributed")

    from opt_prep.mining.keeping import turn_to_add
    from opt_prep.mining.run import MiningRun
    from opt_prep.mining.search import Collections

    given = Collections(
        listed(request.inputs),
        listed(request.against or request.originals),
        not request.against,
        request.index,
    )
    with turn_to_add(request.index, running.ranked), show_stages() as stages:
        run = MiningRun(given, reading, settings, request.part(MiningOptions), running, stages)
        return run.into_shards(request.out) if request.out else run.into_table(request.candidates or "")


def _check_output(request: MineRequest) -> None:
    out = request.out
    table = request.candidates
    if bool(out) == bool(table):
        raise UsageError("give either --out for shards or --candidates for a table of likely pairs")
    if request.against and request.originals:
        raise UsageError("give --against or --originals, which also compares the documents with each other")
    if out == "-":
        raise UsageError("mine writes a folder, which it also works in; give --out its name")
    if table:
        check_suffix("candidates", table, (".parquet", ".csv", ".jsonl"))
    if table and request.rank is not None:
        raise UsageError(
            "--candidates writes one file, which ranks cannot share; give --out, or use --scheduler"
        )
    if out and request.index:
        out_folder = _whole_path(out)
        index_folder = _whole_path(request.index)
        if out_folder.startswith(index_folder) or index_folder.startswith(out_folder):
            raise UsageError("--index and --out must be two folders, and neither inside the other")


def _whole_path(folder: PathName) -> str:
    return os.path.normpath(locations.anchored(os.fspath(folder))) + os.sep


@command_for(MineRequest, "out", "against", "originals", "index", "ignore", "meaning", "overwrite")
@click.argument("inputs", nargs=-1, metavar="DOCS...")
def mine_command(**options: Any) -> None:
    """Find the pairs of documents that share text, and write them as shards with passages.

    DOCS are files, folders, globs, or tables of id and text. Templates are ignored.

    After any stop, the same command again keeps the finished work and does the rest.
    """
    started = time.perf_counter()
    request = MineRequest(**options)
    spare_blas_threads(request)
    if request.out:
        cache.expect_kernels("opt_prep.matching.passages")
    summary = mine(**options)
    seconds = time.perf_counter() - started
    for line in (*_lines_on_pairs(request, summary, seconds), *_lines_on_documents(request, summary)):
        say(line)


def _lines_on_pairs(request: MineRequest, summary: "MiningSummary", seconds: float) -> Iterator[str]:
    candidates = f"{counted(summary.candidates, 'candidate')} among {counted(summary.documents, 'document')}"
    if not request.out:
        yield f"Wrote {candidates} to {request.candidates} in {seconds:.1f} s"
        return
    yield from rows_written(request, summary, request.out, seconds)
    weak = "" if request.min_score is None else " or score too low"
    yield f"  {candidates}; left out {summary.left_out:,} that have no passage{weak}"
    if summary.rejected_pairs:
        yield f"  skipped {counted(summary.rejected_pairs, 'pair')}; see 'opt-prep verify'"
    if request.ranked:
        yield f"  {state_of_folder(request.out, summary.finished)}"


def _lines_on_documents(request: MineRequest, summary: "MiningSummary") -> Iterator[str]:
    from opt_prep.runs.description import COMMON, GROUPS

    def listed_in(name: str) -> str:
        return f", listed in {str(request.out).rstrip('/')}/{name}" if request.out else ""

    if summary.most_matched:
        yield "  the documents that match most:"
        yield from (f"    {share:4.0%}  {name}" for name, share in summary.most_matched)
    if summary.notes:
        yield f"  could not read all of {counted(len(summary.notes), 'document')}:"
        shown = itertools.islice(summary.notes.items(), _SHOWN_NOTES)
        yield from (f"    {name} {'; '.join(notes)}" for name, notes in shown)
    if summary.rejected:
        yield f"  skipped {counted(len(summary.rejected), 'document')}, listed above"
    if summary.ignored:
        ignored = counted(len(summary.ignored), "sentence")
        yield f"  ignored {ignored} that {summary.min_docs:,} or more documents have{listed_in(COMMON)}"
        for sentence in sorted(summary.ignored, key=len, reverse=True)[:_SHOWN_SENTENCES]:
            yield f"    {shortened(sentence)}"
        yield "    (--keep-common turns this off)"
    for kind, description in _GROUP_KINDS.items():
        sizes = [len(group.documents) for group in summary.groups if group.kind == kind]
        if sizes:
            groups = counted(len(sizes), "group")
            yield f"  {groups} {description}, the largest of {max(sizes):,}{listed_in(GROUPS)}"
    if request.meaning == "off":
        yield "  rewritten and translated copies are found only with --meaning fast or full"
    if summary.cut_short:
        cut = counted(summary.cut_short, "document")
        yield f"  --top {request.top or 50} cut short the list of {cut}; raise it to see more"


@dataclass(frozen=True)
class ForgetRequest(Request):
    index: PathName
    ids: Paths
    table: PathName | None = field(default=None, kw_only=True)


@library_call(ForgetRequest)
def forget(request: ForgetRequest) -> int:
    """Remove documents from an index of `mine`, with their texts, and return how many versions there were."""
    from opt_prep.corpus.index import KeptIndex, is_index
    from opt_prep.mining.keeping import remove_documents

    if not is_index(str(request.index)):
        raise UsageError(f"{request.index} is no index of opt-prep")
    table = None if request.table is None else os.fspath(request.table)
    return remove_documents(KeptIndex(request.index), listed(request.ids), table)


@click.command()
@click.argument("index")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--table", metavar="FILE", help="The IDs are those of this table's rows.")
def forget_command(index: str, ids: tuple[str, ...], table: str | None) -> None:
    """Remove documents from an index, with their texts and all their versions.

    An ID is a document's id, or the path of its file. One that may mean several documents is refused, with
    a name for each.
    """
    say(f"Removed {counted(forget(index, ids, table=table), 'document')} from {index}")
