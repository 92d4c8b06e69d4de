"""Does one paper cite another? Matchers read the start of both, the selected sentences, or some of each.

    OPT_PREP_DATA=corpora python -m benchmarks.citations work/

Finished runs in the folder are kept, so the command can be stopped and given again.
"""

import csv
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from scipy import stats

import opt_prep
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder
from opt_prep.base.schema import SPLITS
from opt_prep.base.settings import Settings
from opt_prep.matching import selectors
from opt_prep.matching.comparison import Comparison, Scores, positions
from opt_prep.mining.splitting import split_graph

# The journal version of another of the papers, which would leak into that one's split.
NEAR_COPY = "J90-1003"
FOLDS = 5
SEEDS = 3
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
}


def start_then_selected(comparison: Comparison, settings: Settings) -> Scores:
    """Score as `opt` does, but put each side's first sentences above all others."""
    scores = selectors.partial(comparison, settings)
    raised = []
    for number, side in enumerate(comparison.sides):
        places = positions(side.sentences.bounds)
        raised.append(np.where(places < FIRST_SENTENCES, 1000.0 - places, scores.side(number)))
    return Scores(raised[0], raised[1], scores.plans)


def make_set(work: Path, fold: int) -> list[Path]:
    """One fold is the test split, and the next is for validation. `pairs` gives each split its negatives.

    Its own splits would not do, since nearly every seed holds out the same close group of papers.
    """
    folder = work / f"set-{fold}"
    folder.mkdir(parents=True, exist_ok=True)
    with (data_folder() / "real/citing.csv").open(encoding="utf-8", newline="") as stream:
        header, *citations = csv.reader(stream)
    citations = [citation for citation in citations if NEAR_COPY not in citation]
    names, numbers = np.unique(citations, return_inverse=True)
    edges = numbers.reshape(-1, 2)
    fold_of_paper = split_graph(len(names), *edges.T, shares=[1] * FOLDS, seed=0)
    split_of_paper = np.array(["test", "validation", *["train"] * (FOLDS - 2)])[
        (fold_of_paper - fold) % FOLDS
    ]
    files = [folder / f"{split}.parquet" for split in SPLITS]
    for split, file in zip(SPLITS, files, strict=True):
        if not file.exists():
            inside = edges[(split_of_paper[edges] == split).all(axis=1)]
            positives = folder / f"{split}.csv"
            positives.write_text("\n".join(map(",".join, [header, *names[inside]])), encoding="utf-8")
            opt_prep.pairs(positives, docs=papers(), splits="100,0,0", out=folder / split, overwrite=True)
            (folder / split / "train.parquet").rename(file)
    return files


def papers() -> Path:
    return data_folder() / "real/papers.jsonl"


def make_shards(work: Path, fold: int, reading: str) -> Path:
    folder = work / f"shards-{fold}-{reading}"
    selector = "lead" if reading == "start" else "opt"
    changed = {"opt": start_then_selected} if reading == "mixture" else {}
    # Twelve sentences overfill a side's room, and the window then drops those with the lowest scores.
    with mock.patch.dict(selectors.SELECTORS, changed):
        opt_prep.select_files(
            make_set(work, fold), docs=papers(), out=folder, selector=selector, k=12, max_tokens=WINDOW
        )
    return folder


def train_seeds(work: Path, model: str, fold: int, reading: str) -> list[dict[str, Any]]:
    shards = make_shards(work, fold, reading)
    folder = work / f"{model}-{fold}-{reading}"
    return [
        opt_prep.train(shards, out=folder / str(seed), seed=seed, **MODELS[model]) for seed in range(SEEDS)
    ]


def audit_row(work: Path, fold: int) -> dict[str, str]:
    files = make_set(work, fold)
    sizes = {split: str(pq.read_metadata(file).num_rows) for split, file in zip(SPLITS, files, strict=True)}
    return {"fold": str(fold), **sizes, "leak": str(opt_prep.audit(files, docs=papers())["leak"])}


def with_interval(repeats: np.ndarray, sign: str = "") -> str:
    """The mean in percent with its 95% interval, by Student's t over the repeats."""
    mean = 100 * repeats.mean()
    margin = 100 * stats.sem(repeats) * stats.t.ppf(0.975, len(repeats) - 1)
    return f"{mean:{sign}.1f} [{mean - margin:{sign}.1f}, {mean + margin:{sign}.1f}]"


def model_rows(work: Path, model: str) -> Iterator[dict[str, str]]:
    runs = {
        reading: [train_seeds(work, model, fold, reading) for fold in range(FOLDS)] for reading in READINGS
    }

    def by_fold(reading: str, key: str) -> np.ndarray:
        return np.mean([[run[key]["accuracy"] for run in seeds] for seeds in runs[reading]], axis=1)

    for split in ("validation", "test"):
        accuracies = {reading: by_fold(reading, split) for reading in READINGS}
        row = {"model": model, "split": split}
        row |= {reading: with_interval(accuracies[reading]) for reading in READINGS}
        for earlier, later in itertools.combinations(READINGS, 2):
            row[f"{later} - {earlier}"] = with_interval(accuracies[later] - accuracies[earlier], "+")
        if split == "test":
            row["baseline"] = with_interval(by_fold("selected", "baseline"))
        yield row


def main(work: Path) -> None:
    print_table("The sets", [audit_row(work, fold) for fold in range(FOLDS)])
    print_table("Accuracy", [row for model in MODELS for row in model_rows(work, model)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
