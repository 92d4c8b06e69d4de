"""What decides the set of `pairs`. Light enough for `--help` to import."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from opt_prep.core.options import EVERYDAY, Options, option, refusal


@dataclass(frozen=True, kw_only=True)
class SetOptions(Options):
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
        try:
            shares = list(map(float, str(self.splits).split(",")))
        except ValueError:
            shares = []
        if len(shares) != 3 or not (shares[0] > 0 and all(0 <= each < math.inf for each in shares)):
            raise refusal("splits", self.splits, "three numbers such as 80,10,10, the first above 0")
        return shares
