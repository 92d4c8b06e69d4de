import functools
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.mining.segments import scan_documents
from opt_prep.text.wording import NAME, NUMBER, PLAIN, IgnoredText, least_cost
from tests.prose import Writer

TEMPLATE = """Name: John Smith
Date: 3 May 2020

This document is the property of Acme Corp and is intended solely for the
named recipient. If you received it in error on 3 May 2020, please notify the
sender and delete every copy.
"""


def left(document, **options):
    return opt_prep.select(document, "", k="all", **{"ignore_text": TEMPLATE} | options).source_sentences


@pytest.mark.parametrize(
    "variant",
    [
        "Name: Maria Lopez",
        "Date: 17 October 2024",
        "THIS DOCUMENT IS THE PROPERTY OF ACME CORP AND IS INTENDED SOLELY FOR THE NAMED RECIPIENT.",
        (
            "This document is the property of\nMaria de la Cruz and is intended sole-\nly for the "
            "named recipient."
        ),
        "If you <b>received</b> it in error on 2024-10-17, please notify the sender and delete every copy.",
    ],
)
def test_it_matches_when_wrapping_names_or_dates_change(variant):
    assert left(f"Owls hunt.\n\n{variant}\n\nCats nap.") == ["Owls hunt.", "Cats nap."]


@pytest.mark.parametrize(
    "own",
    [
        "Please notify.",
        "Intended solely.",
        "Name: a thing that people give.",
        "This document is the best that we have on owls and their prey.",
    ],
)
def test_sentences_that_only_share_some_words_stay(own):
    assert left(own) == [own]


def test_text_that_ran_into_a_sentence_of_ones_own_does_not_match():
    fused = "{} this document is the property of Acme Corp and is intended solely for the named recipient."
    found = opt_prep.select(
        fused.format("Barn owls hunt voles over wet meadows at dusk"),
        fused.format("Night trains cross Poland slowly in deep winter snow"),
        ignore_text=TEMPLATE,
        passages=True,
        links=True,
    )
    assert (found.score, found.cosine, found.passages, found.links) == (0, 0, [], [])


@pytest.mark.parametrize(
    "options", [{}, {"k": "all"}, {"selector": "lead"}, {"invert": True}, {"preset": "authors"}]
)
def test_a_row_is_that_of_the_bare_documents_in_the_numbers_of_the_given_ones(options):
    writer = Writer()
    target = writer.sentences(12)
    source = [*writer.sentences(4), *target[3:7], *map(writer.reword, target[9:])]
    texts = [
        f"{TEMPLATE}\n{' '.join(each)}\n\n{textwrap.fill(TEMPLATE[35:], 40)}" for each in (source, target)
    ]
    options = {"passages": True, "links": True, **options}
    bare = opt_prep.select(" ".join(source), " ".join(target), **options)
    found = opt_prep.select(*texts, ignore_text=TEMPLATE, **options)
    for name in (
        "source_text",
        "target_scores",
        "score",
        "cosine",
        "source_coverage",
        "source_matched",
        "target_matched",
    ):
        assert getattr(found, name) == getattr(bare, name)
    assert (found.source_count, found.source_indices) == (17, [each + 4 for each in bare.source_indices])
    assert [texts[0][start:end] for start, end in found.source_spans] == bare.source_sentences
    for ours, theirs in zip(found.alignments + found.links, bare.alignments + bare.links, strict=True):
        assert ours == (theirs[0] + 4, theirs[1] + 4, *theirs[2:])
    moved = [len(TEMPLATE) + 1] * 4 + [4] * 4 + [0]
    assert bare.passages
    for passage, unmoved in zip(found.passages, bare.passages, strict=True):
        assert passage[:-1] == (*np.add(unmoved[:9], moved), unmoved.kind, unmoved.evidence)
        assert passage.pieces == [(*np.add(piece[:4], moved[:4]), piece.kind) for piece in unmoved.pieces]


def test_documents_that_are_all_template_match_in_nothing():
    found = opt_prep.select(TEMPLATE, TEMPLATE, ignore_text=TEMPLATE, passages=True, links=True)
    assert (found.source_text, found.score, found.passages, found.source_matched, found.source_count) == (
        "",
        0,
        [],
        0,
        4,
    )


def test_lists_labels_and_explain_keep_the_numbers_of_the_given_sentences(tmp_path):
    source = ["Name: Li Wei", "Owls hunt voles.", "Cats nap."]
    (tmp_path / "pairs.jsonl").write_text(
        f'{{"source": {source}, "target": "Owls hunt voles.", "source_gold": [1]}}'.replace("'", '"')
    )
    metrics = opt_prep.evaluate(tmp_path / "pairs.jsonl", k=1, ignore_text=TEMPLATE)["results"][0]["metrics"]
    assert metrics["source_recall"]["value"] == metrics["source_mrr"]["value"] == 1
    explained = opt_prep.explain(source=source, target="Owls hunt voles.", k=1, ignore_text=TEMPLATE)
    assert "source 1  Owls hunt voles." in str(explained)
    assert "Li Wei" in explained.html()


def test_shards_record_the_text_and_not_its_place(cli, tmp_path):
    first, second, out = tmp_path / "a.txt", tmp_path / "b.txt", tmp_path / "out"
    first.write_text(TEMPLATE)
    assert left("Name: Li Wei", ignore=first, ignore_text=()) == []
    cli("select", "--dataset", "demo", "--ignore", first, "--out", out)
    first.rename(second)
    assert "resumed" in cli("select", "--dataset", "demo", "--ignore", second, "--out", out).stderr
    assert "--ignore (5 lines)" in cli("verify", out).stdout
    second.write_text("Another text.")
    assert left("Name: Li Wei", ignore=second, ignore_text=()) == ["Name: Li Wei"]
    assert (
        "the text of --ignore has changed"
        in cli("select", "--dataset", "demo", "--ignore", second, "--out", out).stderr
    )
    assert (
        "a.txt does not exist" in cli("select", "--dataset", "demo", "--ignore", first, "--out", out).stderr
    )


WORDS = st.lists(st.integers(0, 5), min_size=1, max_size=8)
SORTS = [PLAIN, PLAIN, NAME, NAME, NUMBER, NUMBER]


@functools.cache
def plain_distance(ours, theirs):
    gaps = [10 if SORTS[word] == PLAIN else 3 for word in ours[:1] + theirs[:1]]
    if not (ours and theirs):
        return gaps[0] + plain_distance(ours[1:], theirs[1:]) if gaps else 0
    change = 0 if ours[0] == theirs[0] else 1 if min(ours[0], theirs[0]) >= 4 else max(gaps)
    return min(
        change + plain_distance(ours[1:], theirs[1:]),
        gaps[0] + plain_distance(ours[1:], theirs),
        gaps[1] + plain_distance(ours, theirs[1:]),
    )


@given(WORDS, WORDS, st.sets(st.integers(0, 8)))
def test_the_edit_distance_equals_its_twin(sentence, text, breaks):
    opens = np.isin(np.arange(len(text) + 1), [0, len(text), *breaks])
    edges = range(len(text) + 1) if len(sentence) >= 6 else np.flatnonzero(opens)
    expected = min(plain_distance(tuple(sentence), tuple(text[a:b])) for a in edges for b in edges if a <= b)
    ignored = IgnoredText(np.array(text), np.take(SORTS, text), opens, None, None, None)
    assert (
        least_cost(np.array(sentence), np.take(SORTS, sentence), ignored, 0, len(text), np.empty(9, np.int64))
        == expected
    )


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Submitted by John Smith on 3 May 2020.", "Submitted by Li on 2024-10-17.", True),
        (
            "John Smith confirms that this work is all his own.",
            "Li confirms that this work is all his own.",
            True,
        ),
        ("Page 3 of 10", "Page 4 of 12", True),
        ("The Great War", "The Cold War", False),
        ("Owls hunt at night.", "Cats hunt at night.", False),
    ],
)
def test_a_pattern_overlooks_names_and_numbers(first, second, same):
    patterns = scan_documents([first.encode(), second.encode()], Settings(), "en")[1]
    assert (patterns[0] == patterns[1]) == same
