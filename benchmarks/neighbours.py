"""How many rewrites find their original among many texts: in cells, in a graph, and by all products."""

import time
from collections.abc import Callable

import click
import numpy as np
from usearch.index import Index

from benchmarks import collection, evidence
from benchmarks.rewrites import rows_of
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder
from opt_prep.base.settings import Settings
from opt_prep.matching.meaning import encoder_for
from opt_prep.mining import cells
from opt_prep.mining.windows import language_means, windows_of

KINDS = ("gpt4", "essays", "maths")
# As `mine` has them.
NEIGHBOURS = 12
CANDIDATES = 6
LEAST_COSINE = 0.3

# Takes the queries, and gives the numbers and cosines of their neighbours.
LookUp = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def in_cells(vectors: np.ndarray) -> LookUp:
    index = cells.VectorCells.of(np.arange(len(vectors)), vectors)
    return lambda queries: index.nearest(queries, NEIGHBOURS)


def in_graph(vectors: np.ndarray) -> LookUp:
    graph = Index(
        ndim=vectors.shape[1],
        metric="cos",
        dtype="i8",
        connectivity=12,
        expansion_add=40,
        expansion_search=48,
    )
    graph.add(np.arange(len(vectors)), vectors, threads=1)

    def look_up(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matches = graph.search(queries, NEIGHBOURS, threads=1)
        return matches.keys.astype(np.int64), 1 - matches.distances

    return look_up


def by_all_products(vectors: np.ndarray) -> LookUp:
    def look_up(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.array_split(np.arange(len(vectors)), len(vectors) // cells.COMPARED + 1)
        lists = [cells.VectorCells.of(part, vectors[part]).nearest(queries, NEIGHBOURS) for part in parts]
        numbers, cosines = map(np.hstack, zip(*lists, strict=True))
        order = np.argsort(-cosines, axis=1)
        return np.take_along_axis(numbers, order, axis=1), np.take_along_axis(cosines, order, axis=1)

    return look_up


@click.command(help=__doc__)
@click.option("--made-up", default=0, help="How many made-up documents to add to the real ones.")
def main(made_up: int) -> None:
    rows = [row | {"kind": kind} for kind in KINDS for row in rows_of(f"rewrites-{kind}")]
    kinds = np.array([row["kind"] for row in rows])
    texts = [row["original"] for row in rows]
    for name in ("papers", "web", "manuals", "maths-train"):
        texts += [row["text"] for row in evidence.collection(name)]
    texts += [path.read_text("utf-8") for path in sorted(data_folder().glob("pan13/train/s*/*.txt"))]
    texts += [text for batch in collection.documents(made_up) for text in batch]

    settings = Settings(meaning="fast", lang="en")
    encoder = encoder_for(settings, ["en"])
    library = windows_of(map(str.encode, texts), settings, encoder)
    library = library.take(~library.is_shifted)
    means = language_means([library])
    library = library.centred(means)
    queries = windows_of((row["rewritten"].encode() for row in rows), settings, encoder).centred(means)
    # This compiles the kernel.
    in_cells(queries.vectors)(queries.vectors[:1])

    table = []
    for build in (in_cells, in_graph, by_all_products):
        started = time.process_time()
        look_up = build(library.vectors)
        built = time.process_time()
        numbers, cosines = look_up(queries.vectors)
        seconds_a_query = (time.process_time() - built) / len(numbers)
        is_original = library.documents[numbers[:, :CANDIDATES]] == queries.documents[:, None]
        is_hit = (is_original & (cosines[:, :CANDIDATES] >= LEAST_COSINE)).any(axis=1)
        is_found = np.bincount(queries.documents, is_hit, len(rows)) > 0
        shares = {
            f"{kind} ({np.sum(kinds == kind)})": f"{is_found[kinds == kind].mean():.1%}" for kind in KINDS
        }
        times = {"building": f"{built - started:.1f} s", "a look-up": f"{seconds_a_query * 1e6:.0f} µs"}
        table.append({"search": build.__name__.replace("_", " "), **shares, **times})
    print_table(f"Among {len(library.documents):,} windows", table)


if __name__ == "__main__":
    main()
