import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

PROSE = [
    "The survey began in Oslo in 1990, when Anna Berg and Ole Dahl - then students - hired a boat.",
    "They sampled twelve lakes, as Table 3 shows, and sent it to the National Institute for Water Research.",
    "Most of the lakes were warmer than before.",
] * 3


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["The bridge shut today", "Ferries ran in the morning and again at dusk", "Snow is likely"],
        [
            f"Owl number {n} was seen near the old mill by Dr. Lee" if n == 7 else f"Owl {n} flew out"
            for n in range(60)
        ],
        ["Aims", "We counted owls in May.", "Findings", "There were fewer."],
        [
            "What the survey of the northern lakes found",
            PROSE[1],
            "What should be done about the warming",
            PROSE[0],
        ],
        ["# Owls", "they hunt at night.", "## Bees", "they dance."],
        ["Pack these:", "- a torch", "* two pens", "1. Wake early", "b) Leave", "(iv) Return", "Then rest."],
        ["| bird | span |", "| owl | 90 cm |"],
        ["bird\tspan", "Owl\t90 cm"],
        ["— Are you coming", "— Not yet"],
        ["今天港口关闭", "渔船中午回来", "晚上有暴风雨"],
    ],
    ids=range(10),
)
def test_each_line_is_a_sentence(lines, ending, split):
    assert split(ending.join(lines)) == [" ".join(line.split()) for line in lines]


@given(st.integers(30, 110), st.sampled_from([str, str.upper]), st.sampled_from(["\n", "\r\n"]))
def test_wrapped_prose_stays_whole(split, width, case, ending):
    sentences = list(map(case, PROSE))
    assert split(ending.join(textwrap.wrap(" ".join(sentences), width))) == sentences


def test_headings_and_wrapped_items_within_wrapped_prose(split):
    parts = ["Methods", *PROSE[:2], "Steps", f"1. {PROSE[0]}", f"2. {PROSE[1]}"]
    assert split("\n".join(textwrap.fill(part, 60) for part in parts)) == parts


def test_wrapped_chinese_stays_whole(split):
    text = "今天港口因为暴风雨提前关闭了所有的渔船都在中午以前回到了码头。" * 4
    assert len(split("\n".join(textwrap.wrap(text, 20)), lang="zh")) == 4


@given(
    st.lists(st.sampled_from(["owl", "Bee", " ", "\n", "\r\n", "\r", " * ", "x" * 50]), max_size=18).map(
        "".join
    )
)
def test_break_and_wrap_equal_plain_twins(split, text):
    assert split(text, lines="break") == [
        " ".join(line.split()) for line in text.splitlines() if line.strip()
    ]
    paragraphs = "\n".join(line.strip() for line in text.splitlines()).split("\n\n")
    assert split(text, lines="wrap", markup="none") == [
        " ".join(each.split()) for each in paragraphs if each.strip()
    ]
