"""A report as plain text tables."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

from opt_prep.base.errors import InputError
from opt_prep.base.schema import SIDES
from opt_prep.review.evaluating import COMPARING, SWEPT, matters
from opt_prep.review.metrics import LINK_METRICS, PASSAGE_METRICS
from opt_prep.review.summary import Measured, Report

_SENTENCE_HEADINGS = {"recall": "R@k", "precision": "P@k", "mrr": "MRR"}
_PAIR_HEADINGS = {"auc": "AUC", "accuracy": "accuracy", "f1": "F1"}
_PREDICTION_METRICS = ("prediction_accuracy", "prediction_f1")
_KEPT_HEADINGS = {"text_kept": "text kept", "sentences_kept": "sentences kept"}


def format_report(report: Report, differences: bool = False) -> str:
    """With `differences`, lines after the first show how far they are from it."""
    blocks = [
        *_sentence_tables(report, differences),
        *_match_tables(report, differences),
        *_pair_table(report, differences),
    ]
    notes = list(report["notes"])
    if report["bootstrap"]:
        units = "pairs" if report["resample"] == "pair" else f"{report['resample']} documents"
        notes.insert(0, f"In brackets: 95% intervals from {report['bootstrap']:,} resamples of the {units}.")
    if differences:
        notes.append("Signed values are paired differences from the first line's settings.")
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)]))


def describe(results: Sequence[Measured], always: Sequence[str] = ()) -> list[dict[str, str]]:
    """For each result, the settings that tell it from the others."""
    settings = [result["settings"] for result in results]
    if not settings[0]:
        return [{"shards": str(result["shards"])} if len(results) > 1 else {} for result in results]
    # A preset or a selector brings its own reg and iters, which need no column then.
    own_reg = len({(each["preset"], each["reg"]) for each in settings}) > len(
        {each["preset"] for each in settings}
    )
    names = [
        name
        for name in (*SWEPT, "invert", "max_tokens")
        if name in always or (own_reg if name == "reg" else len({each[name] for each in settings}) > 1)
    ]
    return [
        ({"shards": result["shards"]} if result["shards"] else {})
        | {name: str(each[name] or "-") if matters(name, each["selector"]) else "-" for name in names}
        for result, each in zip(results, settings, strict=True)
    ]


def _sentence_tables(report: Report, differences: bool) -> Iterator[str]:
    results = report["results"]
    if not results[0]["settings"]:
        return
    kept = next(name for name in _KEPT_HEADINGS if name in results[0]["metrics"])
    sides = [side for side in SIDES if f"{side}_recall" in results[0]["metrics"]]
    for side in sides or [""]:
        headings = {f"{side}_{name}": heading for name, heading in _SENTENCE_HEADINGS.items() if side}
        lines = []
        for result, line in zip(results, describe(results, always=("selector", "k")), strict=True):
            relative = differences and result is not results[0]
            line |= {heading: _cell(result, name, relative) for name, heading in headings.items()}
            lines.append(line | {_KEPT_HEADINGS[kept]: _format(result["metrics"][kept]["value"], ".1%")})
        title = f"{report['pairs']:,} pairs"
        if side:
            title = f"{side.title()} sentences, on {report['labelled_pairs'][side]:,} labelled of {title}"
        yield _table(title, lines)


def _distinct(results: Sequence[Measured], names: Sequence[str]) -> Iterator[tuple[Measured, dict[str, str]]]:
    """The first result of each folder, or for each value of these settings, with its label."""
    seen = set()
    for result, settings in zip(results, describe(results), strict=True):
        label = {name: value for name, value in settings.items() if name in ("shards", *names)}
        if (key := tuple(label.values())) not in seen:
            seen.add(key)
            yield result, label


def _match_tables(report: Report, differences: bool) -> Iterator[str]:
    results = report["results"]
    predictions = "The model's predictions" + (", on the same pairs as below" if report["protocol"] else "")
    for title, names in (
        ("Passages", PASSAGE_METRICS),
        ("Links", LINK_METRICS),
        (predictions, _PREDICTION_METRICS),
    ):
        suffixes = [
            name.removeprefix(names[0]) for name in results[0]["metrics"] if name.startswith(names[0])
        ]
        lines = [
            label
            | ({"kind": suffix[1:] or "all"} if len(suffixes) > 1 else {})
            | {
                name.rpartition("_")[2].replace("f1", "F1"): _cell(
                    result, name + suffix, differences and result is not results[0]
                )
                for name in names
            }
            for result, label in _distinct(results, ["segmenter"])
            for suffix in suffixes
        ]
        if lines:
            yield _table(title, lines)


def _pair_table(report: Report, differences: bool) -> Iterator[str]:
    if not report["protocol"]:
        return
    results, lines = report["results"], []
    for result, label in _distinct(results, COMPARING):
        relative = differences and result is not results[0]
        for score in result["thresholds"]:
            cells = {
                text: _cell(result, f"{score}_{name}", relative) for name, text in _PAIR_HEADINGS.items()
            }
            threshold = _format(result["thresholds"][score], ".4g")
            lines.append({**label, "column": score, **cells, "threshold": threshold})
    yield _table(f"Telling positive pairs from negative ones, {report['protocol']}", lines)


def _cell(result: Measured, metric: str, relative: bool) -> str:
    spread, style = (
        (result["differences"][metric], "+.3f") if relative else (result["metrics"][metric], ".3f")
    )
    value, low, high = (_format(each, style) for each in (spread["value"], spread["low"], spread["high"]))
    return value if spread["low"] is None else f"{value} [{low}, {high}]"


def _format(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _table(title: str, lines: list[dict[str, str]]) -> str:
    rows = [list(lines[0]), *(list(line.values()) for line in lines)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


# A report as a plot of quality against k.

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
