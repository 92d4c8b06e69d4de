"""The report of `evaluate` for people: as tables of plain text, and as a plot of quality against k."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from opt_prep.base.errors import InputError
from opt_prep.base.schema import SIDES
from opt_prep.review.evaluating import COMPARING, SWEPT, matters
from opt_prep.review.metrics import LINK_METRICS, PASSAGE_METRICS
from opt_prep.review.summary import Estimate, Measured, Report

# A line of a table, as its cells by their headings.
_Line = dict[str, str]
# A line of the plot, as the metrics at each place on the axis of k.
_Curve = dict[int, dict[str, Estimate]]

_SENTENCE_HEADINGS = {"recall": "R@k", "precision": "P@k", "mrr": "MRR"}
_PAIR_HEADINGS = {"auc": "AUC", "accuracy": "accuracy", "f1": "F1"}
_KEPT_HEADINGS = {"text_kept": "text kept", "sentences_kept": "sentences kept"}
_PREDICTION_METRICS = ("prediction_accuracy", "prediction_f1")
_PLOTTED_METRICS = ("recall", "precision")
_MARKERS = "os^Dv"


def format_report(report: Report, differences: bool = False) -> str:
    """Write the tables and the notes. With `differences`, lines show how far they are from the first."""
    tables = _Tables(report, differences)
    blocks = [*tables.of_sentences(), *tables.of_matches(), *tables.of_pairs()]
    notes = list(report["notes"])
    if report["bootstrap"]:
        units = "pairs" if report["resample"] == "pair" else f"{report['resample']} documents"
        notes.insert(0, f"In brackets: 95% intervals from {report['bootstrap']:,} resamples of the {units}.")
    if differences:
        notes.append("Signed values are paired differences from the first line's settings.")
    if notes:
        blocks.append("\n".join(notes))
    return "\n\n".join(blocks)


def draw(report: Report, image_format: str) -> bytes:
    """Draw a panel for each side and metric, with a line for each combination of settings other than k."""
    # Not pyplot, which would look for a screen and keep the figure alive.
    from matplotlib.figure import Figure

    results = report["results"]
    sides = _labelled_sides(report)
    if not sides:
        raise InputError("--plot needs labelled sentences: source_gold or target_gold, on positive pairs")
    counts = sorted(
        {result["settings"]["k"] for result in results}, key=lambda k: math.inf if k == "all" else k
    )
    curves = _curves(results, counts)

    figure = Figure(figsize=(4.5 * len(sides) + 1, 6.5 + len(curves) / 8), layout="constrained")
    panels = figure.subplots(len(_PLOTTED_METRICS), len(sides), sharex=True, squeeze=False)
    for row, metric in zip(panels, _PLOTTED_METRICS, strict=True):
        for panel, side in zip(row, sides, strict=True):
            for number, (label, curve) in enumerate(curves.items()):
                _draw_curve(panel, label, _MARKERS[number % len(_MARKERS)], curve, f"{side}_{metric}")
            title = f"{side} {_SENTENCE_HEADINGS[metric]}"
            panel.set(title=title, xticks=range(len(counts)), xticklabels=counts)
            panel.set_ylim(bottom=0)
            panel.grid(alpha=0.3)
    for panel in panels[-1]:
        panel.set_xlabel("k, sentences kept on each side")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=len(sides))
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=110)
    return image.getvalue()


class _Tables:
    """The tables of one report. Each method gives those of its kind that the report has metrics for."""

    def __init__(self, report: Report, differences: bool) -> None:
        self._report = report
        self._differences = differences
        self._results = report["results"]
        self._first = report["results"][0]

    def of_sentences(self) -> Iterator[str]:
        if not self._first["settings"]:
            return
        all_pairs = f"{self._report['pairs']:,} pairs"
        sides = _labelled_sides(self._report)
        if not sides:
            yield self._sentence_table(all_pairs, {})
        for side in sides:
            labelled = self._report["labelled_pairs"][side]
            headings = {f"{side}_{name}": heading for name, heading in _SENTENCE_HEADINGS.items()}
            yield self._sentence_table(
                f"{side.title()} sentences, on {labelled:,} labelled of {all_pairs}", headings
            )

    def of_matches(self) -> Iterator[str]:
        yield from self._match_table("Passages", PASSAGE_METRICS)
        yield from self._match_table("Links", LINK_METRICS)
        title = "The model's predictions"
        if self._report["protocol"]:
            title += ", on the same pairs as below"
        yield from self._match_table(title, _PREDICTION_METRICS)

    def of_pairs(self) -> Iterator[str]:
        protocol = self._report["protocol"]
        if not protocol:
            return
        lines = []
        for result, label in self._distinct_in(COMPARING):
            for score, threshold in result["thresholds"].items():
                line = {**label, "column": score}
                for metric, heading in _PAIR_HEADINGS.items():
                    line[heading] = self._cell(result, f"{score}_{metric}")
                line["threshold"] = _format(threshold, ".4g")
                lines.append(line)
        yield _table(f"Telling positive pairs from negative ones, {protocol}", lines)

    def _sentence_table(self, title: str, headings: dict[str, str]) -> str:
        kept = "text_kept" if "text_kept" in self._first["metrics"] else "sentences_kept"
        lines = _labels(self._results, always=("selector", "k"))
        for result, line in zip(self._results, lines, strict=True):
            for metric, heading in headings.items():
                line[heading] = self._cell(result, metric)
            line[_KEPT_HEADINGS[kept]] = _format(result["metrics"][kept]["value"], ".1%")
        return _table(title, lines)

    def _match_table(self, title: str, metrics: Sequence[str]) -> Iterator[str]:
        # A metric of all pairs has no suffix, and that of one kind of pair has "/" and the kind.
        suffixes = [
            name.removeprefix(metrics[0]) for name in self._first["metrics"] if name.startswith(metrics[0])
        ]
        lines = []
        for result, label in self._distinct_in(["segmenter"]):
            for suffix in suffixes:
                line = dict(label)
                if len(suffixes) > 1:
                    line["kind"] = suffix.removeprefix("/") or "all"
                for metric in metrics:
                    heading = metric.split("_")[-1].replace("f1", "F1")
                    line[heading] = self._cell(result, metric + suffix)
                lines.append(line)
        if lines:
            yield _table(title, lines)

    def _distinct_in(self, settings: Sequence[str]) -> Iterator[tuple[Measured, _Line]]:
        """The first result for each folder and each value of these settings, with its label."""
        seen = set()
        for result, full_label in zip(self._results, _labels(self._results), strict=True):
            label = {name: value for name, value in full_label.items() if name in ("shards", *settings)}
            key = tuple(label.values())
            if key not in seen:
                seen.add(key)
                yield result, label

    def _cell(self, result: Measured, metric: str) -> str:
        is_relative = self._differences and result is not self._first
        estimate = result["differences"][metric] if is_relative else result["metrics"][metric]
        style = "+.3f" if is_relative else ".3f"
        value = _format(estimate["value"], style)
        if estimate["low"] is None:
            return value
        return f"{value} [{_format(estimate['low'], style)}, {_format(estimate['high'], style)}]"


def _labelled_sides(report: Report) -> list[str]:
    return [side for side in SIDES if f"{side}_recall" in report["results"][0]["metrics"]]


def _labels(results: Sequence[Measured], always: Sequence[str] = ()) -> list[_Line]:
    """For each result, the settings that tell it from the others, and those named in `always`."""
    all_settings = [result["settings"] for result in results]
    if not all_settings[0]:
        # Predictions differ only in their files.
        return [{"shards": str(result["shards"])} if len(results) > 1 else {} for result in results]
    names = [
        name for name in (*SWEPT, "invert", "max_tokens") if name in always or _varies(name, all_settings)
    ]
    labels = []
    for result, settings in zip(results, all_settings, strict=True):
        label = {"shards": result["shards"]} if result["shards"] else {}
        for name in names:
            is_shown = settings[name] and matters(name, settings["selector"])
            label[name] = str(settings[name]) if is_shown else "-"
        labels.append(label)
    return labels


def _varies(name: str, all_settings: Sequence[dict[str, Any]]) -> bool:
    if name == "reg":
        # A preset brings its own reg, so reg needs a column only if it varies within a preset.
        presets = {settings["preset"] for settings in all_settings}
        return len({(settings["preset"], settings["reg"]) for settings in all_settings}) > len(presets)
    return len({settings[name] for settings in all_settings}) > 1


def _format(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _table(title: str, lines: list[_Line]) -> str:
    headings = list(lines[0])
    rows = [headings, *(list(line.values()) for line in lines)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([title, *padded])


def _curves(results: Sequence[Measured], counts: list[Any]) -> dict[str, _Curve]:
    """Group the results that differ only in k, under their text in the legend."""
    curves: dict[str, _Curve] = {}
    for result, label in zip(results, _labels(results, always=("selector",)), strict=True):
        legend = ", ".join(f"{name} {value}" for name, value in label.items() if name != "k" and value != "-")
        # A dollar in a folder's name would start a formula.
        curve = curves.setdefault(legend.replace("$", r"\$"), {})
        curve[counts.index(result["settings"]["k"])] = result["metrics"]
    return curves


def _draw_curve(panel: Any, label: str, marker: str, curve: _Curve, metric: str) -> None:
    places = sorted(curve)
    estimates = [curve[place][metric] for place in places]
    values = [estimate["value"] for estimate in estimates]
    lows = [estimate["low"] for estimate in estimates]
    highs = [estimate["high"] for estimate in estimates]
    (line,) = panel.plot(places, values, marker=marker, markersize=4, label=label)
    if None not in lows:
        panel.fill_between(places, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
