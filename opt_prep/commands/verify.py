"""`opt-prep verify`, and its function."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from opt_prep.core.errors import OptPrepError
from opt_prep.core.options import PathName, flag
from opt_prep.core.printable import printable
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.frontend.calls import Request, library_call

if TYPE_CHECKING:
    from opt_prep.shards.description import RunDescription
    from opt_prep.shards.verifying import Verification

_ALWAYS_SHOWN = ("k", "eps", "preset", "selector", "lang")


@dataclass(frozen=True)
class VerifyRequest(Request):
    shards: PathName


@library_call(VerifyRequest)
def verify(request: VerifyRequest) -> "Verification":
    """Check a shard folder's progress, row counts and checksums. It reads every shard, and changes nothing.

    The result has `sound` and `finished`, the `rows` of each split, the number `rejected`, and `problems`.
    """
    from opt_prep.shards.verifying import verify_shards

    return verify_shards(request.shards)


@click.command()
@click.argument("folder", metavar="DIR")
def command(folder: str) -> None:
    """Check a shard folder's progress, row counts and checksums.

    Exits 1 unless it is finished and sound. Its 'opt-prep select' command, run again, repairs it.
    """
    found = verify(folder)
    for line in (*_overview(folder, found), *found.problems):
        click.echo(printable(line))
    if not found.sound:
        raise OptPrepError(_verdict(folder, found))
    click.echo("All checksums match.")


def _overview(folder: str, found: "Verification") -> Iterator[str]:
    run = found.run
    state = "damaged" if found.faults else "finished" if found.finished else "unfinished"
    total = ("at least " if found.unread else "") + counted(found.units, "unit")
    yield f"{folder}: {state}, {found.committed_units:,} of {total} from {counted(len(run.inputs), 'input')}"
    if not found.finished and found.share_done is not None:
        yield f"  progress: about {found.share_done:.0%} of the input"
    yield f"  format version {run.format_version}, algorithm revision {run.algorithm}, {run.written_by}"
    yield f"  settings: {' '.join(_flags(run))}"
    for split, rows in found.rows.items():
        yield f"  {split}: {counted(rows, 'row')} in {counted(found.shards[split], 'shard')}"
    if len(found.rows) != 1:
        yield f"  in all: {counted(found.rows.total(), 'row')}"
    if found.left_out:
        yield f"  left out: {counted(found.left_out, 'pair')}"
    if found.rejected:
        yield f"  skipped: {counted(found.rejected, 'row')}, listed in {found.rejects_folder}/"


def _flags(run: "RunDescription") -> Iterator[str]:
    """The options that give these rows, less the lesser ones that have their defaults."""
    defaults = Settings().to_dict() | ReadOptions().to_dict()
    columns = run.columns and ",".join(run.columns)
    for name, value in (run.settings | run.reading | run.storing() | {"columns": columns}).items():
        if name == "ignore_text" and value:
            yield f"--ignore ({counted(len(value), 'line')})"
        elif name == "ranker" and value:
            yield "--ranker (recorded)"
        elif value not in (None, []) and (name in _ALWAYS_SHOWN or value != defaults.get(name)):
            for each in value if isinstance(value, list) else [value]:
                yield flag(name) if each is True else f"{flag(name)} {each}"


def _verdict(folder: str, found: "Verification") -> str:
    again = "run the same 'opt-prep select' command again"
    if any(each.fingerprint is None for each in found.run.inputs):
        again = "it was read from stdin or a pipe, so run 'opt-prep select' again with --overwrite"
    if found.faults:
        return f"{folder} has {counted(len(found.faults), 'missing or damaged shard')}; {again}"
    if not found.finished:
        return f"{folder} is unfinished; {again}"
    return f"{folder} has {counted(len(found.strays), 'stray file')} among its shards; move them elsewhere"
