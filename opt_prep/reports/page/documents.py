"""A run's documents as the data of a page: each one's answer, and its stretches with their sources."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from opt_prep.core.schema import Row
from opt_prep.documents.document import Text, as_text
from opt_prep.reports.page.content import PageContent, rounded
from opt_prep.results.coverage import KINDS, NONE
from opt_prep.results.results import Results
from opt_prep.results.texts import MissingTextsError

_LISTED_SOURCES = 3
# A summary matches all of a document, of which an excerpt shows at most so many times the summary.
_MOST_EXCERPT = 3


class DocumentViews:
    """With `links`, by row, the page has whole pairs to lead to. Without, it gets only excerpts of others."""

    def __init__(self, results: Results, content: PageContent, links: Mapping[int, str] | None) -> None:
        self._results, self._content, self._links = results, content, links
        self._table, self._answers = results.run_documents.table, results.documents()
        self._row = functools.lru_cache(256)(lambda number: self._table.slice(number, 1).to_pylist()[0])

    def entries(self, numbers: list[int], viewed: set[int]) -> list[list[Any]]:
        """Those that match most come first, and originals last."""
        found, is_original = [], self._results.coverer.is_original
        hashes = self._table["hash"].to_pylist()
        for number, answer in zip(numbers, self._answers.take(numbers).to_pylist(), strict=True):
            shares = None if answer["matched"] is None else [rounded(answer[kind]) for kind in KINDS]
            sources = [
                [self._content.name(each["id"]), rounded(each["share"])] for each in answer["sources"] or ()
            ]
            listed = [sources[:_LISTED_SOURCES], len(sources[_LISTED_SOURCES:])]
            notes, view = answer["notes"], None
            try:
                view = self._view(number, sources) if number in viewed else None
            except MissingTextsError as error:
                notes = [*notes, str(error)]
            link = self._content.link((hashes[number] or "unread")[:16])
            found.append(
                [
                    self._content.name(answer["id"]),
                    link,
                    shares,
                    listed,
                    notes,
                    bool(is_original[number]),
                    view,
                ]
            )
        return sorted(found, key=lambda entry: (entry[5], -(entry[2] or [0])[0]))

    def _view(self, number: int, sources: list[list[Any]]) -> int:
        text = self._results.text_of(number)
        coverage = dict(self._results.coverer.cover([(number, text)])).get(number)
        stretches = coverage.stretches() if coverage else []
        used = {
            half: place
            for place, half in enumerate(dict.fromkeys(each[3] for each in stretches if each[3] != NONE))
        }
        view = {
            "text": self._stored(number, text),
            "sources": sources,
            "stretches": [(*each[:3], used.get(each[3])) for each in stretches],
            "passages": [self._passage(coverage.halves[half]) for half in used] if coverage else [],
        }
        return self._content.views.add(view)

    def _passage(self, half: np.void) -> Row:
        own = dict(zip(half.dtype.names or (), half.item(), strict=True))
        other = self._row(own["other"])
        passage = {
            "span": (own["start"], own["end"]),
            "other": (own["other_start"], own["other_end"]),
            "source": self._content.name(other["id"]),
            "kind": "translated" if own["is_translated"] else None,
            "lang": other["lang"] or "",
            "pages": other["page_starts"] or [],
            "pair": self._links and self._links.get(own["row"]),
        }
        try:
            text = self._results.text_of(own["other"])
        except MissingTextsError:
            return passage | {"excerpt": "", "kind": "missing"}
        if isinstance(text, list):
            excerpt = as_text(text[own["other_first"] : own["other_last"] + 1]).decode()
        elif passage["pair"]:
            return passage | {"text": self._stored(own["other"], text)}
        else:
            excerpt = text.decode()[own["other_start"] : own["other_end"]]
        most = _MOST_EXCERPT * (own["end"] - own["start"])
        return passage | {"excerpt": excerpt if len(excerpt) <= most else f"{excerpt[:most]}…"}

    def _stored(self, number: int, text: Text) -> int:
        decoded = text.decode() if isinstance(text, bytes) else [each.decode() for each in text]
        return self._content.whole(decoded, self._row(number)["page_starts"] or []).number
