import json
import random
import re

import numpy as np
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.core import arrays
from opt_prep.text.detection import detect_languages
from opt_prep.text.glance import glance
from opt_prep.text.language import load_language

TEXTS = {
    "de": "Die Kinder spielten z. B. am Nachmittag mit den Hunden im Garten. Es ist aber auch nicht so.",
    "fr": "Les enfants jouaient avec les chiens dans le jardin. Le train ne part pas aujourd'hui.",
    "zh": "孩子们下午在花园里和狗一起玩。因为暴风雨，今天去上海的火车停运了。",
    "en": "The children were playing with the dogs in the garden. The train does not leave today.",
}


def test_a_text_that_is_too_short_or_like_no_language_has_none():
    texts = [*TEXTS.values(), "Die Kinder.", "", "1 2 3 4 5 6 7 8 9"]
    assert detect_languages(pa.array(texts)) == [*TEXTS, "", "", ""]


@pytest.mark.parametrize("seed", range(20))
def test_the_words_of_a_glance_are_those_of_a_plain_split(seed):
    rng = random.Random(seed)
    words = rng.choices(["the", "Of", "owls", "HUNTERS", "café", "12", "and", "x" * 30], k=rng.randrange(30))
    text = "".join(word + rng.choice([" ", ", ", "’ ", "—", "\n"]) for word in words).encode()[:240]
    found = re.findall(r"\w+", text.decode(errors="ignore"))
    stop_words = sum(word.lower() in ("the", "of", "and") for word in found)
    is_short, is_english = glance(
        arrays.read_only(b"the " + text), np.array([4, 4 + len(text)]), load_language("en").known_words
    )
    assert is_short[0] == (len(found) < 6)
    assert is_english[0] == (len(found) >= 6 and stop_words >= min(0.33 * len(found), 0.12 * len(found) + 10))


def test_each_row_is_that_of_its_language_whatever_stands_beside_it():
    order = ["de", "en", "zh", "de", "fr", "en"]
    pairs = {"source": [TEXTS[each] for each in order], "target": [TEXTS[each][:-9] for each in order]}
    rows = opt_prep.select_table(pairs, k=1, passages=True, links=True).to_pylist()
    for place, lang in enumerate(order):
        assert (
            rows[place]
            == opt_prep.select_table(pairs, k=1, passages=True, links=True, lang=lang).to_pylist()[place]
        )


def test_a_short_text_has_the_language_of_the_other():
    assert opt_prep.select("Ein Hund.", TEXTS["de"]) == opt_prep.select("Ein Hund.", TEXTS["de"], lang="de")


def test_in_two_languages_each_side_has_its_own_sentences_and_a_copy_stays_exact():
    found = opt_prep.select(f"{TEXTS['de']} " * 5 + TEXTS["en"], TEXTS["en"], passages=True)
    assert (found.source_count, found.target_matched) == (12, 1)


def test_real_news_in_ten_languages(corpora):
    lines = (corpora / "meaning" / "news-parallel.jsonl").read_text("utf-8").splitlines()
    articles = [(lang, " ".join(own)) for line in lines for lang, own in json.loads(line)["text"].items()]
    found = detect_languages(pa.array([text for _, text in articles]))
    # Swahili has no tables, so it only must not pass for English.
    right = [
        one == lang or (lang == "sw" and one != "en") for one, (lang, _) in zip(found, articles, strict=True)
    ]
    assert sum(right) / len(right) == pytest.approx(1, abs=0.01)
