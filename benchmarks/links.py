"""Links by transport against each sentence's best match and a monotone path, on the same similarities."""

import random
import sys

import numpy as np

from benchmarks.rewrites import rows_of
from benchmarks.timing import print_table
from opt_prep.base import arrays
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import pairs_of_texts
from opt_prep.matching.links_by_meaning import similarities_of, transport_links
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.text.pair_languages import by_languages

Links = set[tuple[int, int]]
_BLOCK = 20
# The baselines get the best of these, by the labels.
_FLOORS = (0.0, 0.1, 0.2, 0.3, 0.4)


def _best_matches(values: np.ndarray, floor: float) -> Links:
    found = {
        *enumerate(values.argmax(1).tolist()),
        *((row, column) for column, row in enumerate(values.argmax(0).tolist())),
    }
    return {each for each in found if values[each] > floor}


def _monotone_path(values: np.ndarray, floor: float) -> Links:
    gains, totals = np.maximum(values - floor, 0), np.zeros(np.add(values.shape, 1))
    for row, own in enumerate(gains):
        sums = own.cumsum()
        totals[row + 1, 1:] = sums + np.maximum.accumulate(totals[row, 1:] - (sums - own))
    # A turn of the path would link two sentences that each have another partner, so it is cut at its corner.
    path, (row, column) = [], values.shape
    while row and column:
        path.append((row - 1, column - 1))
        row, column = (
            (row - 1, column) if totals[row - 1, column] >= totals[row, column - 1] else (row, column - 1)
        )
    best = {}
    for cell in sorted(path, key=values.__getitem__):
        best["row", cell[0]] = best["column", cell[1]] = cell
    return {cell for cell in best.values() if values[cell] > floor}


def _groups(links: Links) -> set[frozenset[tuple[int, int]]]:
    """Linked sentences, as their sides and numbers."""
    groups: dict[tuple[int, int], frozenset[tuple[int, int]]] = {}
    for link in links:
        group = frozenset().union(*(groups.get(each, {each}) for each in enumerate(link)))
        groups |= dict.fromkeys(group, group)
    return set(groups.values())


def _f1(found: list[set], gold: list[set]) -> float:
    return 2 * sum(len(a & b) for a, b in zip(found, gold, strict=True)) / sum(map(len, found + gold))


def _align(row: dict, settings: Settings, is_reordered: bool) -> tuple[np.ndarray, Links, Links]:
    """The similarities, our links and the labelled ones."""
    blocks = np.array_split(np.arange(len(row["target"])), max(len(row["target"]) // _BLOCK, 1))
    order = np.concatenate(random.Random(0).sample(blocks, len(blocks)) if is_reordered else blocks)
    texts = [
        [[each.encode() for each in own]] for own in (row["source"], [row["target"][at] for at in order])
    ]
    (batch,) = by_languages(pairs_of_texts([arrays.repeated("", 1)] * 2, texts, np.arange(1)).batches[0])
    finder = PassageFinder(settings)
    meaning = finder.meaning(batch, finder.stems(batch))
    submatrices, similarities, places = (
        list(meaning.submatrices(0)),
        similarities_of(meaning, meaning.is_full),
        order.argsort(),
    )
    rows, columns, _ = transport_links(meaning, submatrices, similarities)
    gold = {(a, int(places[b])) for own, other in row["gold_groups"] for a in own for b in other}
    return similarities(submatrices[0]), set(zip(rows.tolist(), columns.tolist(), strict=True)), gold


def main(encoder: str | None = None) -> None:
    table, settings = [], Settings(meaning="full", encoder=encoder)
    for name, is_reordered in (("textberg", False), ("textberg", True), ("mac", False), ("mac", True)):
        aligned = [_align(row, settings, is_reordered) for row in rows_of(f"aligned-{name}")]
        matrices, ours, gold = map(list, zip(*aligned, strict=True))
        cells = {"": name + ", reordered" * is_reordered, "transport": f"{_f1(ours, gold):.3f}"}
        for title, method in (("best match", _best_matches), ("monotone path", _monotone_path)):
            cells[title] = (
                f"{max(_f1([method(each, floor) for each in matrices], gold) for floor in _FLOORS):.3f}"
            )
        table.append(
            cells | {"transport, strict": f"{_f1([*map(_groups, ours)], [*map(_groups, gold)]):.3f}"}
        )
    print_table(f"Link F1 with {encoder or 'the default encoder'}", table)


if __name__ == "__main__":
    main(*sys.argv[1:])
