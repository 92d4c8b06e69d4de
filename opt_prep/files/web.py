"""Files on web servers. Each URL is fetched once in a command."""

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

# What web servers have sent during a command. Each URL is asked once, so all readers see the same bytes.

_PART_BYTES = 1 << 20


class Fetched(NamedTuple):
    """Its bytes are parts of a temporary file, which all that were fetched share."""

    spool: SpillFile
    starts: list[int]
    size: int
    sha256: str
    content_type: str


class _Session:
    def __init__(self, token: str = "") -> None:
        self.token, self.users, self.spool = token, 0, SpillFile()
        self.answers: dict[str, Fetched | OSError] = {}
        self.turns: dict[str, threading.Lock] = {}


_lock, _sessions = threading.Lock(), [_Session()]


@contextlib.contextmanager
def fetching_once() -> Iterator[None]:
    """After the last of these blocks, a URL is asked again."""
    with _lock:
        if not _sessions[0].users:
            _sessions[0] = _Session()
        _sessions[0].users += 1
    try:
        yield
    finally:
        with _lock:
            _sessions[0].users -= 1
            if not _sessions[0].users:
                _sessions[0] = _Session()


def begin_run(token: str) -> None:
    """For a worker, which keeps what it has fetched from one task of a run to the next."""
    with _lock:
        if _sessions[0].token != token and not _sessions[0].users:
            _sessions[0] = _Session(token)


def fetch(url: str, most: float = float("inf")) -> Fetched:
    """Reads little beyond `most` bytes. Raises `OSError`."""
    session = _sessions[0]
    with session.turns.setdefault(url, threading.Lock()):
        if url not in session.answers:
            try:
                session.answers[url] = _download(url, most, session.spool)
            except OSError as error:
                session.answers[url] = error
    if isinstance(answer := session.answers[url], OSError):
        raise answer
    return answer


def _download(url: str, most: float, spool: SpillFile) -> Fetched:
    # Only now, since it loads requests.
    from opt_prep.files.http import Body

    starts, size, state = [], 0, hashlib.sha256()
    with Body(url) as body, io.BufferedReader(body) as stream:
        while size <= most and (part := stream.read(_PART_BYTES)):
            with _lock:
                spool.write(part)
                starts.append(spool.tell() - len(part))
            state.update(part)
            size += len(part)
    return Fetched(spool, starts, size, state.hexdigest(), body.content_type)


class FetchedStream(io.RawIOBase):
    def __init__(self, fetched: Fetched) -> None:
        self._fetched, self._position = fetched, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._fetched.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        part, inside = divmod(self._position, _PART_BYTES)
        if (count := min(len(buffer), _PART_BYTES - inside, self._fetched.size - self._position)) <= 0:
            return 0
        with _lock:
            self._fetched.spool.seek(self._fetched.starts[part] + inside)
            buffer[:count] = self._fetched.spool.read(count)
        self._position += count
        return count


# The files on a web server.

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
