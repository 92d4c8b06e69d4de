"""The progress bar and the closing summary of `select`."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from opt_prep.cli.terminal import say
from opt_prep.core.settings import Settings
from opt_prep.execution.counts import Counts
from opt_prep.execution.job import Job, Piece

_OVERFLOW_SHARE = 0.2


@contextlib.contextmanager
def progress_bar(job: Job) -> Iterator[Callable[[Piece], None] | None]:
    """A callback that draws a bar, when stderr is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    sizes = [source.size() for source in job.sources]
    total = len(sizes) if all(sizes) else None
    layout = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]" if total else "{desc} [{elapsed}]"
    pairs = 0
    with tqdm(total=total, bar_format=layout, leave=False, delay=0.2, miniters=0) as bar:

        def advance(piece: Piece) -> None:
            nonlocal pairs
            pairs += piece.counts.records
            bar.set_description_str(f"{pairs:,} pairs", refresh=False)
            size = sizes[piece.unit.file]
            bar.update(piece.unit.file + (piece.position.offset / size if size else 0) - bar.n)

        yield advance


def print_summary(settings: Settings, counts: Counts, out: str, seconds: float) -> None:
    share = counts.text_kept / counts.text_read if counts.text_read else 0.0
    say(f"Wrote {counts.rows:,} pairs to {out} in {seconds:.1f} s")
    say(f"  preset {settings.preset}, selector {settings.selector}, k {settings.k}, eps {settings.eps}")
    say(f"  kept {share:.1%} of {counts.text_read / 1e6:,.2f} MB of text")
    say(f"  {counts.not_converged:,} pairs did not converge; {counts.empty_documents:,} empty documents")
    if counts.overflowing > _OVERFLOW_SHARE * counts.rows and settings.max_tokens is None:
        share = counts.overflowing / counts.rows
        say(f"Hint: about {share:.0%} of the rows will overflow 512 tokens. Lower --k, or set --max-tokens.")
