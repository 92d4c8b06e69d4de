"""A language as the compiled scanners see it: character tables, a table of known words, and a stemmer.

The tables are built once and then cached on disk.
"""

import ctypes
import functools
import hashlib
import pickle
import unicodedata
import weakref
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import Stemmer

from opt_prep.base import arrays, cache
from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.bits import ONE, ZERO, decode, hash_bytes, previous
from opt_prep.base.kernels import inlined, int64, kernel, source_hash, step
from opt_prep.text import conventions
from opt_prep.text.characters import (
    MARK,
    Characters,
    Spelling,
    build_characters,
    kind_at,
    new_spelling,
    word_key,
)

# The roles that a known word can have, one bit each. An abbreviation is keyed as it is written, and all
# other words by their folded spelling.
STOP_WORD = 1
LEFTOVER = 2  # A part of a contraction, such as the "t" of "don't".
ABBREVIATION = 4
LEAD_IN = 8  # An abbreviation that never ends a sentence, such as "e.g".
BEFORE_NUMBER = 16  # An abbreviation only before a number, such as "fig".
DANGLING = 32  # A word that seldom ends a sentence, such as "the".
ENDING = 64  # An ending to cut off. It is keyed together with the letter before it.

# An entry is a word's key with its roles in place of the lowest byte.
_ROLE_MASK = np.uint64(0xFF)
_ROLE_BITS = np.uint64(8)
# The longest word that has a role, in bytes.
_LONGEST_KNOWN_WORD = 24

# The names of the Snowball stemmers.
_ALGORITHMS = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish",
    "fr": "french", "ga": "irish", "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian",
    "it": "italian", "lt": "lithuanian", "nb": "norwegian", "ne": "nepali", "nl": "dutch", "pl": "polish",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish", "ta": "tamil",
    "tr": "turkish",
}  # fmt: skip


class Language(NamedTuple):
    """All that a kernel needs to know of a language. `tables_hash` depends on the order of the fields."""

    characters: Characters
    # The hash table that `roles_of` searches.
    known_words: Hashes
    # These four are those of `Conventions`.
    stop: int
    dotted_ordinals: bool
    dotless_i: bool
    bare_dialogue: bool


@functools.cache
def load_language(lang: str) -> Language:
    key = lang, unicodedata.unidata_version, _sources_hash()
    payload = cache.load("language", key)
    if payload:
        return pickle.loads(payload)
    language = _build(lang)
    cache.store("language", key, pickle.dumps(language))
    return language


def tables_hash(language: Language) -> str:
    """Hash all the tables. Shards and indexes record this, to notice an upgrade that changes words."""
    digest = hashlib.sha256()
    for table in (*language.characters, *language[1:]):
        digest.update(np.asarray(table).tobytes())
    return digest.hexdigest()


def build_table(keys_by_role: dict[int, Hashes]) -> Hashes:
    """Build a hash table, with linear probing, from the key of each word to all its roles."""
    roles: dict[int, int] = {}
    for role, keys in keys_by_role.items():
        for key in (keys >> _ROLE_BITS).tolist():
            roles[key] = roles.get(key, 0) | role
    table = np.zeros(8 << len(roles).bit_length(), np.uint64)
    for key in sorted(roles):
        slot = key % len(table)
        while table[slot]:
            slot = (slot + 1) % len(table)
        table[slot] = key << 8 | roles[key]
    return table


@inlined
def roles_of(table: Hashes, key: np.uint64) -> int:
    """Return the roles of the word with this key, or 0 for an unknown word."""
    mask = np.uint64(len(table) - 1)
    slot = key >> _ROLE_BITS & mask
    while table[slot] != ZERO and table[slot] ^ key > _ROLE_MASK:
        slot = (slot + ONE) & mask
    return int64(table[slot] & _ROLE_MASK)


@step
def roles_after(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """Return the roles of the word that starts at `start`."""
    after = start
    end = min(end, start + _LONGEST_KNOWN_WORD)
    while after < end and kind_at(data, after, language.characters.kinds)[0] >= MARK:
        after = decode(data, after)[1]
    return roles_of(language.known_words, word_key(data, start, after, language.characters, spelling))


@step
def roles_before(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """Return the roles of the word that ends at `end`, looking no further back than `start`."""
    first = end
    start = max(start, end - _LONGEST_KNOWN_WORD)
    while first > start and kind_at(data, previous(data, first), language.characters.kinds)[0] >= MARK:
        first = previous(data, first)
    return roles_of(language.known_words, word_key(data, first, end, language.characters, spelling))


class StemmerCalls(NamedTuple):
    """The addresses of the stem function, the length function and their state. All are 0 for no stemming."""

    stem: int = 0
    length: int = 0
    state: int = 0


class NativeStemmer:
    """A Snowball stemmer that compiled code can call. It serves one thread.

    PyStemmer's Python interface holds the GIL, so kernels call the C library inside it by address. Where a
    build does not export those functions, callbacks with the same signatures go through Python instead.
    `calls` is valid for as long as this object lives.
    """

    def __init__(self, algorithm: str | None) -> None:
        self.calls = StemmerCalls()
        if algorithm is not None:
            try:
                self.calls = self._from_library(algorithm)
            except (AttributeError, OSError):
                self.calls = self._from_callbacks(algorithm)

    def _from_library(self, algorithm: str) -> StemmerCalls:
        library = ctypes.CDLL(Stemmer.__file__)
        library.sb_stemmer_new.restype = ctypes.c_void_p
        state = library.sb_stemmer_new(algorithm.encode(), b"UTF_8")
        if not state:
            raise OSError(f"libstemmer has no {algorithm} stemmer")
        # Not at exit: a worker thread may still be using it.
        weakref.finalize(self, library.sb_stemmer_delete, ctypes.c_void_p(state)).atexit = False
        return StemmerCalls(_address(library.sb_stemmer_stem), _address(library.sb_stemmer_length), state)

    def _from_callbacks(self, algorithm: str) -> StemmerCalls:
        stemmer = Stemmer.Stemmer(algorithm, 0)
        result = ctypes.create_string_buffer(4096)

        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
        def stem(_: int, word: int, size: int) -> int:
            result.value = stemmer.stemWord(ctypes.string_at(word, size))
            return ctypes.addressof(result)

        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
        def length(_: int) -> int:
            return len(result.value)

        self._callbacks = stem, length
        return StemmerCalls(_address(stem), _address(length), 0)


def algorithm_for(lang: str) -> str | None:
    """Return the name of the language's stemmer, or None if PyStemmer has none."""
    name = _ALGORITHMS.get(lang)
    return name if name in Stemmer.algorithms() else None


@functools.cache
def stemmer_version(lang: str) -> str:
    """Name the stemmer and PyStemmer's version. `Stemmer.version()` stays the same when stems change."""
    return f"{algorithm_for(lang)} {version('PyStemmer')}"


def _build(lang: str) -> Language:
    stop_words, leftovers = conventions.stop_words(lang)
    rules = conventions.conventions_of(lang)
    tables = build_characters(lang)
    # A phrase would fold to its letters run together, which may be another word.
    single_words = [word for word in stop_words if all(tables.kinds[ord(letter)] >= MARK for letter in word)]
    abbreviations = []
    for word in conventions.abbreviations(lang):
        abbreviations += [unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)]
    endings = []
    for letters, listed in rules.endings.items():
        for letter in letters:
            endings += [letter + ending for ending in listed.split()]
    keys_by_role = {
        STOP_WORD: _keys(single_words, tables),
        LEFTOVER: _keys(leftovers, tables),
        ABBREVIATION: _keys(abbreviations, tables, folded=False),
        LEAD_IN: _keys(conventions.LEAD_INS.split(), tables),
        BEFORE_NUMBER: _keys(conventions.BEFORE_NUMBERS.split(), tables),
        DANGLING: _keys(rules.dangling.split(), tables),
        ENDING: _keys(endings, tables),
    }
    return Language(
        characters=tables,
        known_words=build_table(keys_by_role),
        stop=ord(rules.stop),
        dotted_ordinals=rules.dotted_ordinals,
        dotless_i=rules.dotless_i,
        bare_dialogue=rules.bare_dialogue,
    )


def _keys(words: list[str], tables: Characters, folded: bool = True) -> Hashes:
    packed = arrays.strings(words)
    keys = np.empty(len(words), np.uint64)
    _fill_keys(arrays.bytes_in(packed), arrays.offsets_in(packed), folded, tables, new_spelling(), keys)
    return keys


@kernel
def _fill_keys(
    data: Bytes, offsets: Ints, folded: bool, tables: Characters, spelling: Spelling, keys: Hashes
) -> None:
    for index in range(len(keys)):
        start = offsets[index]
        end = offsets[index + 1]
        keys[index] = word_key(data, start, end, tables, spelling) if folded else hash_bytes(data, start, end)


def _sources_hash() -> str:
    """Hash the code that builds the tables, and spaCy's version, without importing spaCy."""
    spacy = find_spec("spacy")
    about = Path(spacy.origin).with_name("about.py").read_bytes() if spacy and spacy.origin else b""
    return hashlib.sha256(about).hexdigest() + source_hash(__name__)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
