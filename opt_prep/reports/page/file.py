"""The page as bytes. Users' text enters it only as JSON, and its policy lets only its own script run."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import Any

from opt_prep.core.printable import printable
from opt_prep.storage.temporary import SpillFile

# Items in one element. The page parses an element only when it needs one of them.
BLOCK = 64
# The parts of each kind of page, in order. One that is handed on has no word of the others.
_SHARED = ("text.js", "data.js", "matches.js")
_DOCUMENT = ("document.html", "document.js")
_PAIR = ("pair.html", "pair.js", "plan.js")
REPORT = (*_SHARED, "overview.html", *_DOCUMENT, *_PAIR, "marks.js", "overview.js", "routes.js")
ONE_PAIR = (*_SHARED, *_PAIR, "alone.js")
ONE_DOCUMENT = (*_SHARED, *_DOCUMENT, "alone.js")


class Blocks:
    """Numbered items of one kind, which wait in a stream until the page's head is written."""

    def __init__(self, kind: str, stream: SpillFile) -> None:
        self._kind, self._stream, self._count = kind, stream, 0

    def add(self, item: object) -> int:
        """Returns its number."""
        block, place = divmod(self._count, BLOCK)
        opening = (
            "</script>" if block else ""
        ) + f'<script id="{self._kind}-{block}" type="application/json">'
        self._stream.write((("\n" if place else opening) + as_json(item)).encode())
        self._count += 1
        return self._count - 1

    def __iter__(self) -> Iterator[bytes]:
        self._stream.seek(0)
        while part := self._stream.read(1 << 20):
            yield part
        if self._count:
            yield b"</script>"


def as_json(value: object) -> str:
    """On one line, and with nothing that could end its element or open a comment."""
    escaped, plain = (
        json.dumps(value, ensure_ascii=each, separators=(",", ":"), allow_nan=False) for each in (True, False)
    )
    # Browsers parse pure ASCII faster, which is worth a little length.
    text = escaped if len(escaped) < 1.5 * len(plain) else plain
    return text.replace("<", "\\u003c").encode(errors="backslashreplace").decode()


def page_bytes(parts: Sequence[str], title: str, index: dict[str, Any], *blocks: Blocks) -> Iterator[bytes]:
    """The list can be drawn before the documents, which come last, have been read."""
    script = '"use strict";\n' + "".join(_asset(name) for name in parts if name.endswith(".js"))
    yield (
        Template(_asset("page.html"))
        .substitute(
            title=escape(printable(title)),
            views="".join(_asset(name) for name in parts if name.endswith(".html")),
            style=_asset("page.css"),
            index=as_json(index | {"block": BLOCK}),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .encode()
    )
    for each in blocks:
        yield from each
    yield b"\n</body>\n</html>\n"


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
