"""The stages of mining, in order. `select` then makes rows of the candidates.

Each function says what its stage has to do, from the files that the earlier ones have left.
"""

from collections.abc import Callable, Sequence

from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.stages import Stage, run_stage
from opt_prep.mining.candidates import shortlist, vote_on_words
from opt_prep.mining.keeping import Addition
from opt_prep.mining.neighbours import find_neighbours
from opt_prep.mining.search import Search
from opt_prep.mining.survey import find_common_text
from opt_prep.mining.windows import embed_documents, find_languages


def read_documents(search: Search) -> Stage:
    return search.indexer.stage()


def add_to_index(search: Search) -> Stage:
    return Stage(None, Addition.commit, [search.addition] if search.addition else [])


STAGES = (
    read_documents,
    add_to_index,
    find_common_text,
    vote_on_words,
    find_languages,
    embed_documents,
    find_neighbours,
    shortlist,
)


def find_candidates(
    search: Search, how: RunOptions, shown: Stages, stages: Sequence[Callable[[Search], Stage]] = STAGES
) -> None:
    """Does whatever is missing."""
    for stage in stages:
        run_stage(stage(search), how, shown)
