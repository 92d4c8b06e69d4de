"""The paper's other cost: the cosine between sentence embeddings."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opt_prep.core.errors import OptPrepError
from opt_prep.core.extras import require
from opt_prep.core.sparse import SparseMatrices, from_dense
from opt_prep.similarity.budget import check_links
from opt_prep.similarity.interface import Sides, Similarity
from opt_prep.similarity.vector_cache import VectorCache, Vectors, users_file

# Sentences a batch. Padding is what costs on a CPU, and launching kernels on a GPU.
_CPU_BATCH, _GPU_BATCH = 8, 128
# Repeated sentences must tie, although BLAS sums the edge of a matrix in another order.
_DECIMALS = 9


class Encoder:
    """A sentence-transformers model, on a GPU when there is one."""

    def __init__(self, name: str) -> None:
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
        weights = hashlib.sha256(repr((self._model, self._model.max_seq_length)).encode())
        for values in self._model.state_dict().values():
            weights.update(values.float().cpu().numpy().tobytes())
        self._cache = VectorCache(users_file(weights.hexdigest()[:24]), self._encode)

    def vectors(self, sentences: Sequence[str]) -> Vectors:
        """Unit vectors. The batch that a sentence was first encoded in decides their last digits."""
        # Two empty lines, or two rows of dashes, would otherwise be a perfect match.
        worded = np.array([any(map(str.isalnum, sentence)) for sentence in sentences])
        return self._cache.vectors(sentences) * worded[:, None]

    def _encode(self, sentences: Sequence[str]) -> Vectors:
        size = _CPU_BATCH if self._model.device.type == "cpu" else _GPU_BATCH
        return self._model.encode(
            sentences, batch_size=size, normalize_embeddings=True, show_progress_bar=False
        )


@functools.lru_cache(maxsize=1)
def load_encoder(name: str) -> Encoder:
    """Engines with the same encoder share its weights."""
    return Encoder(name)


@dataclass(frozen=True)
class EmbeddingCosine(Similarity):
    sides: Sides
    encoder: Encoder
    is_dense = True

    def links_needed(self, max_links: int) -> int:
        heights, widths = (np.diff(side.sentences.bounds) for side in self.sides)
        return check_links(int(heights @ widths), len(heights), max_links)

    def matrices(self, room: int) -> SparseMatrices:
        texts = [side.texts().to_pylist() for side in self.sides]
        vectors = self.encoder.vectors([*itertools.chain(*texts), ""]).astype(np.float64)
        rows = np.split(vectors, self.sides[0].sentences.bounds[1:])[:-1]
        columns = np.split(vectors[len(texts[0]) :], self.sides[1].sentences.bounds[1:])[:-1]
        return from_dense(
            [(own @ other.T).round(_DECIMALS) for own, other in zip(rows, columns, strict=True)]
        )
