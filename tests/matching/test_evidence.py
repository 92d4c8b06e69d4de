"""Evidence is worked out here by hand, so a test fails when any weight or bar moves."""

import csv
import itertools
import json
import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

import opt_prep
from opt_prep.base.batch import Background
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import single_pair
from opt_prep.matching.passages import rewrites
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.text.pair_languages import by_languages
from tests.matching.test_meaning import ARTICLE, ESSAY, TRANSLATION
from tests.prose import Writer

WORDS = ["".join(letters) + "ox" for letters in itertools.product("bdfgklmp", "aiu", "bdfgklmp", "aiu", "mn")]


@dataclass
class Collection(Background):
    documents: int = 2
    holding: int = 2
    is_one_pile: bool = False
    margin: float | None = 0.0

    def holders(self, word_pairs):
        return np.full(len(word_pairs), self.holding)

    def searched(self, records):
        return np.full(len(records), self.documents)

    def are_peers(self, records):
        return np.full(len(records), self.is_one_pile)

    def margins(self, records):
        return None if self.margin is None else np.full(len(records), self.margin)


def evidence(source, target, meaning="off", **collection):
    batch = replace(single_pair(source, target), background=Collection(**collection))
    (batch,) = by_languages(batch, for_meaning=meaning != "off")
    columns = PassageFinder(Settings(meaning=meaning, lang="en")).of_batch(batch)
    return [passage["evidence"] for passage in columns["passages"][0].as_py()]


def among_others(*parts):
    """Two texts with these sentences among others that they do not share."""
    writer = Writer(vocabulary=60_000)
    texts = [[writer.text(12)], [writer.text(12)]]
    for part in parts:
        for text, words in zip(texts, part if isinstance(part, tuple) else (part, part), strict=True):
            text += ["The " + " ".join(words) + ".", writer.text(12)]
    return [" ".join(text) for text in texts]


def bar(documents):
    return 2.5 + 0.45 * math.log2(documents)


@pytest.mark.parametrize(("documents", "holding"), [(2, 2), (1000, 2), (1000, 50)])
def test_a_rare_run_is_much_a_phrase_of_many_little_and_the_bar_rises(documents, holding):
    found = evidence(*among_others(WORDS[:21]), documents=documents, holding=holding)
    assert found == [pytest.approx(20 * math.sqrt(2 / holding) / bar(documents))]


@pytest.mark.parametrize(
    ("words", "score"),
    [
        ([word.title() for word in WORDS[:21]], 20 * 0.4),
        ([word if place % 2 else str(place) for place, word in enumerate(WORDS[:21])], 20 * 0.1),
        (
            [word.title() if place % 3 < 2 else str(1990 + place) for place, word in enumerate(WORDS[:21])],
            20 * 0.1,
        ),
    ],
)
def test_names_numbers_and_citations_are_little(words, score):
    assert evidence(*among_others(words)) == [pytest.approx(score / bar(2))]


@pytest.mark.parametrize(("is_one_pile", "least_density"), [(False, 0.3), (True, 0.75)])
def test_sparse_wording_is_scaled_down_and_more_among_peers(is_one_pile, least_density):
    # Of each four words, two stay neighbours.
    order = [place for start in range(0, 80, 8) for place in np.add(start, [0, 1, 5, 3, 6, 2, 4, 7])]
    neighbours = sum(abs(one - other) == 1 for one, other in itertools.pairwise(order))
    texts = among_others((WORDS[:80], [WORDS[place] for place in order]))
    expected = neighbours * (neighbours / 79 / least_density) / bar(2)
    assert evidence(*texts, is_one_pile=is_one_pile) == [pytest.approx(expected)]


def test_passages_add_up_for_their_pair_and_each_needs_a_score_of_2():
    texts = among_others(WORDS[:101], WORDS[200:221], WORDS[300:316])
    # Each pair of words scores an eighth.
    pooled = 2 + (100 / 8 - 2) + (20 / 8 - 2)
    assert evidence(*texts, holding=128) == pytest.approx([pooled / bar(2), 20 / 8 / 2, 15 / 8 / 2])


@pytest.mark.parametrize(("own_words", "counts"), [(2, True), (3, False)])
def test_nine_tenths_of_a_whole_document_count_however_many_have_them(own_words, counts):
    short = f"The {' '.join(WORDS[:18])}. So {' '.join(WORDS[100 : 100 + own_words])}."
    (found,) = evidence(short, among_others(WORDS[:18])[0], holding=10_000)
    assert (found >= 1) == counts


def log_odds(essay=ESSAY, article=ARTICLE, **collection):
    (found,) = evidence(essay, article, "fast", **{"margin": 0.5, "holding": 10**12} | collection)
    return 4 * (found - 1)


# The essay rewords five sentences one for one, in 65 words. It shares one number, and lacks two.
def test_a_rewrite_in_a_collection_must_stand_out():
    usual = log_odds()
    facts_and_form = 4.7 * -1 / 5 + math.log(66) + 6.5 + 2.9 * math.log(6)
    assert usual == pytest.approx(17.7 * 0.5 + facts_and_form - 16.5, abs=0.01)
    assert usual - log_odds(margin=0.4) == pytest.approx(1.77, abs=0.01)
    assert usual - log_odds(documents=64, is_one_pile=True) == pytest.approx(0.9, abs=0.01)
    assert usual - log_odds(holding=2) == pytest.approx(3.9 * 0.0297, abs=0.01)
    assert log_odds(TRANSLATION) == pytest.approx(10.52, abs=0.05)


def test_a_rewrite_that_stands_alone_rests_on_its_own_odds():
    facts_and_form = 6.6 * -1 / 5 + 0.4 * math.log(66) + 4.9 + 2.3 * math.log(6)
    assert log_odds(margin=None) == pytest.approx(0.8 * 0.9 + facts_and_form - 9.1, abs=0.01)
    assert log_odds(margin=None, holding=2) - log_odds(margin=None) == pytest.approx(0.1 * 0.0297, abs=0.001)


@pytest.mark.parametrize(("margin", "for_names"), [(0.5, 5.5), (None, 6.5)])
def test_a_rewrite_must_agree_in_its_facts(margin, for_names):
    usual = log_odds(margin=margin)
    assert usual - log_odds(ESSAY.replace("1820", "1920"), margin=margin) > 2
    other_name = ARTICLE.replace("the continent", "the Continent")
    assert usual - log_odds(article=other_name, margin=margin) == pytest.approx(for_names / 3, abs=0.01)


@pytest.mark.parametrize(
    "reference", ["Section 3", "Tables 3 and 4", "(Moor, 1997)", "[1997b]", "(1997, 2003)"]
)
def test_equal_numbers_of_sections_and_citations_show_nothing(reference):
    texts = [text.replace("1820", f"1820 {reference}") for text in (ESSAY, ARTICLE)]
    # One more number in common would add nearly 1.
    assert log_odds(*texts) - log_odds() < 0.1


def test_abstracts_of_one_field_are_not_each_others_rewrites(corpora, tmp_path):
    with (corpora / "aan-small" / "train_cite.csv").open(newline="", encoding="utf-8") as stream:
        texts = list(dict.fromkeys(text for row in csv.reader(stream) for text in row[1:]))[500:]
    library, documents = ({"id": part, "text": part} for part in (texts[:250], texts[250:]))
    opt_prep.mine(documents, against=library, meaning="fast", out=tmp_path)
    matched = opt_prep.open_results(tmp_path).documents().to_pylist()
    # Two pairs count by their words alone.
    assert sum(row["matched"] > 0 for row in matched if row["id"] in documents["id"]) <= 3


@pytest.mark.parametrize(("gain", "kept"), [(3.9, 0), (4.1, 1)])
def test_a_run_of_a_hundred_sentences_needs_a_gain_of_4(gain, kept, monkeypatch):
    features = np.zeros((1, len(rewrites.RunWeights._fields)))
    features[0, 0] = math.log(gain)
    run = rewrites.Rewrites(np.zeros(1, int), np.array([[5, 25, 10, 110]]), features, np.ones(1), np.zeros(1))
    monkeypatch.setattr(rewrites, "cheap_runs", lambda *_: run)
    assert len(rewrites.find_rewrites(SimpleNamespace(is_full=False), run.pairs).pairs) == kept


def test_unrelated_web_pages_of_many_short_lines_are_no_rewrites(corpora):
    with (corpora / "real" / "web.jsonl").open(encoding="utf-8") as stream:
        pages = {row["id"]: row["text"] for row in map(json.loads, stream)}
    for source, target in [("train41285", "test01131"), ("test00374", "train38557")]:
        assert (
            opt_prep.select(pages[source], pages[target], passages=True, meaning="fast").source_matched == 0
        )
