"""An explanation as one HTML file that loads nothing else."""

import base64
import hashlib
import json
from html import escape
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from opt_prep.reports.explain.analysis import PairAnalysis
from opt_prep.reports.explain.plan import HeatMap

# The colours of a plan run from its median up, on a log scale, but span at most this ratio.
_PLAN_RANGE = 1e4
_LEVELS = 255


def render_page(analysis: PairAnalysis) -> str:
    """Users' text is escaped, and the page's policy lets only its own script run."""
    layout, style, script = (
        resources.files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    source, target = analysis.sides
    heat, low, high = _heat_data(analysis.heat)
    return Template(layout).substitute(
        title=escape(f"{source.name} and {target.name}"),
        summary="".join(f"<span>{escape(line)}</span>" for line in analysis.summary()),
        labelled="" if source.labelled or target.labelled else "hidden",
        documents="\n".join(_document(analysis, side) for side in (0, 1)),
        alignments="".join(map(_alignment, analysis.row["alignments"])) or "<li>None</li>",
        heat_title="Transport plan" if analysis.heat.of_plan else "Similarity",
        heat_note=_heat_note(analysis.heat),
        low=f"{low:.2g}",
        high=f"{high:.2g}",
        # Numbers and base64 only, so nothing in it can close its element.
        data=json.dumps({"heat": heat, "sides": _sides_data(analysis)}, separators=(",", ":")),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _document(analysis: PairAnalysis, index: int) -> str:
    side, items = analysis.sides[index], []
    for number in range(len(side.sentences)):
        pieces = map(escape, analysis.pieces(index, number))
        text = "".join(f"<mark>{piece}</mark>" if place % 2 else piece for place, piece in enumerate(pieces))
        classes = [name for name in ("selected", "labelled") if number in getattr(side, name)]
        attributes = f' class="{" ".join(classes)}" tabindex="0"' if classes else ""
        items.append(f'<li{attributes}><p dir="auto">{text}</p></li>\n')
    return (
        f"<section><h2>{side.role.title()} <bdi>{escape(side.name)}</bdi> "
        f"<small>{len(side.selected):,} of {len(side.sentences):,} sentences kept</small></h2>\n"
        f'<ol id="{side.role}" start="0">\n{"".join(items)}</ol></section>'
    )


def _alignment(alignment: dict[str, Any]) -> str:
    return (
        f'<li><button data-source="{alignment["source"]}"><span>{alignment["source"]} ↔ {alignment["target"]}'
        f"</span><span>similarity {alignment['similarity']:.2f}</span></button></li>"
    )


def _sides_data(analysis: PairAnalysis) -> list[dict[str, Any]]:
    """Words are flat (start, end, number) triples, and only those that both documents have."""
    words = [
        [analysis.words(index, sentence) for sentence in range(len(side.sentences))]
        for index, side in enumerate(analysis.sides)
    ]
    source_ids, target_ids = ({word.id for sentence in side for word in sentence} for side in words)
    numbers = {word: number for number, word in enumerate(sorted(source_ids & target_ids))}
    return [
        {
            "partners": side.partners,
            "similarities": [round(value, 3) for value in side.similarities],
            "scores": [float(f"{value:.3g}") for value in side.scores],
            "words": [
                [n for start, end, word in sentence if word in numbers for n in (start, end, numbers[word])]
                for sentence in own
            ],
        }
        for side, own in zip(analysis.sides, words, strict=True)
    ]


def _heat_data(heat: HeatMap) -> tuple[dict[str, Any], float, float]:
    """One byte a cell, and the values that the ends of the scale stand for."""
    cells, low, high = heat.cells, 0.0, float(heat.cells.max(initial=0.0))
    levels = np.zeros(cells.shape)
    if high > 0 and heat.of_plan:
        low = min(max(float(np.median(cells)), high / _PLAN_RANGE), high / 2)
        levels = np.log(np.maximum(cells, low) / low) / np.log(high / low)
    elif high > 0:
        levels = cells / high
    encoded = base64.b64encode(np.rint(levels * _LEVELS).astype(np.uint8).tobytes()).decode()
    return (
        {"height": cells.shape[0], "width": cells.shape[1], "steps": heat.steps, "levels": encoded},
        low,
        high,
    )


def _heat_note(heat: HeatMap) -> str:
    note = "Source runs down, target across." + (" Mass on a log scale." if heat.of_plan else "")
    down, across = heat.steps
    return note + (f" A cell shows the largest of {down} × {across} entries." if down * across > 1 else "")
