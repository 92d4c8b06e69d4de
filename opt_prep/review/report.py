"""`report`: a folder of shards as one page."""

import collections
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from opt_prep.base.arrays import Flags
from opt_prep.base.errors import UsageError
from opt_prep.base.messages import counted, shortened
from opt_prep.base.options import PathName
from opt_prep.base.schema import MATCHED, SIDES, Row, optional_fields, row_schema
from opt_prep.files import locations
from opt_prep.files.writing import write_whole
from opt_prep.review.page.content import ONE_DOCUMENT, REPORT, page_content
from opt_prep.review.page.documents import DocumentViews, lacks_pieces
from opt_prep.review.page.pairs import PagePair, PairContext, unsought
from opt_prep.runs import coverage
from opt_prep.runs.results import Results

_log = logging.getLogger(__name__)
_MOST_GROUPS = 200
_NAMES_A_GROUP = 12
_EARLIER_RELEASE = (
    "An earlier release wrote these results. Their shares count every passage whole, even a weak one, so "
    "they can be larger than what is marked."
)


def write_report(results: Results, out: PathName, top: int, split: str | None) -> int:
    """Write the page of a whole folder, and return the number of pairs on it."""
    shards = results.shards
    shards.require(["score"])
    standard = set(row_schema(kept=optional_fields(shards.settings)).names) - {"links", "label"}
    columns = [name for name in shards.schema.names if name in standard]
    has_documents = results.is_mined and "passages" in columns
    has_originals = has_documents and results.has_originals()
    chosen, notes = _best(results, split, columns, top)
    missing = collections.Counter[str]()
    pairs: dict[int, dict[str, Any]] = {}
    with page_content(shards.settings) as content:
        for place, row, texts in results.chosen_with_texts(split, columns, chosen):
            pairs[place] = PagePair(content, row, texts, _context(results, place, row)).store()
            if isinstance(texts, str):
                missing[texts] += 1
        if missing:
            cause = next(iter(missing)) + (", among others" if len(missing) > 1 else "")
            note = f"For {counted(missing.total(), 'pair')} only the kept sentences are shown: {cause}."
            notes.insert(0, note)
            _log.warning("%s If the inputs have moved, name them with --inputs.", note)
        title = counted(len(pairs), "pair")
        documents = None
        if has_documents:
            run = results.run_documents
            anchors = {place: pair["link"] for place, pair in pairs.items()}
            viewed = set(run.of_rows[:, list(pairs)].ravel().tolist())
            documents = DocumentViews(results, content, anchors).entries(list(range(len(run.table))), viewed)
            title = f"{counted(run.read, 'document')} and {title}"
        page = content.page(
            REPORT,
            f"{title} in {locations.base_name(locations.anchored(shards.store.location))}",
            pairs=sorted(pairs.values(), key=lambda pair: _rank(pair, has_originals)),
            documents=documents,
            hasOriginals=has_originals,
            ignored=shards.settings.ignore_text,
            notes=[*notes, *_cut_offs(results)],
            unsought=_unsought(results),
            shareNote=_EARLIER_RELEASE if lacks_pieces(shards) else "",
            groups=list(_groups(results)),
        )
        write_whole(out, page)
    return len(pairs)


def write_document(results: Results, out: PathName, name: str) -> int:
    """Write one document's page, which can be handed on, and return the number of its pairs."""
    if not results.is_mined:
        raise UsageError("--document needs the folder of 'opt-prep mine'")
    results.shards.require(["passages"])
    number = _document_named(results, name)
    table = results.run_documents.table
    if not table["skipped"][number].is_valid:
        # This refuses a document that has changed.
        results.text_of(number)
    with page_content(results.shards.settings) as content:
        page = content.page(
            ONE_DOCUMENT,
            locations.base_name(table["id"][number].as_py()),
            documents=DocumentViews(results, content, None).entries([number], {number}),
            unsought=_unsought(results),
            shareNote=_EARLIER_RELEASE if lacks_pieces(results.shards) else "",
        )
        write_whole(out, page)
    return int((results.run_documents.of_rows == number).any(axis=0).sum())


def _document_named(results: Results, name: str) -> int:
    ids = results.run_documents.table["id"].to_pylist()
    numbers = [number for number, whole in enumerate(ids) if whole == name]
    numbers = numbers or [number for number, whole in enumerate(ids) if whole.endswith(f"/{name}")]
    # A document under check wins over an original of the same name.
    numbers = [number for number in numbers if not results.coverer.is_original[number]] or numbers
    if len(numbers) != 1:
        cause = f"{len(numbers)} documents have" if numbers else "no document has"
        raise UsageError(f"{cause} the id {name!r}; 'opt-prep export --rows documents' lists them")
    return numbers[0]


def _context(results: Results, place: int, row: Row) -> PairContext:
    pages = [results.page_starts(place, side, row.get(f"{name}_id")) for side, name in enumerate(SIDES)]
    if not results.is_mined:
        return PairContext(pages=pages)
    table = results.run_documents.table
    source, target = results.run_documents.of_rows[:, place].tolist()
    if table["side"][source].as_py() == "source":
        return PairContext(pages=pages, standing="checked")
    if table["side"][target].as_py() == "target":
        return PairContext(pages=pages, standing="original")
    # No original explains why two people hand in the very same text.
    if "passages" not in row or table["hash"][source] == table["hash"][target]:
        return PairContext(pages=pages)
    sides = map(results.coverer.halves_of, (source, target))
    return PairContext(pages=pages, counts=[halves["counts"][halves["row"] == place] for halves in sides])


def _rank(pair: dict[str, Any], has_originals: bool) -> tuple[float, ...]:
    """What no original explains comes first, then what counts, then what is set apart."""
    sides = pair.get("shares", [{}])
    matched = max(shares.get(coverage.MATCHED, 0) for shares in sides)
    unexplained = matched if has_originals and pair["standing"] is None else 0
    return -unexplained, -matched, -max(sum(shares.values()) for shares in sides), -pair["score"]


def _best(results: Results, split: str | None, columns: list[str], top: int) -> tuple[Flags, list[str]]:
    """Which rows the page has room for, and a note if that is not all."""
    names = [name for name in MATCHED if name in columns] or ["score"]
    batches = results.shards.batches(split, names)
    parts = [np.max(list(map(np.asarray, rows.columns)), axis=0) for rows in batches]
    amounts = np.concatenate([np.empty(0), *parts])
    chosen = np.ones(len(amounts), np.bool_)
    notes = []
    if len(amounts) > top:
        # The last of these decides first.
        merits = [amounts]
        if results.is_mined and "passages" in columns:
            merits.append(results.coverer.counting_rows().astype(float))
            if results.has_originals():
                merits.append(np.nan_to_num(results.tally.own_matched))
        chosen[np.lexsort(-np.array(merits))[top:]] = False
        which = "have the highest score" if names == ["score"] else "match most"
        if results.has_originals():
            which += ", beginning with what no original explains"
        notes.append(f"Of {len(amounts):,} pairs, this page holds only the {top:,} that {which} (--top).")
    if split:
        notes.append(f"This page holds only the {split} split.")
    return chosen, notes


def _unsought(results: Results) -> list[str]:
    """Why a document or a pair may have a match that the page does not show."""
    reasons = unsought(results.shards.settings)
    if not results.is_mined:
        return reasons
    if "source" in results.run_documents.table["side"].to_pylist():
        reasons.append("The documents under check were not compared with each other (--against).")
    if results.shards.run.min_score is not None:
        reasons.append(
            f"Only pairs with a score of {results.shards.run.min_score} or more count (--min-score)."
        )
    return reasons


def _cut_offs(results: Results) -> Iterator[str]:
    run = results.shards.run
    counts = results.shards.counts
    causes = ["no passage that is long enough"] if run.needs_passage else []
    if run.min_score is not None:
        causes.append(f"a score below {run.min_score}")
    if results.is_mined and not counts["records"]:
        aside = ", apart from the ignored text" if results.shards.settings.ignore_text else ""
        yield (
            f"No pair was found. Documents read: {results.run_documents.read:,}. None under check shares "
            f"enough with those that it was checked against{aside}."
        )
    if causes and counts["left_out"]:
        yield (
            f"Pairs with {' or '.join(causes)} were left out: {counts['left_out']:,} of the "
            f"{counts['records']:,} compared."
        )
    if counts["rejected"]:
        yield f"{'Pairs' if results.is_mined else 'Bad rows'} that were skipped: {counts['rejected']:,}."
    if not results.is_mined:
        return
    documents = results.run_documents
    if documents.cut_short:
        cut_short = counted(documents.cut_short, "document")
        yield f"For {cut_short}, --top of 'opt-prep mine' cut the list of candidates short."
    skipped = documents.table.filter(pc.field("skipped").is_valid())["id"].to_pylist()
    if skipped:
        yield (
            f"{counted(len(skipped), 'document')} could not be read, and are in no pair: "
            f"{shortened(', '.join(skipped), 300)}."
        )


def _groups(results: Results) -> Iterator[dict[str, Any]]:
    """The groups of `mine`, in which not every two documents have a row. Ignored text is listed elsewhere."""
    for group in results.groups().filter(pc.field("kind") != "common")[:_MOST_GROUPS].to_pylist():
        names = group["documents"]
        what = f"documents that hold “{shortened(group['text'])}”" if group["text"] else "exact duplicates"
        heading = f"{len(names):,} {what}, not all paired with each other:"
        yield {"heading": heading, "names": names[:_NAMES_A_GROUP], "count": len(names)}
