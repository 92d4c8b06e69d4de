"""Rows and their documents as the data of a page. Every place in a text is a range of code points."""

import collections
import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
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
from opt_prep.text.detection import AUTO, detect_languages
from opt_prep.text.scanner import scanner_for

Text = str | list[str]
Range = Sequence[int]
_HASH = re.compile("[0-9a-f]{32}")


class ShownDocument(NamedTuple):
    """Its number in the page, and its sentences' ranges by their numbers."""

    number: int
    sentences: Mapping[int, Range]
    key: str


@contextlib.contextmanager
def page_content(settings: Settings) -> Iterator["PageContent"]:
    with SpillFile() as documents, SpillFile() as details, SpillFile() as views:
        yield PageContent(settings, documents, details, views)


class PageContent:
    def __init__(self, settings: Settings, documents: Any, details: Any, views: Any) -> None:
        self._settings = settings
        self._documents, self._details = Blocks("d", documents), Blocks("p", details)
        self.views = Blocks("v", views)
        self._links: collections.Counter[str] = collections.Counter()
        self._shown: dict[str, ShownDocument] = {}
        self._names: dict[str, int] = {}
        self._entries: list[list[Any]] = []

    def begin_pair(
        self, row: Row, texts: Sequence[Text] | str, pages: Sequence[Sequence[int]] = ((), ())
    ) -> tuple[Row, list[ShownDocument], dict[str, Any]]:
        """The row with its passages, its documents, and its details, which the caller may add to."""
        if isinstance(texts, str):
            shown = [self._excerpts(row, side) for side in SIDES]
        else:
            shown = list(map(self.whole, texts, pages))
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
            "passages": [{"spans": spans, "kind": each.get("kind")} for spans, each in passages],
            "points": [
                point(shown, each["source"], each["target"], each["similarity"], True)
                for each in row.get("alignments", ())
            ],
            "facts": f"The pair's score is {row['score']:.3f}.",
        }
        return row, shown, details

    def finish_pair(
        self,
        row: Row,
        shown: Sequence[ShownDocument],
        details: dict[str, Any],
        standing: str = "checked",
        names: Sequence[str] = (),
    ) -> str:
        """Returns its link. `standing` says how its two documents stand to each other."""
        given: Sequence[str | None] = names or [
            None if name is None or _HASH.fullmatch(name) else name for name in details["ids"]
        ]
        shares = [None if row.get(name) is None else rounded(row[name]) for name in MATCHED]
        name, key = (
            row.get("id", f"pair {len(self._entries) + 1}"),
            digest(sorted(each.key for each in shown))[:16],
        )
        is_implied = name == ":".join(map(str, given)) and None not in given
        numbers = [None if each is None else self.name(each) for each in given]
        entry = [
            None if is_implied else name,
            key,
            link := self.link(key),
            *numbers,
            *shares,
            round(row["score"], 3),
        ]
        self._entries.append([*entry, standing, self._details.add(details)])
        return link

    def name(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def link(self, key: str) -> str:
        """Equal contents are told apart by a count."""
        self._links[key] += 1
        return key if self._links[key] == 1 else f"{key}.{self._links[key]}"

    def page(self, parts: Sequence[str], title: str, **index: Any) -> Iterator[bytes]:
        """Pairs are ranked by the larger of their shares, and then by score."""
        entries = sorted(self._entries, key=lambda each: (-max(share or 0 for share in each[5:7]), -each[7]))
        shared = os.path.commonprefix(list(self._names))  # noqa: RUF071 (names may be URLs, or no paths)
        index |= {
            "names": list(self._names),
            # In the units of a browser's strings.
            "sharedFolder": len(re.sub(r"[^/\\]*\Z", "", shared).encode("utf-16-le", "replace")) // 2,
            "pairs": entries,
            "byShare": not entries or any(entry[5] is not None for entry in entries),
        }
        return page_bytes(parts, title, index, self._details, self.views, self._documents)

    def whole(self, text: Text, pages: Sequence[int] = ()) -> ShownDocument:
        """Each different document is scanned once, however many pairs it has."""
        if (key := digest([text])) not in self._shown:
            column = single_pair(text, "").source.text
            language = detect_languages(column)[0] if self._settings.lang == AUTO else self._settings.lang
            scanned = scanner_for(self._settings, language).scan(column, "document")
            if isinstance(text, str):
                spans = scanned.all_spans()
                joined, ranges = text, list(zip(spans.starts.tolist(), spans.ends.tolist(), strict=True))
            else:
                joined, ranges = _joined(text)
            ignored = [ranges[each] for each in np.delete(np.arange(len(ranges)), scanned.whole.kept)]
            facts = {
                "ignored": ignored,
                "listed": not isinstance(text, str),
                "pages": pages,
                "lang": language,
            }
            self._shown[key] = ShownDocument(
                self._store(joined, ranges, **facts), dict(enumerate(ranges)), key
            )
        return self._shown[key]

    def _excerpts(self, row: Row, side: str) -> ShownDocument:
        text, ranges = _joined(row.get(f"{side}_sentences") or list(filter(None, [row.get(f"{side}_text")])))
        number = self._store(text, ranges, ignored=[], pages=[], lang="")
        numbered = dict(zip(row.get(f"{side}_indices", ()), ranges, strict=False))
        return ShownDocument(number, numbered, digest([text, row.get(f"{side}_id"), row.get("id")]))

    def _store(self, text: str, sentences: Sequence[Range], **facts: object) -> int:
        return self._documents.add({"text": text, "sentences": list(itertools.chain(*sentences)), **facts})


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


def rounded(share: float) -> float:
    """Only none and all become 0 and 1."""
    return min(max(round(share, 3), 0.001), 0.999) if 0 < share < 1 else share


def _joined(sentences: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """As `as_text` joins them."""
    starts = itertools.accumulate((len(each) + 2 for each in sentences), initial=0)
    return "\n\n".join(sentences), [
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
