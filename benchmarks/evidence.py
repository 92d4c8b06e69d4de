"""False matches on real collections, beside the copies that count. `fit` finds the weights for meaning.

Name the tables to make, or none for all but `fit`.
"""

import contextlib
import csv
import json
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import opt_prep
from benchmarks.fit_meaning import labelled_sets
from benchmarks.rewrites import KINDS, passages_of, rows_of
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder, read_rows
from opt_prep.base.schema import LEAST_EVIDENCE
from opt_prep.matching.passages import evidence
from opt_prep.runs.documents import CANDIDATES_FILE

_THANKS = re.compile(r"thank|grant|supported|funded|contract|organi[sz]ed as|rest of th|remainder of", re.I)


# The signs of a passage, whether it is a rewrite, and its weight in the fit.
Example = tuple[evidence.Signs, bool, float]


class Pile(NamedTuple):
    """The arguments of a run of `mine`, and which pairs of ids are copies, if that is known."""

    documents: Any
    options: dict[str, Any]
    is_copy: Callable[[str, str], bool | None] = lambda source, target: False


def collection(name: str) -> list[dict]:
    return [json.loads(line) for line in (data_folder() / "real" / f"{name}.jsonl").open(encoding="utf-8")]


def table(texts: dict[str, str]) -> dict[str, list[str]]:
    return {"id": list(texts), "text": list(texts.values())}


def unrelated(rows: list[dict]) -> Pile:
    return Pile(table({row["id"]: row["text"] for row in rows}), {})


def against(rows: list[dict], library: int) -> Pile:
    """The first rows are the library, and the rest are mined against it."""
    return Pile(unrelated(rows[library:]).documents, {"against": unrelated(rows[:library]).documents})


def abstracts() -> list[dict]:
    pairs = read_rows(data_folder() / "aan-small" / "train_cite.csv")
    texts = dict.fromkeys(text for _, *both in pairs for text in both)
    return [{"id": str(number), "text": text} for number, text in enumerate(texts)]


def _same_number(source: str, target: str) -> bool:
    """A rewrite's id ends in its original's."""
    return source.endswith(f" of {target}") or target.endswith(f" of {source}")


def rewrites(kind: str, in_one_pile: bool) -> Pile:
    """Every second original is there, as the library or among the rewrites."""
    rows = rows_of(f"rewrites-{kind}")
    numbers = {
        text: str(number) for number, text in enumerate(dict.fromkeys(row["original"] for row in rows))
    }
    if in_one_pile:
        # Two translations of one text would be copies of each other.
        rows = [[row for row in rows if row["original"] == text] for text in numbers]
        rows = [versions[number % len(versions)] for number, versions in enumerate(rows)]
    originals = {number: text for text, number in list(numbers.items())[::2]}
    rewritten = {f"{n} of {numbers[row['original']]}": row["rewritten"] for n, row in enumerate(rows)}
    if in_one_pile:
        return Pile(table(originals | rewritten), {}, _same_number)
    return Pile(table(rewritten), {"against": table(originals)}, _same_number)


def planted(rows: list[dict], hosts: list[dict], in_one_pile: bool) -> Pile:
    """Originals and their rewrites, each in the middle of another host."""

    def in_hosts(name: str, side: str, own_hosts: list[dict]) -> dict[str, str]:
        texts = {}
        for number, (row, host) in enumerate(zip(rows, own_hosts, strict=False)):
            text = host["text"]
            middle = text.find(". ", len(text) // 2) + 1
            texts[f"{name}{number}"] = f"{text[:middle]}\n\n{row[side]}\n\n{text[middle:]}"
        return texts

    originals = in_hosts("", "original", hosts[::2])
    rewritten = in_hosts("rewrite of ", "rewritten", hosts[1::2])
    if in_one_pile:
        return Pile(table(originals | rewritten), {}, _same_number)
    return Pile(table(rewritten), {"against": table(originals)}, _same_number)


def rewrites_in_papers(in_one_pile: bool) -> Pile:
    return planted(rows_of("rewrites-gpt4")[1::3], collection("papers")[300:400], in_one_pile)


def answer_labels() -> dict[str, dict[str, str]]:
    folder = data_folder() / "short-answers"
    rows = csv.DictReader((folder / "pairs.csv").read_text().splitlines())
    return {
        str(folder / row["source_path"]): row | {"original": str(folder / row["target_path"])} for row in rows
    }


def answers(step: int = 1) -> Pile:
    labels = answer_labels()

    def is_copy(source: str, target: str) -> bool | None:
        if any(labels[name]["label"] == "0" for name in (source, target) if name in labels):
            return False
        return labels[source]["original"] == target or None

    originals = sorted({row["original"] for row in labels.values()})
    return Pile(list(labels)[::step], {"originals": originals[::step]}, is_copy)


def mined(pile: Pile, folder: str, meaning: str = "off") -> Any:
    opt_prep.mine(pile.documents, out=folder, overwrite=True, meaning=meaning, **pile.options)
    return opt_prep.open_results(folder)


def shares(pile: Pile, folder: str, meaning: str = "off") -> dict[str, dict]:
    return {row["id"]: row for row in mined(pile, folder, meaning).documents().to_pylist()}


def counting(documents: dict[str, dict]) -> set[frozenset[str]]:
    """The pairs that give a document some of its `matched`."""
    return {frozenset((name, source["id"])) for name, row in documents.items() for source in row["sources"]}


def short_answers(folder: str) -> Iterator[dict]:
    labels = answer_labels()
    for meaning in ("off", "fast", "full"):
        documents = shares(answers(), folder, meaning)
        reverse = shares(answers(-1), folder, meaning)
        flagged = [name for name in labels if documents[name]["matched"] > 0.1]
        yield {
            "--meaning": meaning,
            "honest, of 38": sum(labels[name]["label"] == "0" for name in flagged),
            "copiers with their original first, of 57": sum(
                labels[name]["label"] == "1"
                and documents[name]["sources"][0]["id"] == labels[name]["original"]
                for name in flagged
            ),
            "largest change in reverse": max(
                abs(reverse[name]["matched"] - documents[name]["matched"]) for name in labels
            ),
        }


def collections(folder: str) -> Iterator[dict]:
    for name in ("papers", "web", "manuals", "maths-train", "versions"):
        rows = collection(name)
        results = mined(unrelated(rows), folder)
        texts = {row["id"]: row["text"] for row in rows}
        documents = {row["id"]: row for row in results.documents().to_pylist()}
        counted = counting(documents)
        thanks = 0
        for pair in results.pairs().to_pylist():
            source = texts[pair["source_id"]]
            shared = [source[passage["source_start"] : passage["source_end"]] for passage in pair["passages"]]
            if frozenset((pair["source_id"], pair["target_id"])) in counted:
                thanks += all(len(text) < 900 and bool(_THANKS.search(text)) for text in shared)
        yield {
            "collection": name,
            "documents": len(rows),
            "pairs listed": results.pairs(["id"]).num_rows,
            "pairs that count": len(counted),
            "of those, thanks or a road map": thanks if name == "papers" else "",
            "documents over 10%": sum(row["matched"] > 0.1 for row in documents.values()),
        }


def growth(folder: str) -> Iterator[dict]:
    """Tenths of a collection, each mined by itself, against the whole."""
    for name in ("papers", "maths-train"):
        rows = collection(name)
        for parts in (10, 1):
            pairs = sum(len(counting(shares(unrelated(rows[part::parts]), folder))) for part in range(parts))
            yield {"collection": name, "documents a run": len(rows) // parts, "pairs that count": pairs}


def by_meaning(folder: str) -> Iterator[dict]:
    piles = {f"{kind}, --against": rewrites(kind, False) for kind in KINDS}
    piles |= {f"{kind}, in one pile": rewrites(kind, True) for kind in KINDS}
    piles["gpt4, planted in papers, --against"] = rewrites_in_papers(False)
    piles["gpt4, planted in papers, in one pile"] = rewrites_in_papers(True)
    for name, pile in piles.items():
        names = pile.documents["id"] + pile.options.get("against", {"id": []})["id"]
        present = sum(" of " in rewrite and rewrite.rpartition(" ")[2] in names for rewrite in names)
        row = {"rewrites that count; other pairs that count": f"{name} ({present})"}
        # The encoder would see nearly every sentence of the papers.
        row |= dict.fromkeys(("off", "fast", "full"), "")
        for meaning in ("off", "fast") if "papers" in name else ("off", "fast", "full"):
            are_copies = [pile.is_copy(*pair) for pair in counting(shares(pile, folder, meaning))]
            row[meaning] = f"{sum(are_copies) / present:.0%}; {are_copies.count(False)}"
        yield row


def added_among_papers(folder: str) -> Iterator[dict]:
    for first in range(0, 400, 100):
        pile = unrelated(collection("papers")[first : first + 100])
        by_words = counting(shares(pile, folder))
        added = counting(shares(pile, folder, "fast")) - by_words
        yield {
            "papers": f"{first + 1} to {first + 100}",
            "pairs by words": len(by_words),
            "added by fast": len(added),
        }


def added_against_a_library(folder: str) -> Iterator[dict]:
    """The fit saw none of the papers and abstracts that are mined here."""
    papers = collection("papers")
    piles = {
        "papers": against(papers, 400),
        "papers, few": against(papers[380:], 20),
        "abstracts": against(abstracts()[500:], 250),
        "abstracts, few": against(abstracts()[500:], 20),
        "web pages": against(collection("web")[250:], 125),
    }
    for name, pile in piles.items():
        by_words = counting(shares(pile, folder))
        yield {
            "collection": name,
            "documents": len(pile.documents["id"]),
            "library": len(pile.options["against"]["id"]),
            "pairs by words": len(by_words),
            "added by fast": len(counting(shares(pile, folder, "fast")) - by_words),
        }


def _nearest_pairs(rows: list[dict]) -> list[dict]:
    """Each text with the one that is most like it, unless they are nearly the same."""
    texts = [row["text"] for row in rows]
    vectors = TfidfVectorizer(stop_words="english").fit_transform(texts)
    cosines = (vectors @ vectors.T).toarray()
    nearest = np.argsort(-cosines, axis=1)[:, 1]
    return [
        {"source": texts[one], "target": texts[other], "cases": []}
        for one, other in enumerate(nearest)
        if cosines[one, other] < 0.6
    ]


def pairs_alone(folder: str) -> Iterator[dict]:
    """The pairs in which `select` lets a passage count. The fit saw none of these abstracts."""
    sets = {"abstracts, each with its nearest": _nearest_pairs(abstracts()[500:])}
    for kind in KINDS:
        rows = rows_of(f"rewrites-{kind}")
        sets[kind] = [{"source": row["rewritten"], "target": row["original"]} for row in rows]
    for name, pairs in sets.items():
        row = {"pairs": f"{name} ({len(pairs):,})"}
        for meaning in ("off", "fast"):
            evidences = ([each["evidence"] for each in own] for own in passages_of(pairs, meaning=meaning))
            row[meaning] = sum(max(of_pair, default=0) >= LEAST_EVIDENCE for of_pair in evidences)
        yield row


@contextlib.contextmanager
def _signs_seen() -> Iterator[list[tuple[int, evidence.Signs]]]:
    """Collects the signs of each passage that is judged, with the record of its pair."""
    seen = []
    signs_of = evidence.signs_of

    def watch(matches: Any, passages: np.ndarray, *rest: Any) -> list[evidence.Signs]:
        signs = signs_of(matches, passages, *rest)
        seen.extend(zip(rest[-1][matches.passages.pairs[passages]].tolist(), signs, strict=True))
        return signs

    with mock.patch.object(evidence, "signs_of", watch):
        yield seen


def _examples(pile: Pile, folder: str) -> Iterator[tuple[evidence.Signs, bool, bool]]:
    """The signs of each rewrite that words do not settle, whether it is true, and whether it is held out."""
    with _signs_seen() as seen:
        ids = mined(pile, folder, "fast").documents()["id"].to_pylist()
    candidates = pq.read_table(Path(folder, CANDIDATES_FILE)).to_pylist()
    settled = {record for record, signs in seen if signs.wording == 1}
    for record, signs in sorted(seen):
        pair = ids[candidates[record]["source"]], ids[candidates[record]["target"]]
        is_copy = pile.is_copy(*pair)
        if record not in settled and is_copy is not None:
            yield signs, is_copy, bool(zlib.crc32(" ".join(Path(name).name for name in pair).encode()) % 2)


def _examples_of_piles(folder: str) -> Iterator[Example]:
    """Of the piles that the tables measure, half the pairs are held out.

    The few honest answers are all needed.
    """
    papers = collection("papers")
    web = collection("web")
    translations = rows_of("rewrites-translated")
    # Each with the weights of its true and of its false examples.
    halved = [
        (rewrites(kind, mixed), 0.5 if kind == "maths" else 1, 1) for kind in KINDS for mixed in (False, True)
    ]
    halved += [(unrelated(papers[first : first + 100]), 0, 3) for first in (0, 100)]
    halved += [(rewrites_in_papers(True), 2, 1), (unrelated(web), 0, 0.1)]
    whole = [
        (answers(), 1, 30),
        (against(papers[:300], 200), 0, 1),
        (against(papers[:120], 20), 0, 1),
        (against(abstracts()[:500], 250), 0, 1),
        (against(abstracts()[:500], 20), 0, 1),
        (against(web[:250], 125), 0, 0.5),
        (planted(rows_of("rewrites-gpt4")[::3], papers[200:300], False), 1, 1),
        (planted(rows_of("rewrites-essays")[::4], papers[100:180], False), 1, 1),
        (planted(list({row["original"]: row for row in translations}.values()), web[:80], False), 1, 1),
    ]
    for piles in (halved, whole):
        for pile, true, false in piles:
            for signs, is_copy, is_held_out in _examples(pile, folder):
                if piles is whole or not is_held_out:
                    yield signs, is_copy, true if is_copy else false


def _examples_alone() -> Iterator[Example]:
    # A true pair of PAN is long, and may hold false passages too.
    sets = {name: pairs for name, _, _, pairs in labelled_sets() if name != "pan"}
    sets["abstracts"] = _nearest_pairs(abstracts()[:500])
    for name, pairs in sets.items():
        with _signs_seen() as seen:
            passages_of(pairs, meaning="fast")
        true = 0.3 if name in ("maths", "questions") else 1
        for record, signs in sorted(seen):
            is_copy = bool(pairs[record]["cases"])
            yield signs, is_copy, true if is_copy else 2


def _fitted(examples: Iterator[Example], unused: tuple[str, ...], caution: float) -> dict:
    """A logistic regression, whose constant is then lowered by `caution`."""
    signs, labels, weights = map(np.array, zip(*examples, strict=True))
    is_used = ~np.isin(evidence.Signs._fields, (*unused, "constant"))
    scales = signs[:, is_used].std(axis=0)
    model = LogisticRegression(max_iter=1000).fit(signs[:, is_used] / scales, labels, weights)
    fitted = np.zeros(len(is_used))
    fitted[is_used] = model.coef_[0] / scales
    fitted[-1] = model.intercept_[0] - caution
    return dict(zip(evidence.Signs._fields, fitted.round(1), strict=True))


def fit(folder: str) -> Iterator[dict]:
    # Beside the margin, the odds add nothing. To accuse an honest writer is worse than to miss a rewrite.
    yield _fitted(_examples_of_piles(folder), ("odds",), caution=0.5)
    yield _fitted(_examples_alone(), ("margin", "translated", "peers"), caution=0)


if __name__ == "__main__":
    usual = [
        short_answers,
        collections,
        growth,
        by_meaning,
        added_among_papers,
        added_against_a_library,
        pairs_alone,
    ]
    for measure in [globals()[name] for name in sys.argv[1:]] or usual:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [{name: str(value) for name, value in row.items()} for row in measure(scratch)]
            print_table(measure.__name__.replace("_", " ").capitalize(), rows)
