"""`load_matcher`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from opt_prep.commands.memory import table_input
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions, TableOptions
from opt_prep.execution.job import Job
from opt_prep.frontend.calls import Request, library_call
from opt_prep.matching.engine import Engine
from opt_prep.pairing.single import single_pair
from opt_prep.training.environment import prepare_training

if TYPE_CHECKING:
    from opt_prep.training.predict import Predictor


@dataclass(frozen=True)
class Prediction:
    """Each field is the column of that name that `opt-prep predict` writes."""

    prediction: int | str
    probability: float
    source_sentences: list[str]
    target_sentences: list[str]
    source_indices: list[int]
    target_indices: list[int]
    score: float


class TrainedMatcher:
    """A finished run of `train`. It selects, shortens and decides exactly as `opt-prep predict` does."""

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor, self._engine = predictor, Engine(predictor.settings)
        self.labels: tuple[int | str, ...] = predictor.classes.labels
        predictor.warn_if_selection_changed(self._engine.description())

    @overload
    def predict(self, source: str | Sequence[str], target: str | Sequence[str]) -> Prediction: ...

    @overload
    def predict(self, source: Any, **options: Any) -> pa.Table: ...

    def predict(self, source: Any, target: Any = None, **options: Any) -> Prediction | pa.Table:
        """One pair of texts or of lists of sentences. Given a table alone, it is `predict_table`."""
        if target is None and not isinstance(source, str | list | tuple):
            return self.predict_table(source, **options)
        if options:
            raise UsageError(f"{', '.join(options)} applies to a table, not to one pair")
        # Only for its clear errors.
        single_pair(source, target)
        pair = {
            name: [each if isinstance(each, str) else list(each)]
            for name, each in (("source", source), ("target", target))
        }
        (row,) = self.predict_table(pair).to_pylist()
        return Prediction(**{name: row[name] for name in Prediction.__dataclass_fields__})

    def predict_table(self, pairs: Any, **options: Any) -> pa.Table:
        """Takes what `select_table` does, and its options for columns. Gives the command's rows, in order."""
        named = {"label_type": "string"} if isinstance(self.labels[0], str) else {}
        reading = ReadOptions(**TableOptions.from_dict(options | named).to_dict())
        job = Job([table_input(pairs, reading)], self._predictor.settings, engine=self._engine)
        return pa.Table.from_batches(self._predictor.predict(job), self._predictor.schema(job))


@dataclass(frozen=True)
class MatcherRequest(Request):
    run: PathName


@library_call(MatcherRequest)
def load_matcher(request: MatcherRequest) -> TrainedMatcher:
    """Load the model in the folder that `train` wrote, whatever its architecture. Needs the `train` extra."""
    prepare_training()

    from opt_prep.training.predict import Predictor

    return TrainedMatcher(Predictor(Path(request.run)))
