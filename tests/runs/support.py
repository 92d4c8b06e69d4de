"""Inputs and readers for the tests of runs and of shard folders."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pyarrow.parquet as pq

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "opt_prep"]
_WORDS = [a + b + c for a in ("bar", "fen", "lom", "tik") for b in "aeiou" for c in ("n", "rt", "sk", "mp")]


def environment(**changes):
    """For child processes, which may start in any folder."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **changes}


def make_pairs(count, seed=0, sentences=8):
    rng = random.Random(seed)

    def document():
        words = (rng.choices(_WORDS, k=rng.randint(4, 9)) for _ in range(rng.randint(2, sentences)))
        return " ".join(f"The {' '.join(each)} is in it." for each in words)

    return [
        {"id": f"{seed}-{n}", "label": n % 2, "source": document(), "target": document()}
        for n in range(count)
    ]


def write_lines(path, pairs):
    """A string stands for a line as it is, such as a broken one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in pairs))
    return path


def shards_in(folder):
    return sorted(Path(folder).glob("*/*.parquet"), key=lambda path: path.name)


def rows_in(folder):
    """As a reader sees them that knows nothing of commit records."""
    return [row for path in shards_in(folder) for row in pq.ParquetFile(path).read().to_pylist()]


def identities(folder):
    """Changes for a shard that is written again."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in shards_in(folder)}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip_a_byte(path, position=60):
    """Damage that changes neither the size nor the time."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[position] ^= 0x40
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def server(command, log, **variables):
    """A process that lasts as long as the block, in the folder of its log."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*map(str, command)], stdout=output, stderr=output, cwd=log.parent, env=environment(**variables)
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def run_python(code, *args, **variables):
    """Returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=environment(**variables), timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
