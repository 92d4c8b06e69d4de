"""All the tables that the scanners need for one language. They are built once and then cached on disk."""

import functools
import hashlib
import pickle
import unicodedata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import hash_bytes
from opt_prep.jit.cache import source_hash
from opt_prep.jit.decorators import kernel, step
from opt_prep.jit.utf8 import decode, previous
from opt_prep.storage import cache
from opt_prep.text import characters, vocabulary
from opt_prep.text.characters import MARK, Characters
from opt_prep.text.conventions import conventions_of
from opt_prep.text.folding import Spelling, new_spelling, word_key
from opt_prep.text.spans import kind_at
from opt_prep.text.vocabulary import roles_of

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
        vocabulary.STOP_WORD: _keys(single, tables),
        vocabulary.LEFTOVER: _keys(leftovers, tables),
        vocabulary.ABBREVIATION: _keys(forms, tables, folded=False),
        vocabulary.LEAD_IN: _keys(word_lists.LEAD_INS.split(), tables),
        vocabulary.BEFORE_NUMBER: _keys(word_lists.BEFORE_NUMBERS.split(), tables),
        vocabulary.DANGLING: _keys(conventions.dangling.split(), tables),
        vocabulary.ENDING: _keys(endings, tables),
    }
    return Language(
        tables,
        vocabulary.build_table(keys),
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
