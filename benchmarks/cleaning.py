"""`clean` against datatrove and semhash, on documents with planted duplicates and planted items."""

import json
import random
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import collection
from benchmarks.rewrites import planted_questions, rows_of
from benchmarks.timing import Command, empty, measure, print_table, python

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
    usage, given, kept = measure(command), _ids(corpus), _ids(out / "kept")
    twins = [(each[:-1] + "a", each) for each in given if each.endswith("-b")]
    holders = {each for each in given if each.startswith("holder")}
    others = given - holders - {each for pair in twins for each in pair}
    removed = [len(kept & {*pair}) == 1 for pair in twins] + [each not in kept for each in holders]
    return {
        "": name,
        "documents": f"{len(given):,}",
        "planted, removed": f"{sum(removed) / len(removed):.1%}",
        "others removed": f"{len(others - kept) / len(others):.2%}",
        "time": f"{usage.seconds:.1f} s",
        "memory": f"{usage.megabytes:.0f} MB",
    }


def against_peers(folder: Path, out: Path, counts: Iterable[int] = (10_000, 100_000)) -> None:
    for count in counts:
        own = workload(folder, count)
        for job, peer, items in (("duplicates", "minhash", []), ("holders", "ngrams", [own / "items"])):
            corpus, against = own / job, [each for path in items for each in ("--against", path / "0.jsonl")]
            commands = {
                "`clean`": python("-m", "opt_prep", "clean", corpus / "*.jsonl", *against, "--out", out),
                "datatrove": python("-m", "benchmarks.cleaning_peers", peer, corpus, out, *items),
                "semhash": python("-m", "benchmarks.cleaning_peers", "semhash", corpus, out, *items),
            }
            print_table(job.capitalize(), [_row(*each, corpus, out) for each in commands.items()])


def reworded(folder: Path, out: Path) -> None:
    """Every second question is in the benchmark. Each document holds one reworded question."""
    rows, corpus, items = rows_of("rewrites-maths"), folder / "reworded", folder / "reworded-items"
    library = list(dict.fromkeys(row["original"] for row in rows))[::2]
    kinds = ["holder" if row["original"] in library else "other" for row in rows]
    _write(
        corpus, ((f"{kinds[number]}-{number}", each[0]) for number, each in enumerate(planted_questions(1)))
    )
    _write(items, ((str(number), text) for number, text in enumerate(library)))
    # The documents share their other paragraphs, and only contamination is measured.
    ours = python(
        "-m",
        "opt_prep",
        "clean",
        corpus / "0.jsonl",
        "--against",
        items / "0.jsonl",
        "--threshold",
        1,
        "--out",
        out,
    )
    commands = {f"`clean --meaning {tier}`": [*ours, "--meaning", tier] for tier in ("off", "fast", "full")}
    for name, peer in (("datatrove", "ngrams"), ("semhash", "semhash")):
        commands[name] = python("-m", "benchmarks.cleaning_peers", peer, corpus, out, items)
    print_table("Reworded items", [_row(*each, corpus, out) for each in commands.items()])


if __name__ == "__main__":
    build(int(sys.argv[1]), Path(sys.argv[2]))
