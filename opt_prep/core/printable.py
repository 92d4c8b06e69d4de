"""Users' text, made safe for a terminal."""

import re

# Control characters, direction overrides, and the surrogates that stand for undecodable bytes in paths.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)
