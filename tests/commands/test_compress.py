"""`compress`, with real tokenizers and the default models."""

import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import opt_prep
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.settings import Settings
from opt_prep.commands.compress import CompressOptions, compress_pairs
from opt_prep.matching.engine import Engine

BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
QUERY = "When did the lighthouse lose its keeper?"
ANSWER = "The lighthouse lost its last keeper in 1987."
# Each has six tokens of BERT, and none shares a word with the query.
FILLER = [f"Farm {number} grows winter barley." for number in range(60)]
ISLAND = [
    "The island lies two hours off the coast.",
    "Puffins and gannets breed on its cliffs in their thousands.",
    "A ferry calls twice a week.",
    "The school closed when the last family left.",
]
GERMAN = "Die Insel liegt weit vor der Küste. Die Leuchttürme haben keine Wärter mehr. Es regnet dort oft."


def with_answer_at(place):
    return [*FILLER[:place], ANSWER, *FILLER[place:]]


def size(query, text, name=BERT):
    return len(Tokenizer.from_pretrained(name).encode(query, text))


def test_room_goes_to_the_match_then_its_neighbours_then_the_opening():
    document = with_answer_at(40)
    kept = [opt_prep.compress(QUERY, document, k=k).indices for k in (1, 3, None)]
    assert kept == [[40], [39, 40, 41], [0, 1, 39, 40, 41]]


def test_a_window_is_filled_beyond_five_sentences_unless_k_is_given():
    document = with_answer_at(40)
    result = opt_prep.compress(QUERY, document, max_tokens=128)
    assert 128 - 6 < size(QUERY, result.text) <= 128
    assert result.text == " ".join(document[number] for number in result.indices)
    assert opt_prep.compress(QUERY, document, max_tokens=128, k=3).indices == [39, 40, 41]


def test_a_document_that_just_fits_comes_whole():
    whole = " ".join(ISLAND)
    assert opt_prep.compress(QUERY, whole, max_tokens=size(QUERY, whole)).text == whole
    assert len(opt_prep.compress(QUERY, whole, max_tokens=size(QUERY, whole) - 1).indices) == 3


def test_the_opening_gains_once_twenty_sentences_are_on_the_subject():
    def kept(matches):
        document = FILLER[:40]
        for number in range(matches):
            document += [f"Seal {number} basks.", FILLER[40 + number]]
        return opt_prep.compress("seal", document, k=3).indices

    assert kept(19) == [40, 42, 44]
    assert kept(20) == [0, 1, 40]


def test_every_sentence_of_a_long_query_counts():
    query = "Which birds breed on the cliffs? How often does the ferry call? Why was the school closed?"
    document = [*FILLER[:9], ISLAND[1], *FILLER[9:20], ISLAND[2], *FILLER[20:], ISLAND[3]]
    assert opt_prep.compress(query, document, k=3).text == " ".join(ISLAND[1:])


def test_a_repeated_sentence_is_kept_once():
    assert opt_prep.compress(QUERY, [ANSWER] * 3 + FILLER, k=3).text.count(ANSWER) == 1


def test_spans_count_code_points_of_the_document_as_given():
    document = "Möwen 🌊 circle.\r\n\r\nThe lighthouse lost\r\nits last keeper in 1987.  Seals bask."
    result = opt_prep.compress(QUERY, document, k=1)
    [(start, end)] = result.spans
    assert document[start:end] == "The lighthouse lost\r\nits last keeper in 1987."
    assert (result.text, result.indices, result.matched, result.cut) == (ANSWER, [1], True, False)


def test_empty_and_ignored_sentences_keep_their_numbers_and_take_no_room():
    notice = "Ask the lighthouse keeper for our cookie policy."
    result = opt_prep.compress(QUERY, [notice, "", ANSWER, "", "Seals bask."], k=2, ignore_text=notice)
    assert (result.indices, result.spans) == ([2, 4], None)


def test_without_a_match_it_says_so_and_gives_the_opening():
    result = opt_prep.compress(QUERY, FILLER, k=2)
    assert (result.matched, result.similarity, result.indices) == (False, 0, [0, 1])


def test_similarity_tells_an_answer_from_a_stray_word():
    stray = opt_prep.compress(QUERY, [*ISLAND, "A zoo keeper feeds otters, penguins and seals at noon."])
    assert 0 < 2 * stray.similarity < opt_prep.compress(QUERY, [*ISLAND, ANSWER]).similarity


@pytest.mark.parametrize("document", ["", " \n", [], ["", ""]])
@pytest.mark.parametrize("options", [{}, {"max_tokens": 32}])
def test_an_empty_document_gives_an_empty_text(document, options):
    result = opt_prep.compress(QUERY, document, **options)
    assert (result.text, result.indices, result.matched, result.cut) == ("", [], False, False)


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_of_a_sentence_that_is_too_long_the_matching_words_are_kept(name):
    padding = "and unquestionably barley grew " * 100
    sentence = f"{padding}until the lighthouse keeper left {padding}"
    result = opt_prep.compress(QUERY, ["Seals bask.", sentence], max_tokens=40, tokenizer=name)
    assert "lighthouse keeper" in result.text
    assert f" {result.text} " in sentence
    assert (result.indices, result.cut) == ([1], True)
    assert 32 < size(QUERY, result.text, name) <= 40


def test_a_long_sentence_without_spaces_is_cut_too():
    result = opt_prep.compress("灯塔", "大麦生长" * 60 + "灯塔看守" + "海豹休息" * 60, max_tokens=24)
    assert "灯塔" in result.text
    assert size("灯塔", result.text) == 24


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_the_pair_as_the_model_encodes_it_always_fits(name):
    tokenizer = Tokenizer.from_pretrained(name)
    words = st.sampled_from(["Unquestionably", "tide", "moon.", "[SEP]", "<s>", "月亮", "🌙", "é", "1.5e-3"])
    texts = st.lists(words, min_size=1, max_size=25).map(" ".join)

    @settings(max_examples=150)
    @given(texts, st.lists(texts, min_size=1, max_size=8), st.integers(4, 60))
    def check(query, document, room):
        window = len(tokenizer.encode(query, "")) + room
        result = opt_prep.compress(query, document, max_tokens=window, tokenizer=name)
        assert result.text
        assert len(tokenizer.encode(query, result.text)) <= window
        assert result.indices == sorted(set(result.indices))

    check()


def test_a_loaded_tokenizer_counts_as_its_name_does_even_if_it_truncates():
    tokenizer = Tokenizer.from_pretrained(ROBERTA)
    tokenizer.enable_truncation(8)
    by_name = opt_prep.compress(QUERY, FILLER, max_tokens=50, tokenizer=ROBERTA)
    assert opt_prep.compress(QUERY, FILLER, max_tokens=50, tokenizer=tokenizer) == by_name


def test_a_query_that_leaves_no_room_is_refused():
    taken = size(QUERY, "")
    with pytest.raises(opt_prep.UsageError, match=f"max_tokens is {taken}, .* no room: .* take {taken}"):
        opt_prep.compress(QUERY, ANSWER, max_tokens=taken)
    assert opt_prep.compress(QUERY, ANSWER, max_tokens=taken + 1).text == "lighthouse"


def test_a_text_is_never_taken_for_a_path(tmp_path):
    path = tmp_path / "island.txt"
    path.write_text(ANSWER)
    assert opt_prep.compress(QUERY, str(path)).text == str(path)


@pytest.mark.parametrize(
    ("query", "document", "options", "message"),
    [
        ([QUERY], ANSWER, {}, "'query' must be a text"),
        (QUERY, Path("island.txt"), {}, "'document' must be a text or a list"),
        (QUERY, [ANSWER, None], {}, "'document' must be a text or a list"),
        (QUERY, ANSWER, {"tokenizer": BERT}, "needs max_tokens"),
        (QUERY, ANSWER, {"k": 0}, "k is 0"),
        (QUERY, FILLER, {"max_sentences": 9}, "has 60 sentences"),
    ],
)
def test_bad_input_is_named(query, document, options, message):
    with pytest.raises(opt_prep.OptPrepError, match=message):
        opt_prep.compress(query, document, **options)


def test_a_short_query_is_stemmed_in_the_language_of_the_document():
    assert opt_prep.compress("Leuchtturm", GERMAN, k=1).indices == [1]


def test_full_meaning_finds_other_words_and_still_tells_when_nothing_matches():
    assert not opt_prep.compress("Where do seabirds nest?", ISLAND, k=1).matched
    by_meaning = opt_prep.compress("Where do seabirds nest?", ISLAND, k=1, meaning="full")
    assert (by_meaning.indices, by_meaning.matched) == ([1], True)
    assert not opt_prep.compress("How do I bake sourdough?", ISLAND, k=1, meaning="full").matched


def test_it_takes_a_cosine_of_a_fifth_to_match_without_a_shared_word():
    class TwoDirections:
        """Each text has a direction of its own, and a query that is a number leans that far to the answer."""

        def encode(self, sentences):
            vectors = np.zeros((len(sentences), 4096))
            for vector, sentence in zip(vectors, sentences, strict=True):
                lean = 1.0 if sentence == ANSWER else 0.0
                if sentence.startswith("0."):
                    lean = float(sentence)
                vector[0] = lean
                vector[1 + sum(sentence.encode()) % 4095] = (1 - lean**2) ** 0.5
            return vectors

    options = {"meaning": "full", "encoder": TwoDirections()}
    assert not opt_prep.compress("0.19", ANSWER, **options).matched
    assert opt_prep.compress("0.21", ANSWER, **options).matched


def test_a_batch_in_two_languages_gives_what_its_pairs_give_alone():
    queries = [QUERY, "Leuchtturm", "ferry", QUERY]
    documents = [" ".join(with_answer_at(30)), GERMAN, " ".join(ISLAND), ""]
    sides = Documents(pa.array(queries, pa.large_string())), Documents(pa.array(documents, pa.large_string()))
    batch = PairBatch(np.arange(4), pa.array(list("abcd")), pa.nulls(4, pa.int64()), *sides)
    alone = [opt_prep.compress(*pair, max_tokens=30) for pair in zip(queries, documents, strict=True)]
    assert compress_pairs(Engine(Settings()), batch, CompressOptions(max_tokens=30)) == alone


def test_the_example_finds_an_answer_far_past_the_models_window(tmp_path, capsys):
    documents = {"decoy.txt": ["A lighthouse stands here.", *FILLER], "answer.txt": with_answer_at(60)}
    for name, sentences in documents.items():
        (tmp_path / name).write_text(" ".join(sentences))
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/rerank.py"))["main"]
    main(QUERY, [str(tmp_path / name) for name in documents])
    assert capsys.readouterr().out.splitlines()[0].endswith("answer.txt")
