import io
import re
import sys

import pytest

from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.commands import terminal as report
from opt_prep.commands.terminal import as_command
from opt_prep.corpus.discovery import open_inputs
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards
from tests.runs.support import make_pairs, write_lines


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_summary_counts_empty_documents_and_hints_at_overflow(cli, tmp_path):
    pairs = make_pairs(3, sentences=400)
    pairs[0]["source"] = ""
    args = ["select", write_lines(tmp_path / "pairs.jsonl", pairs), "--overwrite", "--out", tmp_path / "out"]
    short, long = cli(*args), cli(*args, "--k", "all")
    assert short.stdout == ""
    assert re.match(r"Wrote 3 pairs to \S+ in [\d.]+ s\n  preset default, selector opt, k 5", short.stderr)
    assert "; 1 empty document\n" in short.stderr
    assert "Hint" not in short.stderr
    assert "kept 100.0%" in long.stderr
    assert "will overflow 512 tokens" in long.stderr


@pytest.mark.parametrize("resumed", [False, True])
def test_progress_rises_through_the_work_that_is_left(corpus, tmp_path, resumed):
    job, seen = Job(open_inputs([corpus.path], ReadOptions()), Settings(), 2), []
    before = write_shards(job, tmp_path, RunOptions(rank=0, world_size=2)).rows if resumed else 0
    write_shards(job, tmp_path, RunOptions(), lambda *report: seen.append(report))
    records, fractions = zip(*seen, strict=True)
    assert sum(records) == 60 - before
    assert list(fractions) == sorted(fractions)
    assert 0 <= fractions[0] < 0.15 and 0.85 < fractions[-1] <= 1


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(monkeypatch):
    monkeypatch.setattr(report, "_SECONDS_TO_BAR", 0)
    monkeypatch.setattr(report, "_SECONDS_A_LOG_LINE", 0)
    terminal, log = Terminal(), io.StringIO()
    for stream in (terminal, log):
        monkeypatch.setattr(sys, "stderr", stream)
        with as_command(), report.show_progress("pair") as advance:
            advance(1200, 0.25)
    assert re.match(r"\r 25%\|.+\| 1,200 pairs \[.*\r +\r$", terminal.getvalue())
    assert log.getvalue() == "1,200 pairs so far, 25%\n"
