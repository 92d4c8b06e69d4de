"""Builds, feeds, saves and loads the hierarchical models."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from opt_prep.core.arrays import Floats
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.training.data.pairs import Pair
from opt_prep.training.data.splits import SplitPlan
from opt_prep.training.hierarchical.encoders import PADDING, BertEncoder, GruEncoder, VectorEncoder
from opt_prep.training.hierarchical.likeness import WhitenedCosine
from opt_prep.training.hierarchical.model import HierarchicalModel
from opt_prep.training.hierarchical.readers import (
    ENCODER_FOLDER,
    FrozenReader,
    SentenceReader,
    TokenReader,
    WordReader,
)
from opt_prep.training.hierarchical.words import Vocabulary, pretrained_embedding
from opt_prep.training.matcher import Batch, Example, Matcher
from opt_prep.training.soft import SoftSelection
from opt_prep.training.train_options import TrainOptions

WEIGHTS_FILE = "model.safetensors"
# A fine-tuned transformer is saved once, in transformers' own format, by its reader.
_TRANSFORMER_PREFIX = "encoder.transformer."

_Parts = tuple[SentenceReader, nn.Module]


class HierarchicalMatcher(Matcher):
    def __init__(self, parts: _Parts, options: TrainOptions, class_count: int) -> None:
        assert options.hidden_size and options.max_sentences
        self.reader, encoder = parts
        self.max_sentences = options.max_sentences
        self.model = HierarchicalModel(
            encoder,
            options.hidden_size,
            class_count,
            average=options.arch == "bert-avg",
            cda=options.cda,
            selection=_soft_selection(options),
        )
        has_likeness = isinstance(self.reader, FrozenReader) and not options.plain
        self._likeness = WhitenedCosine(self.reader.width) if has_likeness else None
        # So that it is saved with the weights.
        self.model.add_module("likeness", self._likeness)

    @classmethod
    def create(cls, options: TrainOptions, plan: SplitPlan, cache_dir: Path | None) -> Self:
        assert options.hidden_size and options.max_sentences
        if options.arch != "gru-han":
            parts = _bert_parts(str(options.model), options, cache_dir)
            return cls(parts, options, len(plan.classes))
        if options.word_vectors and not Path(options.word_vectors).is_file():
            raise InputError(f"--word-vectors {options.word_vectors}: no such file")
        vocabulary = Vocabulary.count(
            " ".join(sentence for side in pair for sentence in side.best(options.max_sentences).sentences)
            for pair in plan.splits["train"].pairs()
        )
        if options.word_vectors:
            vocabulary, embedding = pretrained_embedding(Path(options.word_vectors), vocabulary)
        else:
            embedding = nn.Embedding(len(vocabulary), options.hidden_size)
            nn.init.normal_(embedding.weight, std=0.1)
        return cls(_gru_parts(vocabulary, embedding, options), options, len(plan.classes))

    @classmethod
    def load(cls, folder: Path, options: TrainOptions, class_count: int) -> Self:
        try:
            weights = safetensors.torch.load_file(folder / WEIGHTS_FILE)
            if options.arch == "gru-han":
                vocabulary = Vocabulary.load(folder)
                size = weights["encoder.embedding.weight"].shape[1]
                parts = _gru_parts(vocabulary, nn.Embedding(len(vocabulary), size), options)
            else:
                parts = _bert_parts(folder / ENCODER_FOLDER, options, cache_dir=None)
            matcher = cls(parts, options, class_count)
            state = matcher.model.state_dict()
            loaded = {k: v for k, v in state.items() if k.startswith(_TRANSFORMER_PREFIX)}
            matcher.model.load_state_dict({**loaded, **weights})
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load the model in {folder}: {error}") from error
        return matcher

    def shorten(self, pair: Pair) -> Pair:
        return pair[0].best(self.max_sentences), pair[1].best(self.max_sentences)

    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        # An empty document is read as one empty sentence.
        documents = [side.sentences or [""] for pair in pairs for side in pair]
        rows = self.reader.read([sentence for document in documents for sentence in document])
        flat = [part.ravel() for part in np.split(rows, np.cumsum(list(map(len, documents)))[:-1])]
        return [{"source": s, "target": t} for s, t in zip(flat[::2], flat[1::2], strict=True)]

    def fit_own_scores(self, examples: Iterable[Example]) -> None:
        if self._likeness:
            self._likeness.fit(map(self._document_vectors, examples))

    def own_scores(self, examples: Iterable[Example]) -> Floats | None:
        if not self._likeness:
            return None
        return np.array([self._likeness(self._document_vectors(each)).tolist() for each in examples])

    def _document_vectors(self, example: Example) -> torch.Tensor:
        return torch.tensor(np.stack([example[side].reshape(-1, self.reader.width).sum(0) for side in SIDES]))

    def encoding_key(self) -> object:
        return [self.reader.key(), self.max_sentences]

    def pad(self, examples: Sequence[Example]) -> Batch:
        batch = {}
        for side in SIDES:
            documents = [torch.tensor(e[side]).view(-1, self.reader.width) for e in examples]
            are_vectors = documents[0].is_floating_point()
            padded = pad_sequence(documents, True, padding_value=0 if are_vectors else PADDING)
            counts = torch.tensor([len(document) for document in documents])
            batch[side] = padded if are_vectors else padded.long()
            batch[f"{side}_mask"] = torch.arange(padded.shape[1]) < counts[:, None]
        return batch

    def save(self, folder: Path) -> None:
        state = self.model.state_dict()
        own = {k: v for k, v in state.items() if not k.startswith(_TRANSFORMER_PREFIX)}
        safetensors.torch.save_file(own, folder / WEIGHTS_FILE)
        self.reader.save(folder)


def _gru_parts(vocabulary: Vocabulary, embedding: nn.Embedding, options: TrainOptions) -> _Parts:
    assert options.max_length and options.hidden_size
    encoder = GruEncoder(embedding, options.hidden_size, keep_words=options.cda == "deep")
    return WordReader(vocabulary, options.max_length), encoder


def _bert_parts(name: str | Path, options: TrainOptions, cache_dir: Path | None) -> _Parts:
    assert options.max_length and options.hidden_size
    tokens = TokenReader(name, options.max_length)
    if options.fine_tune:
        return tokens, BertEncoder(tokens.transformer, options.hidden_size)
    frozen = FrozenReader(tokens, cache_dir)
    return frozen, VectorEncoder(frozen.width, options.hidden_size)


def _soft_selection(options: TrainOptions) -> SoftSelection | None:
    if not options.soft:
        return None
    assert options.eps and options.reg and options.temperature and options.transport
    return SoftSelection(options.eps, options.reg, options.temperature, options.transport)
