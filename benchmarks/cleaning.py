"""`clean` against rensa, datatrove and semhash, on documents with planted duplicates and planted items."""

import importlib.util
import json
import random
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import collection
from benchmarks.rewrites import rows_of
from benchmarks.timing import Command, compare, empty, measure, print_table, python

_WORDS, _EDITED_SHARE, _FILES = 300, 0.05, 4
# Of every so many documents, one is a near duplicate and one holds an item.
_EVERY, _DUPLICATE, _HOLDER = 20, 7, 13


def _write(folder: Path, texts: Iterable[tuple[str, str]], files: int = 1) -> None:
    empty(folder)
    lines = [json.dumps({"id": name, "text": text}) + "\n" for name, text in texts]
    size = -(-len(lines) // files)
    for number in range(files):
        (folder / f"{number}.jsonl").write_text("".join(lines[number * size : (number + 1) * size]))


def build(count: int, folder: Path) -> None:
    """An id says what a document is. Both of two duplicates have the number of the first."""
    chance, items = (
        random.Random(0),
        list(dict.fromkeys(row["original"] for row in rows_of("rewrites-maths"))),
    )
    texts = [" ".join(text.split()[:_WORDS]) for batch in collection.documents(count) for text in batch]
    names = [f"other-{number}" for number in range(count)]
    for number, first in zip(
        range(_DUPLICATE, count, _EVERY), chance.sample(range(2, count, _EVERY), count // _EVERY), strict=True
    ):
        words, others = texts[first].split(), texts[number].split()
        for place in chance.sample(range(len(words)), round(_EDITED_SHARE * len(words))):
            words[place] = chance.choice(others)
        texts[number], names[number], names[first] = " ".join(words), f"twin-{first}-b", f"twin-{first}-a"
    _write(folder / "duplicates", zip(names, texts, strict=True), _FILES)
    for number in range(_HOLDER, count, _EVERY):
        words, names[number] = texts[number].split(), f"holder-{number}"
        words.insert(chance.randrange(len(words)), chance.choice(items))
        texts[number] = " ".join(words)
    plain = (each for each in zip(names, texts, strict=True) if not each[0].endswith("-b"))
    _write(folder / "holders", plain, _FILES)
    _write(folder / "items", ((str(number), text) for number, text in enumerate(items)))


def workload(folder: Path, count: int) -> Path:
    if not (own := folder / f"cleaning-{count}").exists():
        measure(python("-m", "benchmarks.cleaning", count, own))
    return own


def _ids(folder: Path) -> set[str]:
    return {json.loads(line)["id"] for file in folder.glob("*.jsonl") for line in file.open(encoding="utf-8")}


def _row(name: str, command: Command, corpus: Path, out: Path) -> dict[str, str]:
    empty(out)
    usage = measure(command)
    given = _ids(corpus)
    kept = _ids(out / "kept")
    twins = [(twin[:-1] + "a", twin) for twin in given if twin.endswith("-b")]
    holders = {document for document in given if document.startswith("holder")}
    others = given - holders - {twin for pair in twins for twin in pair}
    removed = [len(kept & {*pair}) == 1 for pair in twins] + [holder not in kept for holder in holders]
    return {
        "": name,
        "documents": f"{len(given):,}",
        "planted, removed": f"{sum(removed) / len(removed):.1%}",
        "others removed": f"{len(others - kept) / len(others):.2%}",
        "time": f"{usage.seconds:.1f} s",
        "memory": f"{usage.megabytes:.0f} MB",
    }


def against_peers(folder: Path, out: Path, runs: int, count: int = 100_000) -> None:
    """A peer that is not installed is left out."""
    made = workload(folder, count)
    items = made / "items"
    jobs = {
        "duplicates": {"rensa": ["rensa"], "datatrove": ["minhash"], "semhash": ["semhash"]},
        "holders": {"datatrove": ["ngrams", items], "semhash": ["semhash", items]},
    }
    for job, peers in jobs.items():
        corpus = made / job
        against = ["--against", items / "0.jsonl"] if job == "holders" else []
        commands = {"`clean`": python("-m", "opt_prep", "clean", corpus / "*.jsonl", *against, "--out", out)}
        for package, (function, *more) in peers.items():
            if importlib.util.find_spec(package):
                commands[package] = python("-m", "benchmarks.cleaning_peers", function, corpus, out, *more)
        rows = [_row(name, command, corpus, out) for name, command in commands.items()]
        quick = compare(
            {name: commands[name] for name in ("`clean`", "rensa") if name in commands}, runs, out
        )
        for row in rows:
            if row[""] in quick:
                row["time"] = f"{quick[row['']].seconds:.1f} s"
        print_table(job.capitalize(), rows)


if __name__ == "__main__":
    build(int(sys.argv[1]), Path(sys.argv[2]))
