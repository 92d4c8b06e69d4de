"""How inputs are found and read. Light enough for `--help` to import."""

import codecs
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from opt_prep.core.errors import UsageError
from opt_prep.core.settings import Settings, flag

CDA_DATASETS = ("aan", "oc", "s2orc", "pan")
DATASETS = ("demo", "pan13", *CDA_DATASETS)
SPLIT_NAMES = ("train", "validation", "test")
INPUT_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "arrow", "xlsx")
LABEL_TYPE_NAMES = ("int", "float", "string")
QUOTINGS = ("double", "none")
ERROR_MODES = ("fail", "skip")

_CHOICES = {
    "dataset": (None, *DATASETS),
    "split": (None, *SPLIT_NAMES),
    "input_format": (None, *INPUT_FORMATS),
    "quoting": (None, *QUOTINGS),
    "label_type": LABEL_TYPE_NAMES,
    "on_error": ERROR_MODES,
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the `opt-prep select` option of the same name."""

    dataset: str | None = None
    data_dir: str | None = None
    split: str | None = None
    input_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoting: str | None = None
    sheet: str | None = None
    source_col: str | None = None
    target_col: str | None = None
    label_col: str | None = None
    id_col: str | None = None
    label_type: str = "int"
    keep: tuple[str, ...] = ()
    docs: str | None = None
    cross: bool = False
    on_error: str = "fail"
    max_record_mb: int = 256
    max_json_depth: int = 64

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {', '.join(filter(None, choices))}")
        for name, most in (("max_record_mb", 2000), ("max_json_depth", 1_000_000)):
            if type(getattr(self, name)) is not int or not 1 <= getattr(self, name) <= most:
                self._refuse(name, f"a whole number from 1 to {most}")
        for name in ("data_dir", "docs"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, os.fspath(getattr(self, name)))
        names = [self.keep] if isinstance(self.keep, str) else self.keep
        object.__setattr__(self, "keep", tuple(dict.fromkeys(names)))
        self._settle_delimiter()
        self._settle_encoding()
        if self.cross and (self.docs or self.dataset):
            raise UsageError("--cross takes two folders of documents, and neither --docs nor --dataset")

    def _settle_delimiter(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
                self._refuse("delimiter", "one ASCII character such as ';', or 'tab'")
            object.__setattr__(self, "delimiter", delimiter)

    def _settle_encoding(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                self._refuse("encoding", "the name of an encoding, such as utf-8, utf-16 or cp1252")
            name = codecs.lookup(self.encoding).name
            object.__setattr__(self, "encoding", name.removesuffix("-sig"))

    def _refuse(self, name: str, expected: str) -> None:
        raise UsageError(f"{flag(name)} is {getattr(self, name)!r}, but must be {expected}")


def split_options(options: Mapping[str, Any]) -> tuple[Settings, ReadOptions]:
    """Sort keywords into those for selecting and those for reading."""
    reading = {field.name for field in fields(ReadOptions)}
    settings = Settings.from_dict({name: value for name, value in options.items() if name not in reading})
    return settings, ReadOptions(**{name: value for name, value in options.items() if name in reading})
