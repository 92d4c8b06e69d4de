"""A run's documents as the data of a page: each one's shares, and its stretches with their sources."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints, SpanSet
from opt_prep.base.messages import counted
from opt_prep.base.schema import Row
from opt_prep.files import locations
from opt_prep.review.page.content import PageContent, PageText, pages_in_words
from opt_prep.review.page.pairs import stretch_data
from opt_prep.review.page.passages import (
    PairPassages,
    Stretch,
    main_manner,
    partners_among,
    rounded,
    shares_by_kind,
    stretches_of,
)
from opt_prep.runs.coverage import COMMON, KINDS, MATCHED, POSSIBLE, Halves, cover
from opt_prep.runs.documents import MissingTextsError
from opt_prep.runs.results import Results
from opt_prep.runs.shards import Shards

_OMISSION = " […] "

_LISTED_SOURCES = 3
_REMEMBERED = 256
_MISSING = "has moved or changed since the run"


class Excerpt:
    """What a document's view shows of another document: some of its pieces, and nothing between them.

    There must be at least one span. Markup and ignored text are left out.
    """

    def __init__(self, whole: PageText, spans: Ints) -> None:
        extent = [int(spans.min()), int(spans.max())]
        places = np.arange(*extent)
        is_shown = SpanSet(*spans.T).holds(places) & ~SpanSet(*whole.uncompared(extent).T).holds(places)
        edges = np.flatnonzero(np.diff(is_shown, prepend=False, append=False))
        self._parts = extent[0] + edges.reshape(-1, 2)
        self.text = ""
        starts = []
        previous_end = None
        for start, end in self._parts.tolist():
            if previous_end is not None:
                self.text += _in_place_of(whole, previous_end, start)
            starts.append(len(self.text))
            self.text += whole.text[start:end]
            previous_end = end
        self._starts = np.array(starts, np.int64)

    def places_of(self, places: Ints) -> Ints:
        """Map places in the whole document into the excerpt. One that is left out goes to the edge before."""
        if not len(self._parts):
            return np.zeros_like(places)
        parts = np.maximum(np.searchsorted(self._parts[:, 0], places, "right") - 1, 0)
        starts = self._parts[parts, 0]
        return self._starts[parts] + np.clip(places, starts, self._parts[parts, 1]) - starts


def lacks_pieces(shards: Shards) -> bool:
    """Whether an earlier release wrote its passages."""
    schema = shards.schema
    return "passages" in schema.names and "pieces" not in schema.field("passages").type.value_type.names


class DocumentViews:
    """The documents of a page. `anchors` lead to its pairs, by row. Without them it is a page to hand on.

    Of other documents, such a page gets only the file names and the pieces that count for its own document.
    """

    def __init__(self, results: Results, content: PageContent, anchors: Mapping[int, str] | None) -> None:
        self._results = results
        self._content = content
        self._anchors = anchors or {}
        self._is_handed_on = anchors is None
        self._table = results.run_documents.table
        self._of_rows = results.run_documents.of_rows
        batches = (batch["passages"] for batch in results.shards.batches(columns=["passages"]))
        self._passages = pa.chunked_array(list(batches), results.shards.schema.field("passages").type)
        self._first_passages = arrays.offsets_of(pc.list_value_length(self._passages).to_pylist())
        self._short_names: dict[str, str] = {}
        self._record = functools.lru_cache(_REMEMBERED)(self._read_record)
        self._pair = functools.lru_cache(_REMEMBERED)(self._read_pair)

    def entries(self, numbers: list[int], viewed: set[int]) -> list[dict[str, Any]]:
        """List the documents that match most first, and originals last. Only the `viewed` get their texts."""
        answers = self._results.documents().take(numbers).to_pylist()
        entries = [
            self._entry(number, answer, number in viewed)
            for number, answer in zip(numbers, answers, strict=True)
        ]
        return sorted(
            entries, key=lambda entry: (entry["isOriginal"], -(entry["shares"] or {}).get(MATCHED, 0))
        )

    def _entry(self, number: int, answer: Row, is_viewed: bool) -> dict[str, Any]:
        kinds = [kind for kind in KINDS if not (self._is_handed_on and kind == POSSIBLE)]
        is_known = answer[MATCHED] is not None
        name = self._name(answer["id"])
        sources = [
            {"name": self._name(source["id"]), "share": rounded(source["share"])}
            for source in answer["sources"] or ()
        ]
        entry = {
            "name": name,
            "link": self._content.anchor((self._table["hash"][number].as_py() or "unread")[:16]),
            "shares": shares_by_kind(kinds, [answer[kind] for kind in kinds]) if is_known else None,
            "sources": sources[:_LISTED_SOURCES],
            "moreSources": len(sources[_LISTED_SOURCES:]),
            "notes": self._notes_to_hand_on(number, answer) if self._is_handed_on else answer["notes"],
            "isOriginal": bool(self._results.coverer.is_original[number]),
        }
        if is_viewed and self._text(number) is None:
            entry["notes"] = entry["notes"] or [_MISSING]
        elif is_viewed:
            view = self._view(number)
            entry["manner"] = view.pop("manner")
            entry["view"] = self._content.views.add(view | {"sources": sources})
        return entry

    def _notes_to_hand_on(self, number: int, answer: Row) -> list[str]:
        """The other notes may name a path or another document."""
        record = self._record(number)
        if record["skipped"]:
            return ["could not be read"]
        is_incomplete = len(answer["notes"]) > len(record["notes"])
        return [*record["notes"], *(["could not be compared with every document"] if is_incomplete else [])]

    def _name(self, name: str) -> int:
        """A page to hand on names no folder. Files of one name are told apart by a count."""
        if not self._is_handed_on:
            return self._content.name(name)
        if name not in self._short_names:
            self._short_names[name] = locations.base_name(name.replace("\\", "/"))
        short = self._short_names[name]
        namesakes = [long for long, other in self._short_names.items() if other == short]
        count = namesakes.index(name) + 1
        return self._content.name(short if count == 1 else f"{short} ({count})")

    def _view(self, number: int) -> dict[str, Any]:
        text = self._text(number)
        assert text
        coverer = self._results.coverer
        coverage = cover(
            text.encoded(), self._halves(number), text.ignored, coverer.is_original, coverer.ranks
        )
        stretches = stretches_of(coverage)
        if self._is_handed_on:
            stretches = [stretch for stretch in stretches if stretch.kind != POSSIBLE]
        by_passage = collections.defaultdict[tuple[int, int], list[Stretch]](list)
        for stretch in stretches:
            by_passage[stretch.row, stretch.passage].append(stretch)

        counting = [key for key, parts in by_passage.items() if any(part.kind == MATCHED for part in parts)]
        apart = [key for key, parts in by_passage.items() if parts[0].kind != COMMON and key not in counting]
        listed = counting if self._is_handed_on else counting + apart
        places = {key: place for place, key in enumerate(listed)}
        passages = [self._passage(number, by_passage[key], coverage.halves) for key in listed]
        sizes = [sum(part.size for part in by_passage[key] if part.kind == MATCHED) for key in counting]
        manners = zip((passage["manner"] for passage in passages), sizes, strict=False)
        return {
            "text": self._content.text(text),
            "stretches": [
                stretch_data(stretch, places.get((stretch.row, stretch.passage))) for stretch in stretches
            ],
            "passages": passages,
            "manner": main_manner((manner, size) for manner, size in manners if manner),
        }

    def _halves(self, number: int) -> Halves:
        """A half's `passage` is a place in its row. Those of an earlier release give way to their pieces."""
        halves = self._results.coverer.halves_of(number).copy()
        halves["passage"] -= self._first_passages[halves["row"]]
        if not lacks_pieces(self._results.shards):
            return halves
        parts = [halves[:0]]
        for row in np.unique(halves["row"]).tolist():
            stored = halves[halves["row"] == row]
            pair = self._pair(row)
            if pair is None:
                parts.append(stored)
                continue
            pieces = pair.halves_found_again(self._side(number, row), stored["counts"])
            pieces["row"] = row
            pieces["other"] = stored["other"][0]
            parts.append(pieces)
        return np.concatenate(parts)

    def _passage(self, number: int, stretches: Sequence[Stretch], halves: Halves) -> dict[str, Any]:
        """Describe one passage, given the stretches that it has in this document."""
        row = stretches[0].row
        side = self._side(number, row)
        other = self._record(int(self._of_rows[1 - side, row]))
        matched = [stretch for stretch in stretches if stretch.kind == MATCHED]
        data = {
            "source": self._name(other["id"]),
            "kind": MATCHED if matched else max(stretches, key=lambda stretch: stretch.size).kind,
            "pair": self._anchors.get(row),
        }
        pair = self._pair(row)
        if pair is None:
            nothing: Row = {"manner": "", "sureness": "", "changed": [], "partners": [], "excerpt": None}
            return data | nothing | {"facts": [f"its source {_MISSING}"]}

        passage = pair.passages[stretches[0].passage]
        description = pair.described(passage)
        text = pair.texts[side]
        facts = [f"{description.manner}: {description.amount(side)}"]
        counting_words = np.count_nonzero(text.are_in(_spans_of(matched)))
        if 0 < counting_words < description.counts[side].in_pieces:
            facts.append(f"this source accounts for {counted(int(counting_words), 'word')}")
        for record, span, where in (
            (self._record(number), passage.spans[side], "here"),
            (other, passage.spans[1 - side], "there"),
        ):
            if record["page_starts"]:
                facts.append(f"{pages_in_words(record['page_starts'], span)} {where}")
        changed = pair.changed_words(side)
        is_explained = data["kind"] == POSSIBLE and not passage.is_weak()
        return data | {
            "manner": description.manner,
            "facts": facts,
            "sureness": "It does not count, since an original explains it."
            if is_explained
            else passage.sureness(),
            "changed": text.spans_of(changed[text.are_in(_spans_of(stretches))[changed]]),
            **_excerpt_data(pair, 1 - side, _halves_behind(matched or stretches, halves)),
        }

    def _side(self, number: int, row: int) -> int:
        return 0 if self._of_rows[0, row] == number else 1

    def _text(self, number: int) -> PageText | None:
        try:
            return self._content.reader.read(self._results.text_of(number))
        except MissingTextsError:
            return None

    def _read_record(self, number: int) -> Row:
        return dict(self._table.slice(number, 1).to_pylist()[0])

    def _read_pair(self, row: int) -> PairPassages | None:
        source, target = map(self._text, self._of_rows[:, row].tolist())
        if source is None or target is None:
            return None
        return PairPassages([source, target], self._passages[row].as_py(), self._content.settings)


def _in_place_of(whole: PageText, start: int, end: int) -> str:
    words = whole.words_at([start, end])
    return _OMISSION if words.stop > words.start else " "


def _spans_of(stretches: Sequence[Stretch]) -> Ints:
    return np.array([(stretch.start, stretch.end) for stretch in stretches], np.int64).reshape(-1, 2)


def _halves_behind(stretches: Sequence[Stretch], halves: Halves) -> Halves:
    """The halves that lie in these stretches of one passage. For a match, only those that count."""
    first = stretches[0]
    halves = halves[(halves["row"] == first.row) & (halves["passage"] == first.passage)]
    if first.kind == MATCHED:
        halves = halves[halves["counts"]]
    return halves[SpanSet(*_spans_of(stretches).T).overlap(halves["start"], halves["end"]) > 0]


def _excerpt_data(pair: PairPassages, other_side: int, halves: Halves) -> dict[str, Any]:
    """The other document's text of these halves, and where in that excerpt the partner of each is."""
    other = pair.texts[other_side]
    here = np.column_stack([halves["start"], halves["end"]])
    there = np.column_stack([halves["other_start"], halves["other_end"]]).astype(np.int64)
    excerpt = Excerpt(other, there)
    changed = pair.changed_words(other_side)
    changed_spans = np.array(other.spans_of(changed[other.are_in(there)[changed]]), np.int64).reshape(-1, 2)
    partners = partners_among(np.stack([here, excerpt.places_of(there)], axis=1), halves["is_equal"])
    return {
        "partners": partners.tolist(),
        "excerpt": {
            "text": excerpt.text,
            "lang": other.lang,
            "changed": excerpt.places_of(changed_spans).tolist(),
        },
    }
