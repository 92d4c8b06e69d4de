"""`opt-prep forget`, and its function."""

import os
from dataclasses import dataclass, field

import click

from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, Paths, listed
from opt_prep.core.wording import counted
from opt_prep.frontend.calls import Request, library_call
from opt_prep.frontend.terminal import say


@dataclass(frozen=True)
class ForgetRequest(Request):
    index: PathName
    ids: Paths
    table: PathName | None = field(default=None, kw_only=True)


@library_call(ForgetRequest)
def forget(request: ForgetRequest) -> int:
    """Remove documents from an index of `mine`, with their texts, and return how many versions there were."""
    from opt_prep.documents.index import KeptIndex, is_index
    from opt_prep.mining.forgetting import remove_documents

    if not is_index(str(request.index)):
        raise UsageError(f"{request.index} is no index of opt-prep")
    table = None if request.table is None else os.fspath(request.table)
    return remove_documents(KeptIndex(request.index), listed(request.ids), table)


@click.command()
@click.argument("index")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--table", metavar="FILE", help="The IDs are those of this table's rows.")
def command(index: str, ids: tuple[str, ...], table: str | None) -> None:
    """Remove documents from an index, with their texts and all their versions.

    An ID is a document's id, or the path of its file. One that may mean several documents is refused, with
    a name for each.
    """
    say(f"Removed {counted(forget(index, ids, table=table), 'document')} from {index}")
