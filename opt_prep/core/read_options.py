"""How inputs are found and read. Light enough for `--help` to import."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from opt_prep.core.errors import UsageError
from opt_prep.core.options import COLUMNS, EVERYDAY, LIMITS, READING, Options, PathName, option, refusal

DatasetName = Literal["demo", "pan13", "aan", "oc", "s2orc", "pan"]
SplitName = Literal["train", "validation", "test"]
FormatName = Literal["csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx"]
DATASETS, SPLIT_NAMES, INPUT_FORMATS = map(get_args, (DatasetName, SplitName, FormatName))

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    """What applies to any table of pairs, in a file or in memory, and to the documents that it names."""

    source_col: str | None = option(None, COLUMNS, "The column of the first document.", metavar="COL")
    target_col: str | None = option(None, COLUMNS, "The column of the second document.", metavar="COL")
    label_col: str | None = option(None, COLUMNS, "The column of the label; '' for none.", metavar="COL")
    id_col: str | None = option(None, COLUMNS, "The column of the pair's id; '' for none.", metavar="COL")
    label_type: Literal["int", "float", "string"] = option("int", COLUMNS, "What labels are.")
    keep: str | Sequence[str] = option(
        (), COLUMNS, "Carry this column into the output. Repeatable.", metavar="COL"
    )
    split: SplitName | None = option(
        None,
        READING,
        "The split that the inputs belong to, or the one to read of a dataset's.",
        usually="from their names",
    )
    # Resume knows what a path holds by the inputs' fingerprints, so the path itself may change.
    docs: PathName | None = option(
        None,
        READING,
        "A table of id and text, for pairs that name documents by id.",
        metavar="TABLE",
        resume="free",
    )
    encoding: str | None = option(
        None, READING, "The encoding of text files, such as cp1251.", metavar="NAME", usually="detected"
    )
    on_error: Literal["fail", "skip"] = option(
        "fail", EVERYDAY, "Stop at a bad row, or record it and go on.", resume="free"
    )
    max_record_mb: int = option(
        256, LIMITS, "Refuse a larger row or document file.", least=1, most=2000, resume="limit"
    )
    max_json_depth: int = option(
        64, LIMITS, "Refuse a JSON row that is nested more deeply.", least=1, most=1_000_000, resume="limit"
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    """How files are found and read."""

    dataset: DatasetName | None = option(
        None, EVERYDAY, "A named dataset, in place of input files.", resume="free"
    )
    data_dir: PathName | None = option(
        None,
        READING,
        "Where datasets are.",
        metavar="DIR",
        usually="$OPT_PREP_DATA, or the user's cache",
        resume="free",
    )
    cross: bool = option(False, READING, "Pair every file of one folder with every file of a second.")
    input_format: FormatName | None = option(
        None, READING, "The format of the input files.", usually="from the name and content"
    )
    delimiter: str | None = option(
        None, READING, "What separates CSV fields, such as ';' or tab.", metavar="CHAR", usually="detected"
    )
    quoting: Literal["double", "none"] | None = option(
        None, READING, "Whether quotes enclose CSV fields.", usually="detected"
    )
    sheet: str | None = option(
        None, READING, "The sheet of an xlsx file.", metavar="NAME", usually="the one that holds pairs"
    )

    def check(self) -> None:
        self._set("keep", tuple(dict.fromkeys([self.keep] if isinstance(self.keep, str) else self.keep)))
        self._settle_delimiter()
        self._settle_encoding()
        if self.cross and (self.docs or self.dataset):
            raise UsageError("--cross takes two folders of documents, and neither --docs nor --dataset")

    def _settle_delimiter(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
                raise refusal("delimiter", self.delimiter, "one ASCII character such as ';', or 'tab'")
            self._set("delimiter", delimiter)

    def _settle_encoding(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise refusal(
                    "encoding", self.encoding, "the name of an encoding, such as utf-8, utf-16 or cp1252"
                ) from None
            name = codecs.lookup(self.encoding).name
            self._set("encoding", name.removesuffix("-sig"))
