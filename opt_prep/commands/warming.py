"""What the second process of a first run compiles, while the first is busy with reading and splitting."""

import gc

import numpy as np

from opt_prep.base import arrays, cache
from opt_prep.base.batch import Background
from opt_prep.base.resources import available_cores
from opt_prep.base.settings import Settings
from opt_prep.commands.memory import select
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.matching.comparison import rank
from opt_prep.matching.passages.edges import are_more_than_numbers, place_edges
from opt_prep.matching.passages.finder import passage_columns
from opt_prep.matching.passages.growing import RULES, find_summaries, grow_boxes
from opt_prep.matching.passages.seeds import Seeds, index_features
from opt_prep.matching.transport_matrix import partial_transport
from opt_prep.text.characters import to_code_points
from opt_prep.text.detection import check_for_english
from opt_prep.text.scanned import joined_texts, sentence_texts
from opt_prep.text.scanner import scanner_for


def warm_if_useful() -> None:
    if available_cores() > 1 and cache.is_writable():
        gc.disable()
        compile_later_kernels()
        # A run that does not need these ends this process.
        compile_passage_kernels()


def compile_later_kernels() -> None:
    """Compile what `select` needs after splitting, by calling each kernel on an empty text."""
    # These need no tables of a language, which the first process is building meanwhile.
    texts = arrays.strings([""])
    data = arrays.bytes_in(texts)
    offsets = arrays.offsets_in(texts)
    bounds = np.arange(2)
    check_for_english(data, offsets, np.zeros(1, np.uint64))
    partial_transport([[0.0]])
    to_code_points(data, offsets, bounds, offsets[:1], offsets[1:])
    fingerprints(data, offsets)
    joined_texts(sentence_texts(data, offsets[:1], offsets[1:], np.zeros(1, np.uint8)), bounds)
    rank(np.zeros(1), bounds, 1)
    select([""], [""], lang="en")


def compile_passage_kernels() -> None:
    """Compile what `mine` needs last, the slowest first. It compiles the rest for itself meanwhile."""
    scanner = scanner_for(Settings())
    nothing = np.empty(0, np.int64)
    sides = (scanner.scan(arrays.strings([""]), "source"),) * 2
    sequences = index_features(*sides)
    boxes = grow_boxes(*sequences, Seeds(nothing, nothing, nothing, nothing), RULES)
    are_more_than_numbers(sides, place_edges(sides, sequences, boxes, scanner.lexicon()))
    find_summaries(*sequences, nothing, boxes.runs[:, 0], RULES)
    passage_columns(sides, scanner.lexicon(), None, Background(), nothing)
