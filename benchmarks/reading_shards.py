"""The parts that time `export` and `evaluate`."""

from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.timing import Command, compare, empty, measure, print_table, python


def _shards(bench: Bench, name: str, *arguments: object) -> Path:
    empty(folder := bench.folder / f"shards-{name}")
    measure(python("-m", "opt_prep", "select", *(arguments or [bench.input(f"{name}.csv")]), "--out", folder))
    return folder


def export(bench: Bench) -> None:
    """The same command on the demo's nine rows stands for its start-up."""
    table, demo, rows = bench.out / "table.csv", _shards(bench, "demo", "--dataset", "demo"), []

    def both(shards: Path, top: list[int], suffix: str = "") -> dict[str, Command]:
        return {
            f"ours{suffix}": python(
                "-m", "opt_prep", "export", shards, "--out", table, *(["--top", *top] if top else [])
            ),
            f"duckdb{suffix}": python("-m", "benchmarks.duckdb_export", shards, table, *top),
        }

    for name in ("distinct", "abstracts"):
        shards = _shards(bench, name)
        for top in ([], [100]):
            usages = compare(both(shards, top) | both(demo, top, " start"), bench.runs, bench.out)
            ours, theirs, our_start, their_start = (usage.seconds for usage in usages.values())
            rows.append(
                {
                    "shards of": name,
                    "rows": "top 100" if top else "all",
                    "export": f"{ours:.2f} s, {usages['ours'].megabytes:.0f} MB",
                    "DuckDB": f"{theirs:.2f} s, {usages['duckdb'].megabytes:.0f} MB",
                    "ratio": f"{ours / theirs:.1f}",
                    "ratio after start-up": f"{(ours - our_start) / (theirs - their_start):.1f}",
                }
            )
    print_table("Export", rows)


def evaluate(bench: Bench) -> None:
    commands = {
        f"{count:,} rows": python("-m", "opt_prep", "evaluate", _shards(bench, f"small-{count}"))
        for count in (500_000, 5_000_000)
    }
    measure(commands["500,000 rows"])
    usages = compare(commands, bench.runs, bench.out)
    few, many = usages.values()
    cells = {name: f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB" for name, usage in usages.items()}
    print_table("Evaluate", [{**cells, "memory ratio": f"{many.megabytes / few.megabytes:.2f}"}])
