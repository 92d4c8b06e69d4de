"""`opt-prep predict`, and its function."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from opt_prep.core.options import PathName, Paths, check_suffix, listed, required, same_as
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.terminal import say
from opt_prep.storage.writing import check_writable
from opt_prep.training.environment import prepare_training


@dataclass(frozen=True)
class _RunAndInputs:
    run: PathName
    inputs: Paths = ()


@dataclass(frozen=True, kw_only=True)
class PredictRequest(Request, ReadOptions, _RunAndInputs):
    out: PathName = field(metadata=required("A .jsonl, .csv or .parquet file.", "FILE"))
    jobs: int | None = same_as(RunOptions, "jobs")
    max_sentences: int | None = same_as(Settings, "max_sentences", default=None, usually="the run's")
    max_links: int | None = same_as(Settings, "max_links", default=None, usually="the run's")


@library_call(PredictRequest)
def predict(request: PredictRequest) -> int:
    """Label raw pairs with the matcher in the folder `run`, write them to `out`, and return their number.

    Sentences are selected with the settings that the run stores. Needs the `train` extra.
    """
    run, out = Path(request.run), Path(request.out)
    check_suffix("out", out, (".jsonl", ".csv", ".parquet"))
    prepare_training()

    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.input import paths_of
    from opt_prep.training.run_folder import RunRecord

    label_type = "string" if isinstance(RunRecord.read(run).labels[0], str) else request.label_type
    inputs = open_inputs(listed(request.inputs), request.part(ReadOptions, label_type=label_type))
    check_writable(out, paths_of(inputs))

    from opt_prep.execution.job import Job
    from opt_prep.formats.row_writer import write_rows
    from opt_prep.training.predict import Predictor

    predictor = Predictor(run)
    limits = {name: value for name in ("max_sentences", "max_links") if (value := getattr(request, name))}
    job = Job(inputs, replace(predictor.settings, **limits))
    predictor.warn_if_selection_changed(job.description)
    return write_rows(out, predictor.schema(job), predictor.predict(job, request.jobs))


@command_for(PredictRequest)
@click.argument("run")
@click.argument("inputs", nargs=-1)
def command(out: str, **options: Any) -> None:
    """Label raw pairs with a trained matcher.

    Sentences are selected with the settings stored in RUN. In plagiarism work the source is the suspect
    document. Needs the `train` extra.
    """
    count = predict(out=out, **options)
    say(f"Wrote {counted(count, 'prediction')} to {out}.")
