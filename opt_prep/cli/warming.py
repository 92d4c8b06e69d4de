"""What the second process of a first run compiles, while the first is busy with reading and splitting."""

import gc

import numpy as np

from opt_prep.commands.memory import select
from opt_prep.core import arrays
from opt_prep.core.threads import available_cores
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.matching.ranking import rank
from opt_prep.storage import cache
from opt_prep.text.excerpts import joined_texts, sentence_texts
from opt_prep.transport.matrix import partial_transport

_COPIED = "The moon drives the tides of every sea, and the sun adds a smaller pull twice in each month."


def warm_if_useful() -> None:
    if available_cores() > 1 and cache.is_writable():
        gc.disable()
        compile_later_kernels()
        # `mine` needs these last. A run that does not need them ends this process.
        select(_COPIED, f"Owls hunt. {_COPIED}", passages=True)


def compile_later_kernels() -> None:
    """Lists of sentences need no splitting, and pass through all that follows it."""
    # These need no tables of a language, which the first process is building meanwhile.
    partial_transport([[0.0]])
    texts, bounds = arrays.strings([""]), np.arange(2)
    data, offsets = arrays.bytes_in(texts), arrays.offsets_in(texts)
    fingerprints(data, offsets)
    joined_texts(sentence_texts(data, offsets[:1], offsets[1:], np.zeros(1, np.uint8)), bounds)
    rank(np.zeros(1), bounds, 1)
    select([""], [""], lang="en")
