"""What a page says of a passage."""

import dataclasses

import numpy as np
import pytest

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.review.page.content import PageText
from opt_prep.review.page.documents import Excerpt
from opt_prep.review.page.passages import PagePassage, PairPassages, main_manner
from tests.prose import Writer

SENTENCES = Writer(vocabulary=200_000).sentences(8)
TEXT = " ".join(SENTENCES)
WORDS = len(TEXT.split())


def compared(source, target, stored=None, **options):
    settings = Settings(**options)
    return PairPassages([PageText(source, settings), PageText(target, settings)], stored, settings)


def said(pair):
    descriptions = map(pair.described, pair.passages)
    return [f"{description.manner}: {description.amount(0)}" for description in descriptions]


def changed(pair, side=0):
    text = pair.texts[side]
    return [text.text[start:end] for start, end in text.spans_of(pair.changed_words(side))]


def stored_passage(span, pieces, kind="copied"):
    def edges(source, target):
        return dict(
            zip(("source_start", "source_end", "target_start", "target_end"), source + target, strict=True)
        )

    numbers = dict.fromkeys(("source_first", "source_last", "target_first", "target_last"), 0)
    pieces = [edges(source, target) | {"kind": kind} for source, target, kind in pieces]
    return edges(*span) | numbers | {"kind": kind, "evidence": 3.0, "pieces": pieces}


@pytest.mark.parametrize("count", [200, 2400])
def test_every_fifth_word_changed_reads_the_same_at_any_length(count):
    words = Writer(vocabulary=200_000).text(200).split()[:count]
    edited = [f"x{word}" if place % 5 == 2 else word for place, word in enumerate(words)]
    pair = compared(" ".join(edited), " ".join(words))
    (passage,) = pair.passages
    manner, (counts, _) = pair.described(passage)
    assert manner == "copied with changes"
    assert counts.total > 0.95 * count
    assert counts.equal / counts.total == pytest.approx(0.8, abs=0.02)


def test_a_changed_sign_is_not_word_for_word():
    pair = compared(*(f"{TEXT} The balance stood at {sign}12.5 in May. {TEXT[::-1]}" for sign in "-+"))
    assert said(pair)[0].startswith("copied with changes")
    assert (changed(pair), changed(pair, 1)) == (["-12.5"], ["+12.5"])


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (TEXT, {}),
        (" ".join([SENTENCES[0], *map(str.upper, SENTENCES[1:])]), {}),
        (" ".join(f"<p class='essay'>{sentence}</p>" for sentence in SENTENCES), {}),
        (
            " ".join([*SENTENCES[:4], "Turn the page now.", *SENTENCES[4:]]),
            {"ignore_text": "Turn the page now."},
        ),
        (SENTENCES, {}),
    ],
)
def test_case_tags_and_ignored_text_are_no_changes(source, options):
    pair = compared(source, TEXT, **options)
    assert (said(pair), changed(pair)) == ([f"word for word: {WORDS} words"], [])


def test_arabic_vowel_marks_are_no_changes():
    plain = "ذهب الصياد إلى البحر عند الفجر ورمى شبكته في الماء البارد ثم انتظر طويلا حتى امتلأت بالسمك."
    assert said(compared(plain.replace("ب", "ب\u064e"), plain)) == ["word for word: 17 words"]


def test_words_that_an_overlapping_passage_has_are_no_changes():
    outer = stored_passage(((0, 14), (0, 9)), [((0, 4), (0, 4), "equal"), ((10, 14), (5, 9), "equal")])
    inner = stored_passage(((5, 9), (10, 14)), [((5, 9), (10, 14), "equal")])
    pair = compared("owls bats cats", "owls cats bats", [outer, inner])
    assert said(pair) == ["word for word: 2 words", "word for word: 1 word"]


@pytest.mark.parametrize(
    ("equal", "kind", "manner"),
    [(7, "summary", "copied with changes"), (6, "summary", "summed up"), (6, "copied", "reworded")],
)
def test_a_passage_that_keeps_most_words_is_a_copy_whatever_the_length_of_its_source(equal, kind, manner):
    run = (0, 5 * equal - 1)
    pieces = [((0, 49), (0, 49), "reworded"), (run, run, "equal")]
    pair = compared("owls " * 10, "owls " * 90, [stored_passage(((0, 49), (0, 449)), pieces, kind)])
    assert said(pair) == [f"{manner}: {equal} of 10 words are equal"]


def test_a_translation_counts_its_paired_sentences_and_underlines_nothing():
    passage = stored_passage(((0, 20), (0, 12)), [((0, 10), (0, 12), "translated")], "translated")
    pair = compared("Owls hunt. Cats nap.", "Eulen jagen.", [passage])
    assert (said(pair), changed(pair)) == (["translated: 2 of 4 words are in paired sentences"], [])


@pytest.mark.parametrize(
    ("evidence", "words"), [(0.99, "Too weak"), (1, "Likely"), (1.99, "Likely"), (2, "Very likely")]
)
def test_how_sure_a_finding_is(evidence, words):
    assert PagePassage(None, "copied", evidence, None, None).sureness().startswith(words)


def test_a_row_is_word_for_word_only_if_all_its_passages_are():
    assert main_manner([("word for word", 5), ("word for word", 1)]) == "word for word"
    assert main_manner([("word for word", 5), ("reworded", 1)]) == "mostly word for word"


def test_a_passage_of_an_earlier_release_gets_its_pieces_again():
    target = " ".join([*SENTENCES[:4], "Aunt Mildred pawned the harpsichord.", *SENTENCES[4:]])
    stored = stored_passage(((0, len(TEXT)), (0, len(target))), [])
    del stored["pieces"], stored["evidence"]
    pair = compared(TEXT, target, [stored])
    excerpt = Excerpt(pair.texts[1], pair.passages[0].pieces[:, 1])
    assert excerpt.text == " ".join([*SENTENCES[:4], "[…]", *SENTENCES[4:]])
    assert np.array_equal(pair.counted[0].pieces, [[[0, len(TEXT)], [0, len(target)]]])


def test_explain_prints_the_figures_of_the_page_and_says_what_was_not_sought():
    text = opt_prep.explain(source=f"“{TEXT}” (Ek 2001).", target=TEXT, passages=True).text()
    assert "what counts is 0.0% of the source and 100.0% of the target" in text
    assert "Translations and free rewrites were not sought" in text


def test_a_passage_found_again_counts_only_if_it_is_strong_and_counted_before():
    stored = stored_passage(((0, len(TEXT)), (0, len(TEXT))), [])
    del stored["pieces"], stored["evidence"]
    pair = compared(TEXT, TEXT, [stored])
    assert pair.halves_found_again(0, [True])["counts"].tolist() == [True]
    assert pair.halves_found_again(0, [False])["counts"].tolist() == [False]
    pair.passages = [dataclasses.replace(pair.passages[0], evidence=0.5)]
    assert pair.halves_found_again(0, [True])["counts"].tolist() == [False]


def test_the_words_of_an_added_sentence_have_no_partner_and_are_not_underlined():
    pair = compared(" ".join([*SENTENCES[:4], "Owls nap.", *SENTENCES[4:]]), TEXT)
    assert said(pair) == [
        f"copied with changes: {WORDS} of {WORDS + 2} words are equal, and 2 have no partner"
    ]
    assert changed(pair) == []
