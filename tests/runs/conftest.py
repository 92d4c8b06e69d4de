import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import opt_prep
from tests.runs.support import environment, make_pairs, rows_in, write_lines


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed, (name, count) in enumerate([("dev", 4), ("test", 6), ("train", 23)]):
        write_lines(folder / f"{name}.jsonl", make_pairs(count, seed))
    return folder


@pytest.fixture(scope="session")
def pristine(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("pristine")
    opt_prep.select_files(inputs, out=out, shard_size=5)
    return out


@pytest.fixture
def folder(pristine, tmp_path):
    """A finished folder of 8 shards that the test may damage."""
    return shutil.copytree(pristine, tmp_path / "shards")


@pytest.fixture
def select_again(cli, inputs):
    return lambda out, *more: cli("select", inputs, "--out", out, "--shard-size", 5, *more)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Three files of unequal size, and the rows of one undisturbed run on them."""
    folder = tmp_path_factory.mktemp("corpus")
    for seed, (name, count) in enumerate([("dev", 7), ("test", 10), ("train", 43)]):
        write_lines(folder / "pairs" / f"{name}.jsonl", make_pairs(count, seed))
    opt_prep.select_files(folder / "pairs", out=folder / "shards", jobs=1)
    rows = rows_in(folder / "shards")
    assert len({row["id"] for row in rows}) == len(rows) == 60
    return SimpleNamespace(path=folder / "pairs", rows=rows)


@pytest.fixture(scope="session")
def launch():
    """Run commands as real processes, all at once; see launcher.py. Gives (exit code, messages) of each."""
    script = [sys.executable, Path(__file__).with_name("launcher.py")]
    with subprocess.Popen(
        script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
    ) as server:

        def run(*commands):
            print(json.dumps([{**c, "args": [*map(str, c["args"])]} for c in commands]), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        yield run
