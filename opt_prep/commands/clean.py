"""`clean`: removing duplicates, and documents that hold a benchmark's items."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.base.errors import UsageError, require
from opt_prep.base.messages import counted
from opt_prep.base.options import EVERYDAY, PathName, listed, option, required, same_as
from opt_prep.base.read_options import DocumentOptions, ReadOptions
from opt_prep.base.settings import LoadedEncoder, Settings
from opt_prep.commands.calls import Request, WithInputs, command_for, library_call
from opt_prep.commands.terminal import how_to_resume, say, show_stages
from opt_prep.corpus.in_memory import with_tables_named
from opt_prep.mining.options import CleaningOptions
from opt_prep.runs.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.mining.cleaning.record import CleaningSummary

_log = logging.getLogger(__name__)
_COLUMNS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class CleanRequest(Request, DocumentOptions, CleaningOptions, WithInputs):
    out: PathName = field(metadata=required("A folder or URL for kept/, removed/ and log.jsonl.", "DIR|URL"))
    against: PathName | Sequence[PathName] = option(
        (),
        EVERYDAY,
        "Also remove the documents that hold one of these items of a benchmark. Repeatable.",
        metavar="ITEMS",
        repeatable=True,
    )
    meaning: Literal["off", "fast", "full"] = same_as(
        Settings, "meaning", help="Also find items that were reworded or translated."
    )
    encoder: str | LoadedEncoder | None = same_as(
        Settings, "encoder", help="The model's name or folder, for --meaning."
    )
    lang: str = same_as(Settings, "lang")
    markup: Literal["auto", "none"] = same_as(
        Settings, "markup", help="Whether an item is found through HTML tags and Markdown."
    )
    ignore: PathName | Sequence[PathName] = same_as(Settings, "ignore")
    overwrite: bool = same_as(RunOptions, "overwrite")
    jobs: int | None = same_as(RunOptions, "jobs")
    rank: int | None = same_as(RunOptions, "rank")
    world_size: int | None = same_as(RunOptions, "world_size")
    scheduler: str | None = same_as(RunOptions, "scheduler")

    def __post_init__(self) -> None:
        for name in ("inputs", "against"):
            self._set(name, with_tables_named(getattr(self, name)))
        super().__post_init__()

    def after_a_stop(self) -> str:
        return f"Finished work is kept: {how_to_resume(self.overwrite)}"


@library_call(CleanRequest)
def clean(request: CleanRequest) -> "CleaningSummary":
    """Write a corpus without its duplicates, and without the documents that hold an item of `against`.

    `inputs` are files, folders, globs or tables, as for `mine`. The same call again resumes.
    """
    if request.against_col and not request.against:
        raise UsageError("--against-col needs --against")
    if request.out == "-":
        raise UsageError("clean writes a folder; give --out its name")
    if request.duplicates == "none" and not request.against:
        raise UsageError("--duplicates none leaves nothing to do without --against")
    if request.meaning != "off" and not request.against:
        _log.warning("--meaning changes nothing without --against, since a rewrite is no duplicate")
    if request.scheduler:
        require("dask", "distributed")

    from opt_prep.files.folder import FolderStore
    from opt_prep.matching.presets import with_files_read
    from opt_prep.mining.cleaning.run import CleaningRun

    with show_stages() as stages:
        return CleaningRun(
            inputs=listed(request.inputs),
            against=listed(request.against),
            out=FolderStore(request.out),
            options=request.part(CleaningOptions),
            reading=request.part(ReadOptions),
            settings=with_files_read(request.part(Settings)),
            how=request.part(RunOptions),
            stages=stages,
        ).clean()


@command_for(CleanRequest, "out", "against", "against_col", "text_col", "duplicates", "overwrite")
@click.argument("inputs", nargs=-1, metavar="INPUT...")
def clean_command(out: str, **options: Any) -> None:
    """Write a corpus without its duplicates, and without the documents that hold a benchmark's items.

    INPUTS are document files, folders, globs or tables. Each one's rows go to kept/ or removed/ under its
    own name and in its own format, and log.jsonl says why.

    After any stop, the same command again keeps the finished work and does the rest.
    """
    summary = clean(out=out, **options)
    say(f"Kept {summary.kept:,} of {counted(summary.documents, 'document')} in {out.rstrip('/')}/kept")
    say(f"  removed {counted(summary.duplicates, 'duplicate')}")
    if summary.items:
        say(f"  removed {counted(summary.contaminated, 'contaminated document')}")
        for line in _lines_on_items(summary):
            say(f"  {line}")
    if summary.skipped:
        say(f"  skipped {counted(summary.skipped, 'document')}; what could not be read is kept unchecked")


def _lines_on_items(summary: "CleaningSummary") -> Iterator[str]:
    shared = f", and {summary.items_shared:,} the same in many rows" if summary.items_shared else ""
    items = f"found {summary.items_found:,} of {counted(summary.items, 'item')}"
    yield f"{items}; {summary.items_too_short:,} too short to seek{shared}"
    columns = [f"{column} ({count:,})" for column, count in summary.sought.items()]
    if columns:
        more = ", ..." if len(columns) > _COLUMNS_SHOWN else ""
        yield f"sought: {', '.join(columns[:_COLUMNS_SHOWN])}{more}"
