"""`opt-prep common`, and its function."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import click

from opt_prep.core.options import EVERYDAY, PathName, listed, option, same_as
from opt_prep.core.printable import printable
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import SegmenterName, Settings
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs, library_call
from opt_prep.frontend.flags import command_for
from opt_prep.frontend.progress import show_stages
from opt_prep.frontend.terminal import say
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.storage.writing import check_writable, write_whole

if TYPE_CHECKING:
    from opt_prep.sets.common import CommonText


@dataclass(frozen=True, kw_only=True)
class CommonRequest(Request, ReadOptions, WithInputs):
    out: PathName | None = option(
        None, EVERYDAY, "A text file, for --ignore.", metavar="FILE", usually="stdout"
    )
    min_docs: int | None = same_as(MiningOptions, "min_docs")
    lang: str = same_as(Settings, "lang")
    segmenter: SegmenterName = same_as(Settings, "segmenter")
    spacy_model: str | None = same_as(Settings, "spacy_model")
    lines: Literal["auto", "wrap", "break"] = same_as(Settings, "lines")
    markup: Literal["auto", "none"] = same_as(Settings, "markup")
    jobs: int | None = same_as(RunOptions, "jobs")


@library_call(CommonRequest)
def common(request: CommonRequest) -> "CommonText":
    """Find the sentences that many documents have, such as those of a licence, a prompt or a template.

    `inputs` are pairs, as for `select_files`, or documents, as for `mine`. `out` gets one sentence a line.
    """
    settings, reading = request.part(Settings), request.part(ReadOptions)

    from opt_prep.mining.segments import Indexer
    from opt_prep.pairing.input import paths_of
    from opt_prep.sets.common import find_common, open_either

    opened, out = open_either(listed(request.inputs), reading), None if request.out == "-" else request.out
    if out:
        check_writable(out, paths_of(opened) if isinstance(opened, list) else opened.locations())
    indexer = Indexer(settings, reading.on_error == "skip", searchable=False, keeps_texts=False)
    with show_stages() as stages:
        found = find_common(opened, indexer, request.min_docs, request.jobs, stages)
    if out:
        write_whole(out, (f"{line}\n".encode() for line in found.sentences))
    return found


@command_for(CommonRequest)
@click.argument("inputs", nargs=-1)
def command(**options: Any) -> None:
    """Find the text that many documents have, and write it as a file for --ignore.

    INPUTS are pairs, as for `select`, or documents, as for `mine`. Read the file before you use it, and
    delete the lines that should count as matches.
    """
    found, out = common(**options), options.get("out", "-")
    place = "stdout" if out == "-" else out
    for line in found.sentences if out == "-" else ():
        click.echo(printable(line) if sys.stdout.isatty() else line.encode())
    say(f"Wrote {counted(len(found.sentences), 'common sentence')} to {place}")
    say(f"  each stands in at least {found.min_docs:,} of {counted(found.documents, 'different document')}")
    if found.sentences and out != "-":
        say(f"  read them, and then give 'opt-prep select' the option --ignore {place}")
