"""From what the user named to inputs, in a fixed order."""

import collections
import json
import logging
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import INPUT_FORMATS, ReadOptions
from opt_prep.corpus.datasets import dataset_paths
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


class _Found(NamedTuple):
    location: str
    name: str
    split: str | None
    is_pan: bool = False


def open_inputs(inputs: Sequence[str | os.PathLike[str]], options: ReadOptions) -> list[PairInput]:
    if bool(inputs) == bool(options.dataset):
        raise UsageError("give either input files or --dataset, such as --dataset demo")
    named = [os.fspath(each) for each in (dataset_paths(options) if options.dataset else inputs)]
    if options.cross:
        return [_cross(named, options)]
    if named.count(locations.STDIN) > 1:
        raise UsageError("standard input can be read only once, but - is given twice")
    if options.line_pairs:
        return _line_pairs(named, options)
    found = _with_distinct_names(
        _each_once([each for location in named for each in _find(location, options)])
    )
    in_split, unnamed = ([each for each in found if bool(each.split) == has] for has in (True, False))
    if in_split and unnamed:
        raise InputError(
            f"{in_split[0].location} names a split, but {unnamed[0].location} does not; "
            "rename one of them, or give --split"
        )
    opened = list(_open_all(found, options))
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
    found = [
        _Found(each, "stdin" if each == locations.STDIN else locations.base_name(each), None)
        for each in named[::2]
    ]
    opened = []
    for sources, targets in zip(_with_distinct_names(found), named[1::2], strict=True):
        split = (
            options.split
            or split_named_in(sources.name)
            or split_of_folder(locations.parent(sources.location))
        )
        opened.append(
            FileInput(sources.location, locations.as_unicode(sources.name), split, options, targets)
        )
    _report(opened)
    return [*opened]


def _each_once(found: list[_Found]) -> list[_Found]:
    """One file under the names of two splits is a leak, which `audit` must see."""
    seen: dict[object, _Found] = {}
    for each in found:
        if (
            first := seen.setdefault((access.identity(each.location) or each.location, each.split), each)
        ) is not each:
            again = "" if first.location == each.location else f", the second time as {each.location}"
            _log.warning("%s is given twice%s, and is read once", first.location, again)
    return list(seen.values())


def _open_all(found: list[_Found], options: ReadOptions) -> Iterator[PairInput]:
    last: PairInput | None = None
    for each in found:
        if (
            isinstance(last, FileInput)
            and last.split == each.split
            and (alike := last.model_for(each.location, locations.as_unicode(each.name)))
        ):
            yield alike
        else:
            yield (last := _open(each, options))


def _open(found: _Found, options: ReadOptions) -> PairInput:
    if found.is_pan:
        _refuse_keep(options, "a PAN corpus")
    options = with_own_documents(found.location, options)
    try:
        return (PanInput if found.is_pan else FileInput)(
            found.location, locations.as_unicode(found.name), found.split, options
        )
    except InputError as error:
        if locations.suffix_of(found.location) not in DOCUMENT_SUFFIXES:
            raise
        raise InputError(f"{error}{_IF_DOCUMENTS}") from None


def _refuse_keep(options: ReadOptions, what: str) -> None:
    if options.keep:
        raise UsageError(f"--keep names columns, but {what} has none")


def _find(location: str, options: ReadOptions) -> list[_Found]:
    """The inputs at one argument. Of a folder that holds several splits, `--split` chooses one."""
    if location == locations.STDIN:
        return [_Found(location, "stdin", options.split)]
    entry = Entry(False, None, "") if locations.is_web(location) else access.look_up(location)
    if entry:
        found = list(_at(location, entry, options))
    elif matches := access.expand(location):
        entries = access.look_up_many(matches).items()
        found = [each for match, at in entries if at for each in _at(match, at, options)]
    else:
        raise InputError(f"{location} does not exist; check the path")
    if not found:
        raise InputError(
            f"{location} holds no PAN corpus and no file in a known format ({', '.join(INPUT_FORMATS)})"
            + _IF_DOCUMENTS * _holds_document_files(location, entry)
        )
    splits = {each.split for each in found} - {None}
    if options.split and ((entry and len(splits) > 1) or (options.dataset and splits)):
        if options.split not in splits:
            raise InputError(
                f"{location} has no {options.split} split, only {', '.join(sorted(map(str, splits)))}"
            )
        return [each for each in found if each.split == options.split]
    return [each._replace(split=options.split or each.split) for each in found]


def _holds_document_files(location: str, entry: Entry | None) -> bool:
    names = (name for name, _ in access.walk(location)) if entry and entry.is_folder else ()
    return any(locations.suffix_of(name) in DOCUMENT_SUFFIXES for name in names)


def _at(location: str, entry: Entry, options: ReadOptions) -> Iterator[_Found]:
    name = locations.base_name(location)
    if not entry.is_folder:
        outer = None if access.is_pipe(location) else split_of_folder(locations.parent(location))
        yield _Found(location, name, split_named_in(name) or outer)
    elif is_pan_folder(access.names_in(location)):
        yield _Found(location, name, split_named_in(name), is_pan=True)
    else:
        for each in _within(location, "", options):
            yield each._replace(split=each.split or split_of_folder(location))


def _within(folder: str, prefix: str, options: ReadOptions) -> Iterator[_Found]:
    entries = access.children(folder)
    if access.holds_shards(entries):
        return
    if is_pan_folder(entries):
        yield _Found(folder, prefix.rstrip("/"), split_named_in(prefix), is_pan=True)
        return
    if "state.json" in entries and "dataset_info.json" in entries:
        yield from _saved_dataset(folder, prefix)
        return
    if SET_MANIFEST in entries:
        entries = {name: entries[name] for name in SPLIT_FILES.values() if name in entries}
    visible = {name: entry for name, entry in entries.items() if not locations.is_hidden(name)}
    tables = _tables_among([name for name, entry in visible.items() if not entry.is_folder], options)
    document_tables = {access.identity(each) for side in options.document_tables() for each in side} - {None}
    for name, entry in visible.items():
        location = locations.join(folder, name)
        if name in tables and not (document_tables and access.identity(location) in document_tables):
            yield _Found(location, prefix + name, split_named_in(prefix + name))
        # Spark and its kin keep their own state in folders such as _temporary.
        elif entry.is_folder and not name.startswith("_") and not access.loops_back(location):
            yield from _within(location, f"{prefix}{name}/", options)


def _tables_among(names: list[str], options: ReadOptions) -> set[str]:
    """Files by their suffixes. With `--input-format`, those with its suffix, or failing that any."""
    formats = {name: format_named_by(name) for name in names if name not in METADATA}
    if not options.input_format:
        return {name for name, named in formats.items() if named}
    others = {name for name in formats if not name.upper().startswith(("_", "README", "LICEN"))}
    return {name for name, named in formats.items() if named == options.input_format} or others


def _saved_dataset(folder: str, prefix: str) -> list[_Found]:
    """A folder written by `save_to_disk`. Its state lists the data, which may lie among cache files."""
    location = locations.join(folder, "state.json")
    with access.reading(location):
        names = [each["filename"] for each in json.loads(access.read_bytes(location))["_data_files"]]
        return [_Found(locations.join(folder, name), prefix + name, split_named_in(prefix)) for name in names]


def _with_distinct_names(found: list[_Found]) -> list[_Found]:
    """Ids are made from names, so files of one name in several folders get their folders too."""
    counts = collections.Counter(each.name for each in found)
    shared = locations.shared_folder([each.location for each in found if counts[each.name] > 1])
    return [
        each._replace(name=locations.relative(each.location, shared)) if counts[each.name] > 1 else each
        for each in found
    ]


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
    alike = collections.defaultdict(list)
    for pair_input in opened:
        split = [f"split {pair_input.split}"] if pair_input.split and not pair_input.options.split else []
        alike["; ".join((pair_input.model or pair_input).notes + split)].append(pair_input.location)
    for notes, named in alike.items():
        if notes:
            _log.info("%s%s: %s", named[0], f" and {len(named) - 1} more" * (len(named) > 1), notes)
