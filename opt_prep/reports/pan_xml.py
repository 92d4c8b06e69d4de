"""Passages as the detection files that PAN's own scripts score: one XML file for each pair."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.options import PathName
from opt_prep.core.schema import Row
from opt_prep.shards.reading import Shards
from opt_prep.storage.writing import whole_folder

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
