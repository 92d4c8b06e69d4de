"""All the tables that the scanners need for one language. They are built once and then cached on disk."""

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
from opt_prep.text import characters
from opt_prep.text.characters import (
    MARK,
    Characters,
    Spelling,
    conventions_of,
    kind_at,
    new_spelling,
    word_key,
)

# The words that a language knows something about, as one hash table that kernels can search.

# Roles, one bit each. Abbreviations are keyed as written, all others folded. An ending is keyed together
# with the letter before it.
STOP_WORD, LEFTOVER, ABBREVIATION, LEAD_IN, BEFORE_NUMBER, DANGLING, ENDING = (1 << bit for bit in range(7))
# An entry is a word's key with its roles in place of the lowest byte.
_ROLES, _SHIFT = np.uint64(0xFF), np.uint64(8)


def build_table(keys_by_role: dict[int, Hashes]) -> Hashes:
    roles: dict[int, int] = {}
    for role, keys in keys_by_role.items():
        for key in (keys >> _SHIFT).tolist():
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
    mask = np.uint64(len(table) - 1)
    slot = key >> _SHIFT & mask
    while table[slot] != ZERO and table[slot] ^ key > _ROLES:
        slot = (slot + ONE) & mask
    return int64(table[slot] & _ROLES)


# The longest word that has a role, in bytes.
_REACH = 24


class Language(NamedTuple):
    characters: Characters
    # See `vocabulary`.
    known_words: Hashes
    # See `Conventions`.
    stop: int
    dotted_ordinals: bool
    dotless_i: bool
    bare_dialogue: bool


@functools.cache
def load_language(lang: str) -> Language:
    key = lang, unicodedata.unidata_version, _sources_hash()
    if payload := cache.load("language", key):
        return pickle.loads(payload)
    language = _build(lang)
    cache.store("language", key, pickle.dumps(language))
    return language


def tables_hash(language: Language) -> str:
    digest = hashlib.sha256()
    for table in (*language.characters, *language[1:]):
        digest.update(np.asarray(table).tobytes())
    return digest.hexdigest()


@step
def roles_after(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """The roles of the word that starts here."""
    after, end = start, min(end, start + _REACH)
    while after < end and kind_at(data, after, language.characters.kinds)[0] >= MARK:
        after = decode(data, after)[1]
    return roles_of(language.known_words, word_key(data, start, after, language.characters, spelling))


@step
def roles_before(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """The roles of the word that ends here. It lies after `start`."""
    first, start = end, max(start, end - _REACH)
    while first > start and kind_at(data, previous(data, first), language.characters.kinds)[0] >= MARK:
        first = previous(data, first)
    return roles_of(language.known_words, word_key(data, first, end, language.characters, spelling))


@kernel
def _fill_keys(
    data: Bytes, offsets: Ints, folded: bool, tables: Characters, spelling: Spelling, keys: Hashes
) -> None:
    for index in range(len(keys)):
        start, end = offsets[index], offsets[index + 1]
        keys[index] = word_key(data, start, end, tables, spelling) if folded else hash_bytes(data, start, end)


def _keys(words: list[str], tables: Characters, folded: bool = True) -> Hashes:
    packed, keys = arrays.strings(words), np.empty(len(words), np.uint64)
    _fill_keys(arrays.bytes_in(packed), arrays.offsets_in(packed), folded, tables, new_spelling(), keys)
    return keys


def _build(lang: str) -> Language:
    from opt_prep.text import word_lists

    stop_words, leftovers = word_lists.stop_words(lang)
    conventions = conventions_of(lang)
    tables = characters.build(conventions)
    # A phrase would fold to its letters run together, which may be another word.
    single = [word for word in stop_words if all(tables.kinds[ord(letter)] >= MARK for letter in word)]
    written = word_lists.abbreviations(lang)
    forms = [unicodedata.normalize(form, word) for word in written for form in ("NFC", "NFD")]
    endings = [
        letter + ending
        for letters, listed in conventions.endings.items()
        for letter in letters
        for ending in listed.split()
    ]
    keys = {
        STOP_WORD: _keys(single, tables),
        LEFTOVER: _keys(leftovers, tables),
        ABBREVIATION: _keys(forms, tables, folded=False),
        LEAD_IN: _keys(word_lists.LEAD_INS.split(), tables),
        BEFORE_NUMBER: _keys(word_lists.BEFORE_NUMBERS.split(), tables),
        DANGLING: _keys(conventions.dangling.split(), tables),
        ENDING: _keys(endings, tables),
    }
    return Language(
        tables,
        build_table(keys),
        ord(conventions.stop),
        conventions.dotted_ordinals,
        conventions.dotless_i,
        conventions.bare_dialogue,
    )


def _sources_hash() -> str:
    """Covers the code that builds the tables, and spaCy's version without importing spaCy."""
    # That one is imported only to build them.
    files = [Path(__file__).with_name("word_lists.py")]
    if (spacy := find_spec("spacy")) and spacy.origin:
        files.append(Path(spacy.origin).with_name("about.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest() + source_hash(__name__)


# Snowball stemmers that compiled code can call.
#
# PyStemmer's Python interface holds the GIL, so kernels call the C library inside it by address. Where a
# build does not export those functions, callbacks with the same signatures go through Python instead.

_ALGORITHMS = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish",
    "fr": "french", "ga": "irish", "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian",
    "it": "italian", "lt": "lithuanian", "nb": "norwegian", "ne": "nepali", "nl": "dutch", "pl": "polish",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish", "ta": "tamil",
    "tr": "turkish",
}  # fmt: skip


class StemmerCalls(NamedTuple):
    """Addresses of the stem function, the length function and their state. All 0 for no stemming."""

    stem: int = 0
    length: int = 0
    state: int = 0


def algorithm_for(lang: str) -> str | None:
    name = _ALGORITHMS.get(lang)
    return name if name in Stemmer.algorithms() else None


@functools.cache
def stemmer_version(lang: str) -> str:
    """By the package's version: `Stemmer.version()` is the same in releases that stem differently."""
    return f"{algorithm_for(lang)} {version('PyStemmer')}"


class NativeStemmer:
    """Owns one stemmer, which serves one thread. `calls` is valid while this object lives."""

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


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
