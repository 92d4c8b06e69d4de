"""Items by meaning, with the default models."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from opt_prep.base import arrays
from opt_prep.base.settings import Settings
from opt_prep.mining.cleaning import reworded
from opt_prep.mining.cleaning.benchmark import choose_sought
from opt_prep.mining.cleaning.reworded import RewordedItem, RewordedSearch, evidence_of
from tests.mining.cleaning.support import log, removed

ITEMS = [
    "Marta plants 14 rows of tulips with 25 bulbs in each row. Mice eat 38 of the bulbs during the winter. "
    "How many tulips come up in her garden in the spring?",
    "A night train leaves Vienna with 312 passengers. At Linz 47 get off and 19 get on. "
    "How many passengers are on the train when it leaves Linz?",
]
REWORDED = (
    "In her garden Marta sets out 25 tulip bulbs per row, in 14 rows. Over the winter, 38 bulbs are lost "
    "to mice. Work out the number of tulips that will appear in springtime."
)
GERMAN = (
    "Marta pflanzt 14 Reihen Tulpen mit je 25 Zwiebeln. Im Winter fressen Mäuse 38 der Zwiebeln. "
    "Wie viele Tulpen wachsen im Frühling in ihrem Garten?"
)
SAME_KIND = (
    "Ivo plants 9 rows of daffodils with 12 bulbs in each row. He gives 7 of the flowers to his aunt. "
    "How many flowers are left in his garden?"
)
BEFORE = "Our club meets in the library on the first evening of the month. Everyone may bring a friend."
AFTER = "Answers go into the box by the door, and the winner gets a book."


@pytest.mark.parametrize(("meaning", "expected"), [("off", set()), ("fast", {0, 1}), ("full", {0, 1})])
def test_a_reworded_or_translated_item_is_found_and_another_of_its_kind_is_not(meaning, expected):
    texts = [f"{BEFORE} {REWORDED} {AFTER}", GERMAN, f"{BEFORE} {SAME_KIND} {AFTER}", BEFORE, ""]
    assert removed(texts, against={"question": ITEMS}, meaning=meaning).keys() == expected
    for entry, rewrite in zip(log(), [REWORDED, GERMAN], strict=False):
        assert (entry["kind"], entry["match_row"]) == ("reworded", 1)
        assert entry["excerpt"] in rewrite


def test_a_rewrite_is_no_duplicate(caplog):
    assert not removed([ITEMS[0], REWORDED], meaning="fast")
    assert "changes nothing" in caplog.text


@pytest.mark.parametrize(
    ("background", "texts", "tokens", "expected"),
    [
        (0.4, ("rain", "snow"), 49, 0.7),
        (0.0, ("rain", "snow"), 80, 0.775),
        (0.4, ("12 or 30", "thirty or twelve"), 49, 0.9),
        (0.4, ("12", "30"), 49, 0.5),
        (0.4, ("from Linz to Graz", "to Graz from Linz"), 49, 0.8),
        (0.4, ("rain", "snow"), 24, 0.7 - 0.15 * math.log(2)),
    ],
)
def test_each_term_of_the_evidence(background, texts, tokens, expected):
    assert evidence_of(0.9, background, texts, tokens) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("meaning", "evidence", "cosine", "counts"),
    [
        ("fast", 0.52, 1.0, False),
        ("fast", 0.54, 0.0, True),
        ("full", 0.32, 1.0, False),
        ("full", 0.34, 1.0, True),
        ("full", 0.6, 0.67, False),
        ("full", 0.6, 0.69, True),
    ],
)
def test_the_evidence_that_a_match_needs(meaning, evidence, cosine, counts):
    settings = Settings(meaning=meaning)
    search = RewordedSearch(choose_sought([], settings), settings)
    search._texts = ["item"]
    vectors = {"item": [1.0, 0.0], "excerpt": [cosine, math.sqrt(1 - cosine**2)]}
    encoder = SimpleNamespace(vectors=lambda texts: np.array([vectors[texts[0]]]), chance_cosine=0.0)
    assert bool(search._convincing([RewordedItem(0, 0, 0.9, "excerpt", evidence)], encoder)) == counts


@pytest.mark.parametrize(
    ("tokens_short", "share", "goes"), [(0, 0.61, True), (0, 0.59, False), (1, 0.61, False)]
)
def test_a_long_item_is_also_held_when_most_of_it_is_aligned(monkeypatch, tokens_short, share, goes):
    def of_texts(_finder, texts, _items):
        shares = arrays.numbers(np.full(len(texts), share, np.float32))
        yield SimpleNamespace(records=np.arange(len(texts))), {"target_matched": shares}

    monkeypatch.setattr(reworded.PassageFinder, "of_texts", of_texts)
    monkeypatch.setattr(reworded, "evidence_of", lambda **_: 0.0)
    # Each of these words is one token.
    words = ("river stone bridge horse market winter garden letter mountain bread " * 8).split()
    item = " ".join(words[tokens_short:])
    assert bool(removed([" ".join(sorted(words))], against={"q": [item]}, meaning="fast")) == goes


def test_long_rewrites_without_numbers_are_found(corpora):
    with (corpora / "meaning/rewrites-gpt4.jsonl").open(encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    items = {"text": [row["original"] for row in rows[::2]]}
    gone = removed([row["rewritten"] for row in rows], against=items, meaning="fast")
    assert len(gone) >= 0.85 * len(items["text"])
    assert not [number for number in gone if number % 2]
