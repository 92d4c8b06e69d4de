"""What decides the verdicts of `clean`. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from opt_prep.core.options import COLUMNS, EVERYDAY, Options, listed, option


@dataclass(frozen=True, kw_only=True)
class CleaningOptions(Options):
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
    duplicates: Literal["near", "exact", "none"] = option("near", EVERYDAY, "Which duplicates go.")
    threshold: float = option(
        0.8, EVERYDAY, "A near duplicate has at least this share of its text in a kept document.", most=1
    )
    top: int | None = option(
        None, EVERYDAY, "Compare a document with at most so many of the likeliest.", least=1, usually="8"
    )
    min_docs: int | None = option(
        None, EVERYDAY, "Text is a template when so many different documents have it.", least=2, usually="6"
    )
    keep_common: bool = option(False, EVERYDAY, "Let templates count like any other text.")

    def check(self) -> None:
        self._set("against_col", tuple(listed(self.against_col)))
        self._set("text_col", tuple(dict.fromkeys(listed(self.text_col))))

    @property
    def is_near(self) -> bool:
        """Whether a document can go for one that is not equal to it."""
        return self.duplicates == "near" and self.threshold < 1
