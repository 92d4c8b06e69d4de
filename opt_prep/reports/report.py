"""`report`: a folder of shards as one page."""

import collections
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from opt_prep.core.arrays import Flags
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName
from opt_prep.core.schema import MATCHED, SIDES, optional_fields, row_schema
from opt_prep.core.wording import counted, shortened
from opt_prep.reports.page.content import page_content
from opt_prep.reports.page.documents import DocumentViews
from opt_prep.reports.page.file import ONE_DOCUMENT, REPORT
from opt_prep.results.results import Results
from opt_prep.shards.reading import Shards
from opt_prep.storage import locations
from opt_prep.storage.writing import write_whole

_log = logging.getLogger(__name__)
_MOST_GROUPS, _NAMES_A_GROUP = 200, 12
# A smaller share is only the edges of what an original explains.
_EXPLAINED = 0.03


def write_report(results: Results, out: PathName, top: int, split: str | None) -> int:
    """Returns the number of pairs on the page."""
    shards = results.shards
    shards.require(["score"])
    ours = set(row_schema(kept=optional_fields(shards.settings)).names) - {"links", "label"}
    columns = [name for name in shards.schema.names if name in ours]
    chosen, notes = _best(shards, split, columns, top)
    missing, links, standings = collections.Counter[str](), dict[int, str](), _standings(results)
    with page_content(shards.settings) as content:
        for place, row, texts in results.chosen_with_texts(split, columns, chosen):
            pages = [
                results.page_starts(place, side, row.get(f"{name}_id")) for side, name in enumerate(SIDES)
            ]
            links[place] = content.finish_pair(*content.begin_pair(row, texts, pages), standings(place))
            missing.update([texts] if isinstance(texts, str) else ())
        if missing:
            cause = next(iter(missing)) + (", among others" if len(missing) > 1 else "")
            notes.insert(
                0, f"For {counted(missing.total(), 'pair')} only the kept sentences are shown: {cause}."
            )
            _log.warning("%s If the inputs have moved, name them with --inputs.", notes[0])
        title, documents = counted(len(links), "pair"), None
        if results.is_mined and "passages" in columns:
            run = results.run_documents
            viewed = set(run.of_rows[:, np.flatnonzero(chosen)].ravel().tolist())
            documents = DocumentViews(results, content, links).entries(list(range(len(run.table))), viewed)
            title = f"{counted(run.read, 'document')} and {title}"
        page = content.page(
            REPORT,
            f"{title} in {locations.base_name(locations.anchored(shards.store.location))}",
            documents=documents,
            ignored=shards.settings.ignore_text,
            notes=[*notes, *_cut_offs(results)],
            groups=list(_groups(results)),
        )
        write_whole(out, page)
    return len(links)


def write_document(results: Results, out: PathName, name: str) -> int:
    """One document's page, to hand on. Returns the number of its pairs."""
    if not results.is_mined:
        raise UsageError("--document needs the folder of 'opt-prep mine'")
    results.shards.require(["passages"])
    ids = results.run_documents.table["id"].to_pylist()
    found = [at for at, each in enumerate(ids) if each == name] or [
        at for at, each in enumerate(ids) if each.endswith(f"/{name}")
    ]
    # A document under check wins over an original of the same name.
    found = [at for at in found if not results.coverer.is_original[at]] or found
    if len(found) != 1:
        cause = f"{len(found)} documents have" if found else "no document has"
        raise UsageError(f"{cause} the id {name!r}; 'opt-prep export --rows documents' lists them")
    if not results.run_documents.table["skipped"][found[0]].is_valid:
        results.text_of(found[0])
    with page_content(results.shards.settings) as content:
        documents = DocumentViews(results, content, None).entries(found, set(found))
        write_whole(out, content.page(ONE_DOCUMENT, locations.base_name(ids[found[0]]), documents=documents))
    return int((results.run_documents.of_rows == found[0]).any(axis=0).sum())


def _standings(results: Results) -> Callable[[int], str]:
    """By row: whether its source is checked against its target or an original, or the two are equals."""
    if not results.is_mined:
        return lambda row: "checked"
    sides = np.array(results.run_documents.table["side"].to_pylist())[results.run_documents.of_rows]
    found = np.where(
        sides[0] == "source", "checked", np.where(sides[1] == "target", "original", "equal")
    ).astype(object)
    if results.has_originals():
        found[(found == "equal") & (results.tally.own_matched < _EXPLAINED)] = "explained"
    return found.__getitem__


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
    if results.is_mined and not counts["rows"]:
        why = (
            "None of those that share some phrases has a whole passage"
            if counts["records"]
            else "No two of them share a phrase"
        )
        aside = ", apart from the ignored text" if results.shards.settings.ignore_text else ""
        yield f"Nothing matches. Documents read: {results.run_documents.read:,}. {why}{aside}."
    if causes and counts["left_out"]:
        yield (
            f"Pairs with {' or '.join(causes)} were left out: {counts['left_out']:,} of the "
            f"{counts['records']:,} compared."
        )
    if counts["rejected"]:
        yield f"Bad rows that were skipped: {counts['rejected']:,}."
    if not results.is_mined:
        return
    if results.shards.settings.meaning == "off":
        yield "Rewritten and translated copies were not sought; that needs --meaning."
    if cut := results.run_documents.cut_short:
        yield f"For {counted(cut, 'document')}, --top of 'opt-prep mine' cut the list of candidates short."
    if skipped := results.run_documents.table.filter(pc.field("skipped").is_valid())["id"].to_pylist():
        yield (
            f"{counted(len(skipped), 'document')} could not be read, and are in no pair: "
            f"{shortened(', '.join(skipped), 300)}."
        )


def _groups(results: Results) -> Iterator[list[Any]]:
    """Those of `mine`, in which not every two documents have a row. Ignored text is listed by itself."""
    for group in results.groups().filter(pc.field("kind") != "common")[:_MOST_GROUPS].to_pylist():
        names = group["documents"]
        what = f"documents that hold “{shortened(group['text'])}”" if group["text"] else "exact duplicates"
        yield [f"{len(names):,} {what}, not all paired with each other:", names[:_NAMES_A_GROUP], len(names)]
