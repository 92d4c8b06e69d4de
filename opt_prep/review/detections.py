"""Passages as PAN's detection files, which its scripts score."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import PathName
from opt_prep.base.schema import Row
from opt_prep.files.writing import whole_folder
from opt_prep.runs.shards import Shards

_DETECTION_COLUMNS = ["id", "source_id", "target_id", "passages"]
# Two ids of this length still fit into the name of a file.
_LONGEST_STEM_BYTES = 110
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_detections(shards: Shards, out: PathName, split: str | None) -> int:
    """Write each pair's passages as an XML file that PAN's scripts score. Return the number of files."""
    shards.require(_DETECTION_COLUMNS)
    if os.path.exists(out) and (not os.path.isdir(out) or os.listdir(out)):
        raise UsageError(
            f"{out} exists, and PAN's labels have the same names; give --out a new or empty folder"
        )
    count = 0
    with whole_folder(out) as draft:
        for rows in shards.batches(split, _DETECTION_COLUMNS):
            for pair in rows.to_pylist():
                _free_path(draft, pair).write_bytes(_detection_xml(pair))
                count += 1
    return count


def _without_folders(name: str) -> str:
    """PAN's scorer compares the names of files without their folders."""
    return re.split(r"[/\\]", name)[-1]


def _free_path(folder: Path, pair: Row) -> Path:
    """Name the file as PAN does. Other ids than PAN's can give one name twice, and then a number is added."""
    name = f"{_file_stem(pair['source_id'])}-{_file_stem(pair['target_id'])}"
    path = folder / f"{name}.xml"
    number = 1
    while path.exists():
        number += 1
        path = folder / f"{name}.{number}.xml"
    return path


def _file_stem(document_id: str) -> str:
    stem = re.sub(r"[^\w-]", "_", _without_folders(document_id).removesuffix(".txt"))
    return stem.encode()[-_LONGEST_STEM_BYTES:].decode(errors="ignore")


def _detection_xml(pair: Row) -> bytes:
    """PAN's suspicious document is our source, and its source is our target."""
    suspicious = _NOT_IN_XML.sub("\ufffd", _without_folders(pair["source_id"]))
    original = _NOT_IN_XML.sub("\ufffd", _without_folders(pair["target_id"]))
    document = ElementTree.Element("document", reference=suspicious)
    for passage in pair["passages"]:
        if passage["source_start"] is None or passage["target_start"] is None:
            raise InputError(
                f"the pair {pair['id']} was given as lists of sentences, so it has no offsets for PAN"
            )
        feature = {
            "name": "detected-plagiarism",
            "source_reference": original,
            "this_offset": str(passage["source_start"]),
            "this_length": str(passage["source_end"] - passage["source_start"]),
            "source_offset": str(passage["target_start"]),
            "source_length": str(passage["target_end"] - passage["target_start"]),
        }
        ElementTree.SubElement(document, "feature", feature)
    ElementTree.indent(document)
    return ElementTree.tostring(document, "utf-8", xml_declaration=True) + b"\n"
