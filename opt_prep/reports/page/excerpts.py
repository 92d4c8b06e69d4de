"""What a document's view shows of another document: some of its pieces, and nothing between them."""

import numpy as np

from opt_prep.core.arrays import Ints
from opt_prep.core.spans import SpanSet
from opt_prep.reports.page.texts import PageText

_OMISSION = " […] "


class Excerpt:
    """The text of these spans, of which there is at least one, without markup or ignored text."""

    def __init__(self, whole: PageText, spans: Ints) -> None:
        extent = [int(spans.min()), int(spans.max())]
        places = np.arange(*extent)
        is_shown = SpanSet(*spans.T).holds(places) & ~SpanSet(*whole.uncompared(extent).T).holds(places)
        edges = np.flatnonzero(np.diff(is_shown, prepend=False, append=False))
        self._parts = extent[0] + edges.reshape(-1, 2)
        self.text = ""
        starts = []
        previous_end = None
        for start, end in self._parts.tolist():
            if previous_end is not None:
                self.text += _in_place_of(whole, previous_end, start)
            starts.append(len(self.text))
            self.text += whole.text[start:end]
            previous_end = end
        self._starts = np.array(starts, np.int64)

    def places_of(self, places: Ints) -> Ints:
        """From places in the whole document. One that was left out goes to the nearest edge before it."""
        if not len(self._parts):
            return np.zeros_like(places)
        parts = np.maximum(np.searchsorted(self._parts[:, 0], places, "right") - 1, 0)
        starts = self._parts[parts, 0]
        return self._starts[parts] + np.clip(places, starts, self._parts[parts, 1]) - starts


def _in_place_of(whole: PageText, start: int, end: int) -> str:
    words = whole.words_at([start, end])
    return _OMISSION if words.stop > words.start else " "
