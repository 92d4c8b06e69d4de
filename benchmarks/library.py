"""What `prepare` saves, how `Library.mine` grows with the library, and whether it agrees with `mine`.

All times are processor times, and the calls that are compared take turns.
"""

import functools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence

import pyarrow as pa

import opt_prep
from benchmarks.rewrites import KINDS, rows_of
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

RUNS = 15
PAPERS = 300
NEW_PAPERS = 20


def read_texts(name: str) -> dict[str, str]:
    with (data_folder() / "real" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return {row["id"]: row["text"] for row in map(json.loads, lines)}


def first(texts: dict[str, str], count: int) -> dict[str, str]:
    return dict(list(texts.items())[:count])


def median_seconds(calls: Sequence[Callable[[], object]], runs: int = RUNS) -> list[float]:
    """The first two rounds are not counted: they load kernels, and let `select_table` recall documents."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(runs + 2):
        for call, times in zip(calls, seconds, strict=True):
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
    return [statistics.median(times[2:]) for times in seconds]


def selecting(papers: dict[str, str]) -> None:
    held = first(papers, PAPERS)
    library = opt_prep.prepare(held)
    new_paper = list(papers.values())[PAPERS]
    short = new_paper[3000:3100]
    rows = []
    for query, count in ((short, PAPERS), (short, 100), (short, 10), (new_paper, PAPERS)):
        chosen = first(held, count)
        pairs = pa.table(
            {"source": [query] * count, "target": list(chosen.values()), "target_id": list(chosen)}
        )
        plain = functools.partial(opt_prep.select_table, pairs, jobs=1)
        prepared = functools.partial(library.select, query, list(chosen))
        plain_seconds, prepared_seconds = median_seconds([plain, prepared])
        rows.append(
            {
                "query": f"{len(query):,} characters",
                "papers": f"{count}",
                "`select_table`": f"{1000 * plain_seconds:.1f} ms",
                "`library.select`": f"{1000 * prepared_seconds:.1f} ms",
                "times as fast": f"{plain_seconds / prepared_seconds:.1f}",
                "equal rows": "yes" if plain() == prepared() else "NO",
            }
        )
    (seconds,) = median_seconds([functools.partial(opt_prep.prepare, held)], runs=3)
    text_bytes = sum(len(text.encode()) for text in held.values())
    print_table(f"{library} from {text_bytes / 1e6:.1f} MB, prepared in {seconds:.2f} s", rows)


def growth(papers: dict[str, str]) -> None:
    texts = list(papers.values())
    libraries = [opt_prep.prepare(first(papers, count)) for count in (45, 450)]
    unrelated = list(read_texts("web").values())[:NEW_PAPERS]
    kinds = {
        "1,000 characters of a paper in both": [text[4000:5000] for text in texts[:NEW_PAPERS]],
        "a web page": unrelated,
        "a new paper of the same field": texts[-NEW_PAPERS:],
    }

    def mine_all(library: opt_prep.Library, queries: list[str]) -> int:
        return sum(library.mine(query).num_rows for query in queries)

    rows = []
    for kind, queries in kinds.items():
        calls = [functools.partial(mine_all, library, queries) for library in libraries]
        small, large = median_seconds(calls, runs=3)
        rows.append(
            {
                "text": kind,
                "45 papers": f"{1000 * small / len(queries):.1f} ms",
                "450 papers": f"{1000 * large / len(queries):.1f} ms",
                "ratio": f"{large / small:.1f}",
                "rows in all": " and ".join(str(call()) for call in calls),
            }
        )
    print_table("One call of `library.mine`", rows)


def agreement(name: str, texts: dict[str, str]) -> dict[str, str]:
    """Each of the last texts is mined by itself against all before them."""
    held = first(texts, len(texts) - NEW_PAPERS)
    library = opt_prep.prepare(held)
    against = {"id": list(held), "text": list(held.values())}
    equal_texts = 0
    row_count = 0
    for text in list(texts.values())[-NEW_PAPERS:]:
        with tempfile.TemporaryDirectory() as out:
            opt_prep.mine({"id": ["new"], "text": [text]}, against=against, out=out)
            expected = [row for batch in opt_prep.read_shards(out) for row in batch.to_pylist()]
        equal_texts += library.mine(text, id="new").to_pylist() == expected
        row_count += len(expected)
    return {
        "library": name,
        "texts with equal rows": f"{equal_texts} of {NEW_PAPERS}",
        "rows": f"{row_count}",
    }


def rewrites(kind: str) -> dict[str, str]:
    """Twenty rewrites are each mined by meaning against 100 originals, of which ten are theirs."""
    rows = list({row["original"]: row for row in rows_of(f"rewrites-{kind}")}.values())
    held = {f"original-{number}": row["original"] for number, row in enumerate(rows[10:110])}
    library = opt_prep.prepare(held, meaning="fast")
    against = {"id": list(held), "text": list(held.values())}
    equal_texts = 0
    pair_count = 0
    for row in rows[:NEW_PAPERS]:
        with tempfile.TemporaryDirectory() as out:
            opt_prep.mine(
                {"id": ["new"], "text": [row["rewritten"]]}, against=against, meaning="fast", out=out
            )
            expected = counting(opt_prep.open_results(out).pairs())
        equal_texts += counting(library.mine(row["rewritten"])) == expected
        pair_count += len(expected)
    return {
        "rewrites": kind,
        "texts with the same documents that count": f"{equal_texts} of {NEW_PAPERS}",
        "such documents": f"{pair_count}",
    }


def counting(rows: pa.Table) -> set[str]:
    return {row["target_id"] for row in rows.to_pylist() if row["source_matched"] > 0}


def main() -> None:
    papers = read_texts("papers")
    selecting(papers)
    growth(papers)
    rows = [agreement(name, read_texts(name)) for name in ("papers", "web", "manuals")]
    print_table("`library.mine` and `mine --against`", rows)
    print_table("The same with `meaning`", list(map(rewrites, KINDS)))


if __name__ == "__main__":
    main()
