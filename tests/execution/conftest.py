import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import opt_prep
from tests.execution.support import environment, make_pairs, rows_in, write_lines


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
