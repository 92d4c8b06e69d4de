"""How inputs are found and read. Light enough for `--help` to import."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from opt_prep.core.errors import UsageError
from opt_prep.core.settings import Settings

DATASETS = ("demo", "pan13", "aan", "oc", "s2orc", "pan")
SPLIT_NAMES = ("train", "validation", "test")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the `opt-prep select` option of the same name."""

    dataset: str | None = None
    data_dir: str | None = None
    split: str | None = None
    label_type: str = "int"
    on_error: str = "fail"

    def __post_init__(self) -> None:
        if self.dataset not in (None, *DATASETS):
            raise UsageError(f"--dataset is {self.dataset!r}, but must be one of {', '.join(DATASETS)}")
        if self.split not in (None, *SPLIT_NAMES):
            raise UsageError(f"--split is {self.split!r}, but must be one of {', '.join(SPLIT_NAMES)}")


def split_options(options: Mapping[str, Any]) -> tuple[Settings, ReadOptions]:
    """Sort keywords into those for selecting and those for reading."""
    reading = {field.name for field in fields(ReadOptions)}
    settings = Settings.from_dict({name: value for name, value in options.items() if name not in reading})
    return settings, ReadOptions(**{name: value for name, value in options.items() if name in reading})
