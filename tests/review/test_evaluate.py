import numpy as np
import pytest
from PIL import Image

from opt_prep.base.arrays import to_dense
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.matching.engine import Engine
from opt_prep.matching.selectors import SELECTORS
from opt_prep.review.explain import find_pair

LETTERS = ["aa.", "bb.", "cc.", "dd."]
PAIRS = [
    {"source": LETTERS, "target": LETTERS, "label": 1, "source_gold": [1, 2, 3], "target_gold": [0]},
    {"source": LETTERS, "target": LETTERS, "label": 1, "source_gold": [3]},
    # A negative pair's marks mean nothing.
    {"source": LETTERS, "target": ["xx.", "yy.", "zz.", "ww."], "label": 0, "source_gold": [0]},
]


def values(result, kind="metrics"):
    return {name: spread["value"] for name, spread in result[kind].items()}


def test_metrics_of_a_worked_example(evaluate, jsonl):
    report = evaluate(jsonl(PAIRS), "--selector", "lead", "--k", "2,all")
    assert (report["pairs"], report["labelled_pairs"]) == (3, {"source": 2, "target": 1})
    expected = {
        "source_recall": (1 / 2 + 0) / 2,
        "source_precision": (1 / 2 + 0) / 2,
        "source_mrr": (1 / 2 + 1 / 4) / 2,
        "target_recall": 1,
        "target_precision": 1 / 2,
        "target_mrr": 1,
        "text_kept": 1 / 2,
        "cosine_auc": 1,
    }
    two, everything = report["results"]
    assert {name: values(two)[name] for name in expected} == pytest.approx(expected)
    assert values(everything)["source_recall"] == values(everything)["text_kept"] == 1
    assert values(everything, "differences")["source_recall"] == 3 / 4
    assert everything["differences"]["source_mrr"] == {"value": 0, "low": 0, "high": 0}


def test_invert_is_measured_by_plain_recall(evaluate, jsonl):
    (result,) = evaluate(jsonl(PAIRS), "--selector", "lead", "--k", 2, "--invert")["results"]
    assert values(result)["source_recall"] == pytest.approx((2 / 3 + 1) / 2)


def test_a_sweep_gives_what_each_of_its_settings_gives_alone(evaluate):
    sweep = ["--preset", "default,paper", "--selector", "opt", "--selector", "greedy", "--eps", "0.1,1"]
    results = evaluate("--dataset", "demo", *sweep, "--k", "1,3")["results"]
    # `greedy` has no eps.
    assert len(results) == 2 * 3 * 2
    for result in results:
        options = [
            part
            for name in ("preset", "selector", "eps", "k")
            for part in (f"--{name}", result["settings"][name])
        ]
        assert evaluate("--dataset", "demo", *options)["results"][0]["metrics"] == result["metrics"]


def test_a_tiny_eps_ranks_by_the_weights_without_caps():
    # The results page relies on this for its line without caps.
    engine = Engine(Settings(eps=1e-6))
    pair = find_pair(open_inputs([], ReadOptions(dataset="demo")), 1, None)
    with engine.compare(pair) as comparison:
        scores, matrix = SELECTORS["opt"](comparison, engine.settings), to_dense(comparison.similarities, 0)
    weights = matrix * np.exp(matrix / engine.settings.reg)
    for found, axis in ((scores.source, 1), (scores.target, 0)):
        assert found / found.sum() == pytest.approx(weights.sum(axis) / weights.sum(), rel=1e-6, abs=0)


def test_shards_measure_as_their_input_does_but_for_mrr(cli, evaluate, jsonl, tmp_path):
    options = jsonl(PAIRS), "--selector", "lead"
    cli("select", *options, "--k", 3, "--out", tmp_path / "shards")
    stored = evaluate(tmp_path / "shards", "--k", "2,3")
    assert "MRR ranks them by stored score" in stored["notes"][0]
    for ours, fresh in zip(stored["results"], evaluate(*options, "--k", "2,3")["results"], strict=True):
        assert values(ours)["source_mrr"] == (1 / 2 + 0) / 2
        assert set(fresh["metrics"]) - set(ours["metrics"]) == {"text_kept"}
        assert all(
            fresh["metrics"][name] == ours["metrics"][name]
            for name in ours["metrics"]
            if name != "source_mrr"
        )


def test_what_shards_cannot_answer_is_refused(cli, jsonl, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    cli("select", jsonl(PAIRS), "--k", 2, "--out", first)
    cli("select", "--dataset", "demo", "--out", second)
    for args, code, message in [
        (["--k", 3], 2, "was written with --k 2"),
        (["--selector", "greedy"], 2, "--selector cannot apply"),
        ([jsonl(PAIRS)], 2, "together with other inputs"),
        (["--seed", -1], 2, "--seed is -1"),
        ([second], 1, "hold different pairs"),
    ]:
        result = cli("evaluate", first, *args)
        assert result.exit_code == code and message in result.stderr


def test_a_pair_that_one_preset_rejects_is_left_out_for_all(cli, evaluate, jsonl):
    # Only `authors` links sentences by their stop words.
    stop_words = {"source": ["the"] * 9, "target": ["the"] * 9, "source_gold": [8], "label": 1}
    path = jsonl([PAIRS[0], stop_words, {"source": "no target"}, *PAIRS[1:]])
    options = "--preset", "default,authors", "--max-links", 50
    report = evaluate(path, *options, "--on-error", "skip")
    assert report["notes"] == ["Bad rows skipped: 2."]
    assert report["results"] == evaluate(jsonl(PAIRS, "good.jsonl"), *options)["results"]
    assert "row 3" in cli("evaluate", path).stderr


def test_a_sample_follows_its_seed(evaluate, jsonl):
    path = jsonl(PAIRS * 100)
    first, again, other = (evaluate(path, "--sample", 0.3, "--seed", seed) for seed in (0, 0, 1))
    assert 60 < first["pairs"] < 120
    assert first == again and first["labelled_pairs"] != other["labelled_pairs"]


def test_copies_of_a_pair_narrow_the_interval_unless_documents_are_resampled(evaluate, jsonl):
    path = jsonl([{**pair, "target_id": str(number)} for number, pair in enumerate(PAIRS[:2])] * 100)
    by_pair, by_target = (
        evaluate(path, "--selector", "lead", "--k", 2, "--resample", unit)["results"][0]["metrics"][
            "source_recall"
        ]
        for unit in ("pair", "target")
    )
    assert 0.2 < by_pair["low"] < 0.25 < by_pair["high"] < 0.3
    assert by_target == {"value": 0.25, "low": 0, "high": 0.5}


def test_without_labels_the_table_says_what_is_missing(cli, jsonl):
    result = cli("evaluate", jsonl([{"source": "A b.", "target": ""}]))
    assert "100.0%" in result.stdout and "no R@k" in result.stdout and "no AUC" in result.stdout


def test_the_table_names_what_varies_and_signs_differences(cli, jsonl):
    options = "--selector", "lead", "--k", "2,all", "--differences", "--bootstrap", 0
    lines = cli("evaluate", jsonl(PAIRS), *options).stdout.splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["selector", "k", "R@k", "P@k", "MRR", "text", "kept"],
        ["lead", "2", "0.250", "0.250", "0.375", "50.0%"],
        ["lead", "all", "+0.750", "+0.250", "+0.000", "100.0%"],
    ]


def test_a_plot_sweeps_k_unless_it_is_given(evaluate, tmp_path):
    report = evaluate("--dataset", "demo", "--selector", "opt,lead", "--plot", tmp_path / "k.png")
    assert [result["settings"]["k"] for result in report["results"]] == [1, 2, 3, 5, 10, 20] * 2
    colours = {colour for _, colour in Image.open(tmp_path / "k.png").convert("RGB").getcolors(1 << 20)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--selector", "opt,best"], "'best' is not one of"),
        (["--k", "5,0"], "--k is 0"),
        (["--selector", "greedy", "--eps", "0.5,2"], "--eps is 2.0"),
        (["--sample", "nan"], "--sample is nan"),
        (["--plot", "k.gif"], "must end in .png"),
        (["--plot", "no-such-folder/k.png"], "does not exist"),
    ],
)
def test_bad_options_are_usage_errors(cli, args, message):
    result = cli("evaluate", "--dataset", "demo", *args)
    assert result.exit_code == 2 and message in result.stderr
