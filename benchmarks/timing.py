"""Whole processes, timed in turns so that a change in the machine's load hits all alike."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]


class Usage(NamedTuple):
    seconds: float
    # Of the largest process, not of all together.
    megabytes: float


def python(*arguments: object, cores: int | None = None) -> Command:
    """This interpreter, perhaps held to some cores. Holding it needs Linux's `taskset`."""
    if cores is None:
        return [sys.executable, *arguments]
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    return ["taskset", "-c", ",".join(map(str, chosen)), sys.executable, *arguments]


def measure(command: Command, **environment: str) -> Usage:
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )
    errors = process.stderr.read()
    _, status, resources = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.decode()}")
    return Usage(seconds, resources.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def compare(commands: dict[str, Command], runs: int, out: Path) -> dict[str, Usage]:
    """Each command's median time and largest memory. `out` is emptied before each run."""
    seen: dict[str, list[Usage]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            empty(out)
            seen[name].append(measure(command))
    return {
        name: Usage(statistics.median(u.seconds for u in usages), max(u.megabytes for u in usages))
        for name, usages in seen.items()
    }


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    print(f"\n## {title}\n", *(f"| {' | '.join(cells)} |" for cells in lines), sep="\n", flush=True)
