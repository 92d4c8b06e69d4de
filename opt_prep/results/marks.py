"""The parts of a document that may match without being copied: quotations, references and ignored text."""

from collections.abc import Sequence

import numpy as np

from opt_prep.core.arrays import Ints
from opt_prep.core.settings import Settings
from opt_prep.formats.values import joined
from opt_prep.results.quotations import Span, quoted_spans
from opt_prep.results.references import reference_spans

__all__ = ["Span", "ignored_spans", "quoted_spans", "reference_spans"]


def ignored_spans(texts: Sequence[bytes], settings: Settings) -> list[Ints]:
    """For each text, starts and ends."""
    found = [np.empty((0, 2), np.int64)] * len(texts)
    if not settings.ignore_text:
        return found
    # Only now, since they load the kernels.
    from opt_prep.text.detection import detect_languages
    from opt_prep.text.pair_languages import positions_by
    from opt_prep.text.scanner import scanner_for

    for language, own in positions_by(detect_languages(joined(texts))).items():
        spans = scanner_for(settings, language).ignored_spans(joined([texts[each] for each in own]))
        for place, each in zip(own, spans, strict=True):
            found[place] = each
    return found
