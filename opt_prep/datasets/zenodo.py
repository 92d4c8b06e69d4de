"""Files of a Zenodo record, through its REST API (https://developers.zenodo.org)."""

import hashlib
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import pooch
import requests

from opt_prep import __version__

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_ATTEMPTS, _LONGEST_WAIT = 4, 120.0
# Seconds to connect, and to wait for the next bytes.
_TIMEOUT = (10, 60)
_HEADERS = {"User-Agent": f"opt-prep/{__version__}"}
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class FetchError(Exception):
    """The message is a cause, without advice."""


class RecordFile(NamedTuple):
    name: str
    size: int
    # Such as `md5:0123...`.
    checksum: str
    url: str


def server() -> str:
    return os.environ.get("OPT_PREP_ZENODO_URL", "https://zenodo.org").rstrip("/")


def list_files(record: int) -> list[RecordFile]:
    url = f"{server()}/api/records/{record}"

    def ask() -> requests.Response:
        response = requests.get(url, timeout=_TIMEOUT, headers={**_HEADERS, "Accept": "application/json"})
        response.raise_for_status()
        return response

    # A machine that is offline should hear so at once.
    response = _with_retries(ask, url, retry_connection=False)
    try:
        return [_record_file(entry, url) for entry in response.json()["files"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FetchError(f"{url} did not answer with a list of files and their checksums") from None


def fetch(file: RecordFile, folder: Path) -> Path:
    """The file, with its checksum verified. One that is already in the folder is not fetched again."""
    # The server's name for it does not decide where it goes.
    name = hashlib.sha256(file.checksum.encode()).hexdigest()[:16]
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), chunk_size=1 << 20, timeout=_TIMEOUT, headers=_HEADERS
    )
    pooch.get_logger().setLevel(logging.WARNING)
    return Path(
        _with_retries(
            lambda: pooch.retrieve(file.url, file.checksum, name, folder, downloader=downloader), file.name
        )
    )


def _record_file(entry: dict, record_url: str) -> RecordFile:
    """Zenodo has used two sets of names for these fields."""
    name, checksum = entry.get("key") or entry["filename"], entry["checksum"]
    size = int(entry.get("size") or entry.get("filesize") or 0)
    url = f"{record_url}/files/{quote(name, safe='')}/content"
    return RecordFile(name, size, checksum if ":" in checksum else f"md5:{checksum}", url)


def _with_retries(attempt: Callable[[], _Result], what: str, retry_connection: bool = True) -> _Result:
    for number in range(1, _ATTEMPTS + 1):
        wait, last = 2.0 ** (number - 1), number == _ATTEMPTS
        try:
            return attempt()
        except requests.HTTPError as error:
            assert error.response is not None
            cause = f"the server answered {error.response.status_code} {error.response.reason} for {what}"
            wait = _wait_asked_by(error.response, wait)
            last |= error.response.status_code not in _PASSING_STATUSES or wait > _LONGEST_WAIT
        except requests.RequestException:
            cause = (
                f"the transfer of {what} broke off" if retry_connection else f"{server()} cannot be reached"
            )
            last |= not retry_connection
        except ValueError:
            # This is how pooch reports a checksum. A second wrong one is no accident of the transfer.
            cause, last = f"{what} does not match the checksum of the record", number >= 2
        if last:
            break
        _log.warning("%s. Trying again in %.0f s.", cause, wait)
        time.sleep(wait)
    raise FetchError(cause)


def _wait_asked_by(response: requests.Response, otherwise: float) -> float:
    after, reset = (response.headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    if after.isdecimal():
        return float(after)
    return (
        max(float(reset) - time.time(), 1.0)
        if response.status_code == 429 and reset.isdecimal()
        else otherwise
    )
