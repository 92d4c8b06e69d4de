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
from opt_prep.text.scanned import Scanned

# A model's table of token vectors, read from its files without torch.

_WEIGHTS = "model.safetensors"
_SHARD_LIST = "model.safetensors.index.json"
# Transformers' models have one of these in the name of their table.
_TABLE_WORDS = ("emb", "wte", "shared")


def read_token_vectors(name: str, revision: str) -> tuple[Any, Vectors]:
    """The model's tokenizer, and a row for each of its tokens."""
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
            key = name_of_table(shapes, tokenizer)
            table = _tensor(paths[key], key) if key else np.empty(0, np.float32)
    except Exception as error:  # Both libraries raise plain exceptions.
        raise OptPrepError(
            f"the files of the model {name} are damaged or of an unknown kind: {error}"
        ) from None
    if len(table) < tokenizer.get_vocab_size(with_added_tokens=False):
        raise OptPrepError(f"the weights of the model {name} have no row for each token of its tokenizer")
    return tokenizer, table


def name_of_table(shapes: Mapping[str, Sequence[int]], tokenizer: Any) -> str | None:
    """The smallest matrix with a row for each token. A language model's output layer is as large."""
    tokens = tokenizer.get_vocab_size(with_added_tokens=False)
    names = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] >= tokens]
    return min(names, key=lambda name: (not _is_named_as_table(name), shapes[name][0]), default=None)


def _is_named_as_table(name: str) -> bool:
    return any(word in name for word in _TABLE_WORDS) and not ("position" in name or "embed_out" in name)


def _weight_files(name: str, revision: str) -> list[Path]:
    """Of sharded weights, only those that may hold the table."""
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


# A token this frequent weighs a half (Arora et al. 2017).
_HALF_WEIGHT = 5e-4
# How much its frequency in the document adds, which counts as longer by so many tokens.
_OWN_FREQUENCY, _BACKGROUND_TOKENS = 0.1, 500
_LEAST_WEIGHT, _AVERAGED_TOKENS = 0.04, 20_000
_SLOTS, _WORDS_A_TEXT = 1 << 21, 1000
# Punctuation in ASCII is left out.
_IS_IN_WORD = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])


class _KnownWords(NamedTuple):
    """A hash table. The word in slot s has the tokens `tokens[spans[s, 0]:spans[s, 1]]`."""

    keys: Hashes
    spans: Int32s
    tokens: Int32s
    # How many slots and tokens are in use.
    used: Ints


class _Spelled(NamedTuple):
    """The words of some sentences, as they are written. Sentence i has those of `bounds[i]:bounds[i + 1]`."""

    starts: Ints
    ends: Ints
    slots: Ints
    bounds: Ints


class TokenTable:
    """Threads may share it. A tokenizer is slow, so it sees each different word once."""

    def __init__(self, tokenizer: Any, table: Vectors) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer, self._frequencies = tokenizer, _frequencies(tokenizer, len(table))
        self._word_prefix = " " if _needs_spaces(tokenizer) else ""
        usual = np.argsort(-self._frequencies, kind="stable")[:_AVERAGED_TOKENS]
        self._table = (
            np.array(table, np.float32) if not table.flags.writeable else table.astype(np.float32, copy=False)
        )
        self._table -= np.average(self._table[usual], 0, self._frequencies[usual]).astype(np.float32)
        self._known, self._adding = _no_words(_SLOTS), threading.Lock()

    @classmethod
    def of_model(cls, name: str) -> "TokenTable":
        return cls(*read_token_vectors(name, revision_of(name)))

    def sums(self, side: Scanned) -> tuple[Vectors, Ints]:
        """Each sentence's vector, which is longer for a longer one, and its number of tokens."""
        data, (starts, ends, documents) = side.clean.data, side.sentences
        room = int(((ends - starts) // 2 + 1).sum())
        words = _Spelled(*np.empty((3, room), np.int64), np.zeros(len(starts) + 1, np.int64))  # type: ignore[call-arg]
        _split(data, starts, ends, _IS_IN_WORD, words)
        known = self._knowing(data, words)
        vectors, lengths = (
            np.zeros((len(starts), self._table.shape[1]), np.float32),
            np.zeros(len(starts), np.int64),
        )
        _sum_documents(
            documents,
            words,
            known,
            self._table,
            self._frequencies,
            np.zeros(len(self._table), np.int32),
            vectors,
            lengths,
        )
        return vectors, lengths

    def _knowing(self, data: Bytes, words: _Spelled) -> _KnownWords:
        """A table with all these words, whose slots it fills in."""
        known, count, keys = self._known, words.bounds[-1], np.empty(words.bounds[-1], np.uint64)
        while _look_up(data, words, known.keys, keys):
            missing = np.flatnonzero(words.slots[:count] < 0)
            new = missing[np.unique(keys[missing], return_index=True)[1]]
            tokens, bounds = self._tokenize(data, words.starts[new], words.ends[new])
            with self._adding:
                slots, taken = known.used + np.array([len(new), len(tokens)])
                if 2 * slots > len(known.keys) or taken > len(known.tokens):
                    known = self._known = _no_words(
                        max(_SLOTS, 4 << int(max(count, len(tokens))).bit_length())
                    )
                else:
                    _add_words(keys[new], tokens, bounds, known)
        return known

    def _tokenize(self, data: Bytes, starts: Ints, ends: Ints) -> tuple[Int32s, Ints]:
        text = data.data
        # In capitals, a word would fall into tokens that mean nothing.
        words = [
            self._word_prefix + str(text[start:end], "utf-8").lower()
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        firsts = range(0, len(words), _WORDS_A_TEXT)
        texts = [words[first : first + _WORDS_A_TEXT] for first in firsts]
        found = self._tokenizer.encode_batch(texts, is_pretokenized=True, add_special_tokens=False)
        owners = np.concatenate(
            [first + np.array(each.word_ids, np.int64) for first, each in zip(firsts, found, strict=True)]
        )
        tokens = np.concatenate([np.array(each.ids, np.int32) for each in found])
        # A token that was added to the tokenizer may have no row.
        return tokens.clip(0, len(self._table) - 1), np.searchsorted(owners, np.arange(len(words) + 1))


def _needs_spaces(tokenizer: Any) -> bool:
    """Whether a word has other tokens alone than after a space, as with byte-level BPE."""
    words = ["in", "the", "house"]
    alone = tokenizer.encode(words, is_pretokenized=True, add_special_tokens=False)
    in_text = tokenizer.encode(" ".join(words), add_special_tokens=False)
    return bool(alone.ids != in_text.ids)


def _frequencies(tokenizer: Any, size: int) -> Floats:
    """A Unigram model has them. Other vocabularies are in their order, so Zipf's law gives them."""
    model, found = json.loads(tokenizer.to_str())["model"], np.zeros(size)
    if model["type"] == "Unigram":
        found[: len(model["vocab"])] = np.exp([score for _, score in model["vocab"][:size]])
        return np.where(found < 1, found, 0)
    words = sorted(
        number
        for token, number in model["vocab"].items()
        if len(token) > 1 and token[0] not in "[<" and number < size
    )
    found[:] = 2 * _HALF_WEIGHT
    found[words] = 0.1 / np.arange(1, len(words) + 1)
    return found


def _no_words(slots: int) -> _KnownWords:
    return _KnownWords(
        np.zeros(slots, np.uint64),
        np.empty((slots, 2), np.int32),
        np.empty(4 * slots, np.int32),
        np.zeros(2, np.int64),
    )


@kernel
def _split(data: Bytes, starts: Ints, ends: Ints, is_in_word: Flags, words: _Spelled) -> None:
    count = 0
    for sentence in range(len(starts)):
        position, end = starts[sentence], ends[sentence]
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
    """The word's own, or the empty one that it would get."""
    mask = np.uint64(len(keys) - 1)
    slot = key >> ONE & mask
    while keys[slot] != key and keys[slot] != ZERO:
        slot = (slot + ONE) & mask
    return slot


@kernel
def _look_up(data: Bytes, words: _Spelled, known: Hashes, keys: Hashes) -> int:
    """Returns how many are missing."""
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
            known.spans[slot, 0] = known.used[1]
            for token in tokens[bounds[word] : bounds[word + 1]]:
                known.tokens[known.used[1]] = token
                known.used[1] += 1
            known.spans[slot, 1] = known.used[1]
            known.used[0] += 1
            # Last, since other threads read without a lock.
            known.keys[slot] = keys[word]


@step
def _count_tokens(slots: Ints, known: _KnownWords, counts: Int32s, change: int) -> int:
    total = 0
    for slot in slots:
        for place in range(known.spans[slot, 0], known.spans[slot, 1]):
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
    words: _Spelled,
    known: _KnownWords,
    table: Vectors,
    frequencies: Floats,
    counts: Int32s,
    vectors: Vectors,
    lengths: Ints,
) -> None:
    for document in range(len(bounds) - 1):
        own = words.slots[words.bounds[bounds[document]] : words.bounds[bounds[document + 1]]]
        scale = _OWN_FREQUENCY / (_count_tokens(own, known, counts, 1) + _BACKGROUND_TOKENS)
        for sentence in range(bounds[document], bounds[document + 1]):
            for slot in words.slots[words.bounds[sentence] : words.bounds[sentence + 1]]:
                for token in known.tokens[known.spans[slot, 0] : known.spans[slot, 1]]:
                    weight = _HALF_WEIGHT / (_HALF_WEIGHT + frequencies[token] + scale * (counts[token] - 1))
                    lengths[sentence] += 1
                    if weight >= _LEAST_WEIGHT:
                        _add_scaled(vectors[sentence], table[token], np.float32(weight))
        _count_tokens(own, known, counts, -1)
