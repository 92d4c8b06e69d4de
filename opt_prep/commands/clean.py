"""`opt-prep clean`, and its function."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.core.errors import UsageError
from opt_prep.core.extras import require
from opt_prep.core.options import COLUMNS, EVERYDAY, PathName, listed, option, required, same_as
from opt_prep.core.read_options import DocumentOptions, ReadOptions
from opt_prep.core.settings import LoadedEncoder, Settings
from opt_prep.core.wording import counted
from opt_prep.documents.in_memory import with_tables_named
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.progress import show_stages
from opt_prep.frontend.shard_runs import how_to_resume, state_of_folder
from opt_prep.frontend.terminal import say
from opt_prep.mining.mining_options import MiningOptions

if TYPE_CHECKING:
    from opt_prep.cleaning.run import CleaningSummary


@dataclass(frozen=True, kw_only=True)
class CleanRequest(Request, DocumentOptions, MiningOptions, WithInputs):
    out: PathName = field(metadata=required("A folder or URL for kept/, removed/ and log.jsonl.", "DIR|URL"))
    against: PathName | Sequence[PathName] = option(
        (),
        EVERYDAY,
        "Also remove the documents that hold one of these items of a benchmark. Repeatable.",
        metavar="ITEMS",
        repeatable=True,
    )
    against_col: str | Sequence[str] = option(
        (),
        COLUMNS,
        "A column of --against, whose cells are items. Repeatable.",
        metavar="COL",
        repeatable=True,
        usually="every column of text",
    )
    text_col: str | None = option(
        None, COLUMNS, "The column of the documents.", metavar="COL", usually="text"
    )
    threshold: float = option(
        0.8, EVERYDAY, "A document goes when a kept one covers this share of it.", most=1
    )
    meaning: Literal["off", "fast", "full"] = same_as(Settings, "meaning")
    encoder: str | LoadedEncoder | None = same_as(Settings, "encoder")
    lang: str = same_as(Settings, "lang")
    markup: Literal["auto", "none"] = same_as(Settings, "markup")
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
    if request.scheduler:
        require("dask", "distributed")

    from opt_prep.cleaning.run import CleaningRun, seek_items
    from opt_prep.core.schema import MATCHED
    from opt_prep.documents.listing import Rows
    from opt_prep.mining.plan import Collections
    from opt_prep.mining.stages import STAGES
    from opt_prep.storage.folder import FolderStore

    items = Rows(every_row=True, text_columns=tuple(listed(request.against_col)), are_items=True)
    rows = Rows(every_row=True, text_columns=tuple(listed(request.text_col or ())))
    with show_stages() as stages:
        return CleaningRun(
            given=Collections(listed(request.inputs), listed(request.against), rows=(items, rows)),
            reading=request.part(ReadOptions),
            # Only the passages are read, so the cheapest selection will do.
            settings=request.part(Settings, k=1, selector="lead"),
            options=request.part(MiningOptions),
            how=request.part(RunOptions, columns=["passages", *MATCHED]),
            stages=stages,
            steps=(*STAGES, seek_items),
            out=FolderStore(request.out),
            threshold=request.threshold,
        ).clean()


@command_for(CleanRequest)
@click.argument("inputs", nargs=-1, metavar="INPUT...")
def command(out: str, **options: Any) -> None:
    """Write a corpus without its duplicates, and without the documents that hold a benchmark's items.

    INPUTS are document files, folders, globs or tables. Each one's rows go to kept/ or removed/ under its
    own name and in its own format, and log.jsonl says why.

    After any stop, the same command again keeps the finished work and does the rest.
    """
    done = clean(out=out, **options)
    if not done.finished:
        say(state_of_folder(out, False))
        return
    say(f"Kept {done.kept:,} of {counted(done.documents, 'document')} in {out.rstrip('/')}/kept")
    say(f"  removed {counted(done.duplicates, 'duplicate')}")
    if done.items:
        say(f"  removed {counted(done.contaminated, 'contaminated document')}")
        found = f"found {done.items_found:,} of {counted(done.items, 'item')}"
        say(f"  {found}; {done.items_too_short:,} too short to seek")
    if done.skipped:
        say(f"  skipped {counted(done.skipped, 'document')}, listed above; unread documents are kept")
