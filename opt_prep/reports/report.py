"""`report`: a folder of shards as one page."""

import collections
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from opt_prep.core.arrays import Flags
from opt_prep.core.digests import digest
from opt_prep.core.options import PathName
from opt_prep.core.schema import MATCHED, optional_fields, row_schema
from opt_prep.core.wording import counted, shortened
from opt_prep.reports.page.content import page_content
from opt_prep.results.results import Results
from opt_prep.shards.reading import Shards
from opt_prep.storage import locations
from opt_prep.storage.writing import write_whole

_log = logging.getLogger(__name__)
_MOST_GROUPS, _NAMES_A_GROUP = 200, 12


def write_report(results: Results, out: PathName, top: int, split: str | None) -> int:
    """Returns the number of pairs on the page."""
    shards, run = results.shards, results.shards.run
    shards.require(["score"])
    ours = set(row_schema(kept=optional_fields(shards.settings)).names) - {"links", "label"}
    columns = [name for name in shards.schema.names if name in ours]
    chosen, notes = _best(shards, split, columns, top)
    missing: collections.Counter[str] = collections.Counter()
    with page_content(shards.settings) as content:
        for place, row, texts in results.chosen_with_texts(split, columns, chosen):
            content.add(row, texts, place)
            missing.update([texts] if isinstance(texts, str) else ())
        if missing:
            cause = next(iter(missing)) + (", among others" if len(missing) > 1 else "")
            notes.insert(
                0, f"For {counted(missing.total(), 'pair')} only the kept sentences are shown: {cause}."
            )
            _log.warning("%s If the inputs have moved, name them with --inputs.", notes[0])
        name = locations.base_name(locations.anchored(shards.store.location))
        page = content.page(
            f"{counted(int(chosen.sum()), 'pair')} in {name}",
            key=digest([run.settings, run.inputs, run.min_score, split])[:16],
            among=results.is_mined and "both" in results.documents()["side"].unique().to_pylist(),
            notes=[*notes, *_cut_offs(results)],
            groups=list(_groups(results)),
        )
        write_whole(out, page)
    return int(chosen.sum())


def _best(shards: Shards, split: str | None, columns: list[str], top: int) -> tuple[Flags, list[str]]:
    """Which rows the page has room for, and a note if that is not all."""
    names = [name for name in MATCHED if name in columns] or ["score"]
    parts = (np.max(list(map(np.asarray, rows.columns)), axis=0) for rows in shards.batches(split, names))
    amounts = np.concatenate([np.empty(0), *parts])
    chosen, notes = np.zeros(len(amounts), np.bool_), []
    chosen[np.argsort(-amounts, kind="stable")[:top]] = True
    if len(amounts) > top:
        which = "have the highest score" if names == ["score"] else "match most"
        notes.append(f"Of {len(amounts):,} pairs, this page holds only the {top:,} that {which} (--top).")
    if split:
        notes.append(f"This page holds only the {split} split.")
    return chosen, notes


def _cut_offs(results: Results) -> Iterator[str]:
    run, counts = results.shards.run, results.shards.counts
    causes = ["no passage"] if run.needs_passage else []
    if run.min_score is not None:
        causes.append(f"a score below {run.min_score}")
    if causes:
        yield (
            f"Pairs with {' or '.join(causes)} were left out: {counts['left_out']:,} of the "
            f"{counts['records']:,} compared."
        )
    if counts["rejected"]:
        yield f"Bad rows that were skipped: {counts['rejected']:,}."
    if not results.is_mined:
        return
    if cut := results.run_documents.cut_short:
        yield f"For {counted(cut, 'document')}, --top of 'opt-prep mine' cut the list of candidates short."
    if skipped := results.documents().filter(pc.field("skipped").is_valid())["id"].to_pylist():
        yield (
            f"{counted(len(skipped), 'document')} could not be read, and are in no pair: "
            f"{shortened(', '.join(skipped), 300)}."
        )


def _groups(results: Results) -> Iterator[list[Any]]:
    """Those of `mine`, in which not every two documents have a row. Ignored text is listed by itself."""
    for group in results.groups().filter(pc.field("kind") != "common")[:_MOST_GROUPS].to_pylist():
        names = group["documents"]
        what = f"documents that hold “{shortened(group['text'])}”" if group["text"] else "exact duplicates"
        yield [f"{len(names):,} {what}, each paired only with the first:", names[:_NAMES_A_GROUP], len(names)]
