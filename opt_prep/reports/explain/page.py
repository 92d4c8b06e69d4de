"""An explanation as a page: the pair view of `report`, with the whole plan and the shared words."""

import base64
from typing import Any

import numpy as np

from opt_prep.reports.explain.analysis import PairAnalysis
from opt_prep.reports.explain.plan import HeatMap
from opt_prep.reports.explain.words import shared_words
from opt_prep.reports.page.content import page_content
from opt_prep.reports.page.file import ONE_PAIR
from opt_prep.reports.page.pairs import PagePair, PairContext, unsought
from opt_prep.reports.page.texts import Span

# The colours of a plan run from its median up, on a log scale, but span at most this ratio.
_PLAN_RANGE = 1e4
_LEVELS = 255


def render_page(analysis: PairAnalysis) -> str:
    names = analysis.names if all(analysis.names) else ()
    aligned_sources = {aligned["source"] for aligned in analysis.row["alignments"]}
    with page_content(analysis.settings) as content:
        pair = PagePair(content, analysis.row, analysis.texts, PairContext(pages=analysis.pages, names=names))
        for point in pair.details["points"]:
            point["words"] = _shared_words(analysis, point["sentences"], point["spans"])
        pair.details["points"] += [
            pair.point(number, partner, similarity, is_aligned=False)
            for number, (partner, similarity) in analysis.partners.items()
            if number not in aligned_sources
        ]
        pair.details["facts"] = ". ".join(line[0].upper() + line[1:] for line in analysis.summary()) + "."
        if analysis.heat.cells.size:
            pair.details["heat"] = _heat_data(analysis.heat)
        title = " and ".join(names) or analysis.row["id"]
        page = content.page(
            ONE_PAIR, title, pairs=[pair.store()], isAlone=True, unsought=unsought(analysis.settings)
        )
        return b"".join(page).decode()


def _shared_words(analysis: PairAnalysis, numbers: list[int], spans: list[Span]) -> list[list[Span]]:
    sentences = [
        text[start:end] if isinstance(text, str) else text[number]
        for text, number, (start, end) in zip(analysis.texts, numbers, spans, strict=True)
    ]
    sides = zip(shared_words(sentences, analysis.scanner), spans, strict=True)
    return [[(start + word.start, start + word.end) for word in words] for words, (start, _) in sides]


def _heat_data(heat: HeatMap) -> dict[str, Any]:
    """One byte a cell."""
    cells, high = heat.cells, float(heat.cells.max())
    levels = np.zeros(cells.shape)
    if high > 0 and heat.of_plan:
        low = min(max(float(np.median(cells)), high / _PLAN_RANGE), high / 2)
        levels = np.log(np.maximum(cells, low) / low) / np.log(high / low)
    elif high > 0:
        levels = cells / high
    note = (
        "Stronger blue is more weight, on a log scale."
        if heat.of_plan
        else "This selector makes no plan, so blue is similarity."
    )
    down, across = heat.steps
    return {
        "shape": cells.shape,
        "extent": [cells.shape[0] * down, cells.shape[1] * across],
        "levels": base64.b64encode(np.rint(levels * _LEVELS).astype(np.uint8).tobytes()).decode(),
        "note": f"{note} A cell shows the largest of {down} × {across} entries."
        if down * across > 1
        else note,
    }
