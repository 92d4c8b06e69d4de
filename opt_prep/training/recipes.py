"""Reads a recipe: the rows of one table, and the datasets and seeds to fill it with.

This imports nothing heavy, so that a mistake in a recipe is reported at once.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from opt_prep.base.errors import UsageError
from opt_prep.base.settings import Settings
from opt_prep.training.options import TrainOptions

# The selection of a row that names none.
_WHOLE_DOCUMENTS = {"selector": "lead", "k": "all"}
_DEFAULT_METRICS = {"accuracy": "test.accuracy", "F1": "test.f1"}

# Options of `select` or `train`, by name.
_Table = dict[str, Any]


@dataclass(frozen=True)
class RecipeRow:
    """One row of the table: how to select, what to train, and what to report."""

    name: str
    settings: Settings
    options: TrainOptions
    # For each column of the table, a dotted path in metrics.json.
    metrics: dict[str, str]
    # The name of the row to test this one against.
    baseline: str | None = None
    # The curve that it belongs to in the plot, and its place on that.
    series: str | None = None
    x: float | None = None


@dataclass(frozen=True)
class Recipe:
    """One profile of a recipe file."""

    name: str
    title: str
    datasets: list[str]
    seeds: int
    rows: list[RecipeRow]
    x_label: str | None = None


class _Profile(msgspec.Struct, forbid_unknown_fields=True):
    datasets: Annotated[list[str], msgspec.Meta(min_length=1)]
    seeds: Annotated[int, msgspec.Meta(ge=1)]
    train: _Table = {}
    models: dict[str, _Table] = {}
    metrics: dict[str, str] = {}


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    model: str | None = None
    select: _Table | None = None
    train: _Table = {}
    baseline: str | None = None
    metrics: dict[str, str] = {}
    profile: str | None = None
    series: str | None = None
    x: float | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    """A recipe file. Rows and profiles are checked one by one, so that a message can name its place."""

    rows: list[_Table]
    profiles: dict[str, _Table]
    title: str | None = None
    include: str | None = None
    x_label: str | None = None
    metrics: dict[str, str] = {}
    models: dict[str, _Table] = {}


def read_recipe(path: Path, profile_name: str) -> Recipe:
    """Read and check a recipe file, and return the rows that belong to one of its profiles."""
    values = _read_toml(path)
    rows = []
    if isinstance(values.get("include"), str):
        values = _merged(_read_toml(path.parent / values["include"]), values)
    with _place(str(path)):
        file = msgspec.convert(values, _File)
    with _place(f"{path}, profile {profile_name}"):
        profile = msgspec.convert(_named("profile", profile_name, file.profiles), _Profile)
    for number, given in enumerate(file.rows, start=1):
        with _place(f"{path}, row {number}"):
            row = msgspec.convert(given, _Row)
            row_profile = _named("profile", row.profile or profile_name, file.profiles)
            if row_profile is file.profiles[profile_name]:
                rows.append(_resolved(row, file, profile))
    with _place(f"{path}, profile {profile_name}"):
        _check_rows(rows)
    name = f"{path.stem}-{profile_name}"
    title = file.title or path.stem
    return Recipe(name, title, profile.datasets, seeds=profile.seeds, rows=rows, x_label=file.x_label)


def _resolved(row: _Row, file: _File, profile: _Profile) -> RecipeRow:
    """Combine the options: the profile's override the model's, and the row's override both."""
    model = _named("model", row.model, file.models) if row.model else {}
    # Recipes are of the paper's models.
    options = {"plain": True} | model | profile.train | profile.models.get(row.model or "", {}) | row.train
    if "seed" in options:
        raise UsageError("training seeds come from the profile's `seeds`; remove `seed`")
    return RecipeRow(
        name=row.name,
        settings=Settings.from_dict(_WHOLE_DOCUMENTS if row.select is None else row.select),
        options=TrainOptions.from_dict(options).resolved(),
        metrics=(file.metrics | profile.metrics or _DEFAULT_METRICS) | row.metrics,
        baseline=row.baseline,
        series=row.series,
        x=row.x,
    )


def _check_rows(rows: list[RecipeRow]) -> None:
    if not rows:
        raise UsageError("no row belongs to it")
    by_name = {row.name: row for row in rows}
    for row in rows:
        if by_name[row.name] is not row:
            raise UsageError(f"two rows are named {row.name!r}")
        if row.metrics.keys() != rows[0].metrics.keys():
            raise UsageError(f"the rows {rows[0].name!r} and {row.name!r} name different metrics")
        if row.baseline is not None:
            _named("baseline", row.baseline, by_name)


def _named(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    if name not in table:
        raise UsageError(f"unknown {kind} {name!r}; there are: {', '.join(table) or 'none'}")
    return table[name]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 TOML: {error}") from error


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = {**base, **over}
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
    return merged


@contextmanager
def _place(place: str) -> Iterator[None]:
    """Put the place in the recipe before the message of any mistake."""
    try:
        yield
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{place}: {error}") from error
