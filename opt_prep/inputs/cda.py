"""The CSV files of the CDA benchmark (Zhou et al. 2020): UTF-8, no header, `label,source,target`."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.core.batch import Documents, PairBatch, Reject
from opt_prep.inputs import csv_fields
from opt_prep.inputs.framing import Frame, FramedSource
from opt_prep.inputs.marks import take_marks
from opt_prep.inputs.source import Loaded

_COMMA = ord(",")
_FAULTS = {
    csv_fields.UNCLOSED_QUOTE: "a quote is never closed; the file may be cut short",
    csv_fields.TEXT_AFTER_QUOTE: 'text follows a closing quote; write a quote inside a field as ""',
}


class CdaSource(FramedSource):
    def find_records(self, data: Bytes, final: bool) -> tuple[Ints, Ints]:
        return csv_fields.find_records(data, _COMMA, final)

    def parse(self, frame: Frame) -> Loaded:
        try:
            return [self._batch(frame)]
        except ValueError as error:
            if len(frame.starts) == 1:
                return [Reject(frame.first, str(error))]
        half = len(frame.starts) // 2
        head = frame._replace(starts=frame.starts[:half], ends=frame.ends[:half])
        tail = Frame(frame.data, frame.starts[half:], frame.ends[half:], frame.first + half)
        return [*self.parse(head), *self.parse(tail)]

    def _batch(self, frame: Frame) -> PairBatch:
        fields = csv_fields.split_fields(frame, _COMMA, 3)
        for count in fields.counts[fields.counts != 3][:1]:
            raise ValueError(_FAULTS.get(count, f"it has {count} fields; write label,source,target"))
        label, source, target = (
            csv_fields.unquote(frame.data, *spans) for spans in zip(fields.starts, fields.ends, strict=True)
        )
        labels = label[0].astype(np.int64) - ord("0")
        if (np.diff(label[1]) != 1).any() or ((labels < 0) | (labels > 1)).any():
            raise ValueError("its first field is not a label; write 0 or 1")
        passages = take_marks(*source, labels == 1)
        records = np.arange(frame.first, frame.first + len(labels))
        sides = Documents(_text(*source), passages=passages), Documents(_text(*target))
        return PairBatch(
            records, self.row_ids(records), arrays.numbers(labels), *sides, self.split or "train"
        )


def _text(data: Bytes, offsets: Ints) -> pa.Array:
    column = arrays.text(data, offsets, large=True)
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError("it is not UTF-8; save the file as UTF-8") from None
    return column
