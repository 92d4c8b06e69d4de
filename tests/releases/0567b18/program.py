"""A user's program, written against the docs of commit 0567b18. It runs in an empty folder.

With the argument `train`, it also uses what needs that extra. It has taken the changelog's upgrade step of
leaving out the options that did nothing.
"""

import contextlib
import inspect
import io
import json
import random
import runpy
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

import opt_prep
from opt_prep import Explanation, InputError, OptPrepError, Selection, Transport, UsageError

SETTINGS = {
    **{"k": 2, "source_k": 1, "target_k": "all", "eps": 0.25, "preset": "default", "reg": 0.1, "iters": 50},
    **{"lang": "en", "selector": "opt", "seed": 1, "invert": False, "cost": "overlap", "encoder": None},
    **{"max_tokens": None, "tokenizer": None, "segmenter": "fast", "spacy_model": None, "lines": "auto"},
    **{"max_sentences": 99, "max_links": 9999, "markup": "auto", "passages": True, "links": True},
    **{"ignore": "prompt.txt", "ignore_text": "Page one.", "ranker": None},
}
DOCUMENTS = {
    "on_error": "skip",
    "encoding": "utf-8",
    "max_record_mb": 1,
    "max_pages": 9,
    "max_extract_seconds": 60,
}
COLUMNS = {
    **{"source_col": "a", "target_col": "b", "label_col": "y", "id_col": "n", "label_type": "int"},
    **{"keep": "topic", "split": "train", "docs": None, "source_docs": None, "target_docs": None},
    **{"max_json_depth": 8, **DOCUMENTS},
}
READING = {
    **{"dataset": None, "data_dir": ".", "cross": False, "line_pairs": False, "input_format": "csv"},
    **{"delimiter": "comma", "header": "yes", "quoting": "double", "sheet": None, **COLUMNS},
}
# For inputs that need no word on how to read them.
UNNAMED = dict.fromkeys(READING) | DOCUMENTS | {"label_type": "int", "max_json_depth": 8}
UNNAMED |= {"cross": False, "line_pairs": False, "keep": ()}
RUNNING = {
    **{"jobs": 1, "shard_size": 50, "columns": None, "min_score": 0.0, "overwrite": False, "rank": 0},
    **{"world_size": 1, "scheduler": None},
}
SCANNING = {name: SETTINGS[name] for name in ("lang", "segmenter", "spacy_model", "lines", "markup")}
TRAINING = {
    **{
        "arch": "gru-han",
        "model": None,
        "epochs": 1,
        "lr": 0.01,
        "batch_size": 8,
        "max_length": 8,
        "seed": 1,
    },
    **{"max_pairs": 16, "max_eval_pairs": 8, "hold_out": "source", "segment_length": None, "cda": "shallow"},
    **{"hidden_size": 4, "max_sentences": 4, "word_vectors": None, "fine_tune": False, "soft": True},
    **{
        "transport": "opt",
        "eps": 0.5,
        "reg": 0.5,
        "temperature": 1.0,
        "overwrite": False,
        "cache_dir": "cache",
    },
}
SIDE_COLUMNS = "text sentences indices scores spans count coverage matched"
ROW = [f"{side}_{name}" for side in ("source", "target") for name in SIDE_COLUMNS.split()]
ROW += ["alignments", "score", "cosine", "converged", "passages", "links"]
PAIRS = 40
SELECTION = (
    "k source_k target_k eps reg iters selector invert max_tokens tokenizer passages links ranker keep"
)

_random = random.Random(0)
_WORDS = ["".join(_random.choices("bdfgklmnprt", k=3)) + vowel + "x" for vowel in "aeiou" * 2000]


def sentences(count):
    return [f"The {' and the '.join(_random.sample(_WORDS, 8))} is in it." for _ in range(count)]


def without(options, names):
    return {name: value for name, value in options.items() if name not in names.split()}


def has(result, names):
    """Whether it has these fields, or keys."""
    is_there = result.__contains__ if isinstance(result, dict) else lambda name: hasattr(result, name)
    missing = [name for name in (names.split() if isinstance(names, str) else names) if not is_there(name)]
    assert not missing, missing
    return True


def command(*args, status=0):
    """`python -m opt_prep`, in this process."""
    sys.argv, printed = ["opt-prep", *map(str, args)], io.TextIOWrapper(io.BytesIO(), "utf-8")
    with contextlib.redirect_stdout(printed):
        try:
            runpy.run_module("opt_prep", run_name="__main__")
        except SystemExit as stop:
            assert stop.code == status, args
    printed.seek(0)
    return printed.read()


def both(name, *args, function=None, **options):
    """Run the command and then its function. Returns the function's result.

    An option that is None, False or empty cannot act in this call, so the command only has to know its flag.
    """

    def flag(key, value):
        return "--" + key.replace("_", "-") + ("" if isinstance(value, bool) else f"={value}")

    assert "Usage" in command(name, *(flag(*each) for each in options.items()), "--help")
    given = {key: value for key, value in options.items() if value not in (None, ()) and value is not False}
    if "out" in given:
        given["out"] = f"command-{given['out']}"
    command(name, *args, *(flag(*each) for each in given.items()))
    function = getattr(opt_prep, function or name)
    assert options.keys() <= inspect.signature(function).parameters.keys()
    return function(*args, **options)


def make_inputs():
    Path("prompt.txt").write_text("Write about what you saw.\n")
    Path("essays").mkdir()
    rows = []
    for number in range(PAIRS):
        shared = sentences(4)
        source, target = " ".join([*sentences(2), *shared]), " ".join([*shared, *sentences(3)])
        rows.append({"n": f"p{number}", "a": source, "b": target, "y": 1, "topic": "sea"})
    for number, row in enumerate(rows[:4]):
        for side in "ab":
            Path(f"essays/{number}{side}.txt").write_text(f"{row[side]}\n\nAll of this is my very own work.")
    frame = pd.DataFrame(rows, index=range(100, 100 + PAIRS))
    frame.to_csv("pairs.csv", index=False)
    labelled = frame.rename(columns={"a": "source", "b": "target"})[["source", "target"]]
    labelled.assign(source_gold=[[2, 3]] * PAIRS).to_json("labelled.jsonl", orient="records", lines=True)
    return frame


def in_memory(frame):
    source, target = frame.iloc[0][["a", "b"]]
    found = opt_prep.select(source, target, **SETTINGS)
    assert isinstance(found, Selection) and has(found, ROW) and len(found.source_sentences) == 1
    (passage,) = found.passages
    assert source[passage.source_start : passage.source_end] in target
    assert has(
        passage, "target_start target_end source_first source_last target_first target_last similarity"
    )
    assert has(found.links[0], "source target similarity") and has(found.source_spans[0], "start end")
    assert has(found.alignments[0], "source target mass similarity")
    assert opt_prep.select(source, [target], 1, 0.5).passages is None
    options = {**SETTINGS, **COLUMNS, "jobs": 1, "min_score": 0.0}
    for pairs in (frame, pa.table(frame), pa.record_batch(frame), frame.to_dict("list")):
        table = opt_prep.select_table(pairs, **options)
        assert len(table) == PAIRS and has(table.to_pydict(), [*ROW, "id", "split", "label", "topic"])
    assert opt_prep.select_frame(frame, columns=["score"], **options).index.equals(frame.index)
    explanation = opt_prep.explain(source=source, target=target, **SETTINGS)
    assert isinstance(explanation, Explanation) and explanation.selection == found
    assert str(explanation) == explanation.text() and "<html" in explanation.html()
    caps = {"row_caps": [1, 1], "column_caps": [1, 1]}
    plan = opt_prep.partial_transport(
        cost=[[0, 9], [9, 9]], eps=0.5, reg=0.1, method="paper", iters=9, tol=0.1, **caps
    )
    assert isinstance(plan, Transport) and has(plan, "converged rounds row_mass column_mass plan")
    assert all(
        issubclass(kind, base) for kind in (UsageError, InputError) for base in (OptPrepError, ValueError)
    )


def shards():
    made = both(
        "select", "pairs.csv", function="select_files", out="shards", **SETTINGS, **READING, **RUNNING
    )
    assert (made.rows, made.rejected, made.left_out, made.resumed_rows) == (PAIRS, 0, 0, 0)
    assert command("select", "labelled.jsonl", "--out", "-", "--output-format", "jsonl").count("\n") == PAIRS
    place = {"rank": 0, "world_size": 2, "worker": 0, "num_workers": 1, "allow_unfinished": False}
    (batch,) = opt_prep.read_shards(path="shards", split="train", columns=["id"], batch_size=PAIRS, **place)
    assert len(batch) == PAIRS // 2
    checked = both("verify", "shards")
    assert (checked.sound, checked.finished, checked.rows) == (True, True, {"train": PAIRS})
    assert not checked.rejected and not checked.problems
    moved = {"split": "train", "inputs": "pairs.csv", "top": 3}
    for rows in ("pairs", "alignments", "passages", "links"):
        table = {"rows": rows, "sort": "score", "min_score": 0.1, "output_format": "csv", "bom": True}
        assert both("export", "shards", out=f"{rows}.txt", **table, **moved) == 3
    assert both("report", "shards", out="report.html", **moved) == 3
    assert both(
        "explain", "pairs.csv", row=3, id=None, html="pair.html", **SETTINGS, **without(READING, "keep")
    ).selection.score
    assert str(opt_prep.explain(["essays/0a.txt", "essays/0b.txt"]))


def collections():
    extracted = both("extract", "essays", out="docs.parquet", jobs=1, **DOCUMENTS)
    assert (extracted.rows, extracted.rejected) == (8, {})
    common = both(
        "common", "essays", out="common.txt", min_docs=6, jobs=1, **SCANNING, **without(UNNAMED, "keep")
    )
    assert (common.sentences, common.documents) == ({"All of this is my very own work.": 8}, 8)
    options = {
        "top": 5,
        "min_docs": 6,
        "keep_common": False,
        "split": "test",
        **without(SETTINGS, "passages"),
        **DOCUMENTS,
        **RUNNING,
    }
    mined = both("mine", "docs.parquet", out="mined", candidates=None, against=(), index=None, **options)
    assert (mined.documents, mined.rows, mined.cut_short, len(mined.ignored)) == (8, 4, 0, 1)
    assert has(mined, "candidates left_out groups rejected")
    assert opt_prep.mine(
        "essays/0a.txt", against="essays/0b.txt", index="index", candidates="likely.csv"
    ).candidates


def training_sets():
    options = without({**SETTINGS, **READING, "jobs": 1}, SELECTION)
    made = both(
        "pairs",
        "pairs.csv",
        out="set",
        negatives=1,
        negative_kind="random",
        splits="6,2,2",
        overwrite=False,
        **without(options, "cost"),
    )
    assert (made.read, made.cut, made.repeated, made.not_positive, len(made.splits)) == (PAIRS, 0, 0, 0, 3)
    assert opt_prep.pairs("shards", out="other-set", splits=[80, 10, 10]).read == PAIRS
    assert both("audit", "pairs.csv", **without(options, "seed"))["leak"] is False
    assert json.loads(command("audit", "set", "--json")) == opt_prep.audit("set")


def measures():
    options = without({**SETTINGS, **UNNAMED, "jobs": 1}, "keep")
    fitting = without(options, "seed invert max_tokens tokenizer passages links ranker")
    fitted = both("fit", "labelled.jsonl", out="ranker.json", **fitting)
    assert has(fitted.source, "default ranker gain low high") and fitted.target is None
    assert opt_prep.select("Owls hunt.", "Owls nap.", ranker="ranker.json").source_text
    sampling = {"plot": None, "bootstrap": 9, "resample": "source", "sample": 1.0}
    report = both("evaluate", "labelled.jsonl", **sampling, **options)
    assert has(report, "pairs labelled_pairs protocol bootstrap resample seed notes results")
    first, second = opt_prep.evaluate(dataset="demo", k=[3, 5], bootstrap=9)["results"]
    assert has(second, "settings shards metrics differences thresholds")
    assert has(
        first["metrics"], "source_recall target_precision source_mrr text_kept sentences_kept score_auc"
    )
    assert has(first["metrics"]["score_f1"], "value low high")
    assert json.loads(command("evaluate", "--dataset", "demo", "--k", "1,3", "--json", "--differences"))[
        "pairs"
    ]
    assert Path(both("download", "demo", data_dir=".")[0]).exists()


def models(frame):
    opt_prep.select_files("set", k=2, out="selected")
    metrics = both("train", "selected", out="run", **TRAINING)
    assert has(metrics, "test validation best_epoch epochs pairs held_out processes time_per_batch")
    limits = {"max_sentences": 99, "max_links": 9999, "jobs": 1}
    assert both("predict", "run", "pairs.csv", out="predictions.csv", **limits, **READING) == PAIRS
    assert "prediction_accuracy" in opt_prep.evaluate("predictions.csv", bootstrap=0)["results"][0]["metrics"]
    matcher = opt_prep.load_matcher("run")
    assert has(matcher.predict("Owls hunt.", ["Owls nap."]), "prediction probability")
    assert len(matcher.predict(frame.rename(columns={"a": "source", "b": "target"}))) == PAIRS
    Path("grid.toml").write_text(
        'title = "Grid"\nmetrics = { loss = "test.loss" }\nprofiles.small = { datasets = ["x"], seeds = 2 }\n'
        'models.gru = { arch = "gru-han", hidden_size = 4, epochs = 1 }\n'
        'rows = [{ name = "all", model = "gru" }]'
    )
    grid = {"profile": "small", "dataset": "set", "seeds": 1, "data_dir": ".", "keep_models": True}
    assert "loss" in both("run", "grid.toml", out="grid", **grid)

    import torch

    layer = opt_prep.SoftSelection(
        eps=0.25, reg=0.5, temperature=1.0, transport="opt", iters=10, dykstra=False
    )
    weights = layer(torch.randn(2, 3, 4), torch.randn(2, 5, 4), torch.ones(2, 3), torch.ones(2, 5))
    assert (weights.source.shape, weights.target.shape, weights.plan.shape) == ((2, 3), (2, 5), (2, 3, 5))


if __name__ == "__main__":
    trains, pairs = "train" in sys.argv, make_inputs()
    in_memory(pairs)
    shards()
    collections()
    training_sets()
    measures()
    if trains:
        models(pairs)
    print("done")
