"""A document's language must not hide a copy."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pytest

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.mining import segments
from opt_prep.mining.segments import _scan
from tests.languages import (
    ARABIC,
    CROATIAN,
    ENGLISH,
    GERMAN,
    MORE_ENGLISH,
    MORE_SPANISH,
    RUSSIAN,
    SPANISH,
    SWAHILI,
)
from tests.mining.support import pairs_in, write_documents
from tests.prose import Writer

HOSTS = {"english": (ENGLISH, MORE_ENGLISH), "german": (GERMAN, GERMAN)}
ARTICLES = {"spanish": SPANISH, "russian": RUSSIAN, "arabic": ARABIC, "croatian": CROATIAN}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("library", ["articles", "index"])
def test_a_copy_is_found_in_a_document_of_another_language(host, library):
    before, after = HOSTS[host]
    write_documents("articles", ARTICLES | {"spanish": f"{MORE_SPANISH} {SPANISH}"})
    # The copy stands where the detector takes no sample.
    write_documents("essays", {name: f"{text} {before * 4} {after * 4}" for name, text in ARTICLES.items()})
    opt_prep.mine("articles", index="index", out="first")
    opt_prep.mine("essays", against=library, out="found", keep_common=True)
    assert pairs_in("found") == [(f"essays/{name}.txt", f"articles/{name}.txt") for name in sorted(ARTICLES)]


def test_ignored_text_in_another_language_gives_no_candidate():
    write_documents("given", {"prompt": SPANISH})
    write_documents("essays", {"a": f"{SPANISH} {ENGLISH * 4}", "b": f"{MORE_SPANISH} {SPANISH}"})
    opt_prep.mine("essays", candidates="all.csv")
    opt_prep.mine("essays", ignore="given/prompt.txt", candidates="left.csv")
    assert [len(Path(name).read_text().splitlines()[1:]) for name in ("all.csv", "left.csv")] == [1, 0]


def test_a_document_of_no_known_language_is_not_listed_as_english():
    write_documents("texts", {"a": CROATIAN, "b": SWAHILI, "c": "1 2 3 4 5 6 7 8 9", "d": ENGLISH})
    opt_prep.mine("texts", out="found")
    languages = opt_prep.open_results("found").documents()["lang"].to_pylist()
    assert languages.count("en") == 1
    assert "und" in languages


def plain_phrases(scanned, wording, chosen):
    def mixed(value):
        product = value % 2**64 * 0x9E3779B97F4A7C15
        return (product ^ product >> 64) % 2**64

    first_blocks = {}
    for document, (first, end) in enumerate(itertools.pairwise(scanned.sentences.bounds.tolist())):
        for sentence in filter(chosen.__getitem__, range(first, end)):
            tokens = wording.tokens.keys[wording.bounds[sentence] : wording.bounds[sentence + 1]].tolist()
            start, stop = (
                scanned.words.bounds[sentence : sentence + 2] - scanned.words.bounds[first]
            ).tolist()
            for place in range(len(tokens) - 3):
                phrase = functools.reduce(
                    lambda state, key: mixed(mixed(state + 1) ^ key), tokens[place : place + 4], 0
                )
                if phrase % 4 == 0:
                    block = (start + place * (stop - start) // len(tokens)) // 32
                    first_blocks.setdefault(phrase >> 24 << 24 | document << 12, block)
    return sorted(posting | block for posting, block in first_blocks.items())


def test_phrases_equal_their_twin():
    writer = Writer(vocabulary=8)
    texts = [writer.text(40), "", "Too short.", writer.text(30)]
    scanned, wording = _scan([text.encode() for text in texts], Settings(), "en")
    chosen = np.arange(len(scanned.sentences.starts)) % 3 > 0
    expected = plain_phrases(scanned, wording, chosen)
    assert len(expected) > 100
    assert segments.phrase_postings(scanned, wording, chosen).tolist() == expected
