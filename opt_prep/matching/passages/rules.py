"""The constants of the search, chosen on half of PAN 2013. Lengths count words, less stop words."""

from typing import NamedTuple


class Rules(NamedTuple):
    """A word earns credit by standing on the other side too, and pays a toll. A box is a run that gains."""

    # What a word earns at most for being rare. Shared neighbours add at most 1.
    rarity_credit: float = 2.5
    # It earns half of that when chance would put it in the other side's run once in so many tries.
    rare_odds: float = 4.5
    # The share of its credit that a word keeps when all its likes on the other side are spoken for.
    reuse: float = 0.3
    toll: float = 0.5
    # In the end the toll rises to this share of the run's mean credit, so a close copy gets close edges.
    final_toll: float = 0.4
    # What a run gains by ending where a sentence does.
    sentence_edge: float = 3.0
    # A run stops growing once it has lost this much since its best point. One that starts from `copy_words`
    # equal words, or from half as many that are a whole sentence, has less patience,
    # so that it does not bridge a sentence of the writer's own.
    patience: float = 27.0
    copy_patience: float = 4.0
    copy_words: int = 12
    # While it grows, a run sees so many words beyond the other side's.
    margin: int = 16
    # Boxes are joined over at most so many words on both sides.
    gap: int = 7
    # The credit of both sides that a box needs, that a passage needs, and that short copies need together.
    least_box: float = 17.0
    least_passage: float = 68.0
    least_copies: float = 100.0
    least_similarity: float = 0.4
    # From this similarity, a passage may share one of its sides with a better one.
    repeated_copy: float = 0.95
    summary_toll: float = 0.72
    least_summary: float = 10.0
    shortest_summary: int = 40
    # A shorter passage may be a part of a summary.
    longest_quote: int = 32
    # The mean credit of a summary's words outside such passages.
    least_retold: float = 0.55
    # The summarised text is the run in which more than this share of the words recur in the summary.
    summarised_share: float = 0.06
    # It is none if a passage in it has more matching words than this times the summary's similarity.
    longest_in_summary: float = 200.0


RULES = Rules()
