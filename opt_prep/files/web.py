"""Files on web servers. Each URL is fetched once in a command, so that all readers see the same bytes."""

import contextlib
import hashlib
import io
import mimetypes
import threading
from collections.abc import Iterator
from email.message import Message
from typing import Any, NamedTuple, NoReturn

from opt_prep.base.errors import UsageError
from opt_prep.files.backends import Backend, Entry, SpillFile

_PART_BYTES = 1 << 20

_lock = threading.Lock()

_SUFFIXES = {
    "text/markdown": ".md",
    "application/xhtml+xml": ".html",
    "application/x-ndjson": ".jsonl",
    "application/jsonl": ".jsonl",
}


class Fetched(NamedTuple):
    """A file that was downloaded. Its bytes lie in a temporary file that all downloads share."""

    spool: SpillFile
    # Where each part of `_PART_BYTES` begins in `spool`.
    starts: list[int]
    size: int
    sha256: str
    content_type: str


class _Session:
    """What web servers have answered during one command."""

    def __init__(self, token: str = "") -> None:
        # In a worker, this names the run that the answers belong to.
        self.token = token
        # How many `fetching_once` blocks are open.
        self.users = 0
        self.spool = SpillFile()
        self.answers: dict[str, Fetched | OSError] = {}
        # A lock for each URL, so that only one thread downloads it.
        self.downloading: dict[str, threading.Lock] = {}


_session = _Session()


class WebBackend(Backend):
    def open(self, location: str) -> Any:
        return io.BufferedReader(_FetchedStream(fetch(location)))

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


@contextlib.contextmanager
def fetching_once() -> Iterator[None]:
    """Keep all downloads while any such block is open. After the last one, a URL is asked again."""
    global _session
    with _lock:
        if not _session.users:
            _session = _Session()
        _session.users += 1
    try:
        yield
    finally:
        with _lock:
            _session.users -= 1
            if not _session.users:
                _session = _Session()


def begin_run(token: str) -> None:
    """Forget the downloads of an earlier run. A worker keeps them from one task of a run to the next."""
    global _session
    with _lock:
        if _session.token != token and not _session.users:
            _session = _Session(token)


def fetch(url: str, most: float = float("inf")) -> Fetched:
    """Download a URL, unless that was done before. It stops soon after `most` bytes, and raises `OSError`."""
    session = _session
    with session.downloading.setdefault(url, threading.Lock()):
        if url not in session.answers:
            try:
                session.answers[url] = _download(url, most, session.spool)
            except OSError as error:
                session.answers[url] = error
    answer = session.answers[url]
    if isinstance(answer, OSError):
        raise answer
    return answer


def served_as(url: str) -> tuple[str, str | None]:
    """Return the suffix that the server's Content-Type stands for, and its charset."""
    header = Message()
    header["Content-Type"] = fetch(url).content_type
    kind = header.get_content_type()
    return _SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or "", header.get_content_charset()


def _download(url: str, most: float, spool: SpillFile) -> Fetched:
    # Only now, since it loads requests.
    from opt_prep.files.http import Body

    starts = []
    size = 0
    digest = hashlib.sha256()
    with Body(url) as body, io.BufferedReader(body) as stream:
        while size <= most:
            part = stream.read(_PART_BYTES)
            if not part:
                break
            with _lock:
                spool.write(part)
                starts.append(spool.tell() - len(part))
            digest.update(part)
            size += len(part)
    return Fetched(spool, starts, size, digest.hexdigest(), body.content_type)


class _FetchedStream(io.RawIOBase):
    def __init__(self, fetched: Fetched) -> None:
        self._fetched = fetched
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._fetched.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        part, inside = divmod(self._position, _PART_BYTES)
        count = min(len(buffer), _PART_BYTES - inside, self._fetched.size - self._position)
        if count <= 0:
            return 0
        with _lock:
            self._fetched.spool.seek(self._fetched.starts[part] + inside)
            buffer[:count] = self._fetched.spool.read(count)
        self._position += count
        return count
