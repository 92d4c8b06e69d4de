"""Reads a recipe: the rows of one table, and the datasets and seeds to fill it with."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opt_prep.core.errors import UsageError
from opt_prep.core.settings import Settings
from opt_prep.training.train_options import TrainOptions

WHOLE_DOCUMENTS = {"selector": "lead", "k": "all"}
DEFAULT_METRICS = {"accuracy": "test.accuracy", "F1": "test.f1"}

_RECIPE_KEYS = {
    "title": str,
    "include": str,
    "x_label": str,
    "metrics": dict,
    "models": dict,
    "profiles": dict,
    "rows": list,
}
_PROFILE_KEYS = {"datasets": list, "seeds": int, "train": dict, "models": dict, "metrics": dict}
_ROW_KEYS = {
    "name": str,
    "model": str,
    "select": dict,
    "train": dict,
    "baseline": str,
    "metrics": dict,
    "profile": str,
    "series": str,
    "x": int | float,
}


@dataclass(frozen=True)
class RecipeRow:
    name: str
    settings: Settings
    options: TrainOptions
    metrics: dict[str, str]  # column name -> dotted path in metrics.json
    baseline: str | None = None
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


def read_recipe(path: Path, profile_name: str) -> Recipe:
    values = _read_toml(path)
    if "include" in values:
        values = _merged(_read_toml(path.parent / values["include"]), values)
    profiles = values.get("profiles", {})
    with _place(str(path)):
        profile = _named("profile", profile_name, profiles)
        if not values.get("rows"):
            raise UsageError("it has no rows")
    with _place(f"{path}, profile {profile_name}"):
        _check_profile(profile)
    rows = []
    for number, row in enumerate(values["rows"], start=1):
        with _place(f"{path}, row {number}"):
            _check_keys(row, _ROW_KEYS, required=("name",))
            if _named("profile", row.get("profile", profile_name), profiles) is profile:
                rows.append(_row(row, values, profile))
    with _place(f"{path}, profile {profile_name}"):
        _check_rows(rows)
    return Recipe(
        name=f"{path.stem}-{profile_name}",
        title=values.get("title", path.stem),
        datasets=profile["datasets"],
        seeds=profile["seeds"],
        rows=rows,
        x_label=values.get("x_label"),
    )


def _row(row: dict[str, Any], recipe: dict[str, Any], profile: dict[str, Any]) -> RecipeRow:
    model = _named("model", row["model"], recipe.get("models", {})) if "model" in row else {}
    layers = [model, profile.get("train", {}), profile.get("models", {}).get(row.get("model"), {})]
    if not all(isinstance(layer, dict) for layer in layers):
        raise UsageError("a model must be a table of training options")
    options = {name: value for layer in [*layers, row.get("train", {})] for name, value in layer.items()}
    if "seed" in options:
        raise UsageError("training seeds come from the profile's `seeds`; remove `seed`")
    metrics = {**recipe.get("metrics", {}), **profile.get("metrics", {})} or DEFAULT_METRICS
    metrics = {**metrics, **row.get("metrics", {})}
    if not all(isinstance(path, str) for path in metrics.values()):
        raise UsageError('a metric must be a path in metrics.json, such as "test.f1"')
    return RecipeRow(
        name=row["name"],
        settings=Settings.from_dict(row.get("select", WHOLE_DOCUMENTS)),
        options=TrainOptions.from_dict(options).resolved(),
        metrics=metrics,
        baseline=row.get("baseline"),
        series=row.get("series"),
        x=row.get("x"),
    )


def _check_profile(profile: Any) -> None:
    _check_keys(profile, _PROFILE_KEYS, required=("datasets", "seeds"))
    if profile["seeds"] < 1:
        raise UsageError("`seeds` is how often each cell is repeated, and must be at least 1")
    if not profile["datasets"] or not all(isinstance(name, str) for name in profile["datasets"]):
        raise UsageError("`datasets` must be a list of names or paths")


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


def _check_keys(table: Any, kinds: Mapping[str, Any], required: tuple[str, ...] = ()) -> None:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table, found {table!r}")
    for key, value in table.items():
        if not isinstance(value, _named("key", key, kinds)):
            raise UsageError(f"`{key}` cannot be {value!r}")
    for key in required:
        if key not in table:
            raise UsageError(f"`{key}` is missing")


def _read_toml(path: Path) -> dict[str, Any]:
    with _place(str(path)):
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot be read as UTF-8 TOML: {error}") from error
        _check_keys(values, _RECIPE_KEYS)
    return values


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = {**base, **over}
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
    return merged


@contextmanager
def _place(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from error
