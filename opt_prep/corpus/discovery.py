"""From what the user named to inputs, in a fixed order."""

import collections
import itertools
import json
import logging
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import INPUT_FORMATS, ReadOptions
from opt_prep.corpus.extraction.kinds import DOCUMENT_SUFFIXES
from opt_prep.corpus.listing import METADATA
from opt_prep.corpus.pair_files import SET_MANIFEST, SPLIT_FILES, FileInput, with_own_documents
from opt_prep.corpus.pair_folders import CrossInput, FileListing, PanInput, is_pan_folder
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.roles import split_named_in, split_of_folder
from opt_prep.files import access, locations
from opt_prep.files.backends import Entry
from opt_prep.files.formats import format_named_by

_log = logging.getLogger(__name__)
_IF_DOCUMENTS = ". To find the pairs that share text among documents, use 'opt-prep mine'"


class _InputPlace(NamedTuple):
    """A file or a PAN corpus that has been found, but not opened yet."""

    location: str
    # Its name relative to what the user gave, for ids.
    name: str
    split: str | None
    is_pan: bool = False


def open_inputs(inputs: Sequence[str | os.PathLike[str]], options: ReadOptions) -> list[PairInput]:
    """Open the files, folders, globs and URLs that the user named, or the dataset of the options."""
    if bool(inputs) == bool(options.dataset):
        raise UsageError("give either input files or --dataset, such as --dataset demo")
    named = [os.fspath(path) for path in inputs]
    if options.dataset:
        # What fetches a dataset is slow to import, and other runs do not need it.
        from opt_prep.corpus.datasets import dataset_paths

        named = dataset_paths(options)
    if options.cross:
        return [_cross(named, options)]
    if named.count(locations.STDIN) > 1:
        raise UsageError("standard input can be read only once, but - is given twice")
    if options.line_pairs:
        return _line_pairs(named, options)
    places = []
    for location in named:
        places += _find(location, options)
    places = _with_distinct_names(_without_repeats(places))
    _check_splits(places)
    opened = [_open(place, options) for place in places]
    tables = [pair_input for pair_input in opened if isinstance(pair_input, FileInput)]
    _agree_on_kept_types(tables)
    if not options.dataset:
        _report(tables)
    return opened


def _cross(named: list[str], options: ReadOptions) -> PairInput:
    if len(named) != 2 or locations.STDIN in named:
        raise UsageError("--cross takes two folders, the sources' and the targets'; put quotes around a glob")
    _refuse_keep(options, "--cross")
    return CrossInput(" x ".join(named), "cross", options.split, options, *map(FileListing.at, named))


def _line_pairs(named: list[str], options: ReadOptions) -> list[PairInput]:
    if len(named) % 2:
        raise UsageError("--line-pairs takes two files, the sources' and the targets', or several such twos")
    sources = [
        _InputPlace(location, "stdin" if location == locations.STDIN else locations.base_name(location), None)
        for location in named[::2]
    ]
    opened = []
    for source, targets in zip(_with_distinct_names(sources), named[1::2], strict=True):
        folder = locations.parent(source.location)
        split = options.split or split_named_in(source.name) or split_of_folder(folder)
        opened.append(FileInput(source.location, locations.as_unicode(source.name), split, options, targets))
    _report(opened)
    return [*opened]


def _without_repeats(places: list[_InputPlace]) -> list[_InputPlace]:
    """Keep each file once for each split. One file in two splits is a leak, which `audit` must see."""
    seen: dict[object, _InputPlace] = {}
    for place in places:
        identity = access.identity(place.location) or place.location
        first = seen.setdefault((identity, place.split), place)
        if first is not place:
            again = "" if first.location == place.location else f", the second time as {place.location}"
            _log.warning("%s is given twice%s, and is read once", first.location, again)
    return list(seen.values())


def _check_splits(places: list[_InputPlace]) -> None:
    with_split = [place.location for place in places if place.split]
    without_split = [place.location for place in places if not place.split]
    if with_split and without_split:
        raise InputError(
            f"{with_split[0]} names a split, but {without_split[0]} does not; "
            "rename one of them, or give --split"
        )


def _open(place: _InputPlace, options: ReadOptions) -> PairInput:
    if place.is_pan:
        _refuse_keep(options, "a PAN corpus")
    options = with_own_documents(place.location, options)
    input_class = PanInput if place.is_pan else FileInput
    try:
        return input_class(place.location, locations.as_unicode(place.name), place.split, options)
    except InputError as error:
        if locations.suffix_of(place.location) not in DOCUMENT_SUFFIXES:
            raise
        raise InputError(f"{error}{_IF_DOCUMENTS}") from None


def _refuse_keep(options: ReadOptions, what: str) -> None:
    if options.keep:
        raise UsageError(f"--keep names columns, but {what} has none")


def _find(location: str, options: ReadOptions) -> list[_InputPlace]:
    """Find the inputs at one argument. Of a folder that holds several splits, `--split` chooses one."""
    if location == locations.STDIN:
        return [_InputPlace(location, "stdin", options.split)]
    entry = Entry(False, None, "") if locations.is_web(location) else access.look_up(location)
    places = list(_places_at(location, entry, options) if entry else _matching(location, options))
    if not places:
        advice = _IF_DOCUMENTS if _holds_document_files(location, entry) else ""
        formats = ", ".join(INPUT_FORMATS)
        raise InputError(f"{location} holds no PAN corpus and no file in a known format ({formats}){advice}")
    if not options.split:
        return places
    splits = {place.split for place in places if place.split}
    split_chooses = (entry and len(splits) > 1) or (options.dataset and splits)
    if not split_chooses:
        return [place._replace(split=options.split) for place in places]
    if options.split not in splits:
        raise InputError(f"{location} has no {options.split} split, only {', '.join(sorted(splits))}")
    return [place for place in places if place.split == options.split]


def _matching(glob: str, options: ReadOptions) -> Iterator[_InputPlace]:
    matches = access.expand(glob)
    if not matches:
        raise InputError(f"{glob} does not exist; check the path")
    for location, entry in access.look_up_many(matches).items():
        if entry:
            yield from _places_at(location, entry, options)


def _holds_document_files(location: str, entry: Entry | None) -> bool:
    if not (entry and entry.is_folder):
        return False
    return any(locations.suffix_of(name) in DOCUMENT_SUFFIXES for name, _ in access.walk(location))


def _places_at(location: str, entry: Entry, options: ReadOptions) -> Iterator[_InputPlace]:
    name = locations.base_name(location)
    if not entry.is_folder:
        outer = None if access.is_pipe(location) else split_of_folder(locations.parent(location))
        yield _InputPlace(location, name, split_named_in(name) or outer)
    elif is_pan_folder(access.names_in(location)):
        yield _InputPlace(location, name, split_named_in(name), is_pan=True)
    else:
        for place in _places_within(location, "", options):
            yield place._replace(split=place.split or split_of_folder(location))


def _places_within(folder: str, prefix: str, options: ReadOptions) -> Iterator[_InputPlace]:
    """Search a folder at any depth. `prefix` is its path within the folder that the user named."""
    entries = access.children(folder)
    if access.holds_shards(entries):
        return
    if is_pan_folder(entries):
        yield _InputPlace(folder, prefix.rstrip("/"), split_named_in(prefix), is_pan=True)
        return
    if "state.json" in entries and "dataset_info.json" in entries:
        yield from _saved_dataset(folder, prefix)
        return
    if SET_MANIFEST in entries:
        entries = {name: entries[name] for name in SPLIT_FILES.values() if name in entries}
    visible = {name: entry for name, entry in entries.items() if not locations.is_hidden(name)}
    tables = _tables_among([name for name, entry in visible.items() if not entry.is_folder], options)
    # The tables of `--docs` may lie among the pairs.
    document_tables = set(map(access.identity, itertools.chain(*options.document_tables()))) - {None}
    for name, entry in visible.items():
        location = locations.join(folder, name)
        if name in tables and not (document_tables and access.identity(location) in document_tables):
            yield _InputPlace(location, prefix + name, split_named_in(prefix + name))
        # Spark and its kin keep their own state in folders such as _temporary.
        elif entry.is_folder and not name.startswith("_") and not access.loops_back(location):
            yield from _places_within(location, f"{prefix}{name}/", options)


def _tables_among(names: list[str], options: ReadOptions) -> set[str]:
    """Choose files by their suffixes. With `--input-format`, take those with its suffix, or else any."""
    formats = {name: format_named_by(name) for name in names if name not in METADATA}
    if not options.input_format:
        return {name for name, named in formats.items() if named}
    others = {name for name in formats if not name.upper().startswith(("_", "README", "LICEN"))}
    return {name for name, named in formats.items() if named == options.input_format} or others


def _saved_dataset(folder: str, prefix: str) -> list[_InputPlace]:
    """List a folder from `save_to_disk`. Its state names the data, which may lie among cache files."""
    location = locations.join(folder, "state.json")
    with access.reading(location):
        names = [file["filename"] for file in json.loads(access.read_bytes(location))["_data_files"]]
        return [
            _InputPlace(locations.join(folder, name), prefix + name, split_named_in(prefix)) for name in names
        ]


def _with_distinct_names(places: list[_InputPlace]) -> list[_InputPlace]:
    """Ids are made from names, so files of one name in several folders get their folders too."""
    counts = collections.Counter(place.name for place in places)
    shared = locations.shared_folder([place.location for place in places if counts[place.name] > 1])
    distinct = []
    for place in places:
        name = locations.relative(place.location, shared) if counts[place.name] > 1 else place.name
        distinct.append(place._replace(name=name))
    return distinct


def _agree_on_kept_types(opened: list[FileInput]) -> None:
    """Shards share one schema. Numbers widen, and what else differs becomes text."""
    agreed = []
    for fields in zip(*(pair_input.kept for pair_input in opened), strict=True):
        schemas = [pa.schema([field]) for field in fields]
        try:
            field = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except pa.ArrowException:
            field = fields[0].with_type(pa.string())
        agreed.append(field.with_type(pa.string()) if field.type in (pa.null(), pa.large_string()) else field)
    for pair_input in opened:
        pair_input.kept = agreed


def _report(opened: list[FileInput]) -> None:
    """Log what was detected in the files, once for all those of which it says the same."""
    locations_by_notes = collections.defaultdict(list)
    for pair_input in opened:
        notes = list(pair_input.notes)
        if pair_input.split and not pair_input.options.split:
            notes.append(f"split {pair_input.split}")
        if notes:
            locations_by_notes["; ".join(notes)].append(pair_input.location)
    for text, (first, *others) in locations_by_notes.items():
        _log.info("%s%s: %s", first, f" and {len(others)} more" if others else "", text)
