"""A model that gives sentences vectors, and the paper's other cost, which is the cosine between those."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from opt_prep.base.arrays import SparseMatrices, from_dense
from opt_prep.base.cache import digest
from opt_prep.base.errors import OptPrepError, require
from opt_prep.matching.models import VectorCache, Vectors, revision_of, unloadable, users_file
from opt_prep.matching.overlap import Sides, Similarity, check_entries
from opt_prep.matching.presets import LOADED

if TYPE_CHECKING:
    from opt_prep.matching.token_table import TokenTable

# How many sentences are encoded at once. They come sorted by length, so little goes on padding.
_CPU_BATCH = 32
_GPU_BATCH = 256
# Repeated sentences must tie, although BLAS sums the edge of a matrix in another order.
_DECIMALS = 9
# They show what cosine a model gives by chance, and their vectors tell one model from another.
_UNRELATED_SENTENCES = (
    "The harbour silted up within forty years.",
    "Please restart the printer before you call us.",
    "Two thirds of the patients had a fever.",
    "She never liked the second movement.",
    "Whisk the eggs until they are stiff.",
    "The court dismissed the appeal on Monday.",
    "Every prime above two is odd.",
    "Our team lost again in extra time.",
)

# The models that were given as objects, by the names that they got.
_loaded_models: dict[str, Any] = {}
_loading = threading.RLock()


class Encoder:
    """A model that gives sentences vectors. It uses a GPU if it can.

    Its table of tokens and its network are each loaded when first needed.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._model = _loaded_models.get(name)
        if name.startswith(LOADED) and self._model is None:
            raise OptPrepError(
                "the encoder was given as an object in another process; save it, and give its folder"
            )
        self.revision = name.removeprefix(LOADED) if name in _loaded_models else revision_of(name)
        self._cache = VectorCache(users_file(self.revision[:24]), self._encode)

    def table(self) -> "TokenTable | None":
        """Return the model's table of token vectors, or None for an object that does not show one."""
        with _loading:
            return self._table

    def vectors(self, sentences: Sequence[str]) -> Vectors:
        """Return unit vectors. The batch that a sentence was first encoded in decides their last digits."""
        # Two empty lines, or two rows of dashes, would otherwise be a perfect match.
        has_words = np.array([any(map(str.isalnum, sentence)) for sentence in sentences])
        return self._cache.vectors(sentences) * has_words[:, None]

    @functools.cached_property
    def chance_cosine(self) -> float:
        """The mean cosine of unrelated sentences, which for some models is as much as 0.8."""
        vectors = self.vectors(_UNRELATED_SENTENCES)
        cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        return max(round(float(cosines.mean()), 2), 0.0)

    def check(self) -> None:
        """Raise if the libraries that run the network are not installed."""
        if self.name not in _loaded_models:
            require("embedding", "sentence_transformers", "torch")

    @functools.cached_property
    def _table(self) -> "TokenTable | None":
        from opt_prep.matching.token_table import TokenTable

        if self.name in _loaded_models:
            return TokenTable.of_object(self._model)
        return TokenTable.of_model(self.name)

    def _encode(self, sentences: Sequence[str]) -> Vectors:
        with _loading:
            if self._model is None:
                self._model = self._load_network()
        return _unit_vectors(self._model, sentences)

    def _load_network(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        revision = None if Path(self.name).is_dir() else self.revision
        try:
            return SentenceTransformer(self.name, revision=revision)
        except Exception as error:  # The hub, the weights and the tokenizer each raise their own.
            raise unloadable(self.name, error) from None


@dataclass(frozen=True)
class EmbeddingCosine(Similarity):
    """The similarity of `--cost embedding`, which is the cosine between the vectors of two sentences."""

    sides: Sides
    encoder: Encoder
    is_dense = True

    def entries_needed(self, max_entries: int) -> int:
        heights = np.diff(self.sides[0].sentences.bounds)
        widths = np.diff(self.sides[1].sentences.bounds)
        entries = int(heights @ widths)
        check_entries(entries, len(heights), max_entries)
        return entries

    def matrices(self, room: int) -> SparseMatrices:
        source, target = self.sides
        source_texts = source.texts().to_pylist()
        target_texts = target.texts().to_pylist()
        # The encoder needs at least one text, so an empty one is added, and its vector is dropped.
        vectors = self.encoder.vectors([*source_texts, *target_texts, ""]).astype(np.float64)
        source_vectors = np.split(vectors, source.sentences.bounds[1:])[:-1]
        target_vectors = np.split(vectors[len(source_texts) :], target.sentences.bounds[1:])[:-1]
        cosines = []
        for rows, columns in zip(source_vectors, target_vectors, strict=True):
            cosines.append((rows @ columns.T).round(_DECIMALS))
        return from_dense(cosines)


def load_encoder(name: str) -> Encoder:
    """Return the encoder of this name. Engines with the same encoder share its weights."""
    with _loading:
        return _shared_encoder(name)


def name_of_encoder(model: Any) -> str:
    """Name a model object by a hash of what it computes, since settings hold only plain values."""
    vectors = _unit_vectors(model, _UNRELATED_SENTENCES).round(3)
    name = LOADED + digest([type(model).__qualname__, vectors.tobytes()])[:24]
    _loaded_models[name] = model
    return name


def units(vectors: Vectors) -> Vectors:
    """Scale each row to a length of 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, np.float32(1e-9))[:, None]


_shared_encoder = functools.lru_cache(maxsize=3)(Encoder)


def _unit_vectors(model: Any, sentences: Sequence[str]) -> Vectors:
    options = {}
    # Only a model of sentence-transformers has a device, and takes these options.
    device = getattr(getattr(model, "device", None), "type", None)
    if device:
        options = {"batch_size": _CPU_BATCH if device == "cpu" else _GPU_BATCH, "show_progress_bar": False}
    return units(np.asarray(model.encode(list(sentences), **options), np.float32))
