"""The files on a web server."""

import io
import mimetypes
from email.message import Message
from typing import Any, NoReturn

from opt_prep.core.errors import UsageError
from opt_prep.storage.backend import Backend, Entry
from opt_prep.storage.fetched import FetchedStream, fetch

_SUFFIXES = {
    "text/markdown": ".md",
    "application/xhtml+xml": ".html",
    "application/x-ndjson": ".jsonl",
    "application/jsonl": ".jsonl",
}


class WebBackend(Backend):
    def open(self, location: str) -> Any:
        return io.BufferedReader(FetchedStream(fetch(location)))

    def look_up(self, location: str) -> Entry:
        fetched = fetch(location)
        return Entry(False, fetched.size, fetched.sha256)

    def glob(self, pattern: str) -> list[str]:
        return []

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(
            "a web server can give single files, but cannot list or store any; use a folder or s3://"
        )

    children = remove = draft = publish = create = _refuse


def served_as(url: str) -> tuple[str, str | None]:
    """The suffix that the server's Content-Type stands for, and its charset."""
    header = Message()
    header["Content-Type"] = fetch(url).content_type
    kind = header.get_content_type()
    return _SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or "", header.get_content_charset()
