"""`opt-prep mine`."""

from __future__ import annotations

import collections
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from opt_prep.api.mine import MineRequest, run_mine
from opt_prep.cli.options import command_for
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted, shortened

if TYPE_CHECKING:
    from opt_prep.corpus.runs import MiningSummary

_SHOWN_SENTENCES = 3


@command_for(MineRequest)
@click.argument("inputs", nargs=-1, metavar="DOCS...")
def command(**options: Any) -> None:
    """Find the pairs of documents that share text, and write them as shards with passages.

    DOCS are files, folders, globs, or tables of id and text. Text that many of them have is ignored.

    After any stop, the same command again keeps the finished work and does the rest.
    """
    started, request = time.perf_counter(), MineRequest(**options)
    if request.cost == "overlap":
        # As in `select`.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    without = ", without --overwrite," if request.overwrite else ""
    with exit_on_signals(f"Finished work is kept: run the same command again{without} to resume."):
        from opt_prep.cli.progress import show_stages

        with show_stages() as stages:
            summary = run_mine(request, stages)
    for line in (*_pairs(request, summary, time.perf_counter() - started), *_notes(request, summary)):
        say(line)


def _pairs(request: MineRequest, summary: MiningSummary, seconds: float) -> Iterator[str]:
    found = f"{counted(summary.candidates, 'candidate')} among {counted(summary.documents, 'document')}"
    if not request.out:
        yield f"Wrote {found} to {request.candidates} in {seconds:.1f} s"
        return
    who = f"Rank {request.rank} of {request.world_size} wrote" if request.ranked else "Wrote"
    yield f"{who} {counted(summary.rows - summary.resumed_rows, 'pair')} to {request.out} in {seconds:.1f} s"
    if summary.resumed_rows:
        yield f"  resumed: {summary.resumed_rows:,} of {counted(summary.rows, 'pair')} were there already"
    weak = " or score too low" * (request.min_score is not None)
    yield f"  {found}; left out {summary.left_out:,} that have no passage{weak}"
    if summary.rejected_pairs:
        yield f"  skipped {counted(summary.rejected_pairs, 'pair')}; see 'opt-prep verify'"
    if request.ranked:
        yield f"  {request.out} is " + (
            "finished" if summary.finished else "unfinished until the other ranks end"
        )


def _notes(request: MineRequest, summary: MiningSummary) -> Iterator[str]:
    from opt_prep.shards.layout import COMMON, GROUPS

    def listed(name: str) -> str:
        return f", listed in {str(request.out).rstrip('/')}/{name}" if request.out else ""

    if summary.rejected:
        yield f"  skipped {counted(len(summary.rejected), 'document')}, listed above"
    if summary.ignored:
        ignored = counted(len(summary.ignored), "sentence")
        yield f"  ignored {ignored} that {summary.min_docs:,} or more documents have{listed(COMMON)}"
        yield from (
            f"    {shortened(line)}"
            for line in sorted(summary.ignored, key=len, reverse=True)[:_SHOWN_SENTENCES]
        )
        yield "    (--keep-common turns this off)"
    sizes: dict[str, list[int]] = collections.defaultdict(list)
    for group in summary.groups:
        sizes[group.kind].append(len(group.documents))
    for kind, what in (("duplicates", "of exact duplicates"), ("copied", "of documents that copy one text")):
        if own := sizes[kind]:
            yield f"  {counted(len(own), 'group')} {what}, the largest of {max(own):,}{listed(GROUPS)}"
    if summary.cut_short:
        cut = counted(summary.cut_short, "document")
        yield f"  --top {request.top} cut short the list of {cut}; raise it to see more"
