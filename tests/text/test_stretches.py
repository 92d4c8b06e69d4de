import pyarrow as pa
import pytest

from opt_prep.base.settings import Settings
from opt_prep.text.pair_languages import foreign_stretches, sentence_languages
from opt_prep.text.scanner import scanner_for
from tests.languages import ENGLISH, GERMAN, MORE_ENGLISH, RUSSIAN, SPANISH, SWAHILI


def stretches_in(text, language="en"):
    (stretches,) = foreign_stretches(pa.array(["", text])[1:], [language])
    return [(text.encode()[stretch.start : stretch.end].decode(), stretch.language) for stretch in stretches]


def test_each_stretch_has_its_place_in_the_text_as_given_and_its_language():
    text = f"<b>Café</b> notes. {ENGLISH} {SPANISH}\n\n{MORE_ENGLISH}\n\n{RUSSIAN.upper()}"
    assert stretches_in(text) == [(SPANISH, "es"), (RUSSIAN.upper(), "ru")]


@pytest.mark.parametrize(("rest", "language"), [(GERMAN, "de"), (SWAHILI, "sw"), (SWAHILI, "und")])
def test_english_is_a_stretch_in_a_document_of_another_language(rest, language):
    assert stretches_in(f"{rest} {ENGLISH} {rest}", language) == [(ENGLISH, "en")]


def test_a_stretch_has_at_least_200_bytes():
    sentences = [f"{sentence}." for sentence in SPANISH.split(". ")]
    short, long = " ".join(sentences[:2]), " ".join(sentences[:3])
    assert 170 < len(short.encode()) < 200 <= len(long.encode()) < 260
    assert stretches_in(f"{ENGLISH} {short} {MORE_ENGLISH}") == []
    assert stretches_in(f"{ENGLISH} {long} {MORE_ENGLISH}") == [(long, "es")]


@pytest.mark.parametrize(
    "line",
    ["fila_de_datos[12].valor = leer(archivo, 64);", "oder 0.0056 13,566 sind 0.0047 11,944 auch 0.0058"],
)
def test_code_and_tables_are_in_no_language(line):
    assert stretches_in(f"{ENGLISH}\n\n" + f"{line}\n" * 12) == []


@pytest.mark.parametrize("as_lists", [False, True])
def test_each_sentence_has_the_language_of_its_stretch_or_else_of_its_document(as_lists):
    texts = [GERMAN, f"{ENGLISH} {SPANISH} {MORE_ENGLISH}"]
    documents = pa.array([text.split(". ") for text in texts] if as_lists else texts)
    scanned = scanner_for(Settings()).scan(documents, "document")
    expected = ["de"] * 3 + ["en"] * 4 + ["es"] * 4 + ["en"] * 4
    assert sentence_languages(documents, scanned, ["de", "en"]).tolist() == expected
