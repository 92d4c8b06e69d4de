"""How sentences become a hierarchical model's input: word ids, token ids or frozen vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from opt_prep.core.digests import digest
from opt_prep.core.errors import UsageError
from opt_prep.similarity.vector_cache import VectorCache, Vectors
from opt_prep.training.hierarchical.encoders import PADDING, mean_vectors
from opt_prep.training.hierarchical.words import Vocabulary
from opt_prep.training.matcher import best_device
from opt_prep.training.pretrained import load_config, load_model, load_tokenizer, token_limit

ENCODER_FOLDER = "encoder"


class SentenceReader(ABC):
    """Turns each sentence into one row of `width` numbers."""

    width: int

    @abstractmethod
    def read(self, sentences: Sequence[str]) -> NDArray[Any]: ...

    @abstractmethod
    def key(self) -> object:
        """A JSON value that is equal for two readers only if `read` is."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


class WordReader(SentenceReader):
    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        self.vocabulary = vocabulary
        self.width = max_length

    def read(self, sentences: Sequence[str]) -> NDArray[np.int32]:
        return _padded(self.vocabulary.ids(sentences, self.width), self.width)

    def key(self) -> object:
        return ["words", self.vocabulary.key(), self.width]

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)


class TokenReader(SentenceReader):
    def __init__(self, name: str | Path, max_length: int) -> None:
        config = load_config(name)
        if config.is_encoder_decoder:
            raise UsageError(f"{name} is an encoder-decoder; sentences need an encoder like BERT")
        self.tokenizer = load_tokenizer(name)
        self.transformer = load_model(AutoModel, name, config)
        self.width = min(max_length, token_limit(self.transformer) or max_length)

    def read(self, sentences: Sequence[str]) -> NDArray[np.int32]:
        encoded = self.tokenizer(list(sentences), truncation=True, max_length=self.width)
        return _padded(encoded["input_ids"], self.width)

    def key(self) -> object:
        return ["tokens", digest(sorted(self.tokenizer.get_vocab().items())), self.width]

    def save(self, folder: Path) -> None:
        self.transformer.save_pretrained(folder / ENCODER_FOLDER)
        self.tokenizer.save_pretrained(folder / ENCODER_FOLDER)


class FrozenReader(SentenceReader):
    def __init__(self, tokens: TokenReader, cache_dir: Path | None) -> None:
        self._tokens = tokens
        self._cache_dir = cache_dir
        self.width = tokens.transformer.config.hidden_size

    def read(self, sentences: Sequence[str]) -> Vectors:
        if self._cache_dir is None:
            return self._compute(sentences)
        return VectorCache(self._cache_dir / f"{self.key()}.sqlite", self._compute).vectors(sentences)

    def key(self) -> object:
        return self._fingerprint

    def save(self, folder: Path) -> None:
        self._tokens.save(folder)

    @cached_property
    def _fingerprint(self) -> str:
        """Of the weights themselves: a name or a folder may come to hold other ones."""
        state = self._tokens.transformer.state_dict()
        # The pooler is unused, and random when the checkpoint has none.
        weights = (
            each.cpu().numpy().tobytes() for name, each in state.items() if not name.startswith("pooler.")
        )
        return digest([digest(weights), self._tokens.key()])[:16]

    def _compute(self, sentences: Sequence[str]) -> Vectors:
        transformer = self._tokens.transformer.to(best_device()).eval()
        tokens = torch.from_numpy(self._tokens.read(sentences)).long().to(transformer.device)
        with torch.no_grad():
            return mean_vectors(transformer, tokens).cpu().numpy()


def _padded(rows: Sequence[Sequence[int]], width: int) -> NDArray[np.int32]:
    matrix = np.full((len(rows), width), PADDING, dtype=np.int32)
    for number, ids in enumerate(rows):
        matrix[number, : len(ids)] = ids[:width]
    return matrix
