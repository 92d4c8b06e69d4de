"""Which column is which."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, row_schema
from opt_prep.files import locations
from opt_prep.files.table import ColumnNames, plain_name
from opt_prep.files.values import is_binary_label

# Splits, from the names of files and folders.

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named_in(name: str) -> str | None:
    """By the last word that names one: `pla_dev.csv`, `train/part-0.parquet`, `pairsTest.tsv`."""
    words = re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower())
    return next((_WORDS[word] for word in reversed(words) if word in _WORDS), None)


def split_of_folder(folder: str) -> str | None:
    """A folder that the input does not contain counts only when its whole name is a split's."""
    return _WORDS.get(locations.base_name(folder).lower())


# What the two document columns hold.
TEXTS, PATHS, IDS = "texts", "paths", "ids"

_NUMBERED = ("text", "sentence", "doc", "document", "question")
_TEXT_PAIRS = [
    ("source", "target"),
    *((stem + first, stem + second) for stem in _NUMBERED for first, second in ("12", "ab")),
    *(("query", other) for other in ("document", "doc", "passage")),
    *((f"source{shape}", f"target{shape}") for shape in ("text", "sentences")),
    ("src", "tgt"),
    ("premise", "hypothesis"),
]
_PATH_WORDS = ("path", "file", "filename")
_PATH_PAIRS = [
    *((source + word, target + word) for source, target in _TEXT_PAIRS for word in _PATH_WORDS),
    *((word + first, word + second) for word in _PATH_WORDS for first, second in ("12", "ab")),
]
_ID_PAIRS = [
    *((f"{source}id", f"{target}id") for source, target in _TEXT_PAIRS),
    *(("id1", "id2"), ("ida", "idb"), ("qid", "docid"), ("queryid", "corpusid")),
]
_ANCHORS = ("anchor", "query", "question")
_LABELS = ("label", "labels", "goldlabel", "isduplicate")
_LIKE_LABELS = re.compile(r"(?i)label|class|match|duplicat|plagiar|relat|relevan|verdict|^is[\W_]|^y$")
_MOST_CLASSES = 6
_PAIR_IDS = ("id", "pairid")


@dataclass(frozen=True)
class ColumnRoles:
    """Which of an input's columns plays which part, by the input's own names. Tuples are source, target."""

    holds: str
    documents: tuple[str, ...]
    document_ids: tuple[str | None, ...]
    gold: tuple[str | None, ...]
    gold_links: str | None
    label: str | None
    id: str | None
    # By the names that they get in the shards.
    kept: dict[str, str]
    # For an optional column: the other usual names, which only later records could have.
    fallbacks: dict[str, tuple[str, ...]]
    split: str | None = None

    def names(self) -> tuple[str, ...]:
        used = (
            *self.documents,
            *self.document_ids,
            *self.gold,
            self.gold_links,
            self.label,
            self.split,
            self.id,
            *self.kept.values(),
        )
        return tuple(dict.fromkeys(name for name in used if name is not None))


def names_documents(names: Sequence[str], options: ReadOptions) -> bool:
    """Whether this row can be the header of a table of pairs."""
    columns = ColumnNames([name for name in names if len(name) < 200])
    if len(columns.names) < 2:
        return False
    if given := [name for name in (options.source_col, options.target_col) if name]:
        # A data row may hold the numbers that stand for columns, but no text beside them.
        numbered = all(name.isdecimal() for name in given)
        return all(map(columns.has, given)) and (
            not numbered or all(not name or name.isdecimal() for name in names)
        )
    return _has_known_pair(columns) or bool(find_triplets(columns, options))


def find_triplets(columns: ColumnNames, options: ReadOptions) -> list[str]:
    """The anchor, positive and negatives of a sentence-transformers table. Nothing for another table."""
    if options.source_col or options.target_col or _has_known_pair(columns):
        return []
    if not (columns.has("positive") and any(map(columns.has, _ANCHORS))):
        return []
    negatives = [name for name in columns.names if re.fullmatch(r"negative\d*", plain_name(name))]
    return list(
        filter(None, [columns.find(*_ANCHORS), columns.find("positive"), *map(columns.find, negatives)])
    )


def _has_known_pair(columns: ColumnNames) -> bool:
    return any(_pairs_in(columns, known) for known in (_TEXT_PAIRS, _PATH_PAIRS, _ID_PAIRS))


def has_labels(columns: ColumnNames, options: ReadOptions) -> bool:
    return bool(options.label_col) or any(map(columns.has, _LABELS))


def may_be_labels(name: str, cells: set[str]) -> bool:
    is_binary = bool(cells) and all(is_binary_label(cell.removeprefix("-")) for cell in cells)
    return is_binary or bool(_LIKE_LABELS.search(name) and 0 < len(cells) <= _MOST_CLASSES)


def may_be_splits(name: str, cells: set[str]) -> bool:
    named = [cell for cell in cells if split_of_folder(cell)]
    return bool(re.search("split|^fold|partition", plain_name(name))) or 2 * len(named) >= max(len(cells), 1)


def find_pair_ids(columns: ColumnNames, options: ReadOptions) -> str | None:
    if options.id_col is None:
        return columns.optional(*_PAIR_IDS)
    return columns.require(options.id_col, "--id-col") if options.id_col else None


def find_roles(columns: ColumnNames, options: ReadOptions) -> ColumnRoles:
    holds, documents = _find_documents(columns, options)
    fallbacks: dict[str, tuple[str, ...]] = {}

    def optional(given: str | None, option: str, *usual: str) -> str | None:
        if given is not None:
            return columns.require(given, option) if given else None
        if (found := columns.optional(*usual)) is None or found in documents:
            return None
        fallbacks[found] = tuple(name for name in usual if name != found and not columns.has(name))
        return found

    # BEIR calls its judgements scores.
    graded = ["score"] if options.source_docs and plain_name(documents[0]) == "queryid" else []
    ids = tuple(
        optional(None, "", f"{side}_id", f"{name}_id", f"{side}_path")
        for side, name in zip(SIDES, documents, strict=True)
    )
    return ColumnRoles(
        holds,
        documents,
        (None, None) if holds == IDS else ids,
        tuple(optional(None, "", f"{side}_gold") for side in SIDES),
        optional(None, "", "gold_links"),
        optional(options.label_col, "--label-col", *_LABELS, *graded),
        optional(options.id_col, "--id-col", *_PAIR_IDS),
        {
            name: columns.optional(name) or columns.require(name, "--keep")
            for name in kept_names(options.keep, columns)
        },
        fallbacks,
    )


def kept_names(keep: Iterable[str], columns: ColumnNames) -> list[str]:
    """The names given to `--keep`, where commas separate them unless a column has that very name."""
    names = [part.strip() for name in keep for part in ([name] if name in columns.names else name.split(","))]
    taken = set(row_schema().names)
    for name in dict.fromkeys(names):
        # DuckDB does not tell names apart by case.
        if name.lower() in taken or not name:
            raise UsageError(
                f"--keep {name}: the shards already have a column of that name; rename it in the input"
            )
        taken.add(name.lower())
    return list(dict.fromkeys(names))


def _pairs_in(columns: ColumnNames, known: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for pair in known if pair[0] in columns.plain and pair[1] in columns.plain]


def _find_documents(columns: ColumnNames, options: ReadOptions) -> tuple[str, tuple[str, ...]]:
    given = [
        columns.require(name, f"--{side}-col") if name else None
        for side, name in zip(SIDES, (options.source_col, options.target_col), strict=True)
    ]
    by_id = any(options.document_tables())
    source, target = given if all(given) else _recognise(columns, given, by_id)
    assert source is not None and target is not None
    if source == target:
        raise InputError(f"{source!r} would be both source and target; check --source-col and --target-col")
    plain = plain_name(source), plain_name(target)
    is_path = plain in _PATH_PAIRS or all(
        re.search(r"(?i)(^|[\W_])(path|file|filename)$", name) for name in (source, target)
    )
    if not by_id and plain in _ID_PAIRS:
        raise InputError(
            f"{source!r} and {target!r} hold ids; give the table of their texts with --docs, "
            "or one for each side with --source-docs and --target-docs"
        )
    return IDS if by_id else PATHS if is_path else TEXTS, (source, target)


def _recognise(columns: ColumnNames, given: list[str | None], by_id: bool) -> list[str | None]:
    for known in (_ID_PAIRS, _TEXT_PAIRS) if by_id else (_TEXT_PAIRS, _PATH_PAIRS, _ID_PAIRS):
        found = [[columns.find(name) for name in pair] for pair in _pairs_in(columns, known)]
        if any(given):
            # The partner of the one that was given, or else the usual column of the other side.
            side = 0 if given[0] else 1
            others = [pair[1 - pair.index(given[side])] for pair in found if given[side] in pair]
            others = others or [columns.find(pair[1 - side]) for pair in known]
            found = [[given[0] or other, given[1] or other] for other in dict.fromkeys(others) if other]
        if len(found) == 1:
            return found[0]
        if found:
            problem = f"the documents could be {' or '.join(f'{a!r} and {b!r}' for a, b in found)}"
            break
    else:
        problem = "cannot tell which columns hold the two documents"
    advice = "Name them with --source-col and --target-col (by number from 1, if there is no header)"
    if len(columns.names) == 1:
        advice += ", or give --delimiter or --input-format"
    raise InputError(f"{problem}. {columns.listed()}. {advice}")
