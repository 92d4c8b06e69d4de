import json
import re
import unicodedata

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from opt_prep import OptPrepError
from opt_prep.text.scanned import joined_texts
from opt_prep.text.sentences import LONGEST_SENTENCE

PIECES = [
    *".!?…。．\"'“”»«()[]•\n\r\t\0\u2029 ,",
    "  ",
    "Mr",
    "e.g",
    "The",
    "4",
    "é",
    "e\u0301",
    "😀",
    "中",
    "ก",
    "no",
]
documents = st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=120).map("".join))


def is_space(character):
    return unicodedata.category(character) in ("Cc", "Zs", "Zl", "Zp") or character in "\ufeff\u200b"


def folded(text):
    return re.sub(" +", " ", "".join(" " if is_space(c) else c for c in text)).strip(" ")


@pytest.mark.parametrize(
    "expected",
    [
        ["Kim et al. saw it in Fig. 2 of the U.S. report."],
        ["It held.", "[4] Then it broke.", '"Why?" she asked.'],
        ["It held.[4]", "Then it broke."],
        ["She moved to the U.S.", "The move went well."],
        ["Dr. J. A. Lee paid $3.50, e.g. The Times said.", "He left."],
        ['He said "stop."', "(It was late.)", "Nobody did."],
        ["The answer is no.", "Bob agreed with No. 5."],
        ["1. Mix the flour.", "2. Bake it."],
        ["Well... maybe not...", "Then again, yes!"],
        ["text in lower case .", "it still splits ."],
        ["• apples\n", "• pears"],
        ["See Oak v. Elm, 12 F. Supp. 3d 4 (2d Cir. 2001), under Fed. R. Evid. 702.", "It held."],
        ["as in kim et al . ( 2019 ) , i.e . with dropout , see fig . 2 .", "it works ."],
        ["`` go home . ''", "they went ."],
        ["**Stop now.**", "_Really._", "Go."],
        ["It was a new measure.3", "The answer is y.", "Nobody knew."],
        ["Call java.util.List or os.Open(x) on Mr.Lee and www.Example.com now."],
    ],
)
def test_english(split, expected):
    assert split(" ".join(expected)) == [sentence.strip() for sentence in expected]


@pytest.mark.parametrize(
    ("lang", "joiner", "expected"),
    [
        ("de", " ", ["Am 3. Oktober kam z.B. Dr. Müller.", "Er rief: „Halt!“", "Über uns flog ein Kranich."]),
        ("fr", " ", ["Il a dit « non. »", "Pourquoi ?", "Personne ne sait."]),
        ("fr", " ", ["« Quel vent ! » cria le pilote.", "— Tu viens ? demanda Anne.", "Il partit."]),
        ("ru", " ", ["Ты идёшь? — спросил он.", "Она молчала."]),
        ("en", "", ["The shop shut in spring.", "Nobody came!", "Rents rose in 2007.", "The town shrank."]),
        ("el", " ", ["Πού είναι;", "Ποιος ξέρει\u037e", "Κανείς."]),
        ("hy", " ", ["Անձրև է գալիս:", "Գնանք տուն:"]),
        ("hi", " ", ["बारिश हुई |", "हम घर गए |"]),
        ("he", " ", ["יורד גשם.\u200f", "נלך הביתה."]),
        ("zh", "", ["他说：“下雨了。”", "“真的吗？”", "我们回家吧!", "好。"]),
        ("ja", "", ["雨が降った。", "「本当？」", "円周率は３．１４だ。"]),
        ("hi", " ", ["बारिश हो रही है।", "हम घर चलें।"]),
        ("ar", " ", ["هل تمطر؟", "نعم."]),
        ("th", " ", ["วันนี้ฝนตกหนักมากจนน้ำท่วมถนนหน้าบ้านของเรา", "พรุ่งนี้ โรงเรียนจึงปิด"]),
    ],
)
def test_other_languages(split, lang, joiner, expected):
    assert split(joiner.join(expected), lang=lang) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_blank_line_splits_and_wrapping_does_not(split, newline):
    text = "A heading\n \nA sentence that was\nWrapped by hand.\n".replace("\n", newline)
    assert split(text) == ["A heading", "A sentence that was Wrapped by hand."]


@pytest.mark.parametrize(
    "text", ["so we went on " * 75_000, "字" * 300_000, "x.[" + "1, " * 300_000, "." * 10**6]
)
def test_text_without_boundaries_is_cut_into_bounded_pieces(split, text):
    pieces = split(text)
    assert max(map(len, pieces)) <= LONGEST_SENTENCE
    assert (" " if " " in text else "").join(pieces) == text.strip()


@pytest.mark.parametrize("segmenter", ["fast", "spacy"])
def test_spans_cut_their_sentences_and_lose_nothing(segmenter):
    from opt_prep.base import arrays
    from opt_prep.base.settings import Settings
    from opt_prep.text.scanner import Scanner

    scanner = Scanner(Settings(segmenter=segmenter), drop_stop_words=True, stem=True)

    @given(st.lists(documents, min_size=1, max_size=4))
    def check(texts):
        scanned = scanner.scan(arrays.strings(["sliced off", *texts])[1:], "source")
        bounds, sentences = scanned.sentences.bounds, scanned.texts()
        spans = scanned.code_point_spans(np.arange(bounds[-1]), bounds)
        for index, text in enumerate(texts):
            own = slice(bounds[index], bounds[index + 1])
            cut = [text[start:end] for start, end in zip(spans.starts[own], spans.ends[own], strict=True)]
            assert list(map(folded, cut)) == sentences[own].to_pylist()
            assert not any(is_space(piece[0]) or is_space(piece[-1]) for piece in cut)
            assert folded("".join(cut)).replace(" ", "") == folded(text).replace(" ", "")
            assert joined_texts(sentences, bounds)[index].as_py() == " ".join(map(folded, cut))

    check()


@given(st.lists(documents, min_size=2, max_size=4))
def test_neighbouring_documents_change_nothing(scan, texts):
    together, alone = scan(texts), [scan([text]) for text in texts]
    assert together.texts().to_pylist() == [s for each in alone for s in each.texts().to_pylist()]
    assert together.words.ids.tolist() == [word for each in alone for word in each.words.ids.tolist()]


def test_any_saved_spacy_pipeline_sets_the_boundaries(split, tmp_path):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer", config={"punct_chars": [";"]})
    pipeline.to_disk(tmp_path)
    assert split("One. Two; three.", segmenter="spacy", spacy_model=str(tmp_path)) == ["One. Two;", "three."]


def test_a_missing_spacy_pipeline_is_named(split):
    with pytest.raises(OptPrepError, match="no_such_pipeline"):
        split("One.", segmenter="spacy", spacy_model="no_such_pipeline")


def test_boundary_f1_on_web_text(scan, corpora):
    def inner(sentences):
        return set(np.cumsum([len("".join(sentence.split())) for sentence in sentences])[:-1])

    rows = list(map(json.loads, (corpora / "boundaries/ewt-dev.jsonl").read_bytes().splitlines()))
    scanned = scan([row["text"] for row in rows])
    sentences, bounds = scanned.texts().to_pylist(), scanned.sentences.bounds
    pairs = [
        (inner(sentences[bounds[i] : bounds[i + 1]]), inner(row["sentences"])) for i, row in enumerate(rows)
    ]
    assert 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs) >= 0.92
