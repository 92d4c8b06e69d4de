"""What `clean` removes of real collections, and of reworded questions among others of their kind."""

import collections
import itertools
import json
import random
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import opt_prep
from benchmarks.rewrites import rows_of
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

_LEAST_COVERED = 0.75
_TWIN_JACCARD = 0.9
# A phrase with more holders is a template, which makes no twins.
_MOST_HOLDERS = 5


def _real(name: str) -> list[str]:
    with (data_folder() / "real" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def _standard_library() -> list[str]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    return [path.read_text("utf-8", "replace") for path in paths if "site-packages" not in path.parts]


def _removed(texts: list[str], out: Path, **options: object) -> dict[int, dict]:
    """The lines of the log, by the places of their texts."""
    opt_prep.clean({"text": texts}, out=out, overwrite=True, **options)
    lines = map(json.loads, (out / "log.jsonl").read_text("utf-8").splitlines())
    return {line["row"] - 1: line for line in lines}


def _phrases(text: str, size: int) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [" ".join(words[start : start + size]) for start in range(max(len(words) - size + 1, 1))]


def _covered(text: str, other: str) -> float:
    """The share of its words that lie in a run of four which the other has."""
    known = set(_phrases(other, 4))
    phrases = _phrases(text, 4)
    inside = {start + step for start, phrase in enumerate(phrases) if phrase in known for step in range(4)}
    return len(inside) / (len(phrases) + 3)


def _twins(texts: list[str]) -> int:
    phrases = [set(map(hash, _phrases(text, 5))) for text in texts]
    holders = collections.defaultdict(list)
    for number, hashes in enumerate(phrases):
        for phrase in hashes:
            holders[phrase].append(number)
    rare = (numbers for numbers in holders.values() if len(numbers) <= _MOST_HOLDERS)
    pairs = {pair for numbers in rare for pair in itertools.combinations(numbers, 2)}
    return sum(len(phrases[a] & phrases[b]) >= _TWIN_JACCARD * len(phrases[a] | phrases[b]) for a, b in pairs)


def real_duplicates(out: Path) -> None:
    corpora = {name: _real(name) for name in ("papers", "web", "manuals", "maths-train", "versions")}
    rows = []
    for name, texts in (corpora | {"Python's library": _standard_library()}).items():
        removed = _removed(texts, out)
        shares = [_covered(texts[number], texts[line["match_row"] - 1]) for number, line in removed.items()]
        rows.append(
            {
                "collection": name,
                "documents": f"{len(texts):,}",
                "removed": str(len(removed)),
                "not covered": str(sum(share < _LEAST_COVERED for share in shares)),
                "twins kept": str(
                    _twins([text for number, text in enumerate(texts) if number not in removed])
                ),
            }
        )
    print_table("Duplicates in real collections", rows)


def _reworded_sets() -> Iterator[tuple[str, list[str], list[str], list[str]]]:
    """A name, the items, the texts that hold one, and others. The rule was fitted on the even originals."""
    chance = random.Random(1)
    paragraphs = [row["original"] for row in rows_of("rewrites-gpt4")]
    for kind in ("maths", "gpt4", "translated"):
        rows = rows_of(f"rewrites-{kind}")
        originals = list(dict.fromkeys(row["original"] for row in rows))[1::2]
        rewrites = [row for row in rows if row["original"] in originals]
        items = originals[::2]
        holders = [row["rewritten"] for row in rewrites if row["original"] in items]
        others = [row["rewritten"] for row in rewrites if row["original"] not in items]
        if kind == "maths":
            all_holders = holders + others
            yield "questions; other questions", originals, all_holders, _real("maths-train")[1::2]
            yield "questions; web pages", originals, all_holders, _real("web")[1::2]
            holders, others = (
                [f" \n\n{text}\n\n".join(chance.sample(paragraphs, 2)) for text in texts]
                for texts in (holders, others)
            )
        yield f"rewrites-{kind}", items, holders, others


def reworded(out: Path) -> None:
    rows = []
    for name, items, holders, others in _reworded_sets():
        row = {"items; others": name, "holders": str(len(holders)), "others": str(len(others))}
        for meaning in ("off", "fast", "full"):
            removed = _removed(
                [*holders, *others], out, against={"item": items}, meaning=meaning, duplicates="none"
            )
            found = sum(number < len(holders) for number in removed)
            row[meaning] = f"{found}; {len(removed) - found}"
        rows.append(row)
    print_table("Reworded items: holders removed; others removed", rows)
