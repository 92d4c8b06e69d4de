"""Splits, from the names of files and folders."""

import re

from opt_prep.storage import locations

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named_in(name: str) -> str | None:
    """By the last word that names one: `pla_dev.csv`, `train/part-0.parquet`, `pairsTest.tsv`."""
    words = re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower())
    return next((_WORDS[word] for word in reversed(words) if word in _WORDS), None)


def split_of_folder(folder: str) -> str | None:
    """A folder that the input does not contain counts only when its whole name is a split's."""
    return _WORDS.get(locations.base_name(folder).lower())
