"""The one HTTP client. It is imported only when something is fetched.

It builds on requests, which obeys the proxy variables.
"""

import io
import string
from typing import Any
from urllib.parse import quote, urljoin

import requests
import urllib3

from opt_prep import __version__

# The limit is on each wait, and not on the whole transfer.
_WAIT_SECONDS = 120
# 202 says that the content is not ready yet.
_TRANSIENT_STATUSES = (202, 408, 429, 500, 502, 503, 504)
# A machine that is offline should hear so at once, so only answers are tried again.
_RETRY = urllib3.Retry(
    connect=0,
    read=0,
    other=0,
    status=3,
    status_forcelist=_TRANSIENT_STATUSES,
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)
_ADVICE = {
    401: "it needs credentials",
    403: "access is refused, or a signed URL has expired",
    **dict.fromkeys(_TRANSIENT_STATUSES, "try again later"),
}


class Body(io.RawIOBase):
    """The body of the answer to a GET request. Every failure is an `OSError` that gives the cause."""

    def __init__(self, url: str) -> None:
        self._raw: Any = io.BytesIO()
        response = _get(url)
        self._raw = response.raw
        status = response.status_code
        if status not in (200, 203):
            self.close()
            cause = f"the server answered {status} {response.reason}; {_ADVICE.get(status, 'check the URL')}"
            raise FileNotFoundError(cause) if status in (404, 410) else OSError(cause)
        self.size = self._raw.length_remaining
        self.content_type = response.headers.get("Content-Type", "")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._raw.readinto(buffer)
        except urllib3.exceptions.HTTPError:
            left = self._raw.length_remaining
            missing = f"{left:,} bytes " if left else ""
            raise OSError(f"the transfer broke off {missing}before its end") from None

    def close(self) -> None:
        self._raw.close()
        super().close()


def _get(url: str) -> requests.Response:
    """Redirects are followed here, since requests would respell their URLs."""
    with requests.Session() as session:
        session.headers.update({"User-Agent": f"opt-prep/{__version__}", "Accept-Encoding": "identity"})
        for _ in range(session.max_redirects):
            for scheme in ("http://", "https://"):
                session.mount(scheme, _AsWritten(url))
            try:
                response = session.get(url, stream=True, timeout=_WAIT_SECONDS, allow_redirects=False)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                raise OSError(f"the server cannot be reached ({_root_cause(error)})") from None
            target = session.get_redirect_target(response)
            if not target:
                return response
            url = urljoin(url, target)
    raise OSError("the server redirects without end")


class _AsWritten(requests.adapters.HTTPAdapter):
    """An adapter that sends a URL as it was written.

    requests and urllib3 both respell escapes such as %7E and %2f, which breaks a signed URL.
    """

    def __init__(self, url: str) -> None:
        super().__init__(max_retries=_RETRY)
        # Only spaces and characters outside ASCII, which no URL may hold, are encoded.
        self._url = quote(url, safe=string.punctuation)

    def get_connection_with_tls_context(
        self, request: Any, verify: Any, proxies: Any = None, cert: Any = None
    ) -> Any:
        pool: Any = super().get_connection_with_tls_context(request, verify, proxies, cert)
        written = request.copy()
        written.url = self._url
        target = self.request_url(written, proxies)

        class Connection(pool.ConnectionCls):
            def putrequest(self, method: str, url: str, *args: Any, **kwargs: Any) -> None:
                super().putrequest(method, target, *args, **kwargs)

        pool.ConnectionCls = Connection
        return pool


def _root_cause(error: BaseException) -> object:
    """Return the innermost exception. The outer ones only repeat the URL."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else error
