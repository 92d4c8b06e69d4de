"""The encoding that a web page declares."""

import re

from opt_prep.storage.files import codec_for

_DECLARED = re.compile(rb"(?is)<!--.*?-->|<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*[\"']?\s*([\w:.-]+)")
_SEARCHED_BYTES = 1 << 16


def declared_encoding(page: bytes) -> str | None:
    label = next(filter(None, _DECLARED.findall(page[:_SEARCHED_BYTES])), b"")
    return codec_for(label.decode())
