"""What `export` writes. Light enough for `--help` to import."""

import math
from dataclasses import dataclass
from typing import Literal

from opt_prep.core.errors import UsageError
from opt_prep.core.options import EVERYDAY, WRITING, Options, option
from opt_prep.core.read_options import SplitName

SortName = Literal["score", "source_coverage", "target_coverage", "cosine", "similarity", "input"]


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    rows: Literal["pairs", "alignments"] = option(
        "pairs", EVERYDAY, "One row for each pair of documents, or for each aligned pair of sentences."
    )
    sort: SortName = option(
        "score", EVERYDAY, "The column to sort by, highest first; input keeps the order of the shards."
    )
    min_score: float | None = option(
        None, EVERYDAY, "Leave out rows below this in the --sort column.", least=-math.inf
    )
    top: int | None = option(None, EVERYDAY, "Write only the first so many rows.", least=1, most=1e300)
    split: SplitName | None = option(None, EVERYDAY, "Export only this split.")
    output_format: Literal["csv", "jsonl"] | None = option(
        None, WRITING, "The format of the table.", usually="from --out; csv on stdout"
    )
    bom: bool = option(False, WRITING, "Start a CSV file with the mark by which Excel recognises UTF-8.")

    def check(self) -> None:
        if self.sort == "similarity" and self.rows != "alignments":
            raise UsageError("--sort similarity needs --rows alignments")
        if self.bom and self.output_format == "jsonl":
            raise UsageError("--bom is for CSV only")
