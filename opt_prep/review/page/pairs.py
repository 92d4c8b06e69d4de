"""One pair as the data of a page: its entry in the list, and what its two sides show."""

import collections
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Ints, SpanSet
from opt_prep.base.cache import digest
from opt_prep.base.schema import LEAST_EVIDENCE, MATCHED, SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.review.page.content import Given, PageContent, PageText, Span, joined, pages_in_words
from opt_prep.review.page.passages import (
    PagePassage,
    PairPassages,
    Stretch,
    halves_of,
    main_manner,
    partners_among,
    shares_by_kind,
    stretches_of,
)
from opt_prep.runs import coverage
from opt_prep.runs.coverage import Halves

# What two classmates share only because an original has it. A document's shares count it as possible.
EXPLAINED = "explained"
# Of a missing document, a kept sentence is marked if so much of it lies in pieces.
_NEARLY_ALL = 0.9
_HASH = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True, kw_only=True)
class PairContext:
    """What a pair's row does not say."""

    # By side: where the pages of a PDF begin.
    pages: Sequence[Sequence[int]] = ((), ())
    # By side and stored piece: whether it counts. None where only the evidence decides.
    counts: Sequence[Flags] | None = None
    # "checked" if the first document was checked against the second, and "original" if that is an original.
    standing: str | None = None
    # In place of the documents' ids.
    names: Sequence[str] = ()


class CoveredSide(NamedTuple):
    shares: dict[str, float]
    stretches: list[Stretch]


class PagePair:
    """One pair on its way into a page. A caller may add to `details` before it calls `store`.

    `texts` are the two documents, or else a phrase that says why they are missing.
    """

    def __init__(
        self, content: PageContent, row: Row, texts: Sequence[Given] | str, context: PairContext
    ) -> None:
        self._content = content
        self._row = row
        self._context = context
        self._entry: dict[str, Any] = {"score": round(row["score"], 3), "standing": context.standing}
        self._keys: list[str] = []
        # By side: the span of each sentence, by its number.
        self._sentences: list[Mapping[int, Span]] = []
        self.details: dict[str, Any] = {"ids": [row.get(f"{side}_id") for side in SIDES], "sides": []}
        if isinstance(texts, str):
            self._add_kept_sentences(cause=texts)
        else:
            self._add_documents([content.reader.read(text) for text in texts])
        self._add_plan()

    def point(self, source: int, target: int, similarity: float, is_aligned: bool) -> dict[str, Any]:
        """Two sentences that the plan pairs."""
        return {
            "sentences": [source, target],
            "spans": [self._sentences[0].get(source, (0, 0)), self._sentences[1].get(target, (0, 0))],
            "similarity": max(round(similarity, 3), 0.001),
            "isAligned": is_aligned,
        }

    def store(self) -> dict[str, Any]:
        """Puts the details into the page, and returns the pair's entry for the list."""
        ids = [None if name is None or _HASH.fullmatch(name) else name for name in self.details["ids"]]
        names = self._context.names or ids
        key = digest(sorted(self._keys))[:16]
        stored = self._content.pairs.add(self.details)
        name = self._row.get("id", f"pair {stored + 1}")
        is_implied = None not in names and name == f"{names[0]}:{names[1]}"
        return self._entry | {
            "id": None if is_implied else name,
            "key": key,
            "link": self._content.anchor(key),
            "names": [None if name is None else self._content.name(name) for name in names],
            "stored": stored,
        }

    def _add_documents(self, texts: Sequence[PageText]) -> None:
        pair = PairPassages(texts, self._row.get("passages"), self._content.settings)
        sides = [covered_side(pair, side, self._context.counts) for side in (0, 1)]
        # By passage: how many characters of each kind it has in the two documents.
        sizes = [collections.Counter[str]() for _ in pair.passages]
        for side, text in enumerate(texts):
            for stretch in sides[side].stretches:
                if stretch.passage != coverage.NONE:
                    sizes[stretch.passage][stretch.kind] += stretch.size
            self._keys.append(text.key)
            self._sentences.append(dict(enumerate(text.sentences.tolist())))
            self.details["sides"].append(
                {
                    "text": self._content.text(text),
                    "stretches": [
                        stretch_data(stretch, stretch.passage) for stretch in sides[side].stretches
                    ],
                    "changed": text.spans_of(pair.changed_words(side)),
                    "kept": self._kept(side),
                }
            )
        passages = [self._passage_data(pair, *both) for both in zip(pair.passages, sizes, strict=True)]
        matched = [kinds[coverage.MATCHED] for kinds in sizes]
        strengths = [
            (size > 0, passage.evidence, size) for passage, size in zip(pair.passages, matched, strict=True)
        ]
        self.details["passages"] = passages
        self.details["strongest"] = strengths.index(max(strengths)) if strengths else None
        self._entry["shares"] = [side.shares for side in sides]
        self._entry["manner"] = main_manner(
            (passage["manner"], size) for passage, size in zip(passages, matched, strict=True) if size
        )

    def _passage_data(
        self, pair: PairPassages, passage: PagePassage, sizes: collections.Counter[str]
    ) -> dict[str, Any]:
        description = pair.described(passage)
        kinds = [kind for kind, _ in sizes.most_common()]
        if sizes[coverage.MATCHED] or not kinds:
            kinds = [coverage.POSSIBLE if passage.is_weak() else coverage.MATCHED]
        return {
            "spans": passage.spans.tolist(),
            "partners": partners_among(passage.pieces, passage.piece_kinds == "equal").tolist(),
            "kind": kinds[0],
            "manner": description.manner,
            "amounts": [description.amount(side) for side in (0, 1)],
            "sureness": "" if kinds[0] == EXPLAINED else passage.sureness(),
            "pages": list(map(pages_in_words, self._context.pages, passage.spans)),
        }

    def _kept(self, side: int) -> list[Span]:
        """The kept sentences. Stored spans come first, as an earlier version may number them otherwise."""
        spans = self._row.get(f"{SIDES[side]}_spans")
        if spans:
            return [(span["start"], span["end"]) for span in spans]
        return self._spans_of(side, "indices")

    def _spans_of(self, side: int, column: str) -> list[Span]:
        sentences = self._sentences[side]
        numbers = self._row.get(f"{SIDES[side]}_{column}") or ()
        return [sentences[number] for number in numbers if number in sentences]

    def _add_kept_sentences(self, cause: str) -> None:
        """Without the texts, no words can be counted and no quotation can be set apart."""
        row = self._row
        for name in SIDES:
            sentences = row.get(f"{name}_sentences") or list(filter(None, [row.get(f"{name}_text")]))
            text, spans = joined(sentences)
            self._keys.append(digest([text, row.get(f"{name}_id"), row.get("id")]))
            self._sentences.append(dict(zip(row.get(f"{name}_indices", ()), spans.tolist(), strict=False)))
            matching = [
                {"start": start, "end": end, "kind": coverage.MATCHED, "passage": None}
                for (start, end), matches in zip(spans.tolist(), _lie_in_pieces(row, name), strict=False)
                if matches
            ]
            number = self._content.sentences(sentences)
            self.details["sides"].append(
                {"text": number, "stretches": matching, "changed": [], "kept": spans.tolist()}
            )
        self.details |= {"missing": cause, "passages": [], "strongest": None}
        if all(name in row for name in MATCHED):
            self._entry["shares"] = [shares_by_kind([coverage.MATCHED], [row[name]]) for name in MATCHED]
            self._entry["isUpperBound"] = True

    def _add_plan(self) -> None:
        for side, name in enumerate(SIDES):
            count = self._row.get(f"{name}_count") or max(self._sentences[side], default=0) + 1
            self.details["sides"][side] |= {"sentenceCount": count, "labelled": self._spans_of(side, "gold")}
        self.details["points"] = [
            self.point(aligned["source"], aligned["target"], aligned["similarity"], is_aligned=True)
            for aligned in self._row.get("alignments", ())
        ]
        self.details["facts"] = f"The pair's score is {self._row['score']:.3f}."


def covered_side(pair: PairPassages, side: int, counts: Sequence[Flags] | None = None) -> CoveredSide:
    """One document against the other alone, by the rules that give a document its shares."""
    halves = halves_of(pair.counted, side)
    if counts is not None:
        halves["counts"] = counts[side]
    covered = _covered(pair, side, halves)
    shares = dict(zip(coverage.KINDS, covered.shares(), strict=True))
    stretches = _told_apart(stretches_of(covered), pair.counted)
    explained = sum(stretch.size for stretch in stretches if stretch.kind == EXPLAINED)
    if explained:
        shares[EXPLAINED] = explained / int(np.count_nonzero(covered.visible))
        shares[coverage.POSSIBLE] -= shares[EXPLAINED]
    if pair.are_found_again:
        pieces = pair.halves_found_again(side, halves["counts"])
        stretches = _told_apart(stretches_of(_covered(pair, side, pieces)), pair.passages)
    return CoveredSide(shares_by_kind(list(shares), list(shares.values())), stretches)


def stretch_data(stretch: Stretch, passage: int | None) -> dict[str, Any]:
    number = None if passage == coverage.NONE else passage
    return {"start": stretch.start, "end": stretch.end, "kind": stretch.kind, "passage": number}


def unsought(settings: Settings) -> list[str]:
    """Why a match may be missing from any pair of a run."""
    if settings.meaning == "off":
        return ["Translations and free rewrites were not sought; that needs --meaning."]
    return []


def _covered(pair: PairPassages, side: int, halves: Halves) -> coverage.Coverage:
    text = pair.texts[side]
    return coverage.cover(
        text.text.encode(), halves, text.ignored, np.zeros(1, np.bool_), np.zeros(1, np.int64)
    )


def _told_apart(stretches: list[Stretch], passages: Sequence[PagePassage]) -> list[Stretch]:
    """Where a strong passage does not count, an original explains it."""
    return [
        stretch._replace(kind=EXPLAINED)
        if stretch.kind == coverage.POSSIBLE and not passages[stretch.passage].is_weak()
        else stretch
        for stretch in stretches
    ]


def _lie_in_pieces(row: Row, side: str) -> Flags:
    """For each kept sentence, whether nearly all of it lies in pieces that count."""
    pieces = [
        (piece[f"{side}_start"], piece[f"{side}_end"])
        for passage in row.get("passages", ())
        if passage.get("evidence", 0) >= LEAST_EVIDENCE
        for piece in passage["pieces"]
    ]
    starts, ends = _edges([(span["start"], span["end"]) for span in row.get(f"{side}_spans") or ()])
    return SpanSet(*_edges(pieces)).overlap(starts, ends) >= _NEARLY_ALL * (ends - starts)


def _edges(spans: Sequence[Span]) -> Ints:
    return np.array(spans, np.int64).reshape(-1, 2).T
