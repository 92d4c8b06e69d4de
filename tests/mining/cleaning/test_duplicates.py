"""Which duplicates go. Each threshold has a case on both of its sides."""

import json
import random

import numpy as np
import pytest

import opt_prep
from opt_prep.base.arrays import offsets_of
from opt_prep.mining.cleaning import duplicates
from opt_prep.mining.cleaning.duplicates import find_pairs
from opt_prep.mining.options import CleaningOptions
from tests.mining.cleaning.support import changed, edited, log, new_text, new_words, removed


def are_duplicates(first, second, **options):
    return bool(removed([first, second], **options))


def test_the_first_of_equals_stays_and_a_part_goes_for_its_whole(writer):
    one = writer.text(12)
    other = writer.text(6)
    texts = [other, one, edited(writer, one), one, f"{writer.text(9)} {other}", writer.text(9), "", other]
    assert removed(texts) == {0: "4", 2: "1", 3: "1", 7: "4"}
    assert [entry["kind"] for entry in log()] == ["part", "near", "exact", "part"]


def test_the_log_says_where_both_are_and_what_is_lost():
    words = new_words(100)
    removed([" ".join(words), changed(words, {30: "ferry", 31: "pier", 70: "island"})])
    assert log() == [
        {
            "id": "1",
            "reason": "duplicate",
            "match_id": "0",
            "share": 0.97,
            "excerpt": " ".join(words[32:70]),
            "kind": "near",
            "lost": ["ferry pier", "island"],
            "file": "docs.jsonl",
            "row": 2,
            "match_file": "docs.jsonl",
            "match_row": 1,
        }
    ]


def test_equal_documents_always_go_and_others_without_words_never():
    texts = ["", " \n", "", "Yes.", "Yes.", "...", "?!", '<a x="1"/>', '<a x="2"/>']
    assert removed(texts) == {1: "0", 2: "0", 4: "3"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, {1, 2}), ({"duplicates": "exact"}, {2}), ({"threshold": 1}, {2}), ({"duplicates": "none"}, set())],
)
def test_the_user_chooses_which_duplicates_go(options, expected):
    text = new_text(60)
    assert (
        set(removed([text, text.upper(), text], against={"question": [new_text(9)]}, **options)) == expected
    )


@pytest.mark.parametrize(("own", "threshold", "goes"), [(20, 0.8, True), (21, 0.8, False), (39, 0.6, True)])
def test_the_share_must_reach_the_threshold(own, threshold, goes):
    shared = new_text(100 - own)
    assert (
        are_duplicates(f"{new_text(60)} {shared}", f"{shared} {new_text(own)}", threshold=threshold) == goes
    )


def test_a_long_word_counts_for_its_length():
    shared = new_text(100)
    assert not are_duplicates(f"{shared} {'a' * 200}", f"{shared} {'b' * 200}")


def test_text_in_another_order_does_not_count():
    parts = [new_text(30) for _ in range(4)]
    assert not are_duplicates(" ".join(parts), " ".join(reversed(parts)))


@pytest.mark.parametrize(
    ("places", "share"),
    [([50, 52], 0.98), ([49, 50, 52], 0.97), ([48, 49, 50, 54], 0.93), ([48, 49, 50, 55], 0.96)],
)
def test_a_run_of_under_four_words_counts_only_between_small_edits(places, share):
    words = new_words(100)
    removed([" ".join(words), changed(words, places)])
    assert log()[0]["share"] == share


@pytest.mark.parametrize(("last_edit", "goes"), [(2, True), (3, False)])
def test_such_runs_make_up_little_of_the_threshold(last_edit, goes):
    """With them the share is 0.87, and without them 0.765 or 0.755."""
    words = new_words(200)
    places = [start + step for start in range(5, 159, 14) for step in (0, 3)]
    places += [170, 170 + last_edit, *([190] if not goes else [])]
    assert are_duplicates(" ".join(words), changed(words, places)) == goes


@pytest.mark.parametrize(("own", "goes"), [(19, True), (21, False)])
def test_a_passage_in_the_place_of_another_may_be_half_as_long(own, goes):
    context = new_text(200 - own)
    assert are_duplicates(f"{context} {new_text(own)}", f"{context} {new_text(own)}") == goes


@pytest.mark.parametrize(("size", "goes"), [(3, True), (4, False)])
def test_a_passage_has_four_words(size, goes):
    words = new_words(200)
    places = [start + step for start in range(10, 190, 24) for step in range(size)]
    assert are_duplicates(" ".join(words), changed(words, places)) == goes


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("This glue is meant for outdoor use.", "This glue is not meant for outdoor use."),
        (
            "Send the parcel from Oslo to Turin by the night train.",
            "Send the parcel from Turin to Oslo by the night train.",
        ),
        (
            "Work out 17 * 4 and write the result in the box.",
            "Work out 17 / 4 and write the result in the box.",
        ),
        ("The lake froze at -3 degrees.", "The lake froze at 3 degrees."),
        ("Owls hunt by day in the far north.", "It is a myth that owls hunt by day in the far north."),
        ("这种胶水可以在室外使用。", "这种胶水不可以在室外使用。"),
    ],
)
def test_short_texts_that_say_something_else_stay(first, second):
    assert not removed([first, second])
    assert removed([first, f" {first.upper()}!"]) == {1: "0"}


@pytest.mark.parametrize(("size", "goes"), [(49, False), (50, True)])
def test_a_text_of_under_50_words_must_stand_unbroken(size, goes):
    words = new_words(size)
    assert are_duplicates(" ".join(words), changed(words, [size - 6])) == goes


@pytest.mark.parametrize(("size", "goes"), [(19, False), (20, True)])
def test_a_text_of_under_20_words_is_no_part_of_another(size, goes):
    text = new_text(size)
    assert are_duplicates(text, f"{text} {new_text(5)}") == goes


def test_a_short_text_may_open_with_another_name_but_not_with_another_number():
    rest = new_text(35)
    assert are_duplicates(f"Ruth {rest}", f"Omar {rest}")
    assert not are_duplicates(f"12 {rest}", f"15 {rest}")


@pytest.mark.parametrize(("size", "goes"), [(159, False), (160, True)])
@pytest.mark.parametrize("numbers", [("350", "800"), ("twelve", "seven"), ("0.5", "-0.5")])
def test_one_number_may_change_in_80_words(size, goes, numbers):
    words = new_words(size)
    first, second = (changed(words, {40: number, 90: number}) for number in numbers)
    assert are_duplicates(first, second) == goes


@pytest.mark.parametrize(
    ("one", "other"),
    [("is", "is not"), ("is", "isn't"), ("a + b", "a - b"), ("x < y", "x > y"), ("done", "!done")],
)
def test_a_long_text_stays_if_a_negation_or_sign_is_its_only_change(one, other):
    words = new_words(400)
    assert not are_duplicates(changed(words, {200: one}), changed(words, {200: other}))
    assert not are_duplicates(changed(words, {200: one}), changed(words, {200: other, 100: "typo"}))
    assert are_duplicates(changed(words, {200: one}), changed(words, {200: other, 100: "typo", 300: "slip"}))


@pytest.mark.parametrize(("added", "goes"), [(5, False), (6, True)])
def test_a_negation_within_an_added_phrase_reverses_nothing(added, goes):
    words = new_words(400)
    assert (
        are_duplicates(" ".join(words), changed(words, {200: f"{words[200]} not {new_text(added)}"})) == goes
    )


@pytest.mark.parametrize(("uses", "goes"), [(2, True), (3, False)])
def test_pages_of_one_pattern_on_two_subjects_stay(uses, goes):
    words = new_words(150)
    places = range(20, 20 + 30 * uses, 30)
    first = changed(words, dict.fromkeys(places, "floor") | {140: "ceil"})
    second = changed(words, dict.fromkeys(places, "ceil") | {140: "floor"})
    assert are_duplicates(first, second) == goes


@pytest.mark.parametrize(("more", "first_goes"), [(11, False), (12, True)])
def test_a_later_document_stays_for_an_earlier_one_only_if_it_is_a_tenth_longer(more, first_goes):
    text = new_text(100)
    assert removed([text, f"{text} {new_text(more)}"]) == ({0: "1"} if first_goes else {1: "0"})


def test_a_chain_does_not_vanish():
    words = new_words(500)
    gone = removed([" ".join(words[start : start + 100]) for start in range(0, 400, 20)])
    assert gone == {number: str(number - 1) for number in range(1, 20, 2)}


@pytest.mark.parametrize("content", [1, 5, 30])
def test_rows_under_one_prompt_stay_but_for_their_true_copies(content):
    prompt = new_text(600)
    ending = new_text(20)
    texts = [f"{prompt} {new_text(content)} {ending}" for _ in range(40)]
    assert removed([*texts, f"{prompt} {ending}", texts[7], texts[9].upper()]) == {41: "7", 42: "9"}


def test_a_licence_is_no_evidence_but_does_not_hide_a_near_copy():
    licence = new_text(500)
    words = new_words(100)
    files = [f"{licence} {new_text(100)}" for _ in range(10)]
    files += [f"{licence} {changed(words, places)}" for places in ([], [20, 60], range(50, 80))]
    assert removed(files) == {11: "10"}


def test_forms_that_are_filled_from_few_values_stay():
    words = new_words(300)
    values = new_words(4)
    forms = [changed(words, {50: one, 150: other}) for one in values for other in values]
    assert not removed(forms)


@pytest.mark.parametrize(
    ("rows", "options", "kept"),
    [(5, {}, 1), (6, {}, 6), (3, {"min_docs": 3}, 3), (9, {"keep_common": True}, 1)],
)
def test_a_template_is_in_six_documents(rows, options, kept):
    prompt = new_text(300)
    assert rows - len(removed([f"{prompt} {new_text(6)}" for _ in range(rows)], **options)) == kept


def test_a_template_of_a_quarter_is_no_evidence():
    header = new_text(130)
    body = new_text(290)
    others = [f"{header} {new_text(400)}" for _ in range(6)]
    assert not removed([*others, f"{header} {body} {new_text(50)}", f"{header} {body} {new_text(40)}"])


def test_a_large_group_of_rough_copies_leaves_its_first(writer):
    page = " ".join(writer.sentence(25) for _ in range(8))
    assert set(removed([edited(writer, page) for _ in range(150)])) == set(range(1, 150))


@pytest.mark.parametrize(("slips", "own", "goes"), [(2, 5, True), (2, 6, False), (1, 5, False)])
def test_a_rough_copy_has_mostly_slips_and_no_content_of_its_own(slips, own, goes):
    words = new_words(300)
    rows = [changed(words, {150: new_text(8)}) for _ in range(12)]
    rough = changed(words, {150: new_text(own)} | {40 + 40 * slip: new_text(1) for slip in range(slips)})
    assert bool(removed([*rows, rough])) == goes


def test_a_group_whose_first_goes_for_another_follows_it(writer):
    page = writer.text(14)
    copies = [edited(writer, page, 0.02) for _ in range(30)]
    gone = removed([page, *copies, f"{page} {writer.text(30)}"], keep_common=True)
    assert len(gone) == 31
    assert set(gone.values()) == {"31"}


def test_each_column_and_turn_must_lose_nearly_nothing():
    context = new_text(400)
    question = new_text(9)
    pairs = [(context, question), (context, new_text(9)), (context.upper(), question)]
    rows = [{"context": first, "question": second} for first, second in pairs]
    assert removed(rows, text_col=["context", "question"]) == {2: "0"}
    chats = [{"messages": [{"role": "user", "content": text} for text in pair]} for pair in pairs]
    assert removed(chats) == {2: "0"}


def test_ignored_text_is_no_part_of_a_document(tmp_path, writer):
    banners = [writer.text(6), writer.text(6)]
    (tmp_path / "banners.txt").write_text("\n".join(banners))
    story = writer.text(5)
    texts = [f"{banner} {story}" for banner in banners]
    assert not removed(texts)
    assert removed([*texts, *banners], ignore="banners.txt") == {1: "0"}


def logs(count):
    chance = random.Random(0)
    lines = (
        f"10:{chance.randrange(60)} GET /item/{chance.randrange(999)} took {chance.randrange(99)} ms"
        for _ in range(30 * count)
    )
    return ["\n".join(next(lines) for _ in range(30)) for _ in range(count)]


@pytest.mark.parametrize(("kind", "most"), [("copies", 0), ("logs", 0), ("template", 300), ("prose", 0)])
def test_the_comparisons_grow_no_faster_than_the_documents(monkeypatch, writer, kind, most):
    compared = []
    find_differences = duplicates.find_differences
    monkeypatch.setattr(
        duplicates,
        "find_differences",
        lambda worded, pairs: compared.extend(pairs) or find_differences(worded, pairs),
    )
    page = writer.text(12)
    texts = {
        "copies": [page] * 300,
        "logs": logs(300),
        "template": [f"{page} {new_text(10)}" for _ in range(300)],
        "prose": [writer.text(12) for _ in range(300)],
    }
    assert len(removed(texts[kind])) == 299 * (kind == "copies")
    assert len(compared) <= most


def test_real_pages_of_one_pattern_stay_and_versions_go(corpora):
    if not (corpora / "real").exists():
        pytest.skip("the real collections are not here")
    assert opt_prep.clean(corpora / "real/manuals.jsonl", out="manuals").duplicates == 0
    assert opt_prep.clean(corpora / "real/versions.jsonl", out="out").duplicates >= 30
    assert all(entry["id"][:-1] == entry["match_id"][:-1] for entry in log()), json.dumps(log())


def test_each_paragraph_goes_for_its_book(writer):
    paragraphs = [writer.text(6) for _ in range(80)]
    copies = [edited(writer, paragraph, 0.02) for paragraph in paragraphs]
    assert removed([*copies, "\n".join(paragraphs)]) == dict.fromkeys(range(80), "80")


def test_an_added_word_between_signs_reverses_nothing():
    words = new_words(200)
    assert are_duplicates(" ".join(words), changed(words, {50: f"{words[50]} <ACME>"}))


@pytest.mark.parametrize(("common", "has_template"), [(15, False), (16, True)])
def test_a_template_is_looked_for_from_a_seventh_of_the_features(common, has_template):
    twins = [[*range(common), *range(100 + common, 200)]] * 2
    others = [[*range(common), *range(1000 * number, 1000 * number + 900)] for number in range(1, 5)]
    bounds = offsets_of(list(map(len, [*twins, *others])))
    features = np.concatenate([*twins, *others]).astype(np.uint64)
    found = find_pairs(features, bounds, np.ones(6, np.bool_), CleaningOptions())
    assert (1 in found.witnesses) == has_template
