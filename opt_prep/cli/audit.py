"""`opt-prep audit`."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from opt_prep.api.audit import audit
from opt_prep.api.pairs_or_shards import PairsOrShardsRequest
from opt_prep.cli.options import command_for
from opt_prep.core.printable import printable
from opt_prep.core.wording import counted, shortened

if TYPE_CHECKING:
    from opt_prep.evaluation.audit.findings import Audit

_SHOWN_LABELS = 8


@command_for(PairsOrShardsRequest)
@click.argument("inputs", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(as_json: bool = False, **options: Any) -> None:
    """Check pairs or shards for leaks between splits, conflicting labels and shortcuts.

    Exits 1 when there is a leak.
    """
    found = audit(**options)
    click.echo(json.dumps(found, indent=2) if as_json else printable("\n".join(_lines(found))))
    if found["leak"]:
        raise click.exceptions.Exit(1)


def _lines(found: Audit) -> Iterator[str]:
    yield f"{counted(found['pairs'], 'pair')} of {counted(found['documents'], 'different document')}"
    for split, counts in found["labels"].items():
        shown = [
            f"{count:,} without a label"
            if label == "None"
            else f"{count:,} with label {shortened(label, 20)}"
            for label, count in counts.items()
        ]
        yield f"  {split}: {', '.join(shown[:_SHOWN_LABELS])}{', ...' * (len(shown) > _SHOWN_LABELS)}"
    if found["shortcuts"]:
        yield (
            "\nHow well the label follows from one cue. An AUC of 0.5 is chance, and both 0 and "
            "1 are certain."
        )
        yield from (f"  {each['auc']:.2f}  {each['cue']}" for each in found["shortcuts"].values())
    for finding in found["findings"]:
        examples = f" For example: {', '.join(map(shortened, finding['examples'][:3]))}" * bool(
            finding["examples"]
        )
        yield "\n" + textwrap.fill(
            f"{finding['severity'].title()}: {finding['message']}{examples}", 110, subsequent_indent="  "
        )
    yield from (f"\n{note}" for note in found["notes"])
    yield "\nThe splits leak." if found["leak"] else "\nNo leak was found."
