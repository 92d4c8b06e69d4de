"""What `--meaning` costs."""

import sys
from pathlib import Path

from benchmarks import cleaning
from benchmarks.timing import compare, empty, measure, print_table, python
from benchmarks.workloads import data_folder, pan, write_csv

_SAMPLED_EVERY = 20


def fast(out: Path, runs: int) -> None:
    select = python("-m", "opt_prep", "select", data_folder() / "pan13" / "train", "--passages", "--out", out)
    found = compare({"off": select, "fast": [*select, "--meaning", "fast"]}, runs, out)
    rows = [
        {"": name, "time": f"{own.seconds:.1f} s", "ratio": f"{own.seconds / found['off'].seconds:.1f}"}
        for name, own in found.items()
    ]
    print_table("`select --passages` on PAN", rows)


def full(folder: Path, out: Path) -> None:
    """The cache of vectors is emptied first."""
    from opt_prep.matching.models import users_file

    folder.mkdir(parents=True, exist_ok=True)
    write_csv(list(pan())[::_SAMPLED_EVERY], sample := folder / "pan-sample.csv")
    cache = {"OPT_PREP_CACHE": str(folder / "own-cache")}
    select = python("-m", "opt_prep", "select", sample, "--out", out, "--overwrite")
    empty(out)
    measure([*select, "--passages", "--meaning", "fast"], **cache)
    empty(folder / "own-cache" / users_file("").parent.name)
    ours = measure([*select, "--passages", "--meaning", "full"], **cache)
    measure([*select, "--k", "all"], **cache)
    theirs = measure(python("-m", "benchmarks.meaning_speed", out))
    row = {"`full`": f"{ours.seconds:.0f} s", "encoding all": f"{theirs.seconds:.0f} s"}
    print_table("A twentieth of PAN", [row | {"ratio": f"{theirs.seconds / ours.seconds:.1f}"}])


def growth(folder: Path, out: Path) -> None:
    rows = []
    for count in (10_000, 100_000):
        empty(out)
        corpus = cleaning.workload(folder, count) / "duplicates" / "*.jsonl"
        usage = measure(python("-m", "opt_prep", "mine", corpus, "--meaning", "fast", "--out", out))
        rows.append(
            {
                "documents": f"{count:,}",
                "time": f"{usage.seconds:.0f} s",
                "memory": f"{usage.megabytes:.0f} MB",
            }
        )
    print_table("`mine --meaning fast`", rows)


def _encode_all(shards: Path) -> None:
    import pyarrow.dataset
    from sentence_transformers import SentenceTransformer

    from opt_prep.base.settings import DEFAULT_ENCODER

    table = pyarrow.dataset.dataset(list(shards.glob("*/*.parquet"))).to_table(
        ["source_sentences", "target_sentences"]
    )
    SentenceTransformer(DEFAULT_ENCODER).encode(
        list({each for column in table for own in column.to_pylist() for each in own})
    )


if __name__ == "__main__":
    _encode_all(Path(sys.argv[1]))
