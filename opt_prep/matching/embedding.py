"""A model that gives sentences vectors, and the paper's other cost, which is the cosine between those."""

import functools
import itertools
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
from opt_prep.matching.overlap import Sides, Similarity, check_links
from opt_prep.matching.token_table import name_of_table

if TYPE_CHECKING:
    from opt_prep.matching.token_table import TokenTable

# Sentences a batch. They come sorted by length, so little goes on padding.
_CPU_BATCH, _GPU_BATCH = 32, 256
# Repeated sentences must tie, although BLAS sums the edge of a matrix in another order.
_DECIMALS = 9
_LOADED = "loaded:"
# They have nothing to do with each other.
_PROBES = (
    "The harbour silted up within forty years.",
    "Please restart the printer before you call us.",
    "Two thirds of the patients had a fever.",
    "She never liked the second movement.",
    "Whisk the eggs until they are stiff.",
    "The court dismissed the appeal on Monday.",
    "Every prime above two is odd.",
    "Our team lost again in extra time.",
)
_loaded: dict[str, Any] = {}
_loading = threading.RLock()


class Encoder:
    """Its table of tokens and its network are each loaded when first needed. It uses a GPU if it can."""

    def __init__(self, name: str) -> None:
        self.name, self._model, self._table = name, _loaded.get(name), list["TokenTable | None"]()
        if name.startswith(_LOADED) and self._model is None:
            raise OptPrepError(
                "the encoder was given as an object in another process; save it, and give its folder"
            )
        self.revision = name.removeprefix(_LOADED) if name in _loaded else revision_of(name)
        self._cache = VectorCache(users_file(self.revision[:24]), self._encode)

    def table(self) -> "TokenTable | None":
        """None for an object that does not show one."""
        from opt_prep.matching.token_table import TokenTable

        with _loading:
            if not self._table:
                self._table.append(
                    _table_of(self._model) if self.name in _loaded else TokenTable.of_model(self.name)
                )
        return self._table[0]

    def vectors(self, sentences: Sequence[str]) -> Vectors:
        """Unit vectors. The batch that a sentence was first encoded in decides their last digits."""
        # Two empty lines, or two rows of dashes, would otherwise be a perfect match.
        worded = np.array([any(map(str.isalnum, sentence)) for sentence in sentences])
        return self._cache.vectors(sentences) * worded[:, None]

    @functools.cached_property
    def chance_cosine(self) -> float:
        """Some models give unrelated sentences as much as 0.8."""
        vectors = self.vectors(_PROBES)
        return max(round(float((vectors @ vectors.T)[np.triu_indices(len(_PROBES), 1)].mean()), 2), 0.0)

    def check(self) -> None:
        if self.name not in _loaded:
            require("embedding", "sentence_transformers", "torch")

    def _encode(self, sentences: Sequence[str]) -> Vectors:
        with _loading:
            self._model = self._network() if self._model is None else self._model
        return _unit_vectors(self._model, sentences)

    def _network(self) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            return SentenceTransformer(
                self.name, revision=None if Path(self.name).is_dir() else self.revision
            )
        except Exception as error:  # The hub, the weights and the tokenizer each raise their own.
            raise unloadable(self.name, error) from None


def load_encoder(name: str) -> Encoder:
    """Engines with the same encoder share its weights."""
    with _loading:
        return _shared(name)


def name_of_encoder(model: Any) -> str:
    """Settings hold only plain values, so an object goes by a hash of what it does."""
    name = _LOADED + digest([type(model).__qualname__, _unit_vectors(model, _PROBES).round(3).tobytes()])[:24]
    _loaded[name] = model
    return name


_shared = functools.lru_cache(maxsize=3)(Encoder)


def _unit_vectors(model: Any, sentences: Sequence[str]) -> Vectors:
    options = {}
    if device := getattr(getattr(model, "device", None), "type", None):
        options = {"batch_size": _CPU_BATCH if device == "cpu" else _GPU_BATCH, "show_progress_bar": False}
    return units(np.asarray(model.encode(list(sentences), **options), np.float32))


def units(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), np.float32(1e-9))[:, None]


def _table_of(model: Any) -> "TokenTable | None":
    tokenizer = getattr(getattr(model, "tokenizer", None), "backend_tokenizer", None)
    if tokenizer is None or not hasattr(model, "named_parameters"):
        return None
    from opt_prep.matching.token_table import TokenTable

    parameters = dict(model.named_parameters())
    name = name_of_table({name: values.shape for name, values in parameters.items()}, tokenizer)
    if name is None:
        return None
    table = parameters[name].detach().float().cpu().numpy().copy()
    return TokenTable(tokenizer.from_str(tokenizer.to_str()), table)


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
