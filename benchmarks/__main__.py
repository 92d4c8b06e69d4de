"""Measure opt-prep against the alternatives, and print Markdown tables."""

import compileall
import subprocess
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import cleaning, cleaning_quality, meaning_speed, mining, reading_shards, selecting, serial
from benchmarks.bench import Bench
from benchmarks.timing import python


def _module(name: str, *arguments: object) -> None:
    subprocess.run(list(map(str, python("-m", f"benchmarks.{name}", *arguments))), check=True)


_PARTS: dict[str, Callable[[Bench], None]] = {
    "end-to-end": selecting.end_to_end,
    "stages": selecting.stages,
    "scripts": selecting.scripts,
    "cores": selecting.cores,
    "serial": serial.serial_share,
    "growth": selecting.growth,
    "files": selecting.files,
    "start": selecting.start,
    "matches": selecting.matches,
    "export": reading_shards.export,
    "evaluate": reading_shards.evaluate,
    "mining": lambda bench: mining.against_peers(bench.out, bench.runs),
    "mining-growth": lambda bench: mining.growth(bench.folder, bench.out),
    "meaning-fast": lambda bench: meaning_speed.fast(bench.out, bench.runs),
    "meaning-full": lambda bench: meaning_speed.full(bench.folder, bench.out),
    "meaning-growth": lambda bench: meaning_speed.growth(bench.folder, bench.out),
    "cleaning": lambda bench: cleaning.against_peers(bench.folder, bench.out, bench.runs),
    "cleaning-real": lambda bench: cleaning_quality.real_duplicates(bench.out),
    "cleaning-reworded": lambda bench: cleaning_quality.reworded(bench.out),
    "report": lambda _: _module("report"),
    "solver": lambda _: _module("solver"),
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option("--folder", type=Path, default="build/benchmarks", help="Where to keep 7 GB of workloads.")
@click.option("--runs", default=5, help="Runs behind each median.")
@click.option("--baseline-runs", default=1, help="The same for the slow baseline; 0 leaves it out.")
def main(parts: tuple[str, ...], folder: Path, runs: int, baseline_runs: int) -> None:
    bench = Bench(folder, runs, baseline_runs)
    # Compile before anything is timed. A clone may lack the bytecode that an installed package has.
    compileall.compile_dir(Path(__file__).parents[1] / "opt_prep", quiet=1)
    bench.output_size(bench.select(bench.input("pan.csv")))
    bench.output_size(bench.select("--dataset", "demo"))
    for part in parts or _PARTS:
        _PARTS[part](bench)


if __name__ == "__main__":
    main()
