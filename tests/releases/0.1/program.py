"""A user's program, written against release 0.1. It runs in an empty folder."""

import contextlib
import dataclasses
import io
import json
import pickle
import runpy
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

import opt_prep
from opt_prep import InputError, OptPrepError, Selection, Transport, UsageError

SOURCE, TARGET = "Owls hunt at night. The moon drives the tides.", "Trains run late. Tides follow the moon."
MATCH = "The moon drives the tides."
SETTINGS = {
    **{"k": 1, "eps": 0.25, "preset": "default", "reg": 0.1, "iters": 50, "lang": "en", "selector": "opt"},
    **{"seed": 1, "invert": False, "cost": "overlap", "encoder": None, "max_tokens": None, "tokenizer": None},
    **{"segmenter": "fast", "spacy_model": None, "max_sentences": 99, "max_links": 999},
}
COLUMNS = {
    **{"split": "test", "encoding": "utf-8", "source_col": "a", "target_col": "b", "label_col": "y"},
    **{"id_col": "n", "label_type": "float", "keep": "topic", "docs": None},
    **{"on_error": "skip", "max_record_mb": 1, "max_json_depth": 8},
}
READING = {
    **{"dataset": None, "data_dir": Path(), "input_format": "csv", "delimiter": "comma", "quoting": "double"},
    **{"sheet": None, "cross": False, **COLUMNS},
}
RUNNING = {"jobs": 1, "shard_size": 1, "overwrite": False, "rank": 0, "world_size": 1, "scheduler": None}


def raises(kind, call, *args, **keywords):
    try:
        call(*args, **keywords)
    except kind as error:
        return isinstance(error, OptPrepError) and isinstance(error, ValueError)
    return False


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


def flags(options):
    chosen = {name: value for name, value in options.items() if value is not None and value is not False}
    return [part for name, value in chosen.items() for part in ("--" + name.replace("_", "-"), value)]


def one_pair():
    result = opt_prep.select(SOURCE, TARGET, 1, 0.25)
    assert isinstance(result, Selection) and pickle.loads(pickle.dumps(result)) == result
    assert (result.source_text, result.source_spans, result.source_spans[0].end) == (MATCH, [(20, 46)], 46)
    assert (result.alignments[0].source, result.alignments[0].target) == (1, 1)
    assert Selection(*dataclasses.astuple(result)[:18]) == result
    assert opt_prep.select(source=SOURCE, target=[TARGET], **SETTINGS).source_indices == [1]
    assert opt_prep.select(SOURCE, TARGET, k="all").source_count == 2
    assert opt_prep.select(SOURCE, TARGET, k=1, invert=True).source_indices == [0]
    assert pickle.loads(pickle.dumps(opt_prep.select)) is opt_prep.select
    assert raises(UsageError, opt_prep.select, SOURCE, TARGET, eps=2)
    assert raises(UsageError, opt_prep.select, SOURCE, TARGET, epsilon=0.5)
    assert raises(InputError, opt_prep.select, None, TARGET)


def tables(frame):
    table = opt_prep.select_table(pairs=pa.table(frame), jobs=1, **SETTINGS, **COLUMNS)
    assert table["source_text"].to_pylist() == [MATCH] * 2 and table.schema.names[-1] == "topic"
    named = {"source_col": "a", "target_col": "b"}
    assert len(opt_prep.select_table(frame, **named)) == 2
    assert opt_prep.select_frame(frame, k=1, **named)["source_text"].tolist() == [MATCH] * 2


def files():
    options = {**SETTINGS, **READING, **RUNNING, "columns": ["id", "source_text"]}
    for resumed in (0, 2):
        summary = opt_prep.select_files([Path("pairs.csv")], out=Path("library"), **options)
        assert (summary.rows, summary.rejected, summary.finished) == (2, 0, True)
        assert summary.resumed_rows == resumed
    assert opt_prep.select_files(dataset="demo", out="demo").rows == 9
    place = {"rank": 1, "world_size": 2, "worker": 0, "num_workers": 1, "allow_unfinished": False}
    (batch,) = opt_prep.read_shards("library", "test", columns=["id"], batch_size=4, **place)
    assert batch.to_pylist() == [{"id": "8"}]


def solver():
    caps = {"row_caps": [1, 1], "column_caps": [1, 1]}
    result = opt_prep.partial_transport([[0, 9], [9, 9]], 0.5, reg=0.1, iters=9, tol=1e-3, **caps)
    assert isinstance(result, Transport) and result.converged and result.rounds
    assert result.plan().round().tolist() == [[1, 0], [0, 0]]
    assert result.row_mass.round().tolist() == result.column_mass.round().tolist() == [1, 0]


def commands():
    options = flags({**SETTINGS, **READING})
    command("select", "pairs.csv", "--out", "shards", *options, *flags(RUNNING), "--overwrite")
    streamed = command("select", "pairs.csv", "--out", "-", "--output-format", "jsonl", *options)
    assert [json.loads(line)["source_text"] for line in streamed.splitlines()] == [MATCH] * 2
    assert "finished" in command("verify", "shards")
    command("verify", "nowhere", status=1)
    command("select", "pairs.csv", "--out", "other", "--k", 0, status=2)
    sweep = ("--selector", "opt,lead", "--k", 3, "--k", 5, "--bootstrap", 9, "--resample", "source")
    report = json.loads(command("evaluate", "--dataset", "demo", "--json", "--sample", 1, *sweep))
    assert (report["pairs"], len(report["results"])) == (9, 4)
    assert "R@k" in command("evaluate", "demo", "--k", 3, "--differences")
    table = ("--rows", "alignments", "--sort", "similarity", "--min-score", 0, "--top", 1, "--split", "test")
    command("export", "shards", "--out", "table.txt", "--output-format", "csv", "--bom", *table)
    assert pd.read_csv("table.txt", encoding="utf-8-sig")["source_sentence"].tolist() == [MATCH]
    # The changelog's upgrade step: `explain` no longer takes `--keep`, which did nothing there.
    options = flags({**SETTINGS, **READING, "keep": None})
    assert MATCH in command("explain", "pairs.csv", "--id", 8, "--html", "pair.html", *options)
    assert "<html" in Path("pair.html").read_text("utf-8")
    assert command("download", "demo", "--data-dir", ".").strip().endswith("demo.jsonl")


if __name__ == "__main__":
    pairs = pd.DataFrame({"n": ["7", "8"], "a": SOURCE, "b": TARGET, "y": [0.5, 1], "topic": "sea"})
    pairs.to_csv("pairs.csv", index=False)
    one_pair()
    tables(pairs)
    files()
    solver()
    commands()
    print("done")
