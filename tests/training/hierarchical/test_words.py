import pytest

from opt_prep.base.errors import InputError
from opt_prep.training.hierarchical import Vocabulary, pretrained_embedding, split_words

VOCABULARY = Vocabulary(["café", "zebra", "absent"])
CLEAN = "café 0.5 -1\n. . . 7 7\nzebra 2 3e-1\nZebra 9 9\n"


def test_words_keep_accents_and_split_unspaced_scripts():
    assert split_words("Café, 文本ok") == ["café", ",", "文", "本", "ok"]


def test_a_word_of_one_pair_is_unknown_however_often_it_occurs_there():
    vocabulary = Vocabulary.count(["b a copied copied", "a b", "b"])
    assert vocabulary.ids(["A b copied new b"], max_length=4) == [[2, 1, 0, 0]]


@pytest.mark.parametrize(
    "text",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", " \r\n\r\n"), "4 2\n" + CLEAN, CLEAN.replace(" ", "\t")],
    ids=["clean", "bom", "crlf and blanks", "word2vec header", "tabs"],
)
def test_glove_files_are_read(text, tmp_path):
    (tmp_path / "glove.txt").write_bytes(text.encode())
    vocabulary, embedding = pretrained_embedding(tmp_path / "glove.txt", VOCABULARY)
    assert list(vocabulary.numbers) == ["café", "zebra", "absent", ". . ."]
    assert embedding.weight[1:3].flatten().tolist() == pytest.approx([0.5, -1, 2, 0.3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("café 1 2\nzebra 1\n".encode(), "line 2: expected a word and 2 numbers"),
        (b"other 1 2\nzebra 1 nan\n", "line 2: expected a word and then numbers"),
        (CLEAN.encode("utf-16"), "line 1: .* UTF-8"),
        (b"other 1 2\n", "none of the training words"),
    ],
)
def test_bad_vector_files_name_the_line(content, message, tmp_path):
    (tmp_path / "glove.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        pretrained_embedding(tmp_path / "glove.txt", VOCABULARY)
