"""Runs that lack memory or room, or that are stopped at once."""

import errno
import json
import signal
import subprocess
import sys

import pytest

import opt_prep
from opt_prep.commands import terminal
from opt_prep.matching import overlap
from opt_prep.matching import overlap as budget
from tests.runs.support import COMMAND, environment, rows_in, run_python, write_lines

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits on a process")


def same_pair(sentences):
    return dict.fromkeys(("source", "target"), "The owl hunts mice at night. " * sentences)


def limited(limit, *args, **details):
    script = ["bash", "-c", f'ulimit {limit}; exec "$@"', "-", *COMMAND, *map(str, args)]
    return subprocess.run(script, capture_output=True, text=True, env=environment(), **details)


def test_a_pair_larger_than_the_machine_is_a_bad_row(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "memory_limit", lambda: 100e6)
    monkeypatch.setattr(overlap, "_CROWDED", 10**6)
    path = write_lines(tmp_path / "a.jsonl", [same_pair(3), same_pair(3000), same_pair(2)])
    message = cli("select", path, "--out", tmp_path / "o").stderr
    assert all(part in message for part in ("a.jsonl, row 2", "does not fit in memory", "--max-links"))


@on_linux
def test_one_sentence_repeated_many_times_needs_little_memory(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [same_pair(3), same_pair(14_000), same_pair(2)])
    limited("-d 1500000", "select", path, "--out", tmp_path / "o", "--jobs", 1)
    assert [row["source_count"] for row in rows_in(tmp_path / "o")] == [3, 14_000, 2]


@on_linux
def test_pagerank_stays_within_twenty_bytes_for_each_link():
    code = """
        import resource, opt_prep
        def peak(sentences):
            text = "The owl hunts mice at night. " * sentences
            opt_prep.select(text, text, selector="pagerank")
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(-peak(2) + peak(4000))
    """
    assert int(run_python(code)) < 20 * 4000**2


@on_linux
@pytest.mark.parametrize("through", ["docs", "pipe"])
def test_a_full_temporary_folder_ends_without_a_traceback(through, tmp_path):
    rows = [{"id": n, "text": "word " * 2000} for n in range(4000)]
    (tmp_path / "p.csv").write_text("id1,id2\n1,2\n")
    if through == "docs":
        args, piped = [tmp_path / "p.csv", "--docs", write_lines(tmp_path / "d.jsonl", rows)], None
    else:
        args, piped = ["-"], "PAR1" + json.dumps(rows)
    done = limited("-f 1000", "select", *args, "--out", "-", input=piped)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "set TMPDIR" in done.stderr


@on_linux
@pytest.mark.parametrize("module", ["click", "numpy"])
@pytest.mark.parametrize("command", ["select --out -", "evaluate", "explain"])
def test_ctrl_c_while_importing(module, command):
    code = f"""
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, args: event == "import" and args[0] == "{module}" and os.kill(os.getpid(), 2))
runpy.run_module("opt_prep", run_name="__main__")
"""
    arguments = [sys.executable, "-c", code, *command.split(), "--dataset", "demo"]
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stderr[:17]) == (128 + signal.SIGINT, "Stopped by Ctrl-C")


@pytest.mark.parametrize(
    ("platform", "file", "closed"), [("win32", None, True), ("win32", "a?", False), ("linux", None, False)]
)
def test_windows_reports_a_closed_pipe_as_an_invalid_argument(platform, file, closed, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert terminal.is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", file)) == closed


def test_no_more_than_all_text_is_kept(cli, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"source": ["A.", "B.", "C."], "target": "猫。犬。"}])
    assert "kept 100.0%" in cli("select", path, "--out", "-").stderr
    assert opt_prep.select_files(path, out=tmp_path / "o").text_kept == 18
