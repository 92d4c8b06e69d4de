"""The rows of `export`: one for each alignment, passage or link of a pair."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import PathName
from opt_prep.base.schema import SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.files.writing import whole_folder
from opt_prep.runs.shards import Shards

_DIGITS = 6
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-4, _DIGITS + 1)])


class Parts(NamedTuple):
    """Columns with a row for each part of some pairs, and the pair that each belongs to."""

    pairs: Ints
    columns: dict[str, pa.Array]


def _both(*names: str) -> list[str]:
    return [f"{side}_{name}" for side in SIDES for name in names]


# By `--rows`: the columns that it gives, and those of the shards that it needs.
GIVEN = {
    "alignments": ["similarity", "mass", *_both("sentence"), *_both("index", "start", "end")],
    "passages": [
        "similarity",
        *_both("text"),
        *_both("start", "end"),
        *_both("first", "last"),
        "kind",
        "evidence",
    ],
    "links": ["similarity", *_both("sentence"), *_both("index", "start", "end")],
}
NEEDED = {
    "alignments": ["alignments", *_both("indices", "sentences")],
    "passages": ["passages"],
    "links": ["links", *_both("count")],
}


def short(column: pa.Array) -> pa.Array:
    """Float32s without the digits that widening makes up. `--min-score` compares what the cell shows."""
    valid = arrays.validity(column)
    values = np.where(valid, arrays.values_of(column, np.float32), 0).astype(np.float64)
    places = np.searchsorted(_POWERS_OF_TEN, abs(values), "right")
    # Within these powers the product is exact, so this rounds as printing does.
    scales = 10 ** (len(_POWERS_OF_TEN) - 1 - np.minimum(places, len(_POWERS_OF_TEN) - 1))
    rounded = np.rint(values * scales) / scales
    for row in np.flatnonzero((places % len(_POWERS_OF_TEN) == 0) & (values != 0)).tolist():
        rounded[row] = float(f"{values[row]:.{_DIGITS}g}")
    return arrays.numbers(rounded, valid)


def alignment_rows(rows: pa.RecordBatch) -> Parts:
    pairs, columns = _unnested(rows["alignments"])
    for side in SIDES:
        kept = rows[f"{side}_indices"]
        places = np.searchsorted(_numbered(_owners(kept), kept.flatten()), _numbered(pairs, columns[side]))
        columns[f"{side}_index"] = columns[side]
        columns[f"{side}_sentence"] = rows[f"{side}_sentences"].flatten().take(arrays.numbers(places))
        columns |= _edges(
            rows, side, pairs, places - arrays.offsets_in(kept)[pairs] + arrays.offsets_in(kept)[0]
        )
    return Parts(pairs, columns | {"mass": short(columns["mass"])})


def passage_rows(rows: pa.RecordBatch, originals: PairBatch) -> Parts:
    pairs, columns = _unnested(rows["passages"])
    for side in SIDES:
        documents = getattr(originals, side).text.to_pylist()
        edges = (columns[f"{side}_{edge}"].to_pylist() for edge in ("start", "end", "first", "last"))
        texts = [
            document[start:end] if isinstance(document, str) else " ".join(document[first : last + 1])
            for document, start, end, first, last in zip(
                map(documents.__getitem__, pairs), *edges, strict=True
            )
        ]
        columns[f"{side}_text"] = arrays.strings(texts, large=True)
    # Earlier releases stored no evidence, and the first ones no kind.
    columns.setdefault("kind", pa.nulls(len(pairs), pa.string()))
    columns["evidence"] = short(columns.get("evidence", pa.nulls(len(pairs), pa.float32())))
    return Parts(pairs, columns)


class LinkRows:
    """Splits the documents again, as the run did."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, rows: pa.RecordBatch, originals: PairBatch) -> Parts:
        from opt_prep.text.pair_languages import by_languages

        batches = by_languages(replace(originals, records=np.arange(len(rows))))
        parts = [self._of_one_language(rows.take(arrays.numbers(each.records)), each) for each in batches]
        pairs = np.concatenate([each.records[own.pairs] for each, own in zip(batches, parts, strict=True)])
        order = np.argsort(pairs, kind="stable")
        columns = {name: pa.concat_arrays([own.columns[name] for own in parts]) for name in parts[0].columns}
        return Parts(pairs[order], {name: each.take(arrays.numbers(order)) for name, each in columns.items()})

    def _of_one_language(self, rows: pa.RecordBatch, originals: PairBatch) -> Parts:
        from opt_prep.text.pair_languages import scan_pairs
        from opt_prep.text.scanner import scanner_for

        pairs, columns = _unnested(rows["links"])
        sides = scan_pairs(originals, self._settings.lang, functools.partial(scanner_for, self._settings))
        for side, scanned in zip(SIDES, sides, strict=True):
            changed = scanned.counts() != arrays.values_of(rows[f"{side}_count"], np.int32)
            for pair in np.flatnonzero(changed)[:1].tolist():
                raise InputError(
                    f"the {side} of {rows['id'][pair]} now splits into other sentences; select it again"
                )
            chosen = scanned.whole.given.bounds[pairs] + arrays.values_of(columns[side], np.int32)
            spans, valid = scanned.all_spans(), np.full(len(pairs), not scanned.from_lists)
            columns |= {
                f"{side}_index": columns[side],
                f"{side}_sentence": scanned.all_texts(chosen),
                f"{side}_start": arrays.numbers(spans.starts[chosen], valid),
                f"{side}_end": arrays.numbers(spans.ends[chosen], valid),
            }
        return Parts(pairs, columns)


def _owners(lists: pa.Array) -> Ints:
    return arrays.owners(arrays.offsets_in(lists))


def _unnested(lists: pa.Array) -> Parts:
    items = lists.flatten()
    columns = {field.name: column for field, column in zip(items.type, items.flatten(), strict=True)}
    return Parts(_owners(lists), columns | {"similarity": short(columns["similarity"])})


def _numbered(pairs: Ints, sentences: pa.Array) -> Ints:
    """One number for a pair and a sentence, which ascends as they do."""
    return pairs << 32 | arrays.values_of(sentences, np.int32)


def _edges(rows: pa.RecordBatch, side: str, pairs: Ints, places: Ints) -> dict[str, pa.Array]:
    """The start and end of the kept sentence at each place. Lists of sentences have none."""
    names = f"{side}_start", f"{side}_end"
    if f"{side}_spans" not in rows.schema.names:
        return dict.fromkeys(names, pa.nulls(len(pairs), pa.int32()))
    spans = rows[f"{side}_spans"]
    found = spans.values.take(
        arrays.numbers(arrays.offsets_in(spans)[pairs] + places, arrays.validity(spans)[pairs])
    )
    return dict(zip(names, found.flatten(), strict=True))


# Passages as the detection files that PAN's own scripts score: one XML file for each pair.

_COLUMNS = ["id", "source_id", "target_id", "passages"]
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LONGEST_STEM_BYTES = 110


def write_detections(shards: Shards, out: PathName, split: str | None) -> int:
    """Returns the number of files."""
    shards.require(_COLUMNS)
    if os.path.exists(out) and (not os.path.isdir(out) or os.listdir(out)):
        raise UsageError(
            f"{out} exists, and PAN's labels have the same names; give --out a new or empty folder"
        )
    count = 0
    with whole_folder(out) as draft:
        for rows in shards.batches(split, _COLUMNS):
            for pair in rows.to_pylist():
                next(path for path in _paths(draft, pair) if not path.exists()).write_bytes(_document(pair))
                count += 1
    return count


def _bare(name: str) -> str:
    """PAN's scorer compares the names of files without their folders."""
    return re.split(r"[/\\]", name)[-1]


def _paths(folder: Path, pair: Row) -> Iterator[Path]:
    """As PAN names it, and then with a number, since other ids than PAN's can give one name twice."""
    stems = (
        re.sub(r"[^\w-]", "_", _bare(pair[name]).removesuffix(".txt")) for name in ("source_id", "target_id")
    )
    name = "-".join(stem.encode()[-_LONGEST_STEM_BYTES:].decode(errors="ignore") for stem in stems)
    yield folder / f"{name}.xml"
    yield from (folder / f"{name}.{number}.xml" for number in range(2, 2**62))


def _document(pair: Row) -> bytes:
    """PAN's suspicious document is our source, and its source our target."""
    suspicious, original = (
        _NOT_IN_XML.sub("\ufffd", _bare(pair[name])) for name in ("source_id", "target_id")
    )
    document = ElementTree.Element("document", reference=suspicious)
    for passage in pair["passages"]:
        if passage["source_start"] is None or passage["target_start"] is None:
            raise InputError(
                f"the pair {pair['id']} was given as lists of sentences, so it has no offsets for PAN"
            )
        feature = {"name": "detected-plagiarism", "source_reference": original}
        for theirs, ours in (("this", "source"), ("source", "target")):
            start, end = passage[f"{ours}_start"], passage[f"{ours}_end"]
            feature |= {f"{theirs}_offset": str(start), f"{theirs}_length": str(end - start)}
        ElementTree.SubElement(document, "feature", feature)
    ElementTree.indent(document)
    return ElementTree.tostring(document, "utf-8", xml_declaration=True) + b"\n"
