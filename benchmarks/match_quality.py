"""The quality of passages and links, on the pairs that were tuned on and on the rest."""

import itertools
import json
import zlib
from collections.abc import Callable, Iterator

import numpy as np

import opt_prep
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder
from opt_prep.base.arrays import to_dense
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.pair_input import single_pair
from opt_prep.matching.links import best_partners, letter_runs, no_prior, order_prior
from opt_prep.matching.overlap import find_entries
from opt_prep.matching.presets import resolve
from opt_prep.review.evaluating import evaluate_inputs
from opt_prep.review.metrics import EACH_ROW, match_statistics
from opt_prep.text.scanner import Scanner

_CORPORA = ("abridged", "simplified-pt", "simplified-de")
_THRESHOLDS = (0.1, 0.14, 0.17, 0.2, 0.25, 0.3)
Links = set[tuple[int, int]]


def passages() -> None:
    folder = data_folder() / "pan13" / "train"
    found = evaluate_inputs(open_inputs([folder], ReadOptions()), [resolve(Settings(passages=True))])
    targets = (folder / "pairs").read_text().split()[1::2]
    halves = np.array([zlib.crc32((folder / "src" / name).read_bytes()) % 2 for name in targets])
    statistics = match_statistics(found.candidates[0].measures, found.pairs, EACH_ROW)
    weights = {"tuned on": halves == 0, "held out": halves == 1, "all": halves >= 0}
    rows = [
        {
            "pairs": part,
            **{name: f"{each(1.0 * own):.3f}" for name, each in statistics.items() if "plagdet" in name},
        }
        for part, own in weights.items()
    ]
    print_table("Plagdet", rows)


class Pair:
    """One pair's similarities in full, with and without the prior for order."""

    def __init__(self, row: dict, scanner: Scanner) -> None:
        self.row, self.gold = row, set(map(tuple, row["gold_links"]))
        batch = single_pair(row["source"], row["target"])
        sides = scanner.scan(batch.source.text, "source"), scanner.scan(batch.target.text, "target")
        overlap = letter_runs(sides, scanner.language.characters).overlap
        bounds = overlap.rows.bounds, overlap.columns.bounds
        prior = order_prior(*best_partners(overlap, no_prior(*bounds)), *bounds)
        self.plain = to_dense(find_entries(overlap, len(row["source"]) * len(row["target"])), 0)
        columns = np.arange(self.plain.shape[1])
        inside = (prior.lows[:, None] <= columns) & (columns <= prior.highs[:, None])
        self.ordered = self.plain * np.where(inside, prior.factors[:, None], 1)
        self.lengths = overlap.row_norms**-2, overlap.column_norms**-2


def _listed(linked: np.ndarray) -> Links:
    return set(map(tuple, np.argwhere(linked).tolist()))


def best(worths: np.ndarray, least: float) -> Links:
    is_best = (worths == worths.max(axis=1, keepdims=True)) | (worths == worths.max(axis=0))
    return _listed(is_best & (worths >= least))


def transport(pair: Pair, least: float, reg: float, share: float) -> Links:
    """A sentence's length is its mass, which stays put unless moving it is worth `least`."""
    heights, widths = pair.lengths
    room = np.minimum(heights[:, None], widths)
    kernel, rows, columns = (
        room * np.exp((pair.ordered - least) / reg),
        np.ones(len(heights)),
        np.ones(len(widths)),
    )
    for _ in range(100):
        rows = np.minimum(heights / (kernel @ columns), 1)
        columns = np.minimum(widths / (rows @ kernel), 1)
    return _listed((rows[:, None] * kernel * columns > share * room) & (pair.ordered >= least))


def shipped(pair: Pair) -> Links:
    found = opt_prep.select(pair.row["source"], pair.row["target"], links=True).links
    return {(link.source, link.target) for link in found}


def _f1(pairs: list[Pair], rule: Callable[[Pair], Links]) -> float:
    found = list(map(rule, pairs))
    right = sum(len(own & pair.gold) for own, pair in zip(found, pairs, strict=True))
    return 2 * right / (sum(map(len, found)) + sum(len(pair.gold) for pair in pairs))


def _rules() -> Iterator[tuple[str, list[Callable[[Pair], Links]]]]:
    yield "best partner", [lambda pair, t=t: best(pair.plain, t) for t in _THRESHOLDS]
    yield "best partner, with order", [lambda pair, t=t: best(pair.ordered, t) for t in _THRESHOLDS]
    grid = itertools.product(_THRESHOLDS, (0.04, 0.08, 0.16), (0.08, 0.15, 0.3))
    yield "transport, with order", [lambda pair, values=values: transport(pair, *values) for values in grid]
    yield "--links", [shipped]


def links() -> None:
    """Each rival gets its best constants on the pairs in even places, one setting for all corpora."""
    scanner, rows = Scanner(Settings(), drop_stop_words=True, stem=True), []
    files = {
        name: (data_folder() / "aligned" / f"{name}.jsonl").read_bytes().splitlines() for name in _CORPORA
    }
    corpora = {name: [Pair(json.loads(line), scanner) for line in lines] for name, lines in files.items()}
    for title, variants in _rules():
        rule = max(variants, key=lambda each: sum(_f1(pairs[::2], each) for pairs in corpora.values()))
        cells = {
            name: f"{_f1(pairs, rule):.3f} / {_f1(pairs[1::2], rule):.3f}" for name, pairs in corpora.items()
        }
        rows.append({"rule": title, **cells})
    print_table("Link F1, on all pairs / on those held out", rows)


if __name__ == "__main__":
    passages()
    links()
