"""`mine` against its peers on PAN, and on ten times the documents."""

import csv
from pathlib import Path

from benchmarks import collection
from benchmarks.peers import PEERS
from benchmarks.timing import compare, empty, measure, print_table, python
from benchmarks.workloads import data_folder


def against_peers(out: Path, runs: int) -> None:
    corpus = data_folder() / "pan13" / "train"
    sides, table = (corpus / "susp", corpus / "src"), out / "candidates.csv"
    mine = python("-m", "opt_prep", "mine", sides[0], "--against", sides[1])
    commands = {
        "mine --candidates": [*mine, "--candidates", table],
        **{name: python("-m", "benchmarks.peers", name, *sides, table) for name in PEERS},
        "mine --out": [*mine, "--out", out / "shards"],
    }
    labelled = {path.stem for path in corpus.glob("*/*.xml") if b'name="plagiarism"' in path.read_bytes()}
    found = {}
    for name, command in commands.items():
        empty(out)
        measure(command)
        found[name] = {f"{Path(source).stem}-{Path(target).stem}" for source, target in _pairs(out)}
    usages = compare(commands, runs, out)
    rows = [
        {
            "": name,
            "pairs": f"{len(found[name]):,}",
            "of the labelled ones": f"{len(found[name] & labelled) / len(labelled):.1%}",
            "time": f"{usage.seconds:.1f} s",
            "ratio": f"{usage.seconds / usages['mine --candidates'].seconds:.1f}",
        }
        for name, usage in usages.items()
    ]
    print_table("Mining PAN", rows)


def growth(folder: Path, out: Path) -> None:
    rows, first = [], None
    for count in (10_000, 100_000):
        if not (path := folder / f"documents-{count}.parquet").exists():
            measure(python("-m", "benchmarks.collection", count, path))
        empty(out)
        usage = measure(python("-m", "opt_prep", "mine", path, "--out", out / "shards"))
        found, planted = _pairs(out), {(str(a), str(b)) for a, b in collection.planted(count).items()}
        first = first or usage.seconds
        rows.append(
            {
                "documents": f"{count:,}",
                "time": f"{usage.seconds:.1f} s",
                "ratio": f"{usage.seconds / first:.1f}",
                "memory": f"{usage.megabytes:.0f} MB",
                "pairs": f"{len(found):,}",
                "of the planted ones": f"{len(found & planted) / len(planted):.1%}",
            }
        )
    print_table("Mining ten times the documents", rows)


def _pairs(out: Path) -> set[tuple[str, str]]:
    if (shards := out / "shards").exists():
        # In a process of its own, so that this one stays small.
        measure(python("-m", "opt_prep", "export", shards, "--out", out / "candidates.csv"))
    with (out / "candidates.csv").open(newline="", encoding="utf-8") as stream:
        return {(row["source_id"], row["target_id"]) for row in csv.DictReader(stream)}
