"""A report as a plot of quality against k."""

import io
from typing import Any

from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.evaluation.summary import Report
from opt_prep.evaluation.tables import describe

_METRICS = {"recall": "R@k", "precision": "P@k"}
_MARKERS = "os^Dv"


def draw(report: Report, image_format: str) -> bytes:
    """One panel for each side and metric, and one line for each combination of the other settings."""
    # Not pyplot, which would look for a screen and keep the figure alive.
    from matplotlib.figure import Figure

    results = report["results"]
    sides = [side for side in SIDES if f"{side}_recall" in results[0]["metrics"]]
    if not sides:
        raise InputError("--plot needs labelled sentences: source_gold or target_gold, on positive pairs")
    counts = sorted(
        {each["settings"]["k"] for each in results}, key=lambda k: float("inf") if k == "all" else k
    )
    lines: dict[str, dict[int, Any]] = {}
    for result, settings in zip(results, describe(results, always=("selector",)), strict=True):
        label = ", ".join(
            f"{name} {value}" for name, value in settings.items() if name != "k" and value != "-"
        )
        # A dollar in a folder's name would start a formula.
        lines.setdefault(label.replace("$", r"\$"), {})[counts.index(result["settings"]["k"])] = result[
            "metrics"
        ]

    figure = Figure(figsize=(4.5 * len(sides) + 1, 6.5 + len(lines) / 8), layout="constrained")
    panels = figure.subplots(len(_METRICS), len(sides), sharex=True, squeeze=False)
    for row, (metric, heading) in zip(panels, _METRICS.items(), strict=True):
        for panel, side in zip(row, sides, strict=True):
            for number, (label, points) in enumerate(lines.items()):
                _draw_line(panel, label, _MARKERS[number % len(_MARKERS)], points, f"{side}_{metric}")
            panel.set(title=f"{side} {heading}", xticks=range(len(counts)), xticklabels=counts)
            panel.set_ylim(bottom=0)
            panel.grid(alpha=0.3)
    for panel in panels[-1]:
        panel.set_xlabel("k, sentences kept on each side")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=len(sides))
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=110)
    return image.getvalue()


def _draw_line(panel: Any, label: str, marker: str, points: dict[int, Any], metric: str) -> None:
    places = sorted(points)
    values, lows, highs = ([points[at][metric][name] for at in places] for name in ("value", "low", "high"))
    (line,) = panel.plot(places, values, marker=marker, markersize=4, label=label)
    if None not in lows:
        panel.fill_between(places, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
