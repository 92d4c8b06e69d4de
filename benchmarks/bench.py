"""What all parts of the benchmark share."""

from pathlib import Path

from benchmarks.timing import Command, empty, measure, python


class Bench:
    def __init__(self, folder: Path, runs: int, baseline_runs: int) -> None:
        self.folder, self.out, self.runs, self.baseline_runs = folder, folder / "out", runs, baseline_runs

    def input(self, name: str) -> Path:
        if not (self.folder / name).exists():
            # In a process of its own: a child's peak memory starts from its parent's.
            measure(python("-m", "benchmarks.workloads", name, self.folder))
        return self.folder / name

    def select(self, *arguments: object, cores: int | None = None) -> Command:
        return python("-m", "opt_prep", "select", *arguments, "--out", self.out, cores=cores)

    def output_size(self, command: Command) -> int:
        empty(self.out)
        measure(command)
        return sum(path.stat().st_size for path in self.out.rglob("*.parquet"))
