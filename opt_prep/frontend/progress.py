"""The progress bar of a command. The library shows none."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from opt_prep.core.wording import counted
from opt_prep.frontend.terminal import in_command, say

if TYPE_CHECKING:
    from opt_prep.execution.progress import Stages

# A run that ends before the first of these shows nothing, and does not pay for importing tqdm.
_SECONDS_TO_BAR, _SECONDS_A_LOG_LINE = 0.2, 60.0


@contextlib.contextmanager
def show_progress(noun: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar when stderr is a terminal; a line a minute when it is a job's log.

    Call what it yields with each count of finished things, and with the share done if no `total` gives it.
    """
    if sys.stderr is None or not in_command.get():
        yield lambda *done: None
        return
    with contextlib.closing(_Display(sys.stderr.isatty(), noun, total)) as display:
        yield display.advance


@contextlib.contextmanager
def show_stages() -> Iterator["Stages"]:
    """As `show_progress`, for each stage in turn."""
    with contextlib.ExitStack() as shown:

        def begin(noun: str) -> Callable[..., None]:
            shown.close()
            return shown.enter_context(show_progress(noun))

        yield begin


class _Display:
    def __init__(self, terminal: bool, noun: str, total: int | None) -> None:
        self._terminal, self._noun, self._total, self._count = terminal, noun, total, 0
        self._bar: Any = None
        self._due = time.monotonic() + (_SECONDS_TO_BAR if terminal else _SECONDS_A_LOG_LINE)

    def advance(self, records: int, fraction: float | None = None) -> None:
        self._count += records
        fraction = self._count / self._total if self._total else fraction
        if time.monotonic() < self._due:
            return
        if self._terminal:
            self._draw(fraction)
        else:
            self._due = time.monotonic() + _SECONDS_A_LOG_LINE
            share = "" if fraction is None else f", {fraction:.0%}"
            say(f"{counted(self._count, self._noun)} so far{share}")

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
