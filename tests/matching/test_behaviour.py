import threading

import numpy as np
import pytest

from opt_prep import InputError, select
from opt_prep.matching.overlap import EntryBudget
from opt_prep.matching.presets import PRESETS
from opt_prep.matching.selectors import SELECTORS

SOURCE = "Owls hunt at night. Bees dance. The moon drives the tides. Rivers carve deep valleys. Snow melts."
TARGET = "Deep valleys are carved by rivers. Trains run late. Tides are driven by the moon. Cats nap."


@pytest.mark.parametrize("preset", PRESETS)
def test_matching_sentences_are_kept_in_document_order(preset):
    result = select(SOURCE, TARGET, k=2, preset=preset)
    assert result.source_text == "The moon drives the tides. Rivers carve deep valleys."
    assert result.target_indices == [0, 2]
    assert {(link.source, link.target) for link in result.alignments} == {(2, 2), (3, 0)}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_pair_with_no_word_in_common_keeps_its_first_sentences(preset):
    result = select(SOURCE, "Uno. Dos. Tres. Cuatro.", k=2, preset=preset)
    assert (result.source_indices, result.target_indices) == ([0, 1], [0, 1])
    assert (result.alignments, result.score, result.cosine) == ([], 0, 0)


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("empty", ["", " \n\0", []])
def test_an_empty_side_gives_empty_lists(selector, empty):
    result = select(empty, TARGET, k=2, selector=selector)
    assert (result.source_text, result.source_sentences, result.source_count) == ("", [], 0)
    assert (len(result.target_sentences), result.converged) == (2, None)
    assert select(SOURCE, empty, selector=selector).target_indices == []
    assert select(empty, empty, selector=selector).score == 0


def test_lists_keep_their_positions_and_have_no_spans():
    result = select(["", "Owls\thunt. At night.", "Bees dance."], ["Owls hunt."], k=2)
    assert (result.source_indices, result.source_spans) == ([0, 1], None)
    assert (result.source_sentences, result.source_text) == (
        ["", "Owls hunt. At night."],
        "Owls hunt. At night.",
    )


def test_spans_count_code_points():
    text = "😀 Café crème.\r\n\r\nDeep  valleys\nare carved."
    (span,) = select(text, TARGET, k=1).source_spans
    assert text[span.start : span.end] == "Deep  valleys\nare carved."


def test_a_repeated_footer_is_kept_once():
    footer = " Printed on recycled paper by Northgate Press." * 5
    result = select(SOURCE + footer, TARGET + footer, k=3)
    assert result.source_indices[:2] == [2, 3]
    assert result.source_text.count("Northgate") == result.target_text.count("Northgate") == 1


@pytest.mark.parametrize("settings", [{"preset": "authors"}, {"reg": 1e-4}])
def test_a_kernel_that_would_overflow_still_ranks(settings):
    shared = " ".join(f"word{number}" for number in range(60))
    result = select(["Owls hunt.", shared], [shared, "Cats nap."], k=1, **settings)
    assert (result.source_indices, result.target_indices) == ([1], [0])
    assert np.isfinite(result.source_scores).all()


def test_invert_keeps_the_rest_and_all_keeps_everything():
    assert select(SOURCE, TARGET, k=2, invert=True).source_indices == [0, 1, 4]
    assert select(SOURCE, TARGET, k="all").source_text == SOURCE


def test_lead_scores_fall_with_position_even_over_repeats():
    result = select("Bees dance. " + SOURCE, TARGET, k=3, selector="lead")
    assert result.source_indices == [0, 1, 2]
    assert result.source_scores == pytest.approx([1, 1 / 2, 1 / 3])
    assert {link.mass for link in select(SOURCE, TARGET, selector="lead").alignments} == {None}


def test_random_is_seeded_by_the_pair_and_uniform():
    def pick(target, seed=0):
        return select(SOURCE, target, k=1, selector="random", seed=seed).source_indices[0]

    assert [pick(TARGET, seed) for seed in range(9)] == [pick(TARGET, seed) for seed in range(9)]
    assert len({pick(TARGET, seed) for seed in range(9)}) > 1
    assert np.bincount([pick(f"Text {number}.") for number in range(500)]).min() > 70


def test_score_ignores_k_and_the_selector():
    assert len({select(SOURCE, TARGET, k=k, selector=name).score for k in (1, 4) for name in SELECTORS}) == 1


@pytest.mark.parametrize(
    ("lang", "source", "target"),
    [
        (
            "de",
            "Der Zug fuhr z.B. um 8 ab. Die Gletscher der Alpen schmelzen. Über Nacht regnete es.",
            "Wir aßen Käse. Ein schmelzender Gletscher verändert die Alpen. Später kam Müller.",
        ),
        (
            "zh",
            "今天我们去市场买菜。高山冰川正在迅速融化。晚上一起看电影。",
            "火车八点出发。科学家发现冰川融化加快了。他喜欢喝茶。",
        ),
        (
            "ja",
            "朝ごはんを食べた。氷河が急速に溶けている。映画を見よう。",
            "電車は八時に出る。研究者は氷河が急速に消えると言う。お茶が好き。",
        ),
    ],
)
def test_other_languages_select_the_shared_topic(lang, source, target):
    result = select(source, target, k=1, lang=lang)
    assert (result.source_indices, result.target_indices) == ([1], [1])
    assert source[slice(*result.source_spans[0])] == result.source_text


@pytest.mark.parametrize("limit", ["max_sentences", "max_links"])
def test_a_pair_past_a_limit_names_the_option(limit):
    with pytest.raises(InputError, match=f"{limit}= raises"):
        select(SOURCE, SOURCE, **{limit: 4})
    assert select(SOURCE, SOURCE, **{limit: 5}).source_count == 5


def test_pairs_wait_for_the_shared_budget():
    budget, entered = EntryBudget(10), threading.Event()

    def large():
        with budget.hold(99):
            entered.set()

    with budget.hold(6), budget.hold(4):
        threading.Thread(target=large).start()
        assert not entered.wait(0.05)
    assert entered.wait(30)


@pytest.mark.parametrize("selector", ["opt", "ot", "sot"])
@pytest.mark.parametrize("reg", [1e-6, 1e-12, 1e-17, 1e-30, 1e-300])
def test_a_tiny_reg_gives_sound_scores_or_an_error(selector, reg):
    pair = "The owl hunts mice. Cats nap at noon. The owl naps.", "An owl hunts. Cats nap. Mice run."
    try:
        result = select(*pair, selector=selector, reg=reg)
    except InputError as error:
        assert reg < 1e-12
        assert "larger reg" in str(error)
    else:
        assert 0 <= sum(result.source_scores) < 3
        assert sum(result.source_scores) == pytest.approx(sum(result.target_scores), rel=1e-3)
