"""What decides the candidates of `mine`, and the set of `pairs`. Light enough for `--help` to import."""

import math
from dataclasses import dataclass
from typing import Literal

from opt_prep.core.options import EVERYDAY, Options, option, refusal


@dataclass(frozen=True, kw_only=True)
class MiningOptions(Options):
    top: int = option(
        50, EVERYDAY, "Compare a source with at most so many of its likeliest targets.", least=1
    )
    min_docs: int | None = option(
        None,
        EVERYDAY,
        "A sentence is common when so many different documents have it.",
        least=2,
        usually="1.6 times the square root of their number, and at least 6",
    )
    keep_common: bool = option(False, EVERYDAY, "Do not ignore the text that many documents have.")


@dataclass(frozen=True, kw_only=True)
class SetOptions(Options):
    negatives: int = option(1, EVERYDAY, "Negative pairs for each positive one.", most=1000)
    negative_kind: Literal["mixed", "random", "hard"] = option(
        "mixed", EVERYDAY, "Hard negatives share rare phrases, but no passage. A mix has half of each."
    )
    splits: str = option("80,10,10", EVERYDAY, "The shares of train, validation and test.", metavar="A,B,C")

    def check(self) -> None:
        self.shares()

    def shares(self) -> list[float]:
        try:
            shares = list(map(float, self.splits.split(",")))
        except ValueError:
            shares = []
        if len(shares) != 3 or not (shares[0] > 0 and all(0 <= each < math.inf for each in shares)):
            raise refusal("splits", self.splits, "three numbers such as 80,10,10, the first above 0")
        return shares
