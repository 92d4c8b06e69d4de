"""Inputs as batches of pairs, for the commands that read pairs without selecting from them."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from opt_prep.core.batch import LoadedPairs, PairBatch, Reject
from opt_prep.core.errors import InputError
from opt_prep.core.threads import ordered_map
from opt_prep.execution.run_options import DEFAULT_SHARD_SIZE
from opt_prep.formats.chunks import Chunk
from opt_prep.pairing.input import PairInput

_log = logging.getLogger(__name__)


class BadRecordError(InputError):
    """A record that `--on-error skip` would have passed over."""


def check_rejects(pair_input: PairInput, rejects: Sequence[Reject]) -> None:
    """A bad record stops the run, unless its input says to skip."""
    if rejects and pair_input.options.on_error == "fail":
        raise BadRecordError(f"{pair_input.place(rejects[0].record)}: {rejects[0].cause}")


def log_rejects(pair_input: PairInput, rejects: Iterable[Reject]) -> None:
    for reject in rejects:
        _log.warning("skipped %s: %s", pair_input.place(reject.record), reject.cause)


def checked_batches(inputs: Sequence[PairInput], jobs: int | None) -> Iterator[PairBatch]:
    """In order. Skipped records are logged."""
    chunks = ((each, chunk) for each in inputs for chunk in each.chunks(DEFAULT_SHARD_SIZE))
    for pair_input, loaded in ordered_map(_load, chunks, jobs):
        check_rejects(pair_input, loaded.rejects)
        log_rejects(pair_input, loaded.rejects)
        yield from loaded.batches


def _load(item: tuple[PairInput, Chunk]) -> tuple[PairInput, LoadedPairs]:
    return item[0], item[0].load_what_fits(item[1])
