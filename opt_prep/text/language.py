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
from opt_prep.jit.decorators import kernel
from opt_prep.storage import cache
from opt_prep.text import characters, vocabulary
from opt_prep.text.characters import MARK, Characters
from opt_prep.text.folding import Spelling, new_spelling, word_key

_DOTLESS_I = {"tr", "az"}
# Languages that write "3rd" as "3."
_DOTTED_ORDINALS = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lb", "lv", "nb", "sk", "sl", "sr", "tr"}


class Language(NamedTuple):
    characters: Characters
    # See `vocabulary`.
    known_words: Hashes
    dotted_ordinals: bool
    dotless_i: bool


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
    tables = characters.build(dotless_i=lang in _DOTLESS_I)
    # A phrase would fold to its letters run together, which may be another word.
    single = [word for word in stop_words if all(tables.kinds[ord(letter)] >= MARK for letter in word)]
    written = word_lists.abbreviations(lang)
    forms = [unicodedata.normalize(form, word) for word in written for form in ("NFC", "NFD")]
    keys = {
        vocabulary.STOP_WORD: _keys(single, tables),
        vocabulary.LEFTOVER: _keys(leftovers, tables),
        vocabulary.ABBREVIATION: _keys(forms, tables, folded=False),
        vocabulary.LEAD_IN: _keys(word_lists.LEAD_INS, tables),
        vocabulary.BEFORE_NUMBER: _keys(word_lists.BEFORE_NUMBERS, tables),
    }
    return Language(tables, vocabulary.build_table(keys), lang in _DOTTED_ORDINALS, lang in _DOTLESS_I)


def _sources_hash() -> str:
    """Covers the code that builds the tables, and spaCy's version without importing spaCy."""
    here = Path(__file__)
    files = [
        here.with_name(f"{name}.py")
        for name in ("language", "characters", "folding", "vocabulary", "word_lists")
    ]
    files.append(here.parents[1] / "jit" / "bits.py")
    if (spacy := find_spec("spacy")) and spacy.origin:
        files.append(Path(spacy.origin).with_name("about.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
