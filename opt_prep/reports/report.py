"""`report`: a folder of shards as one page."""

import collections
import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.core.digests import digest
from opt_prep.core.options import PathName
from opt_prep.core.schema import MATCHED, optional_fields, row_schema
from opt_prep.core.wording import counted, shortened
from opt_prep.mining.mining import PLAN
from opt_prep.mining.search import SURVEY, Survey
from opt_prep.reports.page.content import page_content
from opt_prep.sets.mined import candidate_files, documents_beside_rows
from opt_prep.shards import layout
from opt_prep.shards.columns import require_columns
from opt_prep.shards.inventory import Inventory, read_run
from opt_prep.shards.reading import open_shards, read_shards
from opt_prep.storage import locations
from opt_prep.storage.buckets import BucketFile
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import write_whole

_log = logging.getLogger(__name__)
_MOST_GROUPS, _NAMES_A_GROUP = 200, 12


def write_report(folder: PathName, out: PathName, top: int, split: str | None, moved: Sequence[str]) -> int:
    """Returns the number of pairs on the page."""
    store, settings = FolderStore(folder), open_shards(folder).settings
    run = read_run(store)
    ours = row_schema(kept=optional_fields(settings)).names
    columns = [name for name in run.columns or ours if name in ours and name not in ("links", "label")]
    require_columns(folder, settings, ["score"], columns)
    wanted, notes = _best(folder, split, columns, top)
    missing: collections.Counter[str] = collections.Counter()
    with page_content(settings) as content:
        for place, row, texts in documents_beside_rows(folder, moved, split, columns, wanted):
            content.add(row, texts, place)
            missing.update([texts] if isinstance(texts, str) else ())
        if missing:
            cause = f"{next(iter(missing))}{', among others' * (len(missing) > 1)}"
            notes.insert(
                0, f"For {counted(missing.total(), 'pair')} only the kept sentences are shown: {cause}."
            )
            _log.warning("%s If the inputs have moved, name them with --inputs.", notes[0])
        title = (
            f"{counted(int(wanted.sum()), 'pair')} in "
            f"{locations.base_name(locations.anchored(store.location))}"
        )
        among = json.loads(store.read(PLAN) or b"{}").get("among", False)
        key = digest([run.settings, run.inputs, run.min_score, split])[:16]
        write_whole(
            out,
            content.page(
                title, key=key, among=among, notes=[*notes, *_cut_offs(store)], groups=list(_groups(store))
            ),
        )
    return int(wanted.sum())


def _best(folder: PathName, split: str | None, columns: list[str], top: int) -> tuple[Flags, list[str]]:
    """Which rows the page has room for, and a note if that is not all."""
    names = [name for name in MATCHED if name in columns] or ["score"]
    parts = (
        np.max([np.asarray(rows[name]) for name in names], axis=0)
        for rows in read_shards(folder, split, columns=names)
    )
    amounts = np.concatenate([np.empty(0), *parts])
    wanted = np.zeros(len(amounts), np.bool_)
    wanted[np.argsort(-amounts, kind="stable")[:top]] = True
    which = "have the highest score" if names == ["score"] else "match most"
    notes = [f"Of {len(amounts):,} pairs, this page holds only the {top:,} that {which} (--top)."] * (
        len(amounts) > top
    )
    return wanted, notes + [f"This page holds only the {split} split."] * bool(split)


def _cut_offs(store: FolderStore) -> Iterator[str]:
    run = read_run(store)
    inventory = Inventory(store, run)
    counts: collections.Counter[str] = collections.Counter()
    for record in inventory.examine(inventory.units()).committed.values():
        counts.update(record.counts)
    causes = ["no passage"] * run.needs_passage + [f"a score below {run.min_score}"] * (
        run.min_score is not None
    )
    if causes:
        yield (
            f"Pairs with {' or '.join(causes)} were left out: {counts['left_out']:,} of the "
            f"{counts['records']:,} compared."
        )
    if counts["rejected"]:
        yield f"Bad rows that were skipped: {counts['rejected']:,}."
    if cut := sum(file.counts()[1] for file in candidate_files(store)):
        yield f"For {counted(cut, 'document')}, --top of 'opt-prep mine' cut the list of candidates short."
    if run.needs_passage and (rejected := Survey(*json.loads(BucketFile(store, SURVEY).read(0))).rejected):
        yield (
            f"{counted(len(rejected), 'document')} could not be read, and are in no pair: "
            f"{shortened(', '.join(rejected), 300)}."
        )


def _groups(store: FolderStore) -> Iterator[list[Any]]:
    """Those of `mine`, in which not every two documents have a row. Ignored text is listed by itself."""
    groups = (json.loads(line) for line in (store.read(layout.GROUPS) or b"").splitlines())
    for group in itertools.islice((each for each in groups if each["kind"] != "common"), _MOST_GROUPS):
        names = group["documents"]
        what = f"documents that hold “{shortened(group['text'])}”" if group["text"] else "exact duplicates"
        yield [f"{len(names):,} {what}, each paired only with the first:", names[:_NAMES_A_GROUP], len(names)]
