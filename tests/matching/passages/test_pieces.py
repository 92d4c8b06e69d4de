"""What counts inside a passage."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opt_prep
from opt_prep.base import arrays
from opt_prep.base.arrays import SpanSet
from opt_prep.base.settings import Settings
from opt_prep.matching.passages.pieces import contents_of, find_pieces
from opt_prep.text.scanner import scanner_for
from tests.prose import Writer


@pytest.fixture
def writer():
    return Writer(vocabulary=60_000)


def pieces(source, target, **options):
    passages = opt_prep.select(source, target, passages=True, **options).passages
    return [
        (
            piece.kind,
            source[piece.source_start : piece.source_end],
            target[piece.target_start : piece.target_end],
        )
        for passage in passages
        for piece in passage.pieces
    ]


def fresh(writer, count):
    """Words that are rare enough never to recur."""
    return writer.random.sample(writer.words, count)


def sentence(words):
    return " ".join(words).capitalize() + "."


def kinds_between(one, other):
    """The pieces of two sentences that are taken for a passage, each with its text in the first."""
    scanner = scanner_for(Settings())
    sides = [scanner.scan(arrays.strings([sentence(words)]), "source") for words in (one, other)]
    contents = tuple(contents_of(side, side.offsets[None], scanner.lexicon()) for side in sides)
    found = find_pieces(contents, np.empty((0, 2), np.int64))
    return [
        ("equal" if is_equal else "reworded", sentence(one)[start:end])
        for is_equal, (start, end) in zip(found.is_equal, found.spans(contents)[:, 0], strict=True)
    ]


def test_a_sentence_of_ones_own_inside_a_copy_is_in_no_piece(writer):
    first = writer.text(3)
    second = writer.text(3)
    source = f"{first} My own kestrel sleeps badly. {second}"
    assert pieces(source, f"{first} {second}") == [("equal", first, first), ("equal", second, second)]


def test_a_changed_sign_is_a_changed_word(writer):
    text = writer.text(3) + " The probe read {} degrees before dawn. " + writer.text(3)
    found = pieces(text.format("-12.5"), text.format("+12.5"))
    assert ("reworded", "The probe read -12.5 degrees before dawn.") in [piece[:2] for piece in found]
    assert not any("12.5" in source for kind, source, _ in found if kind == "equal")


@pytest.mark.parametrize("sentences", [10, 2000])
def test_every_fifth_word_changed_is_the_same_at_any_length(writer, sentences):
    original = [[word + "x" for word in fresh(writer, 15)] for _ in range(sentences)]
    changed = [["zzz" if place % 5 == 2 else word for place, word in enumerate(words)] for words in original]
    source, target = (" ".join(map(sentence, text)) for text in (changed, original))
    equal = sum(len(text.split()) for kind, text, _ in pieces(source, target) if kind == "equal")
    assert equal == 12 * sentences
    assert opt_prep.select(source, target, passages=True).source_matched == 1


@pytest.mark.parametrize(
    ("shared", "length", "is_reworded"), [(3, 5, True), (2, 4, False), (3, 7, True), (3, 8, False)]
)
def test_two_sentences_need_three_stems_and_two_fifths_of_the_shorter(writer, shared, length, is_reworded):
    common = fresh(writer, shared)
    one, other = (fresh(writer, length) for _ in range(2))
    places = np.linspace(0, length - 1, shared).astype(int)
    for place, word, moved in zip(places, common, common[1:] + common[:1], strict=True):
        one[place] = word
        other[place] = moved
    found = kinds_between(one, other)
    assert (("reworded", sentence(one)) in found) == is_reworded


@pytest.mark.parametrize(("length", "is_reworded"), [(10, True), (11, False)])
def test_stems_that_are_strewn_over_a_long_sentence_do_not_reword_it(writer, length, is_reworded):
    a, b, c, other = fresh(writer, 4)
    long = [a, *fresh(writer, 4), b, *fresh(writer, length - 7), c]
    found = kinds_between([b, other, c, a], long)
    assert any(kind == "reworded" for kind, _ in found) == is_reworded


@pytest.mark.parametrize(("length", "is_piece"), [(3, False), (4, True)])
def test_four_equal_words_are_a_piece_in_any_sentence(writer, length, is_piece):
    run = ["of", "all", "the", "and"][:length]
    one, other = ([*fresh(writer, 2), *run, *fresh(writer, 2)] for _ in range(2))
    assert kinds_between(one, other) == [("equal", " ".join(run))] * is_piece


def test_of_a_summarised_text_only_the_used_sentences_count(writer):
    sentences = writer.sentences(48)
    phrases = [" ".join(used.lower().rstrip(".").split()[2:7]) for used in sentences[::2]]
    summary = " ".join(sentence(phrases[start : start + 4]) for start in range(0, 24, 4))
    text = " ".join(sentences)
    found = opt_prep.select(summary, text, passages=True)
    assert [passage.kind for passage in found.passages] == ["summary"]
    assert found.source_matched > 0.9
    assert 0.1 < found.target_matched < 0.5
    assert not any(unused in used for _, _, used in pieces(summary, text) for unused in sentences[1::2])


def test_no_piece_holds_ignored_text(writer):
    form = "This essay was handed in by {} for the spring course on harbour history."
    first = writer.text(3)
    second = writer.text(3)
    source, target = (f"{first} {form.format(name)} {second}" for name in ("Ann Reed", "Bo Lind"))
    found = pieces(source, target, ignore_text=form.format("Someone"))
    assert found == [("equal", first, first), ("equal", second, second)]


def test_pieces_of_lists_count_in_their_sentences_joined_by_blank_lines(writer):
    shared = writer.sentences(3)
    source = ["Żółć 😀.", "", *shared]
    ((piece,),) = (passage.pieces for passage in opt_prep.select(source, shared, passages=True).passages)
    assert "\n\n".join(source)[piece.source_start : piece.source_end] == "\n\n".join(shared)


spans = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=6)


@given(spans, spans)
def test_a_set_of_spans_equals_its_twin(held, asked):
    def edges(spans):
        starts, lengths = np.array(spans, np.int64).reshape(-1, 2).T
        return starts, starts + lengths

    places = {place for start, length in held for place in range(start, start + length)}
    expected = [len(places.intersection(range(start, start + length))) for start, length in asked]
    assert SpanSet(*edges(held)).overlap(*edges(asked)).tolist() == expected
