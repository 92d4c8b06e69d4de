"""Which documents go, and why."""

import collections
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.core.schema import SIDES, Row
from opt_prep.core.settings import Settings
from opt_prep.core.wording import shortened
from opt_prep.documents.document import as_text
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.mining.search import Search
from opt_prep.results.results import Results
from opt_prep.results.run_documents import documents_of_rows

# Without --meaning, a passage counts from this similarity. A summary never does.
_CLOSE, _SUMMARY_RATIO = 0.7, 2.5
# A document holds an item when passages cover so much of that.
_ITEM_SHARE = 0.6
# The words of a shorter item are too few to tell it from a stock phrase, so all its letters must be there.
_SHORT_ITEM_BYTES = 100
_EXCERPT_CHARACTERS, _MOST_HEIRS = 300, 8


class Verdict(NamedTuple):
    """`share` is of a duplicate, or of an item."""

    reason: Literal["duplicate", "contaminated"]
    match: int
    share: float
    excerpt: str


class _Cover(NamedTuple):
    by: int
    share: float
    # Where its longest passage lies: code points, or sentences of a list.
    place: tuple[int, int]


class Judge:
    """Documents go by their numbers in the catalogue, where the items come first."""

    def __init__(self, search: Search, results: Results, threshold: float, is_sought: Flags) -> None:
        self._catalogue, self._threshold, settings = search.catalogue, threshold, results.shards.settings
        self._first, self._finder, self._settings = search.first_source, PassageFinder(settings), settings
        self._covers: dict[int, list[_Cover]] = collections.defaultdict(list)
        self.verdicts: dict[int, Verdict] = {}
        self.items_found: set[int] = set()
        for (source, target), row in zip(
            documents_of_rows(results.shards).T.tolist(), _rows(results), strict=True
        ):
            own, other = (
                _cover(row, side, by, settings) for side, by in zip(SIDES, (target, source), strict=True)
            )
            if target >= self._first:
                for document, cover in ((source, own), (target, other)):
                    self._covers[document] += [cover] if cover.share >= threshold else []
            elif is_sought[target] and other.share >= _ITEM_SHARE and self._tells_by_words(target, row):
                self.contaminate(source, target, other.share, self._excerpt(source, own.place))

    def contaminate(self, document: int, item: int, share: float, excerpt: str) -> None:
        self.items_found.add(item)
        if document not in self.verdicts or share > self.verdicts[document].share:
            self.verdicts[document] = Verdict(
                "contaminated", item, share, shortened(excerpt, _EXCERPT_CHARACTERS)
            )

    def remove_duplicates(self) -> None:
        """In input order, but a document that lies within a larger one comes after all others."""
        firsts = self._catalogue.first_equals
        for copy in (
            self._first + np.flatnonzero(firsts[self._first :] != np.arange(self._first, len(firsts)))
        ).tolist():
            self._covers[copy] = [_Cover(int(firsts[copy]), 1.0, (0, _EXCERPT_CHARACTERS + 1))]
        pairs = {(document, cover.by) for document, own in self._covers.items() for cover in own}

        def turn(document: int) -> tuple[int, int]:
            first = int(firsts[document])
            is_part = any((cover.by, first) not in pairs for cover in self._covers.get(first, ()))
            return (1 << 62) - int(self._catalogue.word_pairs[first]) if is_part else 0, document

        # For a document that went, the kept ones that those which it covers must be compared with.
        heirs: dict[int, list[int]] = collections.defaultdict(list)
        for document in sorted(self._covers.keys() - self.verdicts.keys(), key=turn):
            earlier = [cover for cover in self._covers[document] if turn(cover.by) < turn(document)]
            kept = [cover for cover in earlier if cover.by not in self.verdicts]
            others = {each for cover in earlier for each in heirs.get(cover.by, ())[-_MOST_HEIRS:]}
            if kept := kept or self._compared(document, sorted(others)):
                best = max(kept, key=lambda cover: (cover.share, -cover.by))
                self.verdicts[document] = Verdict(
                    "duplicate", best.by, best.share, self._excerpt(document, best.place)
                )
                heirs[document].append(best.by)
            else:
                for cover in earlier:
                    heirs[cover.by].append(document)

    def _compared(self, document: int, others: list[int]) -> list[_Cover]:
        """The members of a large group are paired only with its first, which may have gone itself."""
        texts = list(map(self._catalogue.text, others))
        found = (
            _cover(
                {name: column[place].as_py() for name, column in columns.items()},
                "source",
                others[record],
                self._settings,
            )
            for batch, columns in (
                self._finder.of_texts([self._catalogue.text(document)] * len(texts), texts) if texts else ()
            )
            for place, record in enumerate(batch.records)
        )
        return [cover for cover in found if cover.share >= self._threshold]

    def _tells_by_words(self, item: int, row: Row) -> bool:
        is_reworded = self._settings.meaning != "off" and any(
            each["kind"] != "copied" for each in row["passages"]
        )
        return is_reworded or len(as_text(self._catalogue.text(item))) >= _SHORT_ITEM_BYTES

    def _excerpt(self, document: int, place: tuple[int, int]) -> str:
        text = self._catalogue.text(document)
        part = (
            text.decode()[slice(*place)]
            if isinstance(text, bytes)
            else b" ".join(text[slice(*place)]).decode()
        )
        return shortened(part, _EXCERPT_CHARACTERS)


def _rows(results: Results) -> Iterator[Row]:
    return (row for rows in results.shards.batches() for row in rows.to_pylist())


def _place(passage: Row, side: str) -> tuple[int, int]:
    if passage[f"{side}_start"] is None:
        return passage[f"{side}_first"], passage[f"{side}_last"] + 1
    return passage[f"{side}_start"], passage[f"{side}_end"]


def _cover(row: Row, side: str, by: int, settings: Settings) -> _Cover:
    """How much of this side lies in passages that say all that it says."""
    places, counted = [_place(each, side) for each in row["passages"]], []
    for passage, place in zip(row["passages"], places, strict=True):
        sentences = [passage[f"{each}_last"] - passage[f"{each}_first"] + 1 for each in SIDES]
        lengths = [np.diff(_place(passage, each))[0] for each in SIDES]
        is_summary = min(max(own) / min(own) for own in (sentences, lengths)) > _SUMMARY_RATIO
        if passage["similarity"] >= _CLOSE or (settings.meaning != "off" and not is_summary):
            counted.append(place)
    if not counted:
        return _Cover(by, 0.0, (0, 0))
    share = row[f"{side}_matched"] * np.diff(counted).sum() / np.diff(places).sum()
    return _Cover(by, round(float(share), 4), max(counted, key=lambda place: place[1] - place[0]))
