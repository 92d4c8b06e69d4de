"""Small parts of messages, and users' text made safe for a terminal."""

import re

# Control characters, line breaks, direction overrides, and the surrogates that stand for undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")


def printable(text: str) -> str:
    """Escape what a terminal would obey. Line breaks too, so that a file's name cannot pass for a message."""
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)


def without_password(text: str) -> str:
    """Hide the password of each URL in the text."""
    return _PASSWORD.sub(r"\1:***@", text) if "@" in text else text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
