"""Each command as a function."""

import ast
import inspect
import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.commands.calls import in_keywords
from opt_prep.commands.main import main
from opt_prep.commands.select import SelectRequest
from tests.runs.support import ROOT, flip_a_byte, shards_in

SOURCE, TARGET = "Owls hunt at night. The moon drives the tides.", "Trains run late. Tides follow the moon."
PAIRS = pa.table({"source": [SOURCE], "target": [TARGET]})
COMMAND_LINE_ONLY = {
    ("select", "output_format"),
    ("evaluate", "as_json"),
    ("evaluate", "differences"),
    ("audit", "as_json"),
}


@pytest.fixture
def shards(tmp_path):
    opt_prep.select_files(dataset="demo", out=tmp_path / "shards")
    return tmp_path / "shards"


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_flag_is_a_keyword(name):
    function = getattr(opt_prep, "select_files" if name == "select" else name)
    parameters = inspect.signature(function).parameters
    assert not any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    flags = {each.name for each in main.get_command(None, name).params if each.param_type_name == "option"}
    assert {each for each in flags if (name, each) not in COMMAND_LINE_ONLY} <= parameters.keys()


@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_mypy_sees_keywords_and_results(tmp_path):
    right = [
        'opt_prep.select("a", ["b"], 3, 0.5, preset="paper").source_text.upper()',
        'opt_prep.select(source="a", target="b")',
        'opt_prep.evaluate("a.csv", k=[1, "all"], selector="opt")["results"][0]["metrics"]',
        'opt_prep.export("shards", out="a.csv", top=3) + opt_prep.predict("run", ["a.csv"], out="b.csv")',
        'opt_prep.train("shards", out="run", epochs=1)',
    ]
    wrong = [
        'opt_prep.select("a", "b", invert="false")',
        'opt_prep.select_table(None, dataset="demo")',
        'opt_prep.select_files("a.csv")',
        'opt_prep.evaluate("a.csv", selector="best")',
        'opt_prep.explain(source="a", target="b").nothing',
        'opt_prep.verify("shards").sound.upper()',
        'opt_prep.train("shards", out="run", epoch=1)',
    ]
    (program := tmp_path / "program.py").write_text("\n".join(["import opt_prep", *right, *wrong]))
    done = subprocess.run([sys.executable, "-m", "mypy", program], cwd=ROOT, capture_output=True, text=True)
    lines = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    assert lines == set(range(2 + len(right), 2 + len(right) + len(wrong))), done.stdout


def test_evaluate_returns_what_the_command_prints(cli):
    printed = cli("evaluate", "--dataset", "demo", "--k", "1,3", "--bootstrap", 20, "--json").stdout
    assert opt_prep.evaluate(dataset="demo", k=[1, 3], bootstrap=20) == json.loads(printed)


def test_evaluate_refuses_a_setting_that_shards_have_fixed_even_at_its_default(shards):
    assert opt_prep.evaluate(shards, k=2, bootstrap=0)["results"][0]["settings"]["k"] == 2
    with pytest.raises(opt_prep.UsageError, match="eps= cannot apply"):
        opt_prep.evaluate(shards, eps=0.25)


def test_export_writes_what_the_command_prints(cli, shards, tmp_path):
    assert opt_prep.export(shards, out=tmp_path / "top.csv", top=3) == 3
    assert (tmp_path / "top.csv").read_bytes() == cli("export", shards, "--out", "-", "--top", 3).stdout_bytes


def test_explain_takes_texts_or_files(cli, tmp_path):
    paths = tmp_path / "a.txt", tmp_path / "b.txt"
    for path, text in zip(paths, (SOURCE, TARGET), strict=True):
        path.write_text(text)
    explanation = opt_prep.explain(paths, k=1, html=tmp_path / "pair.html")
    assert f"{explanation}\n" == cli("explain", *paths, "--k", 1).stdout
    assert (tmp_path / "pair.html").read_text("utf-8") == explanation.html()
    assert opt_prep.explain(source=SOURCE, target=TARGET, k=1).selection == opt_prep.select(
        SOURCE, TARGET, k=1
    )
    with pytest.raises(opt_prep.UsageError, match="go together"):
        opt_prep.explain(source=SOURCE)


def test_verify_reports_damage_without_raising(shards):
    found = opt_prep.verify(shards)
    assert (found.sound, found.rows, found.problems) == (True, {"train": 9}, [])
    flip_a_byte(shards_in(shards)[0])
    found = opt_prep.verify(shards)
    assert not found.sound
    assert "checksum" in found.problems[0]


def test_select_table_gives_the_columns_asked_for():
    assert opt_prep.select_table(PAIRS, columns=["score", "id"]).schema.names == ["score", "id"]
    assert list(opt_prep.select_frame(PAIRS.to_pandas(), columns="id,label")) == ["id", "label"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dataset": "demo"}, "select_table has no keyword dataset"),
        ({"cross": True}, "select_table has no keyword cross"),
        ({"invert": "false"}, "invert is 'false', but must be True or False"),
        ({"passages": 1}, "passages is 1, but must be True or False"),
        ({"eps": True}, "eps is True, but must be a number"),
        ({"eps": "0.5"}, "eps is '0.5', but must be a number"),
        ({"k": np.True_}, "k is True, but must be a whole number"),
        ({"k": 2.0}, "k is 2.0, but must be a whole number"),
        ({"label_col": False}, "label_col is False, but must be a string"),
        ({"lang": None}, "lang is None, but must be a string"),
        ({"keep": ["topic", 3]}, "keep is 3, but must be a string or a list of them"),
        ({"columns": 3}, "columns is 3, but must be a string or a list"),
        ({"jobs": -1}, "jobs is -1"),
    ],
)
def test_a_keyword_without_effect_or_of_the_wrong_type_is_refused(keywords, message):
    with pytest.raises(opt_prep.UsageError, match=message):
        opt_prep.select_table(PAIRS, **keywords)


@pytest.mark.parametrize("wrong", [None, 3, b"a.csv", [3], {"a": "b"}], ids=repr)
@pytest.mark.parametrize("name", ["select_files", "export", "report", "extract", "train", "run", "verify"])
def test_an_argument_that_is_no_path_is_refused(name, wrong, tmp_path):
    with pytest.raises(opt_prep.UsageError, match="but must be a path"):
        getattr(opt_prep, name)(wrong, **{} if name == "verify" else {"out": tmp_path / "out.jsonl"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: opt_prep.read_shards("shards", allow_unfinished="no"), "must be True or False"),
        (lambda: opt_prep.read_shards("shards", batch_size="8"), "batch_size is '8', but must be a whole"),
        (lambda: opt_prep.read_shards(None), "path is None, but must be a path"),
        (lambda: opt_prep.read_shards("shards", batch=8), "read_shards has no keyword batch"),
        (lambda: opt_prep.partial_transport([[1]], True), "eps is True, but must be a number"),
        (lambda: opt_prep.partial_transport([[1]], iters=2.5), "iters is 2.5, but must be a whole"),
        (lambda: opt_prep.partial_transport([["near"]]), "cost must hold numbers"),
        (lambda: opt_prep.partial_transport([[1]], row_caps="one"), "caps must hold numbers"),
    ],
)
def test_functions_without_a_command_check_types_too(call, message):
    with pytest.raises(opt_prep.UsageError, match=message):
        call()


def test_numpy_values_and_any_collection_are_of_the_right_type(tmp_path):
    plain = opt_prep.select_table(PAIRS, k=1, eps=0.5, invert=True, columns=["source_text"])
    numpy = {"k": np.int8(1), "eps": np.float32(0.5), "invert": np.True_}
    assert opt_prep.select_table(PAIRS, **numpy, columns=np.array(["source_text"]), ignore=None) == plain
    (tmp_path / "pairs.jsonl").write_text(json.dumps(PAIRS.to_pylist()[0]))
    assert opt_prep.select_files(tmp_path.glob("*.jsonl"), out=tmp_path / "shards", invert=np.True_).rows == 1


def test_a_switch_that_a_release_stored_as_given_means_what_it_did():
    assert Settings.from_record({"invert": "false", "links": 0}) == Settings.from_record({"invert": True})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_tokens": 0}, "max_tokens is 0, but must be a whole number from 1 up"),
        ({"encoder": "x"}, 'encoder= needs meaning=, or cost="embedding"'),
        ({"max_sentences": 1}, "max_sentences= raises it"),
        ({"epsilon": 1}, "select has no keyword epsilon"),
    ],
)
def test_errors_name_keywords(keywords, message):
    with pytest.raises(opt_prep.OptPrepError) as caught:
        opt_prep.select(SOURCE, TARGET, **keywords)
    assert message in str(caught.value)
    assert "--" not in str(caught.value)


def test_quoted_commands_and_users_text_keep_their_dashes():
    message = "run 'opt-prep select --out x'; a/--k and '--k' and --other"
    assert (
        in_keywords(f"{message}; give --overwrite", SelectRequest.declared())
        == f"{message}; give overwrite=True"
    )


def test_help_begins_with_the_everyday_options(cli):
    lines = cli("select", "--help").stdout.partition("Everyday options:\n")[2].splitlines()
    assert [line.split()[0] for line in lines if line.startswith("  --")][:4] == [
        "--out",
        "--k",
        "--eps",
        "--dataset",
    ]


@pytest.mark.parametrize("name", main.list_commands(None))
def test_few_options_come_first(cli, name):
    everyday = cli(name, "--help").stdout.partition("Everyday options:\n")[2].partition("\n\n")[0]
    assert sum(line.startswith("  --") for line in everyday.splitlines()) <= 8


SELECTION = (
    "k source_k target_k eps reg iters selector invert max_tokens tokenizer passages links ranker keep"
)
WITHOUT_EFFECT = {
    "pairs": f"{SELECTION} cost",
    "audit": f"{SELECTION} seed",
    "fit": "seed invert max_tokens tokenizer passages links ranker keep",
    "mine": "passages",
    "evaluate": "keep",
    "explain": "keep",
    "common": "keep",
}


@pytest.mark.parametrize("command", WITHOUT_EFFECT)
def test_an_option_that_would_do_nothing_is_refused(command):
    flags = {param.name for param in main.get_command(None, command).params}
    for name in WITHOUT_EFFECT[command].split():
        assert name not in flags
        with pytest.raises(opt_prep.UsageError, match=f"{command} has no keyword {name};"):
            getattr(opt_prep, command)("pairs.csv", **{name: 1})


def test_type_checkers_see_the_names_that_can_be_imported():
    tree = ast.parse(inspect.getsource(opt_prep))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    assert {node.names[0].name: node.module for node in block.body} == opt_prep._MODULE_OF


def test_a_frame_is_not_taken_for_the_files_that_its_columns_name(tmp_path):
    with pytest.raises(opt_prep.UsageError, match="must be a path or a list of them"):
        opt_prep.select_files(PAIRS.to_pandas(), out=tmp_path / "shards")
