"""Applies a finished run to raw pairs."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from opt_prep.base.arrays import Floats
from opt_prep.base.errors import InputError
from opt_prep.base.schema import PAIR_SCORES, SIDES
from opt_prep.base.settings import Settings
from opt_prep.runs.job import Job
from opt_prep.training.data import Classes, Pair, pairs_of
from opt_prep.training.hierarchical import HierarchicalMatcher
from opt_prep.training.matcher import MODEL_RANKINGS, Batch, Matcher, best_device
from opt_prep.training.options import TrainOptions
from opt_prep.training.run_folder import TrainingRecord, read_metrics
from opt_prep.training.transformer import TransformerMatcher

_log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 256


class Predictor:
    """The model of a run folder, with the settings that pairs must be selected with."""

    def __init__(self, run: Path) -> None:
        self.record = TrainingRecord.read(run)
        if read_metrics(run) is None:
            raise InputError(f"{run} is unfinished; run its `opt-prep train` command again to resume")
        self.settings = Settings.from_record(self.record.settings)
        self.options = TrainOptions.from_record(self.record.options | {"plain": not self.record.baseline})
        self.classes = Classes(tuple(self.record.labels))
        self.matcher = load_matcher(run, self.options, len(self.classes))
        self.matcher.model.to(best_device())
        self._rankings = MODEL_RANKINGS if self.options.hierarchical else ()

    def schema(self, job: Job) -> pa.Schema:
        """Return the columns of the predictions for a job."""

        def list_fields(name: str, kind: pa.DataType) -> list[pa.Field]:
            return [pa.field(f"{side}_{name}", pa.list_(kind)) for side in SIDES]

        fields = [
            job.schema.field("id"),
            pa.field("prediction", pa.array(self.classes.labels).type),
            pa.field("probability", pa.float64()),
            *(job.schema.field(name) for name in ("label", "source_id", "target_id")),
            *list_fields("sentences", pa.string()),
            *list_fields("indices", pa.int32()),
            *(field for name in self._rankings for field in list_fields(name, pa.float64())),
            # So that `evaluate` can set the model beside the scores that need no training.
            *(job.schema.field(name) for name in ("split", *PAIR_SCORES)),
        ]
        kept = list(job.inputs[0].kept_fields())
        names = {field.name for field in fields}
        for field in kept:
            if field.name in names:
                raise InputError(f"--keep {field.name}: predictions have a column of that name; rename yours")
        return pa.schema([*fields, *kept])

    def predict(self, job: Job, jobs: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield one row for each pair of a job that selects with `self.settings`, in input order."""
        schema = self.schema(job)
        for rows in job.rows(jobs):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                yield self._predict_rows(rows[start : start + _ROWS_AT_ONCE], schema)

    def warn_if_selection_changed(self, description: dict[str, Any]) -> None:
        for name, what in [("algorithm", "algorithm revision"), ("word_tables", "word tables")]:
            then = getattr(self.record, name)
            now = description[name]
            if then != now:
                _log.warning(
                    "the run's shards were selected with %s %s, and this opt-prep has %s. "
                    "It may select other sentences; select and train again to be sure.",
                    what,
                    then,
                    now,
                )

    def _predict_rows(self, rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        assert self.options.batch_size
        pairs = [self.matcher.shorten(pair) for pair in pairs_of(rows)]
        flags = {"score_sentences": True} if self._rankings else {}
        examples = self.matcher.encode(pairs)
        baseline = self.record.baseline
        outputs = self.matcher.outputs(examples, self.options.batch_size, **flags)
        if baseline:
            offsets = baseline.logits(rows, self.matcher.extra_scores(examples))
        else:
            offsets = np.zeros((len(rows), 1))
        answers = [
            self._answer(pair, output, pair_offsets)
            for pair, output, pair_offsets in zip(pairs, outputs, offsets, strict=True)
        ]
        columns = [
            [answer[name] for answer in answers] if name in answers[0] else rows[name]
            for name in schema.names
        ]
        return pa.record_batch(columns, schema=schema)

    def _answer(self, pair: Pair, output: Batch, offsets: Floats) -> dict[str, Any]:
        """Return the columns that the model gives for one pair. `offsets` are the baseline's logits."""
        probabilities = (output["logits"].double() + torch.from_numpy(offsets)).softmax(0)
        best = int(probabilities.argmax())
        answer: dict[str, Any] = {
            "prediction": self.classes.labels[best],
            "probability": float(probabilities[1 if self.classes.has_positive else best]),
        }
        for side, document in zip(SIDES, pair, strict=True):
            answer[f"{side}_sentences"] = document.sentences
            answer[f"{side}_indices"] = document.indices
            for name in self._rankings:
                answer[f"{side}_{name}"] = output[f"{side}_{name}"][: len(document.indices)].tolist()
        return answer


def load_matcher(folder: Path, options: TrainOptions, class_count: int) -> Matcher:
    """Load the kind of matcher that `--arch` named."""
    if options.hierarchical:
        return HierarchicalMatcher.load(folder, options, class_count)
    return TransformerMatcher.load(folder)
