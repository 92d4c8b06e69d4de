import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoTokenizer

import opt_prep

BERT = "google-bert/bert-base-uncased"
DEMO = json.loads((Path(opt_prep.__file__).parent / "corpus/demo.jsonl").read_bytes().splitlines()[0])


@pytest.fixture(scope="module")
def by_words(tmp_path_factory):
    """One token a word and three special ones, in a file that asks for truncation and padding."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "|": 1}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("| $A |", "| $A | $B |", [("|", 1)])
    tokenizer.enable_truncation(6)
    tokenizer.enable_padding(length=6)
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def first_that_fit(tokenizer, source_sizes, target_sizes, room, **options):
    sides = ([" ".join(["w"] * size) for size in sizes] for sizes in (source_sizes, target_sizes))
    found = opt_prep.select(*sides, selector="lead", max_tokens=room + 3, tokenizer=tokenizer, **options)
    return found.source_indices, found.target_indices


@pytest.mark.parametrize(
    ("source", "target", "room", "k", "expected"),
    [
        pytest.param([2, 2, 2], [2, 2, 2], 12, 5, ([0, 1, 2], [0, 1, 2]), id="exact fit"),
        pytest.param([2, 2, 2], [2, 2, 2], 11, 5, ([0, 1, 2], [0, 1]), id="sides take turns"),
        pytest.param([2, 2, 2], [2, 2, 2], 99, 2, ([0, 1], [0, 1]), id="k still holds"),
        pytest.param([2] * 9, [2], 12, "all", ([0, 1, 2, 3, 4], [0]), id="unused room goes to the other"),
        pytest.param([50, 2, 2], [2], 10, 2, ([1], [0]), id="too long is passed over"),
        pytest.param([50, 50, 2, 2], [2], 10, 2, ([2], [0]), id="beyond k only for a first sentence"),
        pytest.param([9, 3], [4], 10, 5, ([1], [0]), id="the source leaves the target room"),
        pytest.param([50], [50], 10, 5, ([], []), id="nothing fits"),
        pytest.param([], [4, 4, 4], 10, 5, ([], [0, 1]), id="empty side"),
    ],
)
def test_which_sentences_are_kept(by_words, source, target, room, k, expected):
    assert first_that_fit(by_words, source, target, room, k=k) == expected


def test_invert_keeps_the_first_of_the_others_that_fit(by_words):
    assert first_that_fit(by_words, [2] * 9, [2] * 9, 8, k=1, invert=True) == ([1, 2], [1, 2])
    assert first_that_fit(by_words, [2] * 9, [2] * 9, 8, k="all", invert=True) == ([2, 3], [2, 3])


def test_a_wide_window_changes_nothing(by_words):
    pair = DEMO["source"], DEMO["target"]
    assert opt_prep.select(*pair, max_tokens=10_000, tokenizer=by_words) == opt_prep.select(*pair)


@pytest.mark.parametrize("name", [BERT, "FacebookAI/roberta-base", "google/bert_uncased_L-2_H-128_A-2"])
def test_the_trainers_tokenizer_never_counts_more(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    words = st.sampled_from(
        ["Unquestionably", "tide", "moon.", "[SEP]", "<s>", "月亮", "🌙", "é", "", "1.5e-3"]
    )
    documents = st.lists(st.lists(words, max_size=12).map(" ".join), max_size=8)

    @settings(max_examples=60)
    @given(documents, documents, st.integers(6, 60), st.sampled_from([2, "all"]), st.booleans())
    def check(source, target, size, k, invert):
        found = opt_prep.select(source, target, k=k, invert=invert, max_tokens=size, tokenizer=name)
        assert len(tokenizer([found.source_text], [found.target_text])["input_ids"][0]) <= size

    check()
    found = opt_prep.select(DEMO["source"], DEMO["target"], k="all", max_tokens=256, tokenizer=name)
    assert 240 <= len(tokenizer(found.source_text, found.target_text)["input_ids"]) <= 256
    assert set(DEMO["source_gold"]) <= set(found.source_indices)


def test_the_default_tokenizer_is_recorded_and_needs_no_torch(tmp_path):
    script = (
        "import sys, opt_prep; from opt_prep.runs.shards import open_shards;"
        "opt_prep.select_files(dataset='demo', out=sys.argv[1], max_tokens=128);"
        "print(open_shards(sys.argv[1]).settings.tokenizer, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], capture_output=True, text=True)
    assert done.stdout.split() == [BERT, "False"], done.stderr


def test_bad_windows_are_refused_before_anything_is_written(cli, by_words, tmp_path):
    select = ["select", "--dataset", "demo", "--out", tmp_path / "out", "--max-tokens"]
    small = cli(*select, 4, "--tokenizer", by_words)
    assert small.exit_code == 2 and "at least 5" in small.stderr
    empty = cli(*select, 64, "--tokenizer", tmp_path)
    assert empty.exit_code == 1 and f"--tokenizer {tmp_path} is not" in empty.stderr
    assert not (tmp_path / "out").exists()
