"""Each cleaning pass against a plain twin, and the way back to the text as given."""

import html
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opt_prep
from opt_prep.base import arrays
from opt_prep.text.cleaning import CleanText
from opt_prep.text.language import load_language

PLAIN = "Glaciers deposit sediment across valleys. Mr. Hope sees a cape, e.g. on maps. It's 3.5 km away."
CYRILLIC = str.maketrans("aceopxyHM", "асеорхуНМ")


def clean(*texts, markup=True):
    packed = arrays.strings(["sliced off <b>", *texts])[1:]
    found = CleanText(arrays.bytes_in(packed), arrays.offsets_in(packed), load_language("en"), markup, True)
    return arrays.text(found.data, found.offsets).to_pylist()


def texts_of(*pieces):
    return st.lists(st.lists(st.sampled_from(pieces), max_size=60).map("".join), min_size=1, max_size=3)


@given(
    texts_of(
        "&eacute;",
        "&#233;",
        "&#xE9;",
        "&#150;",
        "&amp;",
        "&nbsp;",
        "&#128512;",
        "&owl;",
        "& ",
        ";",
        "é",
        "x" * 30,
    )
)
def test_entities_equal_pythons(texts):
    assert clean(*texts) == list(map(html.unescape, texts))


XML_PIECES = ["<owl", "</owl", "<mml:é-1", "</mml:é-1", "<?owl", "<1", ">", "/>", "?>", " ", "\n", " y"]


@settings(max_examples=500)
@given(texts_of(*XML_PIECES, "<owl>", "</owl>", ' x="a>b"', " x = 'c'", " x=1", ' x="'))
def test_tags_of_any_xml_equal_a_plain_twin(texts):
    name = r"[^\W\d][\w:.-]*+"
    tag = rf"""<([/?]?)({name})((?:\s+{name}\s*=\s*(?:"[^"]*"|'[^']*'))*+)\s*([/?]?)>"""

    def replacement(found):
        is_tag = found[1] or found[3] or found[4] == "/" or f"</{found[2]}>" in found.string
        return " " if is_tag else found[0]

    assert clean(*texts) == [re.sub(tag, replacement, text) for text in texts]


def test_the_published_presets_leave_the_tags_that_html_lacks():
    source = ["Owls <mml:mi>hunt</mml:mi>.", "Voles hide in tall grass all day."]
    kept = {
        preset: opt_prep.select(source, ["The mml mi hide."], k=1, preset=preset).source_indices
        for preset in ("default", "paper")
    }
    assert kept == {"default": [1], "paper": [0]}


def test_a_journal_s_xml_leaves_only_its_words():
    article = """<?xml version="1.0" encoding="UTF-8"?>
    <!DOCTYPE article PUBLIC "-//NLM//DTD JATS (Z39.96) Journal Archiving and Interchange DTD
    with MathML3 v1.3 20210610//EN" "JATS-archivearticle1-3-mathml3.dtd">
    <name><surname>Ito</surname><given-names>Aki</given-names></name>
    <table-wrap id="T1" position='anchor'><graphic xlink:href="t1.gif"/></table-wrap>
    <preformat><![CDATA[owls]]></preformat>"""
    assert re.findall(r"\w+", clean(article)[0]) == ["Ito", "Aki", "owls"]


@given(
    texts_of(
        "<b>",
        "</B>",
        "<p>",
        "<br/>",
        '<a href="x>y">',
        "<owl>",
        "<!-- <p> -->",
        " < ",
        " > ",
        "<script>a<b</script>",
        "x" * 30,
    )
)
def test_tags_equal_a_plain_twin(texts):
    def replacement(found):
        return "\n" if found[0] == "<br/>" else "\u2029" if found[0].startswith(("<p", "<s")) else ""

    pattern = r'<!--.*?-->|<script>.*?</script>|<a href="x>y">|</?(?i:b|p|br/)>'
    assert clean(*texts) == [re.sub(pattern, replacement, text) for text in texts]
    assert clean(*texts, markup=False) == texts


@given(texts_of("owl", "é", "Bee", " and ", "-", "\xad", " ", "\n", "\r\n", "4", "x" * 30))
def test_broken_words_equal_a_plain_twin(texts):
    def replacement(found):
        after, line_ends = (
            found.string[found.end() :],
            found[0].count("\n"),
        )
        if line_ends == 1 or (not line_ends and found[0][0] == "\xad"):
            return "" if after[0].islower() else found[0]
        return "" if not line_ends and after[0].islower() and not after.startswith("and ") else found[0]

    assert clean(*texts) == [re.sub(r"(?<=[a-zé\xad])[-\xad]\s+(?=\S)", replacement, text) for text in texts]


@pytest.mark.parametrize("mark", [*"\u200b\ufeff\u200c\u200d\u2060\u200e\u2062\xad\U000e0041"])
@pytest.mark.parametrize("pattern", [r"(?<=\b\w)(?=\w)", r"(?<=\w)(?=\w)"])
def test_invisible_characters_inside_words_change_nothing(mark, pattern, word_ids):
    assert word_ids(re.sub(pattern, mark, PLAIN)) == word_ids(PLAIN)


@pytest.mark.parametrize("mark", [*"\u200b\ufeff\u200e\u2063"])
def test_between_words_they_still_separate(mark, word_ids, split):
    assert word_ids(PLAIN.replace(" ", mark)) == word_ids(PLAIN)
    assert len(split(PLAIN.replace(" ", mark))) == 3
    assert word_ids(f"See how owls{mark}hunt{mark}small{mark}mice.") == word_ids(
        "See how owls hunt small mice."
    )


def test_a_shard_shows_the_word_whole_and_its_span_is_in_the_text_as_given():
    text = "Cats nap. Gla\u200bciers mo\u200bve. Bees hum."
    result = opt_prep.select(text, ["Gla\u200bciers move."], k=1)
    assert (result.source_text, result.target_text, result.source_spans) == (
        "Glaciers move.",
        "Glaciers move.",
        [(10, 26)],
    )


@given(st.randoms(use_true_random=False))
def test_look_alikes_are_undone_in_either_direction(chance):
    russian = "Сова охотится ночью, а орёл спит. Море рядом."
    latin = {ord(new): old for old, new in zip("aceopxyM", "асеорхуМ", strict=True)}
    for text, table, mixed in ((PLAIN, CYRILLIC, " vаlley"), (russian, latin, " нoчь")):
        disguised = "".join(each.translate(table) if chance.random() < 0.5 else each for each in text)
        assert clean(disguised + mixed) == [
            text + mixed.translate(CYRILLIC if text is russian else {0x430: "a"})
        ]


@pytest.mark.parametrize(
    "text",
    [
        "Сор и роса, а рост у Ани. Ο Άρης και ο νότος.",
        "The Russian words сор, орех and a Greek ο or ν stay.",
        "Компания Apple и ООО «Сахар» выпустили iPhoneом чехол для CEO фирмы SAP.",
        "Under 5 μm, a<b and c>d, AT&T; x[i](y) and a * b, the pre- and post-war years.",
        "A List<String> from <stdio.h> goes to <name>, <ann@example.org> or <https://example.org/>.",
        "If x<y and z=3 then w>2.",
    ],
)
def test_honest_text_stays(text):
    assert clean(text) == [text]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("dried and\n\n\fthen weighed", "dried and then weighed"),
        ("dried in the\n\n12\n\n\fOslo oven", "dried in the Oslo oven"),
        ("photo-\n\f12\nsynthesis", "photosynthesis"),
        ("It ended.\n\fthen", "It ended.\n\fthen"),
        ("sedi- ment, DE-\nPOSIT, 3-\n4", "sediment, DEPOSIT, 3-\n4"),
        ("un**believ**able, see [it](http://x.org/a_(b)).", "unbelievable, see [it."),
        ("gla&#8203;ciers", "glaciers"),
    ],
)
def test_what_was_meant(text, meant):
    assert clean(text) == [meant]


DIRT = [
    *(
        "<b>",
        "</b>",
        "<br>",
        "<p>",
        "<!--",
        "-->",
        "<nav>",
        "</nav>",
        "<",
        "&nbsp;",
        "&eacute;",
        "&#",
        "**",
        "](a/b)",
    ),
    *"\u200b\u200f\xad\f\n\r\t -.?|#1)é中о",
    *("owl", "The", "''", "»", "- ", "1. "),
]


@settings(max_examples=600)
@given(texts_of(*DIRT), st.sampled_from(["auto", "break"]))
def test_spans_ascend_within_their_document_whatever_its_neighbours(scan, texts, lines):
    together = scan(texts, lines=lines)
    bounds = together.sentences.bounds
    spans = together.code_point_spans(np.arange(bounds[-1]), bounds)
    shown = together.texts().to_pylist()
    for index, text in enumerate(texts):
        own = slice(bounds[index], bounds[index + 1])
        edges = [0, *np.column_stack([spans.starts[own], spans.ends[own]]).ravel(), len(text)]
        assert edges == sorted(edges)
        cut = [text[start:end] for start, end in zip(spans.starts[own], spans.ends[own], strict=True)]
        assert [re.sub(r"[\s\u200b\u200f]", "", each) for each in cut] == [
            re.sub("[ \u200f]", "", each) for each in shown[own]
        ]
        assert scan([text], lines=lines).texts().to_pylist() == shown[own]


@pytest.mark.parametrize(
    "piece",
    [
        "<!--",
        "<nav>",
        "<a x='",
        "<owl>",
        "</owl",
        "<owl x='",
        "](a",
        "a\u200b",
        "a- ",
        "\f",
        "1\n",
        "&a",
        "aо",
        "* ",
        " \n\f1",
    ],
)
def test_long_runs_of_one_thing_take_linear_time(piece, scan):
    # With quadratic time this would not end.
    assert len(scan([piece * 500_000], max_sentences=10**6).offsets) == 2


def test_explain_marks_the_words_that_were_compared():
    text = opt_prep.explain(
        source="Th&eacute;&acirc;tre and phоto-\nsynthesis.", target="Théâtre photosynthesis."
    ).text(colour=True)
    assert all(f"\x1b[1m{word}\x1b[0m" in text for word in ("Th&eacute;&acirc;tre", "phоto- synthesis"))
