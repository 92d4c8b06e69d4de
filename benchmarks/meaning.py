"""What `--meaning` finds, and how long it takes. Name the tables to make, or none for all."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opt_prep
from benchmarks.rewrites import passages_of, plagdet, rows_of
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

TIERS = ("off", "fast", "full")


def _metrics(pairs: Path, **options: object) -> dict[str, float]:
    found = opt_prep.evaluate(pairs, bootstrap=0, **options)["results"][0]["metrics"]
    return {name: each["value"] for name, each in found.items()}


def passages(tier: str, folder: Path) -> Iterator[tuple[str, str]]:
    for kind in ("gpt4", "essays", "translated"):
        found = passages_of(pairs := rows_of(f"planted-{kind}"), meaning=tier)
        accused = np.mean([bool(own) for own, pair in zip(found, pairs, strict=True) if not pair["cases"]])
        yield (
            f"`planted-{kind}`: plagdet; unrelated with a passage",
            f"{plagdet(pairs, found):.3f}; {accused:.0%}",
        )
    opt_prep.select_files(
        data_folder() / "short-answers/pairs.csv", out=folder / "answers", passages=True, meaning=tier
    )
    rows = opt_prep.open_results(folder / "answers").pairs(["label", "passages"]).to_pylist()
    copiers, honest = (
        sum(bool(row["passages"]) for row in rows if row["label"] == label) for label in (1, 0)
    )
    yield "`short-answers`: copiers of 57; honest of 38", f"{copiers}; {honest}"


def pan(tier: str, folder: Path) -> Iterator[tuple[str, str]]:
    found = _metrics(data_folder() / "pan13/train", meaning=tier, passages=True, sample=0.125)
    yield "an eighth of PAN: plagdet", f"{found['plagdet']:.3f}"
    yield "an eighth of PAN: R@5", f"{found['source_recall']:.3f} / {found['target_recall']:.3f}"


def links(tier: str, folder: Path) -> Iterator[tuple[str, str]]:
    for name in ("meaning/aligned-textberg", "aligned/simplified-pt"):
        yield (
            f"`{name.partition('/')[2]}`: link F1",
            f"{_metrics(data_folder() / f'{name}.jsonl', meaning=tier, links=True)['link_f1']:.3f}",
        )


def sentences(tier: str, folder: Path) -> Iterator[tuple[str, str]]:
    for name in ("citations/dev", "meaning/evidence", "aligned/reviews", "aligned/claims"):
        found = _metrics(data_folder() / f"{name}.jsonl", meaning=tier)
        sides = ["source", "target"] if name in ("citations/dev", "aligned/reviews") else ["target"]
        yield f"`{name}`: R@5", " / ".join(f"{found[f'{side}_recall']:.3f}" for side in sides)


def main(names: list[str], tiers: tuple[str, ...] = TIERS) -> None:
    table: dict[str, dict[str, str]] = {}
    for measure in (passages, pan, links, sentences):
        for tier in tiers if measure.__name__ in names or not names else ():
            with tempfile.TemporaryDirectory() as folder:
                for name, value in measure(tier, Path(folder)):
                    table.setdefault(name, {"": name})[tier] = value
    print_table("Meaning", list(table.values()))


if __name__ == "__main__":
    main(sys.argv[1:])
