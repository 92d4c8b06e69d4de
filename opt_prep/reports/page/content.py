"""What a page holds: its texts and names, each stored once, and the details of its pairs and documents."""

import collections
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from opt_prep.core.settings import Settings
from opt_prep.reports.page.file import Blocks, page_bytes
from opt_prep.reports.page.texts import PageText, TextReader, joined
from opt_prep.storage.temporary import SpillFile


@contextlib.contextmanager
def page_content(settings: Settings) -> Iterator["PageContent"]:
    with SpillFile() as texts, SpillFile() as pairs, SpillFile() as views:
        yield PageContent(settings, texts, pairs, views)


class PageContent:
    def __init__(self, settings: Settings, texts: SpillFile, pairs: SpillFile, views: SpillFile) -> None:
        self.settings = settings
        self.reader = TextReader(settings)
        self.pairs = Blocks("pair", pairs)
        self.views = Blocks("view", views)
        self._texts = Blocks("text", texts)
        self._text_numbers: dict[str, int] = {}
        self._links: collections.Counter[str] = collections.Counter()
        self._names: dict[str, int] = {}

    def text(self, text: PageText) -> int:
        """Puts the whole text into the page, and returns its number there."""
        if text.key not in self._text_numbers:
            self._text_numbers[text.key] = self._texts.add(
                {
                    "text": text.text,
                    "sentences": text.sentences.tolist(),
                    "isList": isinstance(text.given, list),
                    "lang": text.lang,
                }
            )
        return self._text_numbers[text.key]

    def sentences(self, sentences: Sequence[str]) -> int:
        """As `text`, for the few sentences that are left of a missing document."""
        text, spans = joined(sentences)
        return self._texts.add({"text": text, "sentences": spans.tolist(), "isList": False, "lang": ""})

    def name(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def link(self, key: str) -> str:
        """Equal contents are told apart by a count."""
        self._links[key] += 1
        return key if self._links[key] == 1 else f"{key}.{self._links[key]}"

    def page(self, parts: Sequence[str], title: str, **index: Any) -> Iterator[bytes]:
        prefix = os.path.commonprefix(list(self._names))  # noqa: RUF071 (names may be URLs, or no paths)
        folder = re.sub(r"[^/\\]*\Z", "", prefix)
        index["names"] = list(self._names)
        # In the units of a browser's strings.
        index["sharedFolder"] = len(folder.encode("utf-16-le", "replace")) // 2
        return page_bytes(parts, title, index, self.pairs, self.views, self._texts)
