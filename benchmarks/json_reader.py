"""Our JSON Lines reader against `pyarrow.json`, each on one thread, to checked columns.

Usage: python -m benchmarks.json_reader FILE
"""

import statistics
import sys
import time

import pyarrow.json

from benchmarks.timing import print_table
from opt_prep.core.read_options import ReadOptions
from opt_prep.formats.chunks import CHUNK_BYTES
from opt_prep.pairing.discovery import open_inputs


def ours(path: str) -> int:
    (pairs,) = open_inputs([path], ReadOptions())
    return sum(len(batch) for chunk in pairs.chunks(10_000) for batch in pairs.load(chunk).batches)


def arrow(path: str) -> int:
    table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False, block_size=CHUNK_BYTES))
    table.validate(full=True)
    return len(table)


def main(path: str) -> None:
    assert ours(path) == arrow(path)
    seconds: dict[object, list[float]] = {ours: [], arrow: []}
    for _ in range(7):
        for read in (ours, arrow):
            started = time.perf_counter()
            read(path)
            seconds[read].append(time.perf_counter() - started)
    own, other = map(statistics.median, seconds.values())
    print_table(
        "Reading JSON Lines",
        [{"opt-prep": f"{own:.3f} s", "pyarrow.json": f"{other:.3f} s", "ratio": f"{other / own:.1f}"}],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
