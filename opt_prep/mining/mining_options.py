"""What decides the candidates of `mine`. Light enough for `--help` to import."""

from dataclasses import dataclass

from opt_prep.core.options import EVERYDAY, Options, option


@dataclass(frozen=True, kw_only=True)
class MiningOptions(Options):
    top: int | None = option(
        None,
        EVERYDAY,
        "Compare a source with at most so many of its likeliest targets.",
        least=1,
        usually="50, and all that plainly share text",
    )
    min_docs: int | None = option(
        None,
        EVERYDAY,
        "A sentence can be a template when so many different documents have it.",
        least=2,
        usually="1.6 times the square root of their number, and at least 6",
    )
    min_words: int | None = option(
        None, EVERYDAY, "Leave out each passage in which fewer words match.", least=1, metavar="N"
    )
    keep_common: bool = option(False, EVERYDAY, "Do not ignore templates.")
