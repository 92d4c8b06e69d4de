"""Rows and their documents as the data of a page. Every place in a text is a range of code points."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opt_prep.core.digests import digest
from opt_prep.core.schema import MATCHED, SIDES, Row
from opt_prep.core.settings import Settings
from opt_prep.documents.document import as_texts
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.pairing.single import single_pair
from opt_prep.reports.page.file import Blocks, page_bytes
from opt_prep.storage.temporary import SpillFile
from opt_prep.text.detection import detect_languages
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import scanner_for

Text = str | list[str]
Range = Sequence[int]
_HASH = re.compile("[0-9a-f]{32}")
_OMISSION = "\n\n"


class ShownDocument(NamedTuple):
    """Its number in the page, and its sentences' ranges by their numbers."""

    number: int
    sentences: dict[int, Range]


@contextlib.contextmanager
def page_content(settings: Settings) -> Iterator["PageContent"]:
    with SpillFile() as documents, SpillFile() as details:
        yield PageContent(settings, documents, details)


class PageContent:
    def __init__(self, settings: Settings, documents: Any, details: Any) -> None:
        self._settings = settings
        self._documents, self._details = Blocks("d", documents), Blocks("p", details)
        self._shown: dict[str, ShownDocument] = {}
        self._names: dict[str, int] = {}
        self._entries: list[tuple[list[Any], int]] = []

    def add(self, row: Row, texts: Sequence[Text] | str, place: int) -> None:
        """`texts` are the two documents, or why they are missing. `place` is the row's in its shards."""
        row, _, details = self.begin_pair(row, texts)
        self.finish_pair(row, details, place)

    def begin_pair(
        self, row: Row, texts: Sequence[Text] | str
    ) -> tuple[Row, list[ShownDocument], dict[str, Any]]:
        """The row with its passages, its documents, and its details, which the caller may add to."""
        if isinstance(texts, str):
            shown = [self._excerpts(row, side) for side in SIDES]
        else:
            shown = list(map(self._whole, texts))
            if not all(name in row for name in ("passages", *MATCHED)):
                encoded = (as_texts(single_pair(each, "").source.text) for each in texts)
                ((_, found),) = PassageFinder(self._settings).of_texts(*encoded)
                row = row | {name: column[0].as_py() for name, column in found.items()}
        is_whole = not isinstance(texts, str)
        passages = ((_passage_ranges(each, shown, is_whole), each) for each in row.get("passages", ()))
        details = {
            "ids": [row.get(f"{side}_id") for side in SIDES],
            "documents": [each.number for each in shown],
            "excerpts": None if is_whole else texts,
            "counts": [
                max(row.get(f"{side}_count") or max(own.sentences, default=0) + 1, 1)
                for side, own in zip(SIDES, shown, strict=True)
            ],
            "kept": [_kept(row, side, own, is_whole) for side, own in zip(SIDES, shown, strict=True)],
            "labelled": [
                _ranges(own, row.get(f"{side}_gold")) for side, own in zip(SIDES, shown, strict=True)
            ],
            "found": len(row["passages"]) if "passages" in row else None,
            "passages": [
                {"spans": spans, "similarity": round(each["similarity"], 3)} for spans, each in passages
            ],
            "points": [
                point(shown, each["source"], each["target"], each["similarity"], True)
                for each in row.get("alignments", ())
            ],
            "facts": f"The pair's score is {row['score']:.3f}.",
        }
        return row, shown, details

    def finish_pair(
        self, row: Row, details: dict[str, Any], place: int = 0, names: Sequence[str] = ()
    ) -> None:
        given: Sequence[str | None] = names or [
            None if name is None or _HASH.fullmatch(name) else name for name in details["ids"]
        ]
        numbers = [None if name is None else self._names.setdefault(name, len(self._names)) for name in given]
        shares = [None if row.get(name) is None else _rounded(row[name]) for name in MATCHED]
        name = row.get("id", f"row {place + 1}")
        is_implied = name == ":".join(map(str, given)) and None not in given
        entry = [
            None if is_implied else name,
            *numbers,
            *shares,
            round(row["score"], 3),
            self._details.add(details),
        ]
        self._entries.append((entry, place))

    def page(self, title: str, **index: Any) -> Iterator[bytes]:
        """Pairs are ranked by the larger of their shares, and then by score."""
        entries = sorted(
            self._entries, key=lambda each: (-max(share or 0 for share in each[0][3:5]), -each[0][5])
        )
        index |= {
            "lang": self._settings.lang,
            "ignored": self._settings.ignore_text,
            "names": list(self._names),
            "pairs": [entry for entry, _ in entries],
            "rows": [place for _, place in entries],
            "byShare": not entries or any(entry[3] is not None for entry, _ in entries),
        }
        return page_bytes(title, index, self._details, self._documents)

    def _scan(self, text: Text) -> Scanned:
        column = single_pair(text, "").source.text
        return scanner_for(self._settings, detect_languages(column)[0]).scan(column, "document")

    def _whole(self, text: Text) -> ShownDocument:
        """Each different document is scanned once, however many pairs it has."""
        if (key := digest([text])) not in self._shown:
            self._shown[key] = self._split(text, self._scan(text))
        return self._shown[key]

    def _split(self, text: Text, scanned: Scanned) -> ShownDocument:
        if isinstance(text, str):
            spans = scanned.all_spans()
            joined, ranges = text, list(zip(spans.starts.tolist(), spans.ends.tolist(), strict=True))
        else:
            joined, ranges = _joined(text, "\n")
        ignored = [ranges[each] for each in np.delete(np.arange(len(ranges)), scanned.whole.kept)]
        return ShownDocument(
            self._store(joined, ranges, ignored, not isinstance(text, str)), dict(enumerate(ranges))
        )

    def _excerpts(self, row: Row, side: str) -> ShownDocument:
        sentences = row.get(f"{side}_sentences") or list(filter(None, [row.get(f"{side}_text")]))
        text, ranges = _joined(sentences, _OMISSION)
        return ShownDocument(
            self._store(text, ranges, [], False),
            dict(zip(row.get(f"{side}_indices", ()), ranges, strict=False)),
        )

    def _store(self, text: str, sentences: Sequence[Range], ignored: Sequence[Range], listed: bool) -> int:
        edges = list(itertools.chain(*sentences))
        return self._documents.add({"text": text, "sentences": edges, "ignored": ignored, "listed": listed})


def point(
    shown: Sequence[ShownDocument], source: int, target: int, similarity: float, aligned: bool
) -> dict[str, Any]:
    """Two sentences that the plan pairs."""
    spans = [own.sentences.get(number, (0, 0)) for own, number in zip(shown, (source, target), strict=True)]
    return {
        "at": [source, target],
        "spans": spans,
        "similarity": max(round(similarity, 3), 0.001),
        "aligned": aligned,
    }


def _rounded(share: float) -> float:
    """Only none and all become 0 and 1."""
    return min(max(round(share, 3), 0.001), 0.999) if 0 < share < 1 else share


def _joined(sentences: Sequence[str], between: str) -> tuple[str, list[tuple[int, int]]]:
    starts = itertools.accumulate((len(each) + len(between) for each in sentences), initial=0)
    return between.join(sentences), [
        (start, start + len(each)) for start, each in zip(starts, sentences, strict=False)
    ]


def _ranges(document: ShownDocument, numbers: Sequence[int] | None) -> list[Range]:
    return [document.sentences[each] for each in numbers or () if each in document.sentences]


def _kept(row: Row, side: str, document: ShownDocument, is_whole: bool) -> list[Range]:
    """Spans come first, since an earlier version may have numbered the sentences otherwise."""
    if is_whole and row.get(f"{side}_spans"):
        return [(each["start"], each["end"]) for each in row[f"{side}_spans"]]
    return _ranges(document, row.get(f"{side}_indices"))


def _passage_ranges(passage: Row, shown: Sequence[ShownDocument], is_whole: bool) -> list[Range]:
    found: list[Range] = []
    for side, document in zip(SIDES, shown, strict=True):
        if is_whole and passage[f"{side}_start"] is not None:
            found.append((passage[f"{side}_start"], passage[f"{side}_end"]))
        else:
            inside = _ranges(document, range(passage[f"{side}_first"], passage[f"{side}_last"] + 1))
            found.append((inside[0][0], inside[-1][1]) if inside else (0, 0))
    return found
