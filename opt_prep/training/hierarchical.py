"""The hierarchical models as matchers: how they are built, fed, saved and loaded.

A reader turns each sentence into a row of numbers: word ids for GRU-HAN, token ids for an encoder that is
fine-tuned, or the vector of a frozen one. `hierarchical_model` has the network that takes those rows.
"""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from opt_prep.base.arrays import Floats
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.schema import SIDES
from opt_prep.matching.models import VectorCache, Vectors
from opt_prep.training.data import Pair, SplitPlan
from opt_prep.training.hierarchical_model import (
    PADDING,
    BertEncoder,
    GruEncoder,
    HierarchicalModel,
    VectorEncoder,
    WhitenedCosine,
    mean_vectors,
)
from opt_prep.training.matcher import (
    Batch,
    Example,
    Matcher,
    best_device,
    load_config,
    load_model,
    load_tokenizer,
    token_limit,
)
from opt_prep.training.options import TrainOptions
from opt_prep.training.soft import SoftSelection

# What a run folder holds of these models.
_WEIGHTS_FILE = "model.safetensors"
_WORDS_FILE = "words.json"
_ENCODER_FOLDER = "encoder"
# A fine-tuned transformer is saved once, in transformers' own format, by its reader.
_TRANSFORMER_PREFIX = "encoder.transformer."

# The size of GRU-HAN's vocabulary, and the number of all words outside it.
_MOST_WORDS = 50_000
_UNKNOWN_WORD = 0
# When more different words than this have been counted, the rarer half is forgotten.
_MOST_COUNTED = 2_000_000
# Thai, kana and Han are written without spaces: each character stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")

# A reader, and the sentence encoder that takes its rows.
_Parts = tuple["SentenceReader", nn.Module]


class HierarchicalMatcher(Matcher):
    """GRU-HAN, BERT-HAN or BERT-AVG, with the reader that feeds it."""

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
        pairs = plan.splits["train"].pairs()
        vocabulary = Vocabulary.count(_text_of(pair, options.max_sentences) for pair in pairs)
        if options.word_vectors:
            vocabulary, embedding = pretrained_embedding(Path(options.word_vectors), vocabulary)
        else:
            embedding = nn.Embedding(len(vocabulary), options.hidden_size)
            nn.init.normal_(embedding.weight, std=0.1)
        return cls(_gru_parts(vocabulary, embedding, options), options, len(plan.classes))

    @classmethod
    def load(cls, folder: Path, options: TrainOptions, class_count: int) -> Self:
        try:
            weights = safetensors.torch.load_file(folder / _WEIGHTS_FILE)
            if options.arch == "gru-han":
                vocabulary = Vocabulary.load(folder)
                size = weights["encoder.embedding.weight"].shape[1]
                parts = _gru_parts(vocabulary, nn.Embedding(len(vocabulary), size), options)
            else:
                parts = _bert_parts(folder / _ENCODER_FOLDER, options, cache_dir=None)
            matcher = cls(parts, options, class_count)
            state = matcher.model.state_dict()
            loaded = {name: tensor for name, tensor in state.items() if name.startswith(_TRANSFORMER_PREFIX)}
            matcher.model.load_state_dict({**loaded, **weights})
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load the model in {folder}: {error}") from error
        return matcher

    def shorten(self, pair: Pair) -> Pair:
        source, target = pair
        return source.best(self.max_sentences), target.best(self.max_sentences)

    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        # An empty document is read as one empty sentence.
        documents = [side.sentences or [""] for pair in pairs for side in pair]
        rows = self.reader.read([sentence for document in documents for sentence in document])
        ends = np.cumsum([len(document) for document in documents])
        flat = [document_rows.ravel() for document_rows in np.split(rows, ends[:-1])]
        return [
            {"source": source, "target": target} for source, target in zip(flat[::2], flat[1::2], strict=True)
        ]

    def fit_extra_scores(self, examples: Iterable[Example]) -> None:
        if self._likeness:
            self._likeness.fit(map(self._document_vectors, examples))

    def extra_scores(self, examples: Iterable[Example]) -> Floats | None:
        if not self._likeness:
            return None
        return np.array([self._likeness(self._document_vectors(example)).tolist() for example in examples])

    def _document_vectors(self, example: Example) -> torch.Tensor:
        return torch.tensor(np.stack([example[side].reshape(-1, self.reader.width).sum(0) for side in SIDES]))

    def encoding_key(self) -> object:
        return [self.reader.key(), self.max_sentences]

    def pad(self, examples: Sequence[Example]) -> Batch:
        batch = {}
        for side in SIDES:
            documents = [torch.tensor(example[side]).view(-1, self.reader.width) for example in examples]
            are_vectors = documents[0].is_floating_point()
            padded = pad_sequence(documents, batch_first=True, padding_value=0 if are_vectors else PADDING)
            counts = torch.tensor([len(document) for document in documents])
            batch[side] = padded if are_vectors else padded.long()
            batch[f"{side}_mask"] = torch.arange(padded.shape[1]) < counts[:, None]
        return batch

    def save(self, folder: Path) -> None:
        state = self.model.state_dict()
        weights = {name: tensor for name, tensor in state.items() if not name.startswith(_TRANSFORMER_PREFIX)}
        safetensors.torch.save_file(weights, folder / _WEIGHTS_FILE)
        self.reader.save(folder)


class SentenceReader(ABC):
    """Turns each sentence into one row of `width` numbers."""

    width: int

    @abstractmethod
    def read(self, sentences: Sequence[str]) -> NDArray[Any]: ...

    @abstractmethod
    def key(self) -> object:
        """Return a JSON value that is equal for two readers only if `read` is."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


class WordReader(SentenceReader):
    """Reads a sentence as the numbers of its words."""

    def __init__(self, vocabulary: "Vocabulary", max_length: int) -> None:
        self.vocabulary = vocabulary
        self.width = max_length

    def read(self, sentences: Sequence[str]) -> NDArray[np.int32]:
        return _padded(self.vocabulary.ids(sentences, self.width), self.width)

    def key(self) -> object:
        return ["words", self.vocabulary.key(), self.width]

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)


class TokenReader(SentenceReader):
    """Reads a sentence as the token ids of a pretrained encoder, which it also holds."""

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
        self.transformer.save_pretrained(folder / _ENCODER_FOLDER)
        self.tokenizer.save_pretrained(folder / _ENCODER_FOLDER)


class FrozenReader(SentenceReader):
    """Reads a sentence as its vector under an encoder that is not trained, and caches the vectors."""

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
        """A hash of the weights themselves, since a name or a folder may come to hold other ones."""
        state = self._tokens.transformer.state_dict()
        # The pooler is unused, and random when the checkpoint has none.
        weights = (
            tensor.cpu().numpy().tobytes() for name, tensor in state.items() if not name.startswith("pooler.")
        )
        return digest([digest(weights), self._tokens.key()])[:16]

    def _compute(self, sentences: Sequence[str]) -> Vectors:
        transformer = self._tokens.transformer.to(best_device()).eval()
        tokens = torch.from_numpy(self._tokens.read(sentences)).long().to(transformer.device)
        with torch.no_grad():
            return mean_vectors(transformer, tokens).cpu().numpy()


class Vocabulary:
    """Numbers words from 1. Every other word has the number 0."""

    def __init__(self, words: Sequence[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(words, start=1)}

    def __len__(self) -> int:
        return len(self.numbers) + 1

    @classmethod
    def count(cls, pair_texts: Iterable[str]) -> Self:
        """Keep the words that occur in the most pairs. Those of only one pair train the unknown word.

        Counting occurrences would leak the label: a copied word occurs twice, so only
        pairs that do not match would hold unknown words.
        """
        counts: Counter[str] = Counter()
        for text in pair_texts:
            counts.update(dict.fromkeys(split_words(text)).keys())
            if len(counts) > _MOST_COUNTED:
                counts = Counter(dict(counts.most_common(_MOST_COUNTED // 2)))
        return cls([word for word, count in counts.most_common(_MOST_WORDS) if count > 1])

    def ids(self, sentences: Sequence[str], max_length: int) -> list[list[int]]:
        rows = []
        for sentence in sentences:
            words = split_words(sentence)[:max_length]
            rows.append([self.numbers.get(word, _UNKNOWN_WORD) for word in words])
        return rows

    def key(self) -> str:
        return digest(self.numbers)

    def save(self, folder: Path) -> None:
        (folder / _WORDS_FILE).write_text(json.dumps(list(self.numbers)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(json.loads((folder / _WORDS_FILE).read_text(encoding="utf-8")))


def split_words(sentence: str) -> list[str]:
    return _WORD.findall(sentence.lower())


def pretrained_embedding(path: Path, vocabulary: Vocabulary) -> tuple[Vocabulary, nn.Embedding]:
    """Make trainable word vectors that start from a file's, or at random for words that it lacks.

    The file is in GloVe's text format. Its first words, the most frequent, join the vocabulary for the sake
    of new pairs.
    """
    vector_of: dict[str, NDArray[np.float32]] = {}
    for line_number, written, values in _entries(path):
        word = written.lower()
        wanted = word in vocabulary.numbers or line_number <= _MOST_WORDS
        if wanted and (word == written or word not in vector_of):
            vector_of[word] = _vector(values, f"{path}, line {line_number}")
    if vector_of.keys().isdisjoint(vocabulary.numbers):
        raise InputError(f"{path} has a vector for none of the training words")
    vocabulary = Vocabulary(list(vocabulary.numbers | vector_of))
    vectors = torch.from_numpy(np.stack(list(vector_of.values())))
    embedding = nn.Embedding(len(vocabulary), vectors.shape[1])
    with torch.no_grad():
        embedding.weight *= vectors.std(correction=0)
        embedding.weight[[vocabulary.numbers[word] for word in vector_of]] = vectors
    return vocabulary, embedding


def _entries(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line number, the word and the numbers of each line of a file of word vectors."""
    size = 0
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for line_number, line in enumerate(file, start=1):
            fields = [field for field in line.rstrip("\r\n").replace("\t", " ").split(" ") if field]
            is_header = not size and len(fields) == 2 and all(map(str.isdigit, fields))
            if not fields or is_header:  # word2vec and fastText start with two counts
                continue
            if not size:
                size = len(_vector(fields[1:], f"{path}, line {line_number}"))
            if len(fields) <= size:
                raise InputError(
                    f"{path}, line {line_number}: expected a word and {size} numbers, "
                    f"found {len(fields)} field(s)"
                )
            # Some of GloVe's own words contain spaces.
            yield line_number, " ".join(fields[:-size]), fields[-size:]


def _vector(values: list[str], place: str) -> NDArray[np.float32]:
    with contextlib.suppress(ValueError):
        vector = np.array(values, dtype=np.float32)
        if len(vector) and np.isfinite(vector).all():
            return vector
    raise InputError(
        f"{place}: expected a word and then numbers, separated by spaces. "
        "Word vectors must be an unpacked UTF-8 text file in GloVe's format"
    )


def _text_of(pair: Pair, max_sentences: int) -> str:
    source, target = pair
    return " ".join(source.best(max_sentences).sentences + target.best(max_sentences).sentences)


def _padded(rows: Sequence[Sequence[int]], width: int) -> NDArray[np.int32]:
    matrix = np.full((len(rows), width), PADDING, dtype=np.int32)
    for number, ids in enumerate(rows):
        matrix[number, : len(ids)] = ids[:width]
    return matrix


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
