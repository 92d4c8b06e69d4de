"""JSON Lines: one object a line."""

import json

import numpy as np

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.batch import Reject
from opt_prep.inputs.framing import Frame, FramedSource
from opt_prep.inputs.records import Pair, pair_from_fields, to_batches
from opt_prep.inputs.source import Loaded


class JsonLinesSource(FramedSource):
    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        ends = np.flatnonzero(data == ord("\n"))
        ends = np.append(ends, len(data)) if final else ends
        starts = np.append(0, ends + 1)[:-1]
        filled = [data[s:e].max(initial=0) > ord(" ") for s, e in zip(starts, ends, strict=True)]
        return starts[filled], ends[filled]

    def parse(self, frame: Frame) -> Loaded:
        lines = (frame.data[start:end].tobytes() for start, end in zip(frame.starts, frame.ends, strict=True))
        return to_batches(self, [_parse_line(frame.first + index, line) for index, line in enumerate(lines)])


def _parse_line(record: int, line: bytes) -> Pair | Reject:
    try:
        return pair_from_fields(record, json.loads(line.decode()))
    except UnicodeDecodeError:
        return Reject(record, "it is not UTF-8; save the file as UTF-8")
    except (ValueError, RecursionError) as error:
        return Reject(record, f"it is not valid JSON ({error}); write one object a line")
