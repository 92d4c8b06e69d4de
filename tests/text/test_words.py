import importlib.metadata
import re
import unicodedata

import numpy as np
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from spacy.lang.en.stop_words import STOP_WORDS

from opt_prep import UsageError
from opt_prep.base import arrays
from opt_prep.text.language import NativeStemmer, load_language, stemmer_version
from opt_prep.text.words import REACH, TINY, new_lexicon, new_memo, scan_words

VOCABULARY = [
    "The",
    "the",
    "runs",
    "Running",
    "RUN",
    "café",
    "CAFÉ",
    "naïve",
    "x",
    "42",
    "b2b",
    "internationalisation",
    "INTERNATIONALISATIONS",
]
prose = st.lists(st.sampled_from([*VOCABULARY, "a" * 16, "A" * 17, *" \n+_—😀.,"] + [" "] * 12), max_size=200)


def pattern(items):
    """Which items are equal, whatever they are."""
    return [items.index(item) for item in items]


@given(prose.map("".join))
def test_words_equal_a_plain_twin(word_ids, text):
    words = [word for word in re.findall(r"[^\W_]+", text.lower()) if word not in STOP_WORDS]
    if all(len(word) < 50 for word in words) and len(text) < 1000:
        stems, ids = Stemmer.Stemmer("english").stemWords(words), word_ids(text)
        assert pattern(ids) == pattern(stems)
        assert [word >= TINY for word in ids] == [len(stem.encode()) <= 2 for stem in stems]


@given(st.text(max_size=60))
def test_normal_forms_give_the_same_words(word_ids, text):
    assert word_ids(unicodedata.normalize("NFC", text)) == word_ids(unicodedata.normalize("NFD", text))


@pytest.mark.parametrize(
    ("lang", "one", "other", "count"),
    [
        ("en", "Don't touch Ann's co\u00adoperative ﬁle", "DON’T TOUCH ANN’S COOPERATIVE FILE", 4),
        ("de", "Die Häuser der Straße", "das HAUS die STRASSE", 2),
        ("de", "Bäume", "Ba\u0308umen", 1),
        ("fr", "l'école d’été", "L’ÉCOLE D'ÉTÉ", 2),
        ("ru", "Большие книги", "БОЛЬШАЯ КНИГА", 2),
        ("el", "ΚΌΣΜΟΣ", "κόσμος", 1),
        ("tr", "ISPARTA İZMİR", "ısparta izmir", 2),
        ("en", "İzmir", "IZMIR", 1),
        ("hy", "ԳԻՐՔ", "գիրք", 1),
        ("ko", "도서관", unicodedata.normalize("NFD", "도서관"), 1),
        ("ko", "학교에서는 책을 회의가", "학교의 책이 회의", 3),
        ("he", "סֵפֶר יֶלֶד", "ספר ילד", 2),
        ("fa", "كِتاب تاريخي", "کتاب تاریخی", 2),
        ("ja", "ガラス", "ｶﾞﾗｽ", 2),
        ("zh", "冰川融化，ＧＰＵ", "冰川融化 gpu", 4),
        ("th", "น้ำท่วม", "น้ำท่วม", 4),
    ],
)
def test_spellings_of_the_same_words_match(word_ids, lang, one, other, count):
    padding = " " * 100  # Long enough for the vector path.
    assert word_ids(one, lang=lang) == word_ids(other + padding, lang=lang)
    assert len(set(word_ids(one, lang=lang))) == count


def test_a_leftover_is_a_word_when_it_stands_alone(word_ids):
    assert word_ids("She won't, he'd say") == []
    assert len(word_ids("She won vitamin D")) == 3


def test_presets_can_keep_stop_words_and_endings(word_ids):
    assert pattern(word_ids("the cat The cats", drop_stop_words=False, stem=False)) == [0, 1, 0, 3]


def test_an_unknown_language_lists_the_known_ones(word_ids):
    with pytest.raises(UsageError, match=r"--lang is 'klingon'.* de, .* zh"):
        word_ids("x", lang="klingon")


def ids_from(stemmer, words):
    packed = arrays.strings(words)
    offsets, lexicon = (
        arrays.offsets_in(packed),
        new_lexicon(load_language("en"), True, stemmer.calls, new_memo()),
    )
    return scan_words(arrays.bytes_in(packed), offsets[:-1], offsets[1:], lexicon).ids


def test_the_python_stemmer_stands_in_for_the_library(monkeypatch):
    native = NativeStemmer("english")
    monkeypatch.setattr(Stemmer, "__file__", "no-such-library")
    fallback = NativeStemmer("english")
    assert fallback.calls.stem != native.calls.stem
    assert ids_from(fallback, VOCABULARY).tolist() == ids_from(native, VOCABULARY).tolist()


def test_ids_outlive_a_vocabulary_larger_than_the_memo():
    words = [f"w{number}" for number in range(1_200_000)]
    ids = ids_from(NativeStemmer("english"), [*words, *words[:1000]])
    assert len(np.unique(ids)) == len(words)
    assert ids[-1000:].tolist() == ids[:1000].tolist()


def test_the_stemmer_is_known_by_its_packages_version():
    assert stemmer_version("en") == f"english {importlib.metadata.version('PyStemmer')}"


PIECES = [
    *VOCABULARY,
    "Книги",
    "КНИГА",
    "ж" * 16,
    "Ж" * 17,
    "Łódź",
    "ISI",
    "κόσμος",
    "도서관",
    "हिन्दी",
    "e\u0301",
]
PIECES += [*"冰川融化ガ𠀀\u0301\u3099ҁ҂น้×«—，😀'", *" " * 8]


@given(
    st.lists(st.sampled_from(PIECES), max_size=120).map("".join), st.sampled_from(["en", "ru", "tr", "zh"])
)
def test_the_quick_ways_to_split_words_equal_the_plain_one(text, lang):
    language = load_language(lang)
    lexicon = new_lexicon(language, False, NativeStemmer(None).calls, new_memo())

    def ids(text):
        data = arrays.read_only(text.encode())
        return scan_words(data, np.array([0]), np.array([len(data)]), lexicon).ids.tolist()

    # A text this short is split a character at a time.
    parts = [part for part in text.split(" ") if len(part.encode()) < 32]
    assert ids(" ".join(parts) + " " * REACH) == [word for part in parts for word in ids(part)]


@pytest.mark.parametrize("prose_sentences", [0, 300])
def test_text_that_is_denser_than_prose_gets_more_room_and_loses_no_word(prose_sentences):
    sentences = ["extraordinarily uncharacteristic "] * prose_sentences + ["1 2 3 4 5 6 7 8 "] * 2000
    offsets = np.cumsum([0, *map(len, sentences)])
    data = np.frombuffer("".join(sentences).encode(), np.uint8)
    lexicon = new_lexicon(load_language("en"), False, NativeStemmer(None).calls, new_memo(16))
    words = scan_words(data, offsets[:-1], offsets[1:], lexicon)
    assert np.diff(words.bounds).tolist() == [2] * prose_sentences + [8] * 2000
    last = scan_words(data, offsets[-2:-1], offsets[-1:], lexicon)
    assert len(set(last.ids.tolist())) == 8
    assert words.ids[2 * prose_sentences :].tolist() == last.ids.tolist() * 2000
