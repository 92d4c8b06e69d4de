"""Files on a web server, which are only ever read from their start.

urllib sends a URL as it was written, which a signed one needs. It obeys the proxy variables, and its time
limit is on each wait and not on the whole transfer.
"""

import base64
import contextlib
import functools
import io
import string
import time
from typing import Any, NoReturn

from opt_prep import __version__
from opt_prep.core.errors import UsageError
from opt_prep.storage.backend import Backend, Entry

_WAIT_SECONDS, _ATTEMPTS, _LONGEST_PAUSE = 120, 4, 60
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_ADVICE = {
    401: "it needs credentials",
    403: "access is refused, or a signed URL has expired",
    **dict.fromkeys(_PASSING_STATUSES, "try again later"),
}


class WebBackend(Backend):
    def open(self, location: str) -> Any:
        return io.BufferedReader(_Body(_get(location)))

    def read(self, location: str) -> bytes:
        with self.open(location) as stream:
            return stream.read()

    def look_up(self, location: str) -> Entry:
        # Not HEAD: a URL is signed for one method.
        with _get(location) as response:
            return Entry(
                False, response.length, response.headers["ETag"] or response.headers["Last-Modified"] or ""
            )

    def glob(self, pattern: str) -> list[str]:
        return []

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(
            "a web server can give single files, but cannot list or store any; use a folder or s3://"
        )

    children = remove = draft = publish = create = _refuse


class _Body(io.RawIOBase):
    def __init__(self, response: Any) -> None:
        self._response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._response.readinto(buffer)
        # http.client takes a closed connection for the end.
        if not count and len(buffer) and self._response.length:
            raise OSError(f"the transfer broke off {self._response.length:,} bytes before its end")
        return count

    def close(self) -> None:
        self._response.close()
        super().close()


def _get(url: str) -> Any:
    import urllib.error
    import urllib.request

    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_certificates()))
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return opener.open(_request(url), timeout=_WAIT_SECONDS)
        except urllib.error.HTTPError as error:
            with contextlib.closing(error):
                status, asked = error.code, error.headers["Retry-After"] or ""
                cause = f"the server answered {status} {error.reason}; {_ADVICE.get(status, 'check the URL')}"
        except urllib.error.URLError as error:
            raise OSError(f"the server cannot be reached ({error.reason})") from None
        if status in (404, 410):
            raise FileNotFoundError(url)
        pause = int(asked) if asked.isdecimal() else 2.0 ** (attempt - 2)
        if status not in _PASSING_STATUSES or pause > _LONGEST_PAUSE or attempt == _ATTEMPTS:
            break
        time.sleep(pause)
    raise OSError(cause)


@functools.cache
def _certificates() -> Any:
    """The system's, and certifi's for a Python that finds none."""
    import ssl

    import certifi

    context = ssl.create_default_context()
    if not context.get_ca_certs():
        context.load_verify_locations(certifi.where())
    return context


def _request(url: str) -> Any:
    import urllib.request

    scheme, _, rest = url.partition("://")
    parts = urllib.parse.urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    # Only spaces and characters outside ASCII, which no URL may hold, are encoded.
    path = urllib.parse.quote(rest[len(parts.netloc) :], safe=string.punctuation)
    request = urllib.request.Request(
        f"{scheme}://{host}{path}", headers={"User-Agent": f"opt-prep/{__version__}"}
    )
    if credentials:
        token = base64.b64encode(urllib.parse.unquote_to_bytes(credentials)).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request
