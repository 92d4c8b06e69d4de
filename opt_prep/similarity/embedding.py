"""The paper's other cost: the cosine between sentence embeddings."""

import functools
import hashlib
import itertools
import json
import threading
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from opt_prep.core.errors import OptPrepError
from opt_prep.core.extras import require
from opt_prep.core.sparse import SparseMatrices, from_dense
from opt_prep.text.scanned import Scanned

Vectors = NDArray[np.float32]

_CACHE_BYTES = 512 << 20
# Sentences a batch. Padding is what costs on a CPU, and launching kernels on a GPU.
_CPU_BATCH, _GPU_BATCH = 8, 128
# Repeated sentences must tie, although BLAS sums the edge of a matrix in another order.
_DECIMALS = 9


class Encoder:
    """A sentence-transformers model, on a GPU when there is one. Threads take turns with it.

    Padding and batch shape change the last digits of a vector, so a batch holds sentences of one document
    only. Its vectors are then the same whatever was encoded or cached before.
    """

    def __init__(self, name: str, cache_bytes: int = _CACHE_BYTES) -> None:
        require("embedding", "sentence_transformers", "torch")
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            self._model = SentenceTransformer(name)
        except Exception as error:  # The hub, the weights and the tokenizer each raise their own.
            cause = str(error).partition("\n")[0]
            raise OptPrepError(
                f"--encoder {name} is not a model name or folder that loads: {cause}"
            ) from None
        self._batch_size = _CPU_BATCH if self._model.device.type == "cpu" else _GPU_BATCH
        self._cache: OrderedDict[bytes, Vectors] = OrderedDict()
        self._room = cache_bytes
        self._lock = threading.Lock()

    def similarities(self, source: Scanned, target: Scanned) -> SparseMatrices:
        """The cosine of every source sentence with every target sentence, for each pair."""
        pairs = zip(_documents(source), _documents(target), strict=True)
        return from_dense([self.cosines(rows, columns) for rows, columns in pairs])

    def cosines(self, rows: list[str], columns: list[str]) -> NDArray[np.float64]:
        if not rows or not columns:
            return np.zeros((len(rows), len(columns)))
        left, right = (self.vectors(side).astype(np.float64) for side in (rows, columns))
        cosines = left @ right.T
        return cosines.round(_DECIMALS, out=cosines)

    def vectors(self, sentences: list[str]) -> Vectors:
        """One document's unit vectors. The most recently used documents are kept."""
        key = hashlib.sha256(json.dumps(sentences).encode()).digest()
        with self._lock:
            found = self._cache.pop(key, None)
            if found is None:
                found = self._encode(sentences)
                self._room -= found.nbytes
            self._cache[key] = found
            while self._room < 0:
                self._room += self._cache.popitem(last=False)[1].nbytes
            return found

    def _encode(self, sentences: list[str]) -> Vectors:
        places = {sentence: place for place, sentence in enumerate(dict.fromkeys(sentences))}
        distinct = self._model.encode(
            list(places), batch_size=self._batch_size, normalize_embeddings=True, show_progress_bar=False
        )
        vectors = np.asarray(distinct, np.float32)[[places[sentence] for sentence in sentences]]
        # Two empty lines, or two rows of dashes, would otherwise be a perfect match.
        vectors[[not any(map(str.isalnum, sentence)) for sentence in sentences]] = 0.0
        return vectors


@functools.lru_cache(maxsize=1)
def load_encoder(name: str) -> Encoder:
    """Engines with the same encoder share its weights and its cache."""
    return Encoder(name)


def _documents(side: Scanned) -> list[list[str]]:
    texts = side.texts().to_pylist()
    return [texts[start:end] for start, end in itertools.pairwise(side.sentences.bounds.tolist())]
