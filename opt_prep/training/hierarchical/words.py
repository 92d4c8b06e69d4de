"""GRU-HAN's vocabulary, and word vectors in GloVe's text format."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError

MAX_WORDS = 50_000
UNKNOWN = 0
_COUNTER_LIMIT = 2_000_000
_FILE = "words.json"
# Thai, kana and Han are written without spaces: each character stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def split_words(sentence: str) -> list[str]:
    return _WORD.findall(sentence.lower())


class Vocabulary:
    """Numbers words from 1; every other word is `UNKNOWN`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(words, start=1)}

    def __len__(self) -> int:
        return len(self.numbers) + 1

    @classmethod
    def count(cls, pair_texts: Iterable[str]) -> Self:
        """The words found in most pairs. Those of only one pair train the unknown word.

        Counting occurrences would leak the label: a copied word occurs twice, so only
        pairs that do not match would hold unknown words.
        """
        counts: Counter[str] = Counter()
        for text in pair_texts:
            counts.update(dict.fromkeys(split_words(text)).keys())
            if len(counts) > _COUNTER_LIMIT:
                counts = Counter(dict(counts.most_common(_COUNTER_LIMIT // 2)))
        return cls([word for word, count in counts.most_common(MAX_WORDS) if count > 1])

    def ids(self, sentences: Sequence[str], max_length: int) -> list[list[int]]:
        number = self.numbers.get
        return [[number(w, UNKNOWN) for w in split_words(s)[:max_length]] for s in sentences]

    def key(self) -> str:
        return digest(self.numbers)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(list(self.numbers)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(json.loads((folder / _FILE).read_text(encoding="utf-8")))


def pretrained_embedding(path: Path, vocabulary: Vocabulary) -> tuple[Vocabulary, nn.Embedding]:
    """Trainable vectors that start from the file's, or at random for words that it lacks.

    The file's first words, its most frequent, join the vocabulary for the sake of new pairs.
    """
    found: dict[str, NDArray[np.float32]] = {}
    for line_number, written, values in _entries(path):
        word = written.lower()
        wanted = word in vocabulary.numbers or line_number <= MAX_WORDS
        if wanted and (word == written or word not in found):
            found[word] = _vector(values, f"{path}, line {line_number}")
    if found.keys().isdisjoint(vocabulary.numbers):
        raise InputError(f"{path} has a vector for none of the training words")
    vocabulary = Vocabulary(list(vocabulary.numbers | found))
    vectors = torch.from_numpy(np.stack(list(found.values())))
    embedding = nn.Embedding(len(vocabulary), vectors.shape[1])
    with torch.no_grad():
        embedding.weight *= vectors.std(correction=0)
        embedding.weight[[vocabulary.numbers[word] for word in found]] = vectors
    return vocabulary, embedding


def _entries(path: Path) -> Iterator[tuple[int, str, list[str]]]:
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
    try:
        vector = np.array(values, dtype=np.float32)
        if len(vector) and np.isfinite(vector).all():
            return vector
    except ValueError:
        pass
    raise InputError(
        f"{place}: expected a word and then numbers, separated by spaces. "
        "Word vectors must be an unpacked UTF-8 text file in GloVe's format"
    )
