"""The folder that `opt-prep pairs` writes: a table of ids for each split, and one of their documents."""

import json
from dataclasses import replace

from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SPLITS
from opt_prep.storage import files, locations

SET_FORMAT_VERSION = 1
SET_MANIFEST = "opt-prep-pairs.json"
SPLIT_FILES = {split: f"{split}.parquet" for split in SPLITS}
DOCUMENT_FILES = ("documents.parquet", "documents.jsonl")


def with_own_documents(location: str, options: ReadOptions) -> ReadOptions:
    """A table of such a folder needs no `--docs`."""
    if locations.is_web(location) or locations.base_name(location) not in SPLIT_FILES.values():
        return options
    folder = locations.parent(location)
    if files.look_up(manifest := locations.join(folder, SET_MANIFEST)) is None:
        return options
    with files.reading(manifest):
        stored = json.loads(files.read_bytes(manifest))
        if stored["format_version"] != SET_FORMAT_VERSION:
            raise InputError(f"{manifest} has format version {stored['format_version']}; upgrade opt-prep")
        documents = DOCUMENT_FILES[DOCUMENT_FILES.index(stored["documents_file"])]
    return replace(options, docs=locations.join(folder, documents), source_docs=None, target_docs=None)
