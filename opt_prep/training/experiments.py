"""Runs each cell of a recipe that is not finished yet.

OUT/shards/DATASET/KEY            one selection of a dataset
OUT/runs/DATASET/ARCH-KEY/seed-N  one cell
OUT/cache/                        sentence vectors and encoded pairs; safe to delete

A key is a hash of the settings, so recipes that share OUT share their cells.
"""

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.options import Options, PathName
from opt_prep.base.read_options import DATASETS, ReadOptions
from opt_prep.base.schema import ALGORITHM_REVISION
from opt_prep.base.settings import Settings
from opt_prep.corpus.datasets import data_folder
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.pair_input import paths_of
from opt_prep.files.writing import refuse_to_replace
from opt_prep.matching.presets import with_files_read
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards
from opt_prep.training.recipes import Recipe, RecipeRow, Runs
from opt_prep.training.run_folder import read_metrics, remove_model

log = logging.getLogger(__name__)


class Dataset:
    """A named dataset, or a path: as given, or else inside the data folder."""

    def __init__(self, name: str, data_dir: PathName | None) -> None:
        self.name = name
        self.folder_name = re.sub(r"[^\w-]+", "-", name).strip("-")
        paths = [] if name in DATASETS else [_find(name, data_dir)]
        reading = ReadOptions.from_dict({} if paths else {"dataset": name, "data_dir": data_dir})
        self.inputs = open_inputs(paths, reading)
        self._contents = [[pair_input.name, pair_input.fingerprint()] for pair_input in self.inputs]
        self._selected: set[Path] = set()

    def shards(self, settings: Settings, out: Path) -> Path:
        """Select, or finish an earlier selection."""
        folder = out / "shards" / self.folder_name / self.key(settings)
        if folder not in self._selected:
            write_shards(Job(self.inputs, settings), folder, RunOptions())
            self._selected.add(folder)
        return folder

    def key(self, settings: Settings) -> str:
        return _key([self._contents, ALGORITHM_REVISION], with_files_read(settings))


def _key(base: object, options: Options) -> str:
    """Only what differs from the defaults counts, so that a new option does not orphan finished cells."""
    return digest([base, sorted(options.to_dict().items() - type(options)().to_dict().items())])[:16]


def _find(name: str, data_dir: PathName | None) -> Path:
    for path in (Path(name), data_folder(data_dir) / name):
        if path.exists():
            return path
    raise InputError(
        f"the dataset {name!r} is neither a path here nor in {data_folder(data_dir)}. "
        "Put it there, give its folder with --data-dir, or choose others with --dataset"
    )


def result_files(recipe: Recipe, out: Path) -> list[Path]:
    return [out / f"{recipe.name}.{suffix}" for suffix in ("md", "csv", "png")]


def run_recipe(
    recipe: Recipe, out: Path, data_dir: PathName | None = None, keep_models: bool = False
) -> Runs:
    """The metrics of every cell."""
    datasets = [Dataset(name, data_dir) for name in recipe.datasets]
    refuse_to_replace(
        result_files(recipe, out), paths_of(each for dataset in datasets for each in dataset.inputs)
    )
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    trained = 0
    for dataset in datasets:
        for row in recipe.rows:
            for seed in range(recipe.seeds):
                key = _key(dataset.key(row.settings), row.options)
                cell = out / "runs" / dataset.folder_name / f"{row.options.arch}-{key}" / f"seed-{seed}"
                metrics = read_metrics(cell)
                if metrics is None:
                    metrics = _run_cell(dataset, row, seed, cell, out)
                    trained += 1
                    if not keep_models:
                        remove_model(cell)
                runs.setdefault((dataset.name, row.name), []).append(metrics)
        shutil.rmtree(_examples_folder(out, dataset), ignore_errors=True)
    log.info("Trained %d cell(s); %d were finished already.", trained, len(runs) * recipe.seeds - trained)
    return runs


def _run_cell(dataset: Dataset, row: RecipeRow, seed: int, cell: Path, out: Path) -> dict[str, Any]:
    from opt_prep.training.train import train_matcher  # slow, and a finished grid does not need it

    place = f"{dataset.name}, {row.name}, seed {seed}"
    log.info("== %s", place)
    try:
        shards = dataset.shards(row.settings, out)
        options = replace(row.options, seed=seed)
        return train_matcher(
            shards, cell, options, cache_dir=out / "cache", examples_dir=_examples_folder(out, dataset)
        )
    except OptPrepError as error:
        raise OptPrepError(f"{place}: {error}") from error


def _examples_folder(out: Path, dataset: Dataset) -> Path:
    return out / "cache" / f"examples-{dataset.folder_name}"
