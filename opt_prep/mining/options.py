"""What decides the results of `mine`, `clean` and `pairs`. Light enough for `--help` to import."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from opt_prep.base.options import COLUMNS, EVERYDAY, Options, listed, option, refusal

# Headings of `--help`.
_FINDING = "Which copies are found"
_REMOVING = "Which documents are removed"


@dataclass(frozen=True, kw_only=True)
class MiningOptions(Options):
    """What decides which pairs `mine` compares and keeps."""

    top: int | None = option(
        None,
        _FINDING,
        "Compare a source with at most so many of its likeliest targets.",
        least=1,
        usually="50, and all that plainly share text",
    )
    min_docs: int | None = option(
        None,
        _FINDING,
        "A sentence can be a template when so many different documents have it.",
        least=2,
        usually="1.6 times the square root of their number, and at least 6",
    )
    min_words: int | None = option(
        None, _FINDING, "Leave out each passage in which fewer words match.", least=1, metavar="N"
    )
    keep_common: bool = option(False, _FINDING, "Do not ignore templates.")


@dataclass(frozen=True, kw_only=True)
class CleaningOptions(Options):
    """What decides which documents `clean` removes."""

    against_col: str | Sequence[str] = option(
        (),
        COLUMNS,
        "A column of --against, whose cells are items. Dotted for a nested field. Repeatable.",
        metavar="COL",
        repeatable=True,
        usually="every column of text",
    )
    text_col: str | Sequence[str] = option(
        (),
        COLUMNS,
        "A column of the documents' text or chats. Dotted for a nested field. Repeatable.",
        metavar="COL",
        repeatable=True,
        usually="text",
    )
    duplicates: Literal["near", "exact", "none"] = option("near", _REMOVING, "Which duplicates are removed.")
    threshold: float = option(
        0.8, _REMOVING, "A near duplicate has at least this share of its text in a kept document.", most=1
    )
    top: int | None = option(
        None, _REMOVING, "Compare a document with at most so many of the likeliest.", least=1, usually="8"
    )
    min_docs: int | None = option(
        None, _REMOVING, "Text is a template when so many different documents have it.", least=2, usually="6"
    )
    keep_common: bool = option(False, _REMOVING, "Let templates count like any other text.")

    def check(self) -> None:
        self._set("against_col", tuple(listed(self.against_col)))
        self._set("text_col", tuple(dict.fromkeys(listed(self.text_col))))

    @property
    def is_near(self) -> bool:
        """Whether a document can be removed in favour of one that is not equal to it."""
        return self.duplicates == "near" and self.threshold < 1


@dataclass(frozen=True, kw_only=True)
class SetOptions(Options):
    """What decides the negatives and the splits of `pairs`."""

    negatives: int = option(1, EVERYDAY, "Negative pairs for each positive one.", most=1000)
    negative_kind: Literal["mixed", "random", "hard"] = option(
        "mixed", EVERYDAY, "Hard negatives share rare phrases, but no passage. A mix has half of each."
    )
    splits: str | Sequence[float] = option(
        "80,10,10", EVERYDAY, "The shares of train, validation and test.", metavar="A,B,C"
    )

    def __post_init__(self) -> None:
        if isinstance(self.splits, Iterable) and not isinstance(self.splits, str):
            self._set("splits", ",".join(map(str, self.splits)))
        super().__post_init__()

    def check(self) -> None:
        self.shares()

    def shares(self) -> list[float]:
        """Return the shares of train, validation and test. They need not sum to 1."""
        try:
            shares = list(map(float, str(self.splits).split(",")))
        except ValueError:
            shares = []
        if len(shares) != 3 or not (shares[0] > 0 and all(0 <= share < math.inf for share in shares)):
            raise refusal("splits", self.splits, "three numbers such as 80,10,10, the first above 0")
        return shares
