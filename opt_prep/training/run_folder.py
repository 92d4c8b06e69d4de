"""The folder that `train` writes and `predict` reads.

RUN/opt-prep-run.json   format version, options, classes and the selection settings
RUN/metrics.json        written last: a run that has it is finished
RUN/held-out.json       the ids of the pairs that were held out of train, by split
RUN/checkpoints/        only while the run is unfinished
RUN/...                 the best model's own files
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.messages import shortened
from opt_prep.base.options import flag
from opt_prep.base.settings import Settings
from opt_prep.files.writing import write_whole
from opt_prep.training.data import Baseline

RUN_FORMAT_VERSION = 2
RECORD_FILE = "opt-prep-run.json"
METRICS_FILE = "metrics.json"
HELD_OUT_FILE = "held-out.json"
CHECKPOINTS_FOLDER = "checkpoints"

# What the runs of earlier releases did, whose records lack these options.
_EARLIER_OPTIONS = {"hold_out": "source", "plain": True}


@dataclass(frozen=True)
class TrainingRecord:
    """All that decides what a run learns, and how new pairs must be selected for it."""

    options: dict[str, Any]
    labels: list[int | str]
    settings: dict[str, Any]
    algorithm: int
    word_tables: str
    shards_digest: str
    # What the model was saved as. Nothing else in the folder is ours to delete.
    model_files: list[str] = field(default_factory=list)
    # Its logits are added to the model's. Format 1 has none.
    baseline: Baseline | None = None

    def write(self, folder: Path) -> None:
        version = 1 if self.options.get("plain", True) else RUN_FORMAT_VERSION
        _write_json(folder / RECORD_FILE, {"format_version": version, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / RECORD_FILE
        if not path.is_file():
            raise InputError(
                f"{folder} is not a run: it has no {RECORD_FILE}. Give the --out folder of `opt-prep train`"
            )
        values = _read_json(path)
        version = values.pop("format_version", None)
        if version not in range(1, RUN_FORMAT_VERSION + 1):
            raise InputError(
                f"{folder} has run format version {version!r}, and this opt-prep reads up to "
                f"{RUN_FORMAT_VERSION}. Upgrade opt-prep, or train again"
            )
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{path} is damaged: {error}") from error


def read_metrics(folder: Path) -> dict[str, Any] | None:
    """Return the results of a finished run, or None."""
    path = folder / METRICS_FILE
    return _read_json(path) if path.is_file() else None


def check_output(folder: Path, record: TrainingRecord, overwrite: bool) -> None:
    """Refuse a folder that is neither new, nor this same run, nor a run to be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out {folder} is a file; name a folder")
    if not (folder / RECORD_FILE).exists():
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"--out {folder} holds files that are not a run; name a new folder")
        return
    changes = _changes(TrainingRecord.read(folder), record)
    if changes and not overwrite:
        raise UsageError(
            f"{folder} holds another run: {'; '.join(changes)}. "
            "Name a new --out, or add --overwrite to replace it"
        )


def start_run(folder: Path, record: TrainingRecord, held_out: dict[str, list[str]], overwrite: bool) -> None:
    """Record a new run, or prepare to resume one. `held_out` has the ids moved out of train, by split."""
    exists = (folder / RECORD_FILE).exists()
    held_out_path = folder / HELD_OUT_FILE
    # Checkpoints of another release may have been trained on pairs that are now held out.
    if exists and (overwrite or held_out != (_read_json(held_out_path) if held_out_path.exists() else {})):
        (folder / METRICS_FILE).unlink(missing_ok=True)  # first, so that the rest never looks finished
        _remove(folder / CHECKPOINTS_FOLDER)
        _remove(held_out_path)
        remove_model(folder)
    if overwrite or not exists:
        record.write(folder)
    if held_out:
        _write_json(held_out_path, held_out)


def finish_run(
    folder: Path, save_model: Callable[[Path], None], metrics: dict[str, Any], baseline: Baseline | None
) -> None:
    """Save the best model, and then the metrics, which mark the run as finished."""
    draft = folder / CHECKPOINTS_FOLDER / "best"
    draft.mkdir(parents=True, exist_ok=True)
    save_model(draft)
    remove_model(folder)
    names = sorted(path.name for path in draft.iterdir())
    replace(TrainingRecord.read(folder), model_files=names, baseline=baseline).write(folder)
    for name in names:
        (draft / name).replace(folder / name)
    _write_json(folder / METRICS_FILE, metrics)
    shutil.rmtree(folder / CHECKPOINTS_FOLDER, ignore_errors=True)


def remove_model(folder: Path) -> None:
    """Delete the files that the record lists as the model's, and nothing else."""
    for name in set(TrainingRecord.read(folder).model_files) & set(os.listdir(folder)):
        _remove(folder / name)


def last_checkpoint(folder: Path) -> Path | None:
    """Return the newest checkpoint that was written to its end. The trainer writes its state last."""
    finished = {}
    for state in (folder / CHECKPOINTS_FOLDER).glob("checkpoint-*/trainer_state.json"):
        with contextlib.suppress(InputError):
            finished[_read_json(state)["global_step"]] = state.parent
    return finished[max(finished)] if finished else None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _changes(old: TrainingRecord, new: TrainingRecord) -> list[str]:
    """Describe how a new run differs from the one in the folder."""
    changes = _differences(_EARLIER_OPTIONS | old.options, new.options)
    changes += [
        f"the shards' {change}"
        for change in _differences(Settings.from_record(old.settings).to_dict(), new.settings)
    ]
    if not changes and old.shards_digest != new.shards_digest:
        changes.append("the shards hold other pairs")
    return changes


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{flag(name)} was {shortened(str(old.get(name)))} and is now {shortened(str(value))}"
        for name, value in new.items()
        if old.get(name) != value
    ]


def _write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, [json.dumps(value, indent=2).encode(), b"\n"])


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
