"""The progress bar and the closing summary of `select`."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from opt_prep.api.select import SelectRequest
from opt_prep.cli.terminal import say
from opt_prep.core.wording import counted
from opt_prep.execution.counts import Summary
from opt_prep.execution.progress import Progress, Stages
from opt_prep.shards.layout import REJECTS

_OVERFLOW_SHARE = 0.2
# A run that ends before the first of these shows nothing, and does not pay for importing tqdm.
_SECONDS_TO_BAR, _SECONDS_A_LOG_LINE = 0.2, 60.0


@contextlib.contextmanager
def show_progress(wanted: bool = True) -> Iterator[Progress | None]:
    """A bar when stderr is a terminal; a line a minute when it is a job's log."""
    with show_stages() as stages:
        yield stages("pair") if wanted else None


@contextlib.contextmanager
def show_stages() -> Iterator[Stages]:
    """As `show_progress`, for each stage in turn."""
    with contextlib.ExitStack() as shown:

        def begin(noun: str) -> Progress | None:
            shown.close()
            if sys.stderr is None:
                return None
            return shown.enter_context(contextlib.closing(_Display(sys.stderr.isatty(), noun))).advance

        yield begin


class _Display:
    def __init__(self, terminal: bool, noun: str) -> None:
        self._terminal, self._noun, self._count = terminal, noun, 0
        self._bar: Any = None
        self._due = time.monotonic() + (_SECONDS_TO_BAR if terminal else _SECONDS_A_LOG_LINE)

    def advance(self, records: int, fraction: float | None) -> None:
        self._count += records
        if time.monotonic() < self._due:
            return
        if self._terminal:
            self._draw(fraction)
        else:
            self._due = time.monotonic() + _SECONDS_A_LOG_LINE
            say(
                f"{counted(self._count, self._noun)} so far"
                + ("" if fraction is None else f", {fraction:.0%}")
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self, fraction: float | None) -> None:
        from tqdm import tqdm

        text, layout = counted(self._count, self._noun), "{desc} [{elapsed}]"
        if fraction is not None:
            layout = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
        if self._bar is None:
            self._bar = tqdm(
                desc=text, total=1.0, initial=fraction or 0, bar_format=layout, leave=False, miniters=0
            )
        self._bar.bar_format = layout
        self._bar.set_description_str(text, refresh=False)
        self._bar.update((fraction or 0) - self._bar.n)


def print_summary(request: SelectRequest, summary: Summary, seconds: float) -> None:
    out = str(request.out)
    place = "stdout" if out == "-" else out
    who = f"Rank {request.rank} of {request.world_size} wrote" if request.ranked else "Wrote"
    say(f"{who} {counted(summary.rows - summary.resumed_rows, 'pair')} to {place} in {seconds:.1f} s")
    if summary.resumed_rows:
        say(f"  resumed: {summary.resumed_rows:,} of {counted(summary.rows, 'pair')} were there already")
    # The records of release 0.1 may count more than was read.
    share = min(summary.text_kept / max(summary.text_read, 1), 1.0)
    k = " and ".join(dict.fromkeys(str(own or request.k) for own in (request.source_k, request.target_k)))
    say(
        f"  preset {request.preset}, selector {request.selector}, k {k}, eps {request.eps}"
        + ", with a ranker" * bool(request.ranker)
    )
    say(f"  kept {share:.1%} of {summary.text_read / 1e6:,.2f} MB of text")
    empty = counted(summary.empty_documents, "empty document")
    say(f"  {counted(summary.not_converged, 'pair')} did not converge; {empty}")
    if request.min_score is not None:
        say(f"  left out {summary.left_out:,} of {counted(summary.records, 'pair')} for --min-score")
    if summary.blank_rows:
        say(f"  passed over {counted(summary.blank_rows, 'blank row')}")
    if summary.rejected:
        listed = "above" if out == "-" else f"in {out.rstrip('/')}/{REJECTS}/"
        say(f"  skipped {summary.rejected:,} of {counted(summary.records, 'row')}, listed {listed}")
    if request.ranked and out != "-":
        say(f"{out} is finished." if summary.finished else f"{out} is unfinished until the other ranks end.")
        if not summary.records:
            say("Hint: this rank had no unit to do. A lower --shard-size spreads the work over more ranks.")
    if summary.overflowing > _OVERFLOW_SHARE * summary.rows and request.max_tokens is None:
        share = summary.overflowing / summary.rows
        say(f"Hint: about {share:.0%} of the rows will overflow 512 tokens. Lower --k, or set --max-tokens.")
