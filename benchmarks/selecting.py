"""The parts that time `select`."""

import itertools
import json
import subprocess
from pathlib import Path

from benchmarks import workloads
from benchmarks.bench import Bench
from benchmarks.timing import Command, compare, empty, measure, print_table, python

# The baseline takes minutes on the long workloads, so it runs on this share of their rows and is scaled up.
_BASELINE_SHARES = {"pan": 1.0, "distinct": 0.1, "recurring": 0.0, "abstracts": 0.1, "large": 0.0}


def _floors(bench: Bench, path: Path) -> dict[str, Command]:
    """Arrow's two ways of reading, each writing about as many bytes as `select` does."""

    def floor(share: float, mode: str) -> Command:
        return python("-m", "benchmarks.floor", path, bench.out / "floor.parquet", share, mode)

    share = bench.output_size(bench.select(path)) / bench.output_size(floor(1.0, "stream"))
    return {mode: floor(share, mode) for mode in ("whole", "stream")}


def _baseline_seconds(bench: Bench, path: Path, share: float) -> float:
    """Its start-up, timed on one row, is counted once."""

    def seconds(rows: int) -> float:
        part = bench.folder / "part.csv"
        workloads.write_csv(itertools.islice(workloads.read_rows(path), rows), part)
        command = python("-m", "benchmarks.baseline", part, bench.out / "baseline.parquet")
        return compare({"": command}, bench.baseline_runs, bench.out)[""].seconds

    start = seconds(1) if share < 1 else 0.0
    return start + (seconds(round(share * sum(1 for _ in workloads.read_rows(path)))) - start) / share


def end_to_end(bench: Bench) -> None:
    rows = []
    for name, share in _BASELINE_SHARES.items():
        path = bench.input(f"{name}.csv")
        usages = compare({"ours": bench.select(path), **_floors(bench, path)}, bench.runs, bench.out)
        ours, floor = usages["ours"], min(usages["whole"].seconds, usages["stream"].seconds)
        row = {
            "workload": f"{name}, {path.stat().st_size / 1e6:.0f} MB",
            "opt-prep": f"{ours.seconds:.2f} s",
            "memory": f"{ours.megabytes:.0f} MB",
            "floor": f"{floor:.2f} s",
            "times the floor": f"{ours.seconds / floor:.1f}",
        }
        if share and bench.baseline_runs:
            baseline = _baseline_seconds(bench, path, share)
            row |= {"baseline": f"{baseline:.0f} s", "times faster": f"{baseline / ours.seconds:.0f}"}
        rows.append(row)
    print_table("End to end", rows)


def stages(bench: Bench) -> None:
    rows = []
    for name in _BASELINE_SHARES:
        command = python("-m", "benchmarks.stages", bench.input(f"{name}.csv"), bench.out)
        empty(bench.out)
        seconds = json.loads(subprocess.check_output(list(map(str, command))))
        rows.append({"workload": name, **{stage: f"{value:.2f}" for stage, value in seconds.items()}})
    print_table("Processor seconds by stage", rows)


def cores(bench: Bench) -> None:
    path = bench.input("distinct.csv")
    commands = {f"{cores}": bench.select(path, cores=cores) for cores in (1, 2)}
    commands["start"] = bench.select("--dataset", "demo")
    # The input has six units, so this rank gets none.
    commands["idle"] = bench.select(path, "--rank", 98, "--world-size", 99, cores=1)
    one, two, start, idle = (usage.seconds for usage in compare(commands, bench.runs, bench.out).values())
    row = {
        "one core": f"{one:.2f} s",
        "two cores": f"{two:.2f} s",
        "ratio": f"{one / two:.2f}",
        "after start-up": f"{(one - start) / (two - start):.2f}",
        "a rank that only starts and reads": f"{idle:.2f} s",
    }
    print_table("Cores", [row])


def growth(bench: Bench) -> None:
    rows = []
    for suffix in ("csv", "jsonl", "parquet"):
        commands = {name: bench.select(bench.input(f"{name}.{suffix}")) for name in ("pan", "distinct")}
        small, large = compare(commands, bench.runs, bench.out).values()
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


def start(bench: Bench) -> None:
    demo, rows = bench.select("--dataset", "demo"), []
    for name, command, modules in [
        ("--help", python("-m", "opt_prep", "--help"), "click"),
        ("demo", demo, "numba, pyarrow.parquet"),
    ]:
        commands = {"ours": command, "import": python("-c", f"import {modules}")}
        ours, imports = (usage.seconds for usage in compare(commands, 5 * bench.runs, bench.out).values())
        against = f"`import {modules}`, {imports:.3f} s"
        rows.append(
            {"run": name, "time": f"{ours:.3f} s", "against": against, "ratio": f"{ours / imports:.2f}"}
        )
    empty(cache := bench.folder / "cache")
    essays = python(
        "-m", "opt_prep", "mine", Path(__file__).parents[1] / "examples/essays", "--out", bench.out
    )
    for name, command in {"demo, nothing compiled": demo, "then `mine` on the examples": essays}.items():
        empty(bench.out)
        rows.append({"run": name, "time": f"{measure(command, OPT_PREP_CACHE=str(cache)).seconds:.0f} s"})
    print_table("Start-up", rows)


def matches(bench: Bench) -> None:
    rows, ranker = [], bench.folder / "ranker.json"
    citations = workloads.data_folder() / "citations" / "dev.jsonl"
    measure(python("-m", "opt_prep", "fit", citations, "--out", ranker))
    for name in ("pan", "large"):
        path = bench.input(f"{name}.csv")
        commands = {flag: bench.select(path, *flag.split()) for flag in ("", "--passages", "--links")}
        commands["--ranker"] = bench.select(path, "--ranker", ranker)
        for command in commands.values():
            bench.output_size(command)
        usages = compare(commands, bench.runs, bench.out)
        plain = usages[""].seconds
        cells = {
            flag or "select": f"{each.seconds:.2f} s ({each.seconds / plain:.2f}), {each.megabytes:.0f} MB"
            for flag, each in usages.items()
        }
        rows.append({"workload": name, **cells})
    print_table("Passages, links and a ranker", rows)


def scripts(bench: Bench) -> None:
    """A run on a file's first row stands for its start-up."""
    commands, sizes = {}, {}
    for lang in ("en", "ru", "zh"):
        name = f"news-{lang}"
        path, first = bench.input(f"{name}.csv"), bench.folder / f"{name}-first.csv"
        workloads.write_csv(itertools.islice(workloads.read_rows(path), 1), first)
        commands[name], commands[f"{name} start"] = (
            bench.select(each, "--lang", lang, cores=1) for each in (path, first)
        )
        sizes[name] = path.stat().st_size
        bench.output_size(commands[name])
    usages = compare(commands, bench.runs, bench.out)
    rates = {
        name: (usages[name].seconds - usages[f"{name} start"].seconds) / size for name, size in sizes.items()
    }
    rows = [
        {
            "workload": f"{name}, {sizes[name] / 1e6:.0f} MB",
            "time for a byte": f"{rate * 1e9:.1f} ns",
            "against English": f"{rate / rates['news-en']:.2f}",
        }
        for name, rate in rates.items()
    ]
    print_table("Scripts, on one core and after start-up", rows)


def files(bench: Bench) -> None:
    rows = []
    for count in (4_000, 20_000):
        empty(folder := bench.folder / f"files-{count}")
        pairs = list(itertools.islice(workloads.small(count), count))
        workloads.write_csv(pairs, whole := bench.folder / f"files-{count}.csv")
        for number, row in enumerate(pairs):
            workloads.write_csv([row], folder / f"{number:05}.csv")
        commands = {"a file for each": bench.select(folder), "one file": bench.select(whole)}
        usages = compare(commands, bench.runs, bench.out)
        many, one = (usage.seconds for usage in usages.values())
        cells = {name: f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB" for name, usage in usages.items()}
        rows.append({"pairs": f"{count:,}", **cells, "ratio": f"{many / one:.1f}"})
    print_table("Small files", rows)
