"""Does one paper cite another? Matchers read the start of both, the selected sentences, or some of each.

    OPT_PREP_DATA=corpora python -m benchmarks.citations work/

Finished runs in the folder are kept, so the command can be stopped and given again.
"""

import os
from pathlib import Path
from typing import Any
from unittest import mock

import click
import numpy as np
from scipy import stats

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.matching import selectors
from opt_prep.matching.comparison import Comparison, Scores, positions

WINDOW = 256
# The title and two sentences, which take about half of a side's room.
FIRST_SENTENCES = 3
READINGS = ["start", "selected", "mixture"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS: dict[str, dict[str, Any]] = {
    "tiny": {
        "model": "google/bert_uncased_L-2_H-128_A-2",
        "plain": True,
        "max_length": WINDOW,
        "epochs": 2,
        "lr": 2e-4,
        "batch_size": 16,
    },
    "frozen": {"model": MINILM, "arch": "bert-avg", "epochs": 2},
    "tuned": {"model": MINILM, "plain": True, "max_length": WINDOW, "epochs": 1, "lr": 5e-5},
}


def start_then_selected(comparison: Comparison, settings: Settings) -> Scores:
    """Score as `opt` does, but put each side's first sentences above all others."""
    scores = selectors.partial(comparison, settings)
    raised = []
    for number, side in enumerate(comparison.sides):
        places = positions(side.sentences.bounds)
        raised.append(np.where(places < FIRST_SENTENCES, 1000.0 - places, scores.side(number)))
    return Scores(raised[0], raised[1], scores.plans)


def make_set(work: Path, split: int) -> Path:
    folder = work / f"set-{split}"
    if not folder.exists():
        real = Path(os.environ["OPT_PREP_DATA"]) / "real"
        opt_prep.pairs(
            real / "citing.csv", docs=real / "papers.jsonl", splits="70,10,20", seed=split, out=folder
        )
    return folder


def make_shards(work: Path, split: int, reading: str) -> Path:
    folder = work / f"shards-{split}-{reading}"
    selector = "lead" if reading == "start" else "opt"
    changed = {"opt": start_then_selected} if reading == "mixture" else {}
    # Twelve sentences overfill a side's room, and the window then drops those with the lowest scores.
    with mock.patch.dict(selectors.SELECTORS, changed):
        opt_prep.select_files(make_set(work, split), out=folder, selector=selector, k=12, max_tokens=WINDOW)
    return folder


def with_interval(by_split: np.ndarray, sign: str = "") -> str:
    """The mean in percent with its 95% interval, by Student's t over the splits."""
    mean = 100 * by_split.mean()
    margin = 100 * stats.sem(by_split) * stats.t.ppf(0.975, len(by_split) - 1)
    return f"{mean:{sign}.1f} [{mean - margin:{sign}.1f}, {mean + margin:{sign}.1f}]"


def table_row(name: str, runs: dict[str, list[list[dict[str, Any]]]], part: str) -> str:
    """`runs` has the metrics of each reading, split and seed."""

    def by_split(reading: str, key: str) -> np.ndarray:
        return np.mean([[run[key]["accuracy"] for run in seeds] for seeds in runs[reading]], axis=1)

    start, selected, mixture = (by_split(reading, part) for reading in READINGS)
    cells = [with_interval(accuracies) for accuracies in (start, selected, mixture)]
    cells += [with_interval(gains, "+") for gains in (selected - start, mixture - start, mixture - selected)]
    cells.append(with_interval(by_split("selected", "baseline")) if part == "test" else "")
    return f"| {name}, {part} | {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("work", type=Path)
@click.option("--model", "models", type=click.Choice(list(MODELS)), multiple=True, default=list(MODELS))
@click.option("--splits", default=5)
@click.option("--seeds", default=3)
def main(work: Path, models: list[str], splits: int, seeds: int) -> None:
    gains = ["selected - start", "mixture - start", "mixture - selected"]
    print(f"| | {' | '.join([*READINGS, *gains])} | baseline |")
    for name in models:
        runs: dict[str, list[list[dict[str, Any]]]] = {reading: [] for reading in READINGS}
        for split in range(splits):
            for reading in READINGS:
                shards = make_shards(work, split, reading)
                folder = work / f"{name}-{split}-{reading}"
                runs[reading].append(
                    [
                        opt_prep.train(shards, out=folder / str(seed), seed=seed, **MODELS[name])
                        for seed in range(seeds)
                    ]
                )
        print(table_row(name, runs, "validation"))
        print(table_row(name, runs, "test"), flush=True)


if __name__ == "__main__":
    main()
