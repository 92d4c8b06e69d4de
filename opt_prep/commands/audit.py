"""`opt-prep audit`, and its function."""

import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from opt_prep.commands.pairs_or_shards import PairsOrShardsRequest
from opt_prep.core.options import listed
from opt_prep.core.printable import printable
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.wording import counted, shortened
from opt_prep.frontend.calls import library_call
from opt_prep.frontend.flags import command_for

if TYPE_CHECKING:
    from opt_prep.evaluation.audit.findings import Audit

_SHOWN_LABELS = 8


@library_call(PairsOrShardsRequest)
def audit(request: PairsOrShardsRequest) -> "Audit":
    """Check pairs or shards for leaks between splits, conflicting labels, rare classes and shortcuts.

    The result is what `opt-prep audit --json` prints. A leak raises no error: see its `leak`.
    """
    from opt_prep.evaluation.audit.facts import facts_of_inputs, facts_of_shards
    from opt_prep.evaluation.audit.findings import audit_facts
    from opt_prep.execution.job import Job
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.sets.pool import document_pool

    settings, notes = request.settings(), list[str]()
    with document_pool(settings, request.jobs) as pool:
        if request.runs:
            return audit_facts(facts_of_shards(request.runs, pool, notes), notes)
        job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
        return audit_facts(facts_of_inputs(job, pool, request.jobs), notes)


@command_for(PairsOrShardsRequest)
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(as_json: bool = False, **options: Any) -> None:
    """Check pairs or shards for leaks between splits, conflicting labels and shortcuts.

    Exits 1 when there is a leak, or when not all could be checked.
    """
    found = audit(**options)
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(map(printable, _lines(found))))
    if found["leak"] or not found["complete"]:
        raise click.exceptions.Exit(1)


def _lines(found: "Audit") -> Iterator[str]:
    yield f"{counted(found['pairs'], 'pair')} of {counted(found['documents'], 'different document')}"
    for split, counts in found["labels"].items():
        shown = [
            f"{count:,} without a label"
            if label == "None"
            else f"{count:,} with label {shortened(label, 20)}"
            for label, count in counts.items()
        ]
        yield f"  {split}: {', '.join(shown[:_SHOWN_LABELS])}{', ...' if len(shown) > _SHOWN_LABELS else ''}"
    if found["shortcuts"]:
        yield ""
        yield (
            "How well the label follows from one cue. An AUC of 0.5 is chance, and both 0 and 1 are certain."
        )
        yield from (f"  {each['auc']:.2f}  {each['cue']}" for each in found["shortcuts"].values())
    for finding in found["findings"]:
        text = f"{finding['severity'].title()}: {finding['message']}"
        if finding["examples"]:
            text += f" For example: {', '.join(map(shortened, finding['examples'][:3]))}"
        yield from ("", *textwrap.wrap(text, 110, subsequent_indent="  "))
    yield from (line for note in found["notes"] for line in ("", note))
    if found["leak"]:
        yield from ("", "The splits leak.")
    elif not found["complete"]:
        yield from ("", "A leak cannot be ruled out.")
    elif len(found["labels"]) > 1:
        yield from ("", "No leak was found.")
