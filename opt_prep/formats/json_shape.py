"""How a JSON file holds its records: one on each line, in an array, or in an array inside an object."""

import codecs
import json
import re
from typing import NamedTuple

from opt_prep.formats.table import HeaderTest
from opt_prep.formats.text_file import after_bom

_ARRAY = re.compile(rb"\s*\[(?=\s*[{\]]|\s*\Z)")
# An object that holds some plain values and then the records.
_WRAPPED_ARRAY = re.compile(
    rb'\s*\{(\s*"[^"]*"\s*:\s*("[^"]*"|[\w.+-]+)\s*,)*\s*"(data|pairs|rows|records|items|examples)"\s*:\s*\[(?=\s*\{)'
)
_INDENTED_OBJECT = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
_PLAIN_ENDING, _ARRAY_ENDING = re.compile(rb"[\0- ,]*"), re.compile(rb"[\0- ,]*\][\0- ]*")
_JOINED = "the file may be cut short, or two files joined"


class JsonShape(NamedTuple):
    # Where the records begin.
    body: int
    # The byte that ends a record; 0 when its brackets do.
    line_end: int = 0
    in_array: bool = False
    # For an array inside an object: its key, and the object up to the array's opening bracket.
    key: str | None = None
    opening: bytes = b""

    def fault_in(self, rest: bytes, names_records: HeaderTest) -> str | None:
        """Why records would be lost, judged by what follows the last one."""
        rest = rest.replace(codecs.BOM_UTF8, b"")
        if (self.in_array and b"]" not in rest) or not (self.in_array or _PLAIN_ENDING.fullmatch(rest)):
            return (
                f"the array is never closed; {_JOINED}"
                if self.in_array
                else f"a bracket closes no array; {_JOINED}"
            )
        if not self.key:
            return (
                None
                if not self.in_array or _ARRAY_ENDING.fullmatch(rest)
                else f"more follows the array of records; {_JOINED}"
            )
        wrapper, more = _first_object(self.opening + rest.lstrip(b" \t\r\n,"))
        if (
            wrapper is None
            or more
            or names_records(list(wrapper))
            or any(map(_is_array_of_objects, wrapper.values()))
        ):
            advice = "If each line is a record, give --input-format jsonl"
            return f"more follows the records under {self.key!r}; {_JOINED}. {advice}"
        return None


def find_shape(head: bytes, named_lines: bool, names_records: HeaderTest) -> JsonShape:
    """`named_lines` says that the file is JSON Lines by its name, so its first object wraps nothing."""
    start = after_bom(head)
    wrapped = None if named_lines else _WRAPPED_ARRAY.match(head, start)
    if wrapped and not _is_record(head[start:], wrapped[0], names_records):
        return JsonShape(wrapped.end(), 0, True, wrapped[3].decode(), wrapped[0])
    if array := _ARRAY.match(head, start):
        return JsonShape(array.end(), 0, True)
    if _INDENTED_OBJECT.match(head, start):
        return JsonShape(start)
    return JsonShape(start, ord("\r" if b"\n" not in head and b"}\r{" in head else "\n"))


def _is_record(head: bytes, opening: bytes, names_records: HeaderTest) -> bool:
    """Whether the first object, which has a list of objects, is itself a record and no wrapper."""
    first = _first_object(head)[0] or _first_object(opening + b"]}")[0]
    return names_records(list(first or ()))


def _first_object(data: bytes) -> tuple[dict[str, object] | None, bool]:
    """The object that the bytes begin with, if it is whole, and whether anything follows it."""
    text = data.decode(errors="replace").strip(" \t\r\n\0\x1a")
    try:
        found, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None, False
    return found, end < len(text)


def _is_array_of_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
