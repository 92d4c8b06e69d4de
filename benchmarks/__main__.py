"""Measure `opt-prep select` against the alternatives, and print Markdown tables."""

import itertools
import json
import subprocess
from pathlib import Path

import click

from benchmarks import mining, workloads
from benchmarks.timing import Command, compare, empty, measure, print_table, python

# The baseline takes minutes on the long workloads, so it runs on this share of their rows and is scaled up.
_BASELINE_SHARES = {"pan": 1.0, "distinct": 0.1, "abstracts": 0.1, "large": 0.0}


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

    def floors(self, path: Path) -> dict[str, Command]:
        """Arrow's two ways of reading, each writing about as many bytes as `select` does."""

        def floor(share: float, mode: str) -> Command:
            return python("-m", "benchmarks.floor", path, self.out / "floor.parquet", share, mode)

        share = self.output_size(self.select(path)) / self.output_size(floor(1.0, "stream"))
        return {mode: floor(share, mode) for mode in ("whole", "stream")}

    def baseline_seconds(self, path: Path, share: float) -> float:
        """Its start-up, timed on one row, is counted once."""

        def seconds(rows: int) -> float:
            part = self.folder / "part.csv"
            workloads.write_csv(itertools.islice(workloads.read_rows(path), rows), part)
            command = python("-m", "benchmarks.baseline", part, self.out / "baseline.parquet")
            return compare({"": command}, self.baseline_runs, self.out)[""].seconds

        start = seconds(1) if share < 1 else 0.0
        return start + (seconds(round(share * sum(1 for _ in workloads.read_rows(path)))) - start) / share

    def end_to_end(self) -> None:
        rows = []
        for name, share in _BASELINE_SHARES.items():
            path = self.input(f"{name}.csv")
            usages = compare({"ours": self.select(path), **self.floors(path)}, self.runs, self.out)
            ours, floor = usages["ours"], min(usages["whole"].seconds, usages["stream"].seconds)
            row = {
                "workload": f"{name}, {path.stat().st_size / 1e6:.0f} MB",
                "opt-prep": f"{ours.seconds:.2f} s",
                "memory": f"{ours.megabytes:.0f} MB",
                "floor": f"{floor:.2f} s",
                "times the floor": f"{ours.seconds / floor:.1f}",
            }
            if share and self.baseline_runs:
                baseline = self.baseline_seconds(path, share)
                row |= {"baseline": f"{baseline:.0f} s", "times faster": f"{baseline / ours.seconds:.0f}"}
            rows.append(row)
        print_table("End to end", rows)

    def stages(self) -> None:
        rows = []
        for name in _BASELINE_SHARES:
            command = python("-m", "benchmarks.stages", self.input(f"{name}.csv"), self.out)
            empty(self.out)
            seconds = json.loads(subprocess.check_output(list(map(str, command))))
            rows.append({"workload": name, **{stage: f"{value:.2f}" for stage, value in seconds.items()}})
        print_table("Processor seconds by stage", rows)

    def cores(self) -> None:
        path = self.input("distinct.csv")
        commands = {f"{cores}": self.select(path, cores=cores) for cores in (1, 2)}
        one, two = (usage.seconds for usage in compare(commands, self.runs, self.out).values())
        # The input has six units, so this rank gets none.
        spare_rank = self.select(path, "--rank", 98, "--world-size", 99, cores=1)
        idle = compare({"": spare_rank}, self.runs, self.out)[""].seconds
        row = {
            "one core": f"{one:.2f} s",
            "two cores": f"{two:.2f} s",
            "ratio": f"{one / two:.2f}",
            "serial share (Karp-Flatt)": f"{2 * two / one - 1:.0%}",
            "a rank that only starts and skims": f"{idle:.2f} s",
        }
        print_table("Cores", [row])

    def growth(self) -> None:
        rows = []
        for suffix in ("csv", "jsonl", "parquet"):
            commands = {name: self.select(self.input(f"{name}.{suffix}")) for name in ("pan", "distinct")}
            small, large = compare(commands, self.runs, self.out).values()
            rows.append(
                {
                    "format": suffix,
                    "pan": f"{small.seconds:.2f} s, {small.megabytes:.0f} MB",
                    "distinct": f"{large.seconds:.2f} s, {large.megabytes:.0f} MB",
                    "time ratio": f"{large.seconds / small.seconds:.1f}",
                    "memory ratio": f"{large.megabytes / small.megabytes:.2f}",
                }
            )
        print_table("Ten times the input", rows)

    def start(self) -> None:
        demo, rows = self.select("--dataset", "demo"), []
        for name, command, modules in [
            ("--help", python("-m", "opt_prep", "--help"), "click"),
            ("demo", demo, "numba, pyarrow.parquet"),
        ]:
            commands = {"ours": command, "import": python("-c", f"import {modules}")}
            ours, imports = (usage.seconds for usage in compare(commands, 5 * self.runs, self.out).values())
            against = f"`import {modules}`, {imports:.3f} s"
            rows.append(
                {"run": name, "time": f"{ours:.3f} s", "against": against, "ratio": f"{ours / imports:.2f}"}
            )
        empty(self.out)
        empty(self.folder / "cache")
        cold = measure(demo, OPT_PREP_CACHE=str(self.folder / "cache"))
        print_table("Start-up", [*rows, {"run": "demo, nothing compiled", "time": f"{cold.seconds:.0f} s"}])

    def matches(self) -> None:
        rows, ranker = [], self.folder / "ranker.json"
        citations = workloads.data_folder() / "citations" / "dev.jsonl"
        measure(python("-m", "opt_prep", "fit", citations, "--out", ranker))
        for name in ("pan", "large"):
            path = self.input(f"{name}.csv")
            commands = {flag: self.select(path, *flag.split()) for flag in ("", "--passages", "--links")}
            commands["--ranker"] = self.select(path, "--ranker", ranker)
            for command in commands.values():
                self.output_size(command)
            usages = compare(commands, self.runs, self.out)
            plain = usages[""].seconds
            cells = {
                flag
                or "select": f"{each.seconds:.2f} s ({each.seconds / plain:.2f}), {each.megabytes:.0f} MB"
                for flag, each in usages.items()
            }
            rows.append({"workload": name, **cells})
        print_table("Passages, links and a ranker", rows)

    def mining(self) -> None:
        mining.against_peers(self.out, self.runs)

    def mining_growth(self) -> None:
        mining.growth(self.folder, self.out)

    def report(self) -> None:
        subprocess.run(list(map(str, python("-m", "benchmarks.report"))), check=True)

    def json(self) -> None:
        command = python("-m", "benchmarks.json_reader", self.input("pan.jsonl"))
        subprocess.run(list(map(str, command)), check=True)

    def solver(self) -> None:
        subprocess.run(list(map(str, python("-m", "benchmarks.solver"))), check=True)


_PARTS = (
    "end-to-end",
    "stages",
    "cores",
    "growth",
    "start",
    "matches",
    "mining",
    "mining-growth",
    "report",
    "json",
    "solver",
)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--folder", type=Path, default="build/benchmarks", help="Where to keep 4 GB of workloads.")
@click.option("--runs", default=5, help="Runs behind each median.")
@click.option("--baseline-runs", default=1, help="The same for the slow baseline; 0 leaves it out.")
def main(parts: tuple[str, ...], folder: Path, runs: int, baseline_runs: int) -> None:
    bench = Bench(folder, runs, baseline_runs)
    # Compile before anything is timed.
    bench.output_size(bench.select(bench.input("pan.csv")))
    bench.output_size(bench.select("--dataset", "demo"))
    for part in parts or _PARTS:
        getattr(bench, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
