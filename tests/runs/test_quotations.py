import re
import textwrap

import pytest

from opt_prep.runs.quotations import quoted_spans

OWN = "The river changed its bed twice in one lifetime. Each time the mills had to be moved after it."
TAKEN = (
    "Few of the owners could bear that cost for long. The trade passed to the towns further down the valley, "
    "where the banks were of rock."
)


def assert_quoted(expected):
    """What should be quoted stands between ⟦ and ⟧."""
    text = re.sub("[⟦⟧]", "", expected)
    quoted = {place for start, end in quoted_spans(text) for place in range(start, end)}
    marked = "".join(
        "⟦" * (place in quoted and place - 1 not in quoted)
        + sign
        + "⟧" * (place in quoted and place + 1 not in quoted)
        for place, sign in enumerate(text)
    )
    assert marked == expected


@pytest.mark.parametrize(
    "marks",
    ['"{}"', "“{}”", "'{}'", "‘{}’", "„{}“", "„{}”", "«{}»", "« {} »", "»{}«", "”{}”", "``{}''", '“{}"'],
)
def test_the_marks_of_many_languages(marks):
    quotation = marks.format(TAKEN)
    assert_quoted(f"{OWN} Weir says ⟦{quotation}⟧ and so on. {OWN} Also ⟦{quotation}⟧ {OWN}")


@pytest.mark.parametrize(
    "text",
    [
        "他说：⟦“河流在一代人的时间里两次改道。水磨只好跟着搬迁。”⟧后来就没有人再建水磨了。",
        '他说⟦"河流在一代人的时间里两次改道。水磨只好跟着搬迁。"⟧后来就没有人再建水磨了。',
        "彼は⟦「川は一代のうちに二度も流れを変えた。水車も移された」⟧と書いた。",
        f"Weir says ⟦'the millers' trade was lost. {TAKEN}'⟧ {OWN}",
        "Weir blames ⟦'the stubborn pride of the millers'⟧ for it.",
        f"Weir says ⟦‘{TAKEN} It ruined the millers’⟧ (2014, p. 4).",
        f'Weir says ⟦"{TAKEN} That was in 1840"⟧ and no more.',
        f'Weir says ⟦"...{TAKEN}"⟧ and no more.',
        f"Weir says ⟦“they called it ‘the flit’ then. {TAKEN}”⟧ {OWN}",
        f"Weir says:\n\n⟦“{TAKEN}\n\n“{TAKEN}\n\n“{TAKEN}”⟧\n\n{OWN}",
        f'Weir says: ⟦"{TAKEN}\n\n{TAKEN}"⟧ (2014)',
        f'It was "never closed. {TAKEN} Weir says ⟦"the mills followed the river"⟧ somewhere.',
    ],
)
def test_a_true_opening_and_close(text):
    assert_quoted(text)


@pytest.mark.parametrize(
    "text",
    [
        f"It began in the '80s. {TAKEN} That was the millers' view.",
        f"It began in the ’80s. {TAKEN} That was the view of the millers’.",
        f"It was the class of ‘09. {TAKEN} They kept on goin’ then.",
        f"'Tis said so. {TAKEN} Nobody believed 'em.",
        "In the '80s nobody at all cared for the millers' view.",
        f'It was "never closed. {TAKEN} The pipe was 12" wide.',
        f"It was “never closed. {TAKEN} The pipe had a bore of 2.5”.",
        f"It was 'never closed. {TAKEN} The wall was 6' high.",
        f'It was "never closed. {TAKEN}\n\n{TAKEN} A "term" follows.',
        f'It was "never closed. {TAKEN}\n\n{TAKEN} This is stray" and more.',
        f"It was “never closed. {TAKEN} This one is of another kind» and more.",
        f"Home » Rivers. {TAKEN} Read more »",
    ],
)
def test_stray_marks_quote_nothing(text):
    assert_quoted(text)


@pytest.mark.parametrize(("mark", "longest"), [('"', 1500), ("'", 700)])
def test_a_long_quotation_must_be_cited(mark, longest):
    words = "w" * (longest - 1)
    assert_quoted(f"So ⟦{mark}{words}{mark}⟧ it goes.")
    assert_quoted(f"So {mark}{words}w{mark} it goes.")
    assert_quoted(f"So ⟦{mark}{words}w{mark}⟧ (Weir 4).")


def test_a_few_words_are_a_term():
    assert_quoted(f'A "{"w" * 18}" and a ⟦"{"w" * 19}"⟧.')


@pytest.mark.parametrize("indent", ["\t", "  ", "     "])
@pytest.mark.parametrize(
    ("width", "gap"), [(70, "\n"), (70, "\n\n"), (1000, "\n"), (1000, "\r\n\r\n"), (1000, "\r")]
)
@pytest.mark.parametrize(
    ("lead", "citation"),
    [
        (" Weir writes:", ""),
        ("", " (Weir, 2014, p. 4)"),
        ("", " (Weir 4)."),
        ("", " [3]"),
        (" Weir (2014) agrees.", ""),
    ],
)
def test_an_indented_block_that_is_led_up_to_or_cited(indent, width, gap, lead, citation):
    block = textwrap.fill(TAKEN + citation, width, initial_indent=indent, subsequent_indent=indent).lstrip()
    assert_quoted(
        gap.join([textwrap.fill(OWN + lead, width), f"{indent}⟦{block}⟧", textwrap.fill(OWN, width)])
    )


@pytest.mark.parametrize(
    "text",
    [
        f"{OWN}\n\nAbstract\n\n\t{TAKEN}\n\n{OWN}",
        f"Mills\n\n\t{OWN} Weir writes:\n\n\t{TAKEN} (Weir, 2014)\n\n\t{OWN}",
        f"Mills\n\n\t{OWN}\n\n\t{TAKEN} (Weir, 2014).\n\nAppendix\n\n{OWN} {OWN}",
        f"{OWN} {OWN}\n\n\t{TAKEN} (Weir, 2014).\n\n\t{TAKEN}",
        f"{OWN} These are the causes:\n\n  - {TAKEN}\n\n{OWN}",
        f"{OWN} It goes like this:\n\n" + textwrap.fill(TAKEN, 70, initial_indent="    "),
        f"{OWN}\n- The first cause was the price of stone,\n"
        + textwrap.indent(textwrap.fill(TAKEN, 70), "  "),
        f"{OWN}\nfor mill in mills:\n    total = cost_of_moving(mill, river, banks, stone, timber)[1]",
    ],
)
def test_other_indents_quote_nothing(text):
    assert_quoted(text)


def test_the_first_line_of_the_next_paragraph_is_not_quoted():
    block = textwrap.indent(textwrap.fill(f"{TAKEN} (Weir 4)", 70), "    ").lstrip()
    after = textwrap.fill(OWN, 70, initial_indent="    ")
    assert_quoted(f"{OWN} Weir writes:\n    ⟦{block}⟧\n{after}")
