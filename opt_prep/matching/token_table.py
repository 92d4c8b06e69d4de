"""Sentence vectors from a model's table of token vectors alone: a sum in which rare tokens weigh most."""

import json
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base.arrays import Bytes, Flags, Floats, Hashes, Int32s, Ints
from opt_prep.base.bits import ONE, ZERO, hash_bytes
from opt_prep.base.errors import OptPrepError, require
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.matching.models import Vectors, model_file, optional_file, revision_of
from opt_prep.text.sentences import Sentences

# A token this frequent weighs a half (Arora et al. 2017).
_HALF_WEIGHT = 5e-4
# What a token's frequency in its document adds to its frequency in the language.
_DOCUMENT_FREQUENCY_WEIGHT = 0.1
# For that frequency, a document counts as longer by so many tokens.
_BACKGROUND_TOKENS = 500
# A token that weighs less is left out of the sum.
_LEAST_WEIGHT = 0.04
# The table is centred on the mean of so many of the most frequent tokens.
_AVERAGED_TOKENS = 20_000
# By Zipf's law, the token of rank r has this frequency over r.
_ZIPF_CONSTANT = 0.1

# The usual size of the hash table of known words.
_SLOTS = 1 << 21
# The tokenizer gets new words in texts of this many.
_WORDS_A_TEXT = 1000
# By byte: whether it is part of a word. Punctuation in ASCII is left out.
_IS_IN_WORD = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])

_WEIGHTS = "model.safetensors"
_SHARD_LIST = "model.safetensors.index.json"
# Transformers' models have one of these in the name of their table.
_TABLE_WORDS = ("emb", "wte", "shared")


class _KnownWords(NamedTuple):
    """A hash table of words. The word in slot s has the tokens `tokens[token_starts[s]:token_ends[s]]`."""

    keys: Hashes
    token_starts: Int32s
    token_ends: Int32s
    tokens: Int32s
    # Each of these holds one number, which kernels change: how many slots, or tokens, are in use.
    used_slots: Ints
    used_tokens: Ints


class _WordSpans(NamedTuple):
    """Where the words of some sentences stand in the text, and their slots in `_KnownWords`.

    Sentence i has the words `bounds[i]:bounds[i + 1]`.
    """

    starts: Ints
    ends: Ints
    slots: Ints
    bounds: Ints


class TokenTable:
    """A model's token vectors, with the tokenizer that finds them. Threads may share one.

    A tokenizer is slow, so it sees each distinct word once, and its answers are kept in a hash table.
    """

    def __init__(self, tokenizer: Any, table: Vectors) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer = tokenizer
        self._word_prefix = " " if _needs_spaces(tokenizer) else ""
        self._frequencies = _frequencies(tokenizer, len(table))
        self._table = table.astype(np.float32, copy=not table.flags.writeable)
        usual = np.argsort(-self._frequencies, kind="stable")[:_AVERAGED_TOKENS]
        self._table -= np.average(self._table[usual], 0, self._frequencies[usual]).astype(np.float32)
        self._known = _no_words(_SLOTS)
        self._adding = threading.Lock()

    @classmethod
    def of_model(cls, name: str) -> "TokenTable":
        """Read the table of a model on the hub or in a folder."""
        return cls(*read_token_vectors(name, revision_of(name)))

    @classmethod
    def of_object(cls, model: Any) -> "TokenTable | None":
        """Copy the table of a loaded model. Return None if it does not show one."""
        tokenizer = getattr(getattr(model, "tokenizer", None), "backend_tokenizer", None)
        if tokenizer is None or not hasattr(model, "named_parameters"):
            return None
        parameters = dict(model.named_parameters())
        shapes = {name: values.shape for name, values in parameters.items()}
        name = _name_of_table(shapes, tokenizer)
        if name is None:
            return None
        table = parameters[name].detach().float().cpu().numpy().copy()
        return cls(tokenizer.from_str(tokenizer.to_str()), table)

    def sums(self, data: Bytes, sentences: Sentences) -> tuple[Vectors, Ints]:
        """Return each sentence's vector, which is longer for a longer sentence, and its number of tokens."""
        count = len(sentences.starts)
        room = int(((sentences.ends - sentences.starts) // 2 + 1).sum())
        words = _WordSpans(
            starts=np.empty(room, np.int64),
            ends=np.empty(room, np.int64),
            slots=np.empty(room, np.int64),
            bounds=np.zeros(count + 1, np.int64),
        )
        _split_words(data, sentences.starts, sentences.ends, _IS_IN_WORD, words)
        known = self._learn_words(data, words)
        token_counts = np.zeros(len(self._table), np.int32)
        vectors = np.zeros((count, self._table.shape[1]), np.float32)
        lengths = np.zeros(count, np.int64)
        _sum_documents(
            sentences.bounds, words, known, self._table, self._frequencies, token_counts, vectors, lengths
        )
        return vectors, lengths

    def _learn_words(self, data: Bytes, words: _WordSpans) -> _KnownWords:
        """Return a hash table that knows all these words, and fill in their slots."""
        known = self._known
        count = words.bounds[-1]
        keys = np.empty(count, np.uint64)
        while _look_up(data, words, known.keys, keys):
            unknown = np.flatnonzero(words.slots[:count] < 0)
            _, first_of_each = np.unique(keys[unknown], return_index=True)
            new_words = unknown[first_of_each]
            tokens, bounds = self._tokenize(data, words.starts[new_words], words.ends[new_words])
            with self._adding:
                slots_needed = known.used_slots[0] + len(new_words)
                tokens_needed = known.used_tokens[0] + len(tokens)
                if 2 * slots_needed <= len(known.keys) and tokens_needed <= len(known.tokens):
                    _add_words(keys[new_words], tokens, bounds, known)
                else:
                    # The table is full, so start a new one. Other threads finish with the old one.
                    most = int(max(count, len(tokens)))
                    known = _no_words(max(_SLOTS, 4 << most.bit_length()))
                    self._known = known
        return known

    def _tokenize(self, data: Bytes, starts: Ints, ends: Ints) -> tuple[Int32s, Ints]:
        """Return the tokens of these words, and the bounds of each word's tokens."""
        text = data.data
        # In capitals, a word would fall into tokens that mean nothing.
        words = [
            self._word_prefix + str(text[start:end], "utf-8").lower()
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        firsts = range(0, len(words), _WORDS_A_TEXT)
        texts = [words[first : first + _WORDS_A_TEXT] for first in firsts]
        encodings = self._tokenizer.encode_batch(texts, is_pretokenized=True, add_special_tokens=False)
        tokens = []
        word_of_token = []
        for first, encoding in zip(firsts, encodings, strict=True):
            tokens.append(np.array(encoding.ids, np.int32))
            word_of_token.append(first + np.array(encoding.word_ids, np.int64))
        bounds = np.searchsorted(np.concatenate(word_of_token), np.arange(len(words) + 1))
        # A token that was added to the tokenizer may have no row.
        return np.concatenate(tokens).clip(0, len(self._table) - 1), bounds


def read_token_vectors(name: str, revision: str) -> tuple[Any, Vectors]:
    """Read a model's tokenizer from its files, without torch, and a row for each of its tokens."""
    require("meaning", "safetensors", "tokenizers")
    from safetensors import safe_open
    from tokenizers import Tokenizer

    tokenizer_file = model_file(name, "tokenizer.json", revision)
    # A folder may hold the weights of other modules too, such as a last dense layer.
    weight_files = _weight_files(str(tokenizer_file.parent) if Path(name).is_dir() else name, revision)
    try:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        shapes = {}
        paths = {}
        for path in weight_files:
            with safe_open(path, "numpy") as tensors:
                for key in tensors.keys():  # noqa: SIM118
                    shapes[key] = tensors.get_slice(key).get_shape()
                    paths[key] = path
        if "embeddings" in shapes:
            table = _model2vec_table(paths)
        else:
            key = _name_of_table(shapes, tokenizer)
            table = _tensor(paths[key], key) if key else np.empty(0, np.float32)
    except Exception as error:  # Both libraries raise plain exceptions.
        raise OptPrepError(
            f"the files of the model {name} are damaged or of an unknown kind: {error}"
        ) from None
    if len(table) < tokenizer.get_vocab_size(with_added_tokens=False):
        raise OptPrepError(f"the weights of the model {name} have no row for each token of its tokenizer")
    return tokenizer, table


def _name_of_table(shapes: Mapping[str, Sequence[int]], tokenizer: Any) -> str | None:
    """Find the matrix of token vectors, which has a row for each token.

    A language model's output layer is as large, so a telling name counts first, and then the fewest rows.
    """
    tokens = tokenizer.get_vocab_size(with_added_tokens=False)
    names = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] >= tokens]
    return min(names, key=lambda name: (not _is_named_as_table(name), shapes[name][0]), default=None)


def _is_named_as_table(name: str) -> bool:
    return any(word in name for word in _TABLE_WORDS) and not ("position" in name or "embed_out" in name)


def _weight_files(name: str, revision: str) -> list[Path]:
    """Return the files of weights. Of sharded ones, return only those that may hold the table."""
    whole = optional_file(name, _WEIGHTS, revision)
    if whole:
        return [whole]
    shard_list = optional_file(name, _SHARD_LIST, revision)
    if shard_list is None:
        raise OptPrepError(
            f"the model {name} has no {_WEIGHTS}; load it with sentence-transformers, "
            "save it, and give that folder as --encoder"
        )
    try:
        shards = dict(json.loads(shard_list.read_bytes())["weight_map"])
    except (ValueError, KeyError, TypeError):
        raise OptPrepError(f"{shard_list} is damaged") from None
    wanted = {shard for key, shard in shards.items() if _is_named_as_table(key)} or set(shards.values())
    return [model_file(name, shard, revision) for shard in sorted(wanted)]


def _model2vec_table(paths: Mapping[str, Path]) -> Vectors:
    """Tokens may share rows through a `mapping`, and have `weights` that scale them."""
    table = _tensor(paths["embeddings"], "embeddings").astype(np.float32, copy=False)
    if "mapping" in paths:
        table = table[_tensor(paths["mapping"], "mapping")]
    if "weights" in paths:
        table = table * _tensor(paths["weights"], "weights").astype(np.float32)[:, None]
    return table


def _tensor(path: Path, key: str) -> np.ndarray:
    from safetensors import safe_open

    with safe_open(path, "numpy") as tensors:
        if tensors.get_slice(key).get_dtype() != "BF16":
            return tensors.get_tensor(key)
    # NumPy lacks bfloat16, which is the upper half of a float32. A header says where it lies.
    with path.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        entry = json.loads(stream.read(header_size))[key]
        start, end = entry["data_offsets"]
        halves = np.fromfile(stream, "<u2", count=(end - start) // 2, offset=start)
    return (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _needs_spaces(tokenizer: Any) -> bool:
    """Return whether a word has other tokens alone than after a space, as with byte-level BPE."""
    words = ["in", "the", "house"]
    alone = tokenizer.encode(words, is_pretokenized=True, add_special_tokens=False)
    in_text = tokenizer.encode(" ".join(words), add_special_tokens=False)
    return bool(alone.ids != in_text.ids)


def _frequencies(tokenizer: Any, size: int) -> Floats:
    """Estimate how frequent each token is in the language.

    A Unigram model stores that. Other vocabularies are in the order of frequency, so Zipf's law gives it.
    """
    model = json.loads(tokenizer.to_str())["model"]
    if model["type"] == "Unigram":
        frequencies = np.zeros(size)
        frequencies[: len(model["vocab"])] = np.exp([score for _, score in model["vocab"][:size]])
        # Special tokens have the score 0, which is no frequency.
        return np.where(frequencies < 1, frequencies, 0)
    # Single characters and special tokens come first, whatever their frequency.
    in_order = sorted(
        number
        for token, number in model["vocab"].items()
        if len(token) > 1 and token[0] not in "[<" and number < size
    )
    frequencies = np.full(size, 2 * _HALF_WEIGHT)
    frequencies[in_order] = _ZIPF_CONSTANT / np.arange(1, len(in_order) + 1)
    return frequencies


def _no_words(slots: int) -> _KnownWords:
    return _KnownWords(
        keys=np.zeros(slots, np.uint64),
        token_starts=np.empty(slots, np.int32),
        token_ends=np.empty(slots, np.int32),
        tokens=np.empty(4 * slots, np.int32),
        used_slots=np.zeros(1, np.int64),
        used_tokens=np.zeros(1, np.int64),
    )


@kernel
def _split_words(data: Bytes, starts: Ints, ends: Ints, is_in_word: Flags, words: _WordSpans) -> None:
    count = 0
    for sentence in range(len(starts)):
        position = starts[sentence]
        end = ends[sentence]
        while position < end:
            words.starts[count] = position
            while position < end and is_in_word[data[position]]:
                position += 1
            words.ends[count] = position
            count += position > words.starts[count]
            position += 1
        words.bounds[sentence + 1] = count


@inlined
def _slot(keys: Hashes, key: np.uint64) -> np.uint64:
    """Return the word's slot in a hash table, or the empty one that it would get."""
    mask = np.uint64(len(keys) - 1)
    slot = key >> ONE & mask
    while keys[slot] != key and keys[slot] != ZERO:
        slot = (slot + ONE) & mask
    return slot


@kernel
def _look_up(data: Bytes, words: _WordSpans, known: Hashes, keys: Hashes) -> int:
    """Fill in each word's key and its slot, which is -1 for an unknown word. Return how many are unknown."""
    missing = 0
    for word in range(len(keys)):
        keys[word] = hash_bytes(data, words.starts[word], words.ends[word]) | ONE
        slot = _slot(known, keys[word])
        words.slots[word] = int64(slot) if known[slot] == keys[word] else -1
        missing += words.slots[word] < 0
    return missing


@kernel
def _add_words(keys: Hashes, tokens: Int32s, bounds: Ints, known: _KnownWords) -> None:
    for word in range(len(keys)):
        slot = _slot(known.keys, keys[word])
        if known.keys[slot] == ZERO:
            known.token_starts[slot] = known.used_tokens[0]
            for token in tokens[bounds[word] : bounds[word + 1]]:
                known.tokens[known.used_tokens[0]] = token
                known.used_tokens[0] += 1
            known.token_ends[slot] = known.used_tokens[0]
            known.used_slots[0] += 1
            # Last, since other threads read without a lock.
            known.keys[slot] = keys[word]


@step
def _count_tokens(slots: Ints, known: _KnownWords, counts: Int32s, change: int) -> int:
    """Add `change` to the count of each token of these words, and return the number of tokens."""
    total = 0
    for slot in slots:
        for place in range(known.token_starts[slot], known.token_ends[slot]):
            counts[known.tokens[place]] += change
            total += 1
    return total


@inlined
def _add_scaled(vector: Vectors, row: Vectors, weight: np.float32) -> None:
    for index in range(len(vector)):
        vector[index] += weight * row[index]


@kernel
def _sum_documents(
    bounds: Ints,
    words: _WordSpans,
    known: _KnownWords,
    table: Vectors,
    frequencies: Floats,
    counts: Int32s,
    vectors: Vectors,
    lengths: Ints,
) -> None:
    """`counts` holds how often each token stands in the current document, and is left at 0."""
    for document in range(len(bounds) - 1):
        slots = words.slots[words.bounds[bounds[document]] : words.bounds[bounds[document + 1]]]
        scale = _DOCUMENT_FREQUENCY_WEIGHT / (_count_tokens(slots, known, counts, 1) + _BACKGROUND_TOKENS)
        for sentence in range(bounds[document], bounds[document + 1]):
            for slot in words.slots[words.bounds[sentence] : words.bounds[sentence + 1]]:
                for token in known.tokens[known.token_starts[slot] : known.token_ends[slot]]:
                    weight = _HALF_WEIGHT / (_HALF_WEIGHT + frequencies[token] + scale * (counts[token] - 1))
                    lengths[sentence] += 1
                    if weight >= _LEAST_WEIGHT:
                        _add_scaled(vectors[sentence], table[token], np.float32(weight))
        _count_tokens(slots, known, counts, -1)
