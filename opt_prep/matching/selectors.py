"""The ways to score sentences. Each is a function from a comparison and the settings to scores."""

import math
from collections.abc import Callable

import numpy as np

from opt_prep.core.arrays import Floats
from opt_prep.core.settings import Settings
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.pagerank import pagerank
from opt_prep.matching.presets import preset_for
from opt_prep.matching.ranking import positions
from opt_prep.matching.sums import weighted_sums
from opt_prep.similarity.maxima import best_similarities
from opt_prep.transport.problem import Method, Problems
from opt_prep.transport.solve import TOLERANCE, solve

# Under `sot`: what a sentence of the shorter side may receive, and the similarity at which a link is free.
_SOT_CAP = 3.0
_SOT_THRESHOLD = 0.8


def partial(comparison: Comparison, settings: Settings) -> Scores:
    """Optimal partial transport (Yu et al. 2022)."""
    if preset_for(settings).uniform_masses:
        return _uniform(comparison, settings, settings.eps)
    heights, widths = comparison.sentence_counts()
    ones = np.ones(len(heights))
    return _transport(comparison, settings, ones, ones, settings.eps * np.minimum(heights, widths))


def full(comparison: Comparison, settings: Settings) -> Scores:
    """Full transport between uniform masses (Kusner et al. 2015)."""
    return _uniform(comparison, settings, 1.0)


def sparse(comparison: Comparison, settings: Settings) -> Scores:
    """The relaxed one-to-k assignment of Swanson et al. (2020). What is not worth moving stays put."""
    heights, widths = comparison.sentence_counts()
    row_caps, column_caps = (
        np.where(heights < widths, _SOT_CAP, 1.0),
        np.where(heights < widths, 1.0, _SOT_CAP),
    )
    masses = np.minimum(heights * row_caps, widths * column_caps)
    return _transport(comparison, settings, row_caps, column_caps, masses, _SOT_THRESHOLD)


def greedy(comparison: Comparison, settings: Settings) -> Scores:
    """Each sentence's best similarity."""
    return Scores(*best_similarities(comparison.similarities))


def lead(comparison: Comparison, settings: Settings) -> Scores:
    """The first sentences: what a model that truncates would read."""
    source, target = (1 / (1 + positions(side.sentences.bounds)) for side in comparison.sides)
    return Scores(source, target)


def random(comparison: Comparison, settings: Settings) -> Scores:
    """Uniform noise, seeded by the pair's text and `seed`."""
    source_hashes, target_hashes = (side.fingerprints for side in comparison.sides)
    seeds = _scramble(_scramble(source_hashes[:, 0] + np.uint64(settings.seed)) + target_hashes[:, 0])
    scores = []
    for number, side in enumerate(comparison.sides):
        bounds = side.sentences.bounds
        noise = _scramble(
            np.repeat(seeds, np.diff(bounds)) + (2 * positions(bounds) + number).astype(np.uint64)
        )
        scores.append((noise >> np.uint64(11)) / 2.0**53)
    return Scores(scores[0], scores[1])


SELECTORS: dict[str, Callable[[Comparison, Settings], Scores]] = {
    "opt": partial,
    "greedy": greedy,
    "ot": full,
    "sot": sparse,
    "pagerank": pagerank,
    "lead": lead,
    "random": random,
}
# These must not depend on the words, not even to pass over repeats.
BLIND_SELECTORS = {"lead", "random"}


def plan_scale(comparison: Comparison, settings: Settings) -> tuple[float, float]:
    """The `background` and `reg` under which the solver sees the stored similarities."""
    preset = preset_for(settings)
    if comparison.is_dense:
        return -math.inf, preset.reg
    return -preset.unmatched_cost / preset.gain, preset.reg / preset.gain


def _uniform(comparison: Comparison, settings: Settings, mass: float) -> Scores:
    row_caps, column_caps = (1 / np.maximum(counts, 1) for counts in comparison.sentence_counts())
    return _transport(comparison, settings, row_caps, column_caps, np.full(len(row_caps), mass))


def _transport(
    comparison: Comparison,
    settings: Settings,
    row_caps: Floats,
    column_caps: Floats,
    masses: Floats,
    threshold: float = -math.inf,
) -> Scores:
    """Caps and masses are given by pair."""
    preset, matrices = preset_for(settings), comparison.similarities
    heights, widths = comparison.sentence_counts()
    background, reg = plan_scale(comparison, settings)
    caps = np.repeat(row_caps, heights), np.repeat(column_caps, widths)
    problems = Problems(matrices, background, *caps, masses, reg, threshold)
    plans = solve(problems, Method(preset.dykstra, preset.iters, TOLERANCE))
    if preset.weigh_by_similarity:
        return Scores(*weighted_sums(matrices, plans.link_masses), plans)
    return Scores(plans.row_masses, plans.column_masses, plans)


def _scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 generator's output function."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
