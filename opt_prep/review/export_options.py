"""What `export` writes. Light enough for `--help` to import."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from opt_prep.base.errors import UsageError
from opt_prep.base.options import EVERYDAY, READING, WRITING, Options, PathName, option
from opt_prep.base.read_options import SplitName

SortName = Literal[
    "score",
    "source_coverage",
    "target_coverage",
    "cosine",
    "source_matched",
    "target_matched",
    "own_matched",
    "similarity",
    "evidence",
    "input",
]


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    """Which rows are written, in which order and format."""

    rows: Literal["pairs", "documents", "alignments", "passages", "links"] = option(
        "pairs",
        EVERYDAY,
        "One row for each pair, for each document, or for each of a pair's alignments, passages or links.",
    )
    sort: SortName | None = option(
        None,
        EVERYDAY,
        "The column to sort by, highest first; input keeps the order of the shards.",
        usually="score; after mine, the matches that count come first",
    )
    min_score: float | None = option(
        None, EVERYDAY, "Leave out rows below this in the --sort column.", least=-math.inf
    )
    top: int | None = option(None, EVERYDAY, "Write only the first so many rows.", least=1, most=1e300)
    split: SplitName | None = option(None, EVERYDAY, "Export only this split.")
    output_format: Literal["csv", "jsonl", "pan"] | None = option(
        None,
        WRITING,
        "The format of the table, or pan for a folder of PAN's detection XML.",
        usually="from --out; csv on stdout",
    )
    bom: bool = option(False, WRITING, "Start a CSV file with the mark by which Excel recognises UTF-8.")
    inputs: PathName | Sequence[PathName] = option(
        (),
        READING,
        "Where the run's inputs are now, for the texts of passages or links. Repeatable.",
        metavar="PATH",
        repeatable=True,
        usually="where they were",
    )

    def check(self) -> None:
        if self.rows == "documents" and (self.sort not in (None, "score", "input") or self.split):
            raise UsageError("--rows documents is sorted by matched, or by --sort input, and has no --split")
        if self.sort == "similarity" and self.rows == "pairs":
            raise UsageError("--sort similarity needs --rows alignments, passages or links")
        if self.sort == "evidence" and self.rows != "passages":
            raise UsageError("--sort evidence needs --rows passages")
        if self.output_format == "pan" and (
            self.rows not in ("pairs", "passages") or self.top or self.min_score is not None
        ):
            raise UsageError(
                "--output-format pan writes every pair's passages; leave out --rows, --top and --min-score"
            )
        if self.bom and self.output_format in ("jsonl", "pan"):
            raise UsageError("--bom is for CSV only")
