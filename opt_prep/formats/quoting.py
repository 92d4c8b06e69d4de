"""Whether quotes enclose the fields of a TSV file. Many never quote, so that a leading quote is text."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.formats.csv_fields import NO_QUOTE, QUOTE, Fields
from opt_prep.formats.framing import WrongGuessError
from opt_prep.formats.text_file import Frame

# Takes the delimiter, and what else than its closing quote may end it.
_QUOTED = rb'(?<![^%(delimiter)b\r\n])"(?:[^"]++|"")*+(?:"(?![^%(delimiter)b\r\n])%(or)b)'
# The sample may end inside the last one.
_QUOTED_FIELD = re.compile(_QUOTED % {b"delimiter": rb"\t", b"or": rb"|\Z"})
_ESCAPED_FIELD = re.compile(rb'(?<![^\t\r\n])"[^"\t]*+(?:""[^"\t]*+)++"(?![^\t\r\n])')
_OPEN_FIELD = re.compile(rb'(?<![^\t])"(?:[^"\t]++|"")*+(?![^\t])')
_BARE_QUOTE = re.compile(rb'(?<![^\t\r\n])[^"\t\r\n][^"\t\r\n]*+"')
_ADVICE = "give --quoting none if its quotes are text, or --quoting double if they enclose fields"


class Quoting(NamedTuple):
    quote: int
    # False while no record has shown that the other reading is wrong.
    is_sure: bool = True

    def check(self, frame: Frame, fields: Fields, misfits: Flags, width: int) -> None:
        """Raise `WrongGuessError` at a record that speaks for the other reading. `fields` has all columns."""
        if self.is_sure or not len(frame.data):
            return
        opens = (frame.data[np.minimum(fields.starts, len(frame.data) - 1)] == QUOTE) & (
            fields.ends > fields.starts
        )
        for row in np.flatnonzero(opens.any(axis=0) | misfits).tolist():
            record = frame.record(row)
            if self.quote == QUOTE and _is_several_rows(record, width):
                raise WrongGuessError(
                    row, f"a quote joins it with the lines after it, each of which could be a row; {_ADVICE}"
                )
            if self.quote == NO_QUOTE and (
                _ESCAPED_FIELD.search(record) or (misfits[row] and _OPEN_FIELD.search(record))
            ):
                raise WrongGuessError(
                    row, f"it seems to have a quoted field, unlike the rows before it; {_ADVICE}"
                )


def guess_quoting(body: bytes, count_misfits: Callable[[int], int]) -> Quoting:
    """From a file's first records, and how many of them have a wrong number of fields under each quote."""
    if b'"' not in body:
        return Quoting(QUOTE, is_sure=False)
    as_text, as_quotes = count_misfits(NO_QUOTE), count_misfits(QUOTE)
    if as_text != as_quotes:
        return Quoting(NO_QUOTE if as_text < as_quotes else QUOTE)
    if _ESCAPED_FIELD.search(body):
        return Quoting(QUOTE)
    # A writer that quotes would have quoted a field with a quote inside.
    is_bare = _BARE_QUOTE.search(_QUOTED_FIELD.sub(b"", body)) and not as_text
    return Quoting(NO_QUOTE if is_bare else QUOTE, is_sure=False)


@functools.cache
def well_quoted(delimiter: int) -> re.Pattern[bytes]:
    """Records in which every quote belongs to a quoted field."""
    field = _QUOTED % {b"delimiter": re.escape(bytes([delimiter])), b"or": b""}
    return re.compile(rb'(?:[^"]++|%b)*+' % field)


def _is_several_rows(record: bytes, width: int) -> bool:
    lines = [line for line in record.splitlines() if line.strip()]
    return len(lines) > 1 and 2 * sum(line.count(b"\t") + 1 >= width for line in lines) > len(lines)
