"""`opt-prep predict`."""

from pathlib import Path
from typing import Any

import click

from opt_prep.cli.input_options import input_options
from opt_prep.cli.selection_options import jobs_option
from opt_prep.cli.signals import exit_on_signals
from opt_prep.cli.terminal import say
from opt_prep.cli.wording import counted
from opt_prep.core.errors import UsageError
from opt_prep.core.read_options import ReadOptions
from opt_prep.training.environment import prepare_training

_SUFFIXES = (".jsonl", ".csv", ".parquet")


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("inputs", nargs=-1)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A .jsonl, .csv or .parquet file.",
)
@input_options
@jobs_option
def command(run: Path, inputs: tuple[str, ...], out: Path, jobs: int | None, **reading: Any) -> None:
    """Label raw pairs with a trained matcher.

    Sentences are selected with the settings stored in RUN. In plagiarism work the source is the suspect
    document. Needs the `train` extra.
    """
    if out.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--out {out} must end in one of {', '.join(_SUFFIXES)}")
    prepare_training()

    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.storage.writing import check_writable
    from opt_prep.training.run_folder import RunRecord

    if isinstance(RunRecord.read(run).labels[0], str):
        reading["label_type"] = "string"
    sources = open_inputs(inputs, ReadOptions(**reading))
    check_writable(str(out), [*(source.location for source in sources), reading["docs"] or ""])

    from opt_prep.execution.job import Job
    from opt_prep.training.predict import Predictor
    from opt_prep.training.prediction_files import write_rows

    predictor = Predictor(run)
    job = Job(sources, predictor.settings)
    with exit_on_signals(f"{out} was not written."):
        count = write_rows(out, predictor.schema(job), predictor.predict(job, jobs))
    say(f"Wrote {counted(count, 'prediction')} to {out}.")
