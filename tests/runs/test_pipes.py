import datetime
import json
import signal
import subprocess

import pyarrow as pa
import pytest

from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.files.row_writer import encode_rows
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import stream_rows
from tests.runs.support import COMMAND, environment, make_pairs, rows_in, write_lines


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Its rows are far more than a pipe holds."""
    return write_lines(tmp_path_factory.mktemp("many") / "pairs.jsonl", make_pairs(1500))


def start(*args, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen([*COMMAND, "select", *map(str, args)], env=environment(), **streams)


def test_json_lines_and_arrow_hold_the_shards_rows_in_order(cli, corpus):
    args = ["select", corpus.path, "--out", "-", "--shard-size", 3, "--jobs", 3]
    result = cli(*args)
    assert [json.loads(line) for line in result.stdout.splitlines()] == corpus.rows
    assert "Wrote 60 pairs to stdout" in result.stderr
    table = pa.ipc.open_stream(cli(*args, "--output-format", "arrow").stdout_bytes).read_all()
    assert table.to_pylist() == corpus.rows
    assert json.loads(table.schema.metadata[b"opt_prep"])["settings"]["k"] == 5


def test_columns_are_kept_in_the_order_given(cli, corpus, tmp_path):
    args = ["select", corpus.path, "--columns", "source_text, label"]
    expected = [[("source_text", row["source_text"]), ("label", row["label"])] for row in corpus.rows]
    arrow = cli(*args, "--out", "-", "--output-format", "arrow").stdout_bytes
    cli(*args, "--out", tmp_path)
    for rows in (
        map(json.loads, cli(*args, "--out", "-").stdout.splitlines()),
        pa.ipc.open_stream(arrow).read_all().to_pylist(),
        rows_in(tmp_path),
    ):
        assert [list(row.items()) for row in rows] == expected


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--out", "-", "--columns", "id,sauce"], "no column 'sauce'; the columns are id, "),
        (["--out", "-", "--columns", ","], "no column is named"),
        (["--out", "-", "--scheduler", "tcp://127.0.0.1:1"], "--scheduler needs a folder"),
        (["--out", "unused", "--output-format", "arrow"], "--output-format needs '--out -'"),
    ],
)
def test_bad_output_options(cli, corpus, options, named):
    result = cli("select", corpus.path, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert named in result.stderr


@pytest.mark.parametrize("output_format", ["jsonl", "arrow"])
def test_it_ends_quietly_when_the_reader_closes(many, output_format):
    with start(many, "--out", "-", "--output-format", output_format, "--shard-size", 20) as process:
        assert process.stdout.read(100)
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_sigterm_ends_a_run_that_is_blocked_on_its_reader(many):
    with start(many, "--out", "-") as process:
        assert process.stdout.read(100)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 128 + signal.SIGTERM
        assert process.stderr.read() == b"Stopped by SIGTERM. The output is incomplete.\n"


def test_a_full_disk_behind_stdout_is_a_failure(many):
    with open("/dev/full", "wb") as full, start(many, "--out", "-", stdout=full) as process:
        messages = process.stderr.read()
    assert process.returncode == 1
    assert messages == b"Error: cannot write to stdout: No space left on device. The output is incomplete.\n"


def test_the_work_stays_a_bounded_way_ahead_of_the_reader(many, monkeypatch):
    job, begun, leads = Job(open_inputs([many], ReadOptions()), Settings(), 5), [], []
    select = job.select
    monkeypatch.setattr(job, "select", lambda *args: begun.append(1) or select(*args))
    stream_rows(job, lambda part: leads.append(len(begun) - len(leads)), "jsonl", RunOptions(jobs=2))
    assert len(leads) >= 300
    assert max(leads) <= 16


def test_an_arrow_stream_that_a_failure_cut_short_does_not_read_as_whole(cli, tmp_path):
    path = write_lines(tmp_path / "pairs.jsonl", [*make_pairs(4), "{"])
    result = cli("select", path, "--out", "-", "--output-format", "arrow", "--shard-size", 2)
    assert result.exit_code == 1
    reader = pa.ipc.open_stream(result.stdout_bytes)
    assert len(reader.read_next_batch()) == 2
    with pytest.raises(pa.ArrowInvalid):
        reader.read_all()


def test_an_arrow_stream_without_rows_has_its_schema():
    schema = pa.schema([("id", pa.string())])
    assert pa.ipc.open_stream(b"".join(encode_rows("arrow", schema, []))).read_all() == schema.empty_table()


def test_json_lines_are_strict_json_whatever_a_kept_column_holds():
    row = {
        "text": "a\u2028b\x1b[0m é",
        "odd": [float("nan")],
        "day": datetime.date(2020, 2, 1),
        "raw": b"\xff",
    }
    batch = pa.RecordBatch.from_pylist([row])
    (line,) = b"".join(encode_rows("jsonl", batch.schema, [batch])).decode("ascii").splitlines()
    assert json.loads(line) == {**row, "odd": [None], "day": "2020-02-01", "raw": "/w=="}
