"""The progress bar."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from opt_prep.core.wording import counted
from opt_prep.execution.progress import Progress, Stages
from opt_prep.frontend.terminal import say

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
