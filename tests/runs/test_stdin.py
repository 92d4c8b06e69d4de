import json

import pytest

from tests.runs.support import contents, make_pairs, rows_in

_LINES = "".join(json.dumps(pair) + "\n" for pair in make_pairs(7))
_SELECT = ["select", "-", "--input-format", "jsonl", "--shard-size", 3]


def test_stdin_makes_shards_but_cannot_be_resumed(cli, tmp_path):
    assert cli(*_SELECT, "--out", tmp_path, input=_LINES).exit_code == 0
    assert cli("verify", tmp_path).exit_code == 0
    before = contents(tmp_path)
    again = cli(*_SELECT, "--out", tmp_path, input=_LINES)
    assert again.exit_code == 1
    assert "stdin or a pipe cannot be resumed" in again.stderr
    assert contents(tmp_path) == before
    assert cli(*_SELECT, "--out", tmp_path, "--overwrite", input=_LINES).exit_code == 0
    streamed = cli(*_SELECT, "--out", "-", input=_LINES).stdout.splitlines()
    assert len(streamed) == 7
    assert [json.loads(line) for line in streamed] == rows_in(tmp_path)


@pytest.mark.parametrize("options", [["--rank", 0, "--world-size", 2], ["--scheduler", "tcp://127.0.0.1:1"]])
def test_stdin_cannot_be_shared_out(cli, tmp_path, options):
    result = cli(*_SELECT, "--out", tmp_path, *options, input=_LINES)
    assert result.exit_code == 2
    assert "neither ranked nor resumed" in result.stderr
    assert contents(tmp_path) == {}
