"""How inputs are found and read. Light enough for `--help` to import."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from opt_prep.base.errors import UsageError
from opt_prep.base.options import (
    COLUMNS,
    LIMITS,
    READING,
    Options,
    PathName,
    listed,
    option,
    refusal,
    same_as,
)

DatasetName = Literal["demo", "pan13", "aan", "oc", "s2orc", "pan"]
SplitName = Literal["train", "validation", "test"]
FormatName = Literal["csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx"]
DATASETS = get_args(DatasetName)
SPLIT_NAMES = get_args(SplitName)
INPUT_FORMATS = get_args(FormatName)

# The options that say how a file's table is laid out.
TABLE_LAYOUT = ("input_format", "delimiter", "header", "quoting", "sheet")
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
        (), COLUMNS, "Carry this column into the output. Repeatable.", metavar="COL", repeatable=True
    )
    split: SplitName | None = option(
        None,
        READING,
        "The split that the inputs belong to, or the one to read of a dataset's.",
        usually="from their names",
    )
    # Resume knows what a path holds by the inputs' fingerprints, so the path itself may change.
    docs: PathName | Sequence[PathName] | None = option(
        None,
        READING,
        "A table of id and text, for pairs that name documents by id. Repeatable.",
        metavar="TABLE",
        resume="free",
        repeatable=True,
    )
    source_docs: PathName | Sequence[PathName] | None = option(
        None,
        READING,
        "The same for the sources alone, such as BEIR's queries.",
        metavar="TABLE",
        resume="free",
        repeatable=True,
    )
    target_docs: PathName | Sequence[PathName] | None = option(
        None,
        READING,
        "The same for the targets alone, such as BEIR's corpus.",
        metavar="TABLE",
        resume="free",
        repeatable=True,
    )
    allow_paths: PathName | Sequence[PathName] = option(
        (),
        READING,
        "Let a table's cells name files here too, and not only under its own folder. Repeatable.",
        metavar="FOLDER_OR_URL",
        resume="free",
        repeatable=True,
    )
    encoding: str | None = option(
        None, READING, "The encoding of text files, such as cp1251.", metavar="NAME", usually="detected"
    )
    on_error: Literal["fail", "skip"] = option(
        "fail", READING, "Stop at a bad row, or record it and go on.", resume="free"
    )
    max_record_mb: int = option(
        256,
        LIMITS,
        "Refuse a larger row, or a document file that is or unpacks to more.",
        least=1,
        most=2000,
        resume="limit",
    )
    max_pages: int = option(2000, LIMITS, "Refuse a PDF with more pages.", least=1, resume="limit")
    max_extract_seconds: int = option(
        120, LIMITS, "Refuse a file whose text takes longer to extract.", least=1, most=86_400, resume="limit"
    )
    max_json_depth: int = option(
        64, LIMITS, "Refuse a JSON row that is nested more deeply.", least=1, most=1_000_000, resume="limit"
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    """How files are found and read."""

    dataset: DatasetName | None = option(
        None, READING, "A named dataset, in place of input files.", resume="free"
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
    line_pairs: bool = option(False, READING, "Pair two text files line by line.")
    input_format: FormatName | None = option(
        None, READING, "The format of the input files.", usually="from the name and content"
    )
    delimiter: str | None = option(
        None, READING, "What separates CSV fields, such as ';' or tab.", metavar="CHAR", usually="detected"
    )
    header: Literal["yes", "no"] | None = option(
        None, READING, "Whether a CSV file or sheet begins with a row of names.", usually="detected"
    )
    quoting: Literal["double", "none"] | None = option(
        None, READING, "Whether quotes enclose CSV fields.", usually="detected"
    )
    sheet: str | None = option(
        None, READING, "The sheet of an xlsx file.", metavar="NAME", usually="the one with the right columns"
    )

    def check(self) -> None:
        self._set("keep", tuple(dict.fromkeys(listed(self.keep))))
        self._settle_delimiter()
        self._settle_encoding()
        self._check_documents()

    def document_tables(self) -> tuple[tuple[str, ...], ...]:
        """Where the sources' ids are looked up, and the targets'. Both are empty when pairs hold no ids."""
        sources = listed(self.source_docs or self.docs or ())
        targets = listed(self.target_docs or self.docs or ())
        return tuple(sources), tuple(targets)

    def _check_documents(self) -> None:
        tables = self.document_tables()
        if any(tables) and not all(tables):
            raise UsageError(
                "--source-docs and --target-docs go together; give both, or --docs for the other side"
            )
        if self.docs and self.source_docs and self.target_docs:
            raise UsageError("--docs has no side left beside --source-docs and --target-docs")
        if self.cross and (any(tables) or self.dataset or self.line_pairs):
            raise UsageError(
                "--cross takes two folders of documents, and neither --docs nor --dataset nor --line-pairs"
            )
        if self.line_pairs and self.dataset:
            raise UsageError("--line-pairs takes two files, and no --dataset")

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


@dataclass(frozen=True, kw_only=True)
class DocumentOptions(Options):
    """What applies to a collection of documents that are not in pairs."""

    on_error: Literal["fail", "skip"] = same_as(
        ReadOptions, "on_error", help="Stop at a bad file, or name it and go on."
    )
    encoding: str | None = same_as(ReadOptions, "encoding")
    max_record_mb: int = same_as(ReadOptions, "max_record_mb")
    max_pages: int = same_as(ReadOptions, "max_pages")
    max_extract_seconds: int = same_as(ReadOptions, "max_extract_seconds")
    max_json_depth: int = same_as(ReadOptions, "max_json_depth")
    input_format: FormatName | None = same_as(ReadOptions, "input_format", help="The format of the tables.")
    delimiter: str | None = same_as(ReadOptions, "delimiter")
    header: Literal["yes", "no"] | None = same_as(ReadOptions, "header")
    quoting: Literal["double", "none"] | None = same_as(ReadOptions, "quoting")
    sheet: str | None = same_as(ReadOptions, "sheet")
