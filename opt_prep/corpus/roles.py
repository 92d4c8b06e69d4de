"""Which column of a table plays which part, and which split a file's name stands for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, row_schema
from opt_prep.files import locations
from opt_prep.files.table import ColumnNames, plain_name
from opt_prep.files.values import is_binary_label

# What the two columns of documents hold.
TEXTS = "texts"
PATHS = "paths"
IDS = "ids"

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}

# The usual names of columns, as `plain_name` spells them. Each pair names the source and the target.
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
# A column that is named like labels holds them only if it has no more different values.
_MOST_CLASSES = 6
_PAIR_IDS = ("id", "pairid")
_LIKE_SPLITS = re.compile("split|^fold|partition")
_LIKE_PATHS = re.compile(r"(?i)(^|[\W_])(path|file|filename)$")
# A longer cell is a text, and no column's name.
_LONGEST_NAME = 199


@dataclass(frozen=True)
class ColumnRoles:
    """Which of an input's columns plays which part, by the input's own names.

    Each tuple has the source's column and then the target's.
    """

    # `TEXTS`, `PATHS` or `IDS`.
    holds: str
    documents: tuple[str, ...]
    document_ids: tuple[str | None, ...]
    gold: tuple[str | None, ...]
    gold_links: str | None
    label: str | None
    id: str | None
    # The columns of `--keep`, by the names that they get in the shards.
    kept: dict[str, str]
    # For an optional column: the other usual names, which only later records could have.
    fallbacks: dict[str, tuple[str, ...]]
    split: str | None = None

    def names(self) -> tuple[str, ...]:
        """Return the names of all columns that play a part."""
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


def split_named_in(name: str) -> str | None:
    """Return the split of the last word that names one, as in `pla_dev.csv` or `train/pairsTest.tsv`."""
    spaced = re.sub("([a-z])([A-Z])", r"\1 \2", name)
    for word in reversed(re.findall(r"[^\W\d_]+", spaced.lower())):
        if word in _SPLIT_WORDS:
            return _SPLIT_WORDS[word]
    return None


def split_of_folder(folder: str) -> str | None:
    """Return the split of a folder around the input, which counts only if its whole name is a split's."""
    return _SPLIT_WORDS.get(locations.base_name(folder).lower())


def find_roles(columns: ColumnNames, options: ReadOptions) -> ColumnRoles:
    """Decide the part of each column, by the options or else by its name."""
    holds, documents = _find_documents(columns, options)
    fallbacks: dict[str, tuple[str, ...]] = {}

    def usual(*names: str) -> str | None:
        """Return the column with one of these names, and note the others as its fallbacks."""
        column = columns.optional(*names)
        if column is None or column in documents:
            return None
        fallbacks[column] = tuple(name for name in names if name != column and not columns.has(name))
        return column

    def given_or_usual(given: str | None, option: str, names: Sequence[str]) -> str | None:
        """An option that is empty asks for no column."""
        if given is None:
            return usual(*names)
        return columns.require(given, option) if given else None

    document_ids = tuple(
        usual(f"{side}_id", f"{name}_id", f"{side}_path") for side, name in zip(SIDES, documents, strict=True)
    )
    # BEIR calls its judgements scores.
    is_beir = options.source_docs and plain_name(documents[0]) == "queryid"
    label_names = (*_LABELS, "score") if is_beir else _LABELS
    return ColumnRoles(
        holds=holds,
        documents=documents,
        document_ids=(None, None) if holds == IDS else document_ids,
        gold=(usual("source_gold"), usual("target_gold")),
        gold_links=usual("gold_links"),
        label=given_or_usual(options.label_col, "--label-col", label_names),
        id=given_or_usual(options.id_col, "--id-col", _PAIR_IDS),
        kept={
            name: columns.optional(name) or columns.require(name, "--keep")
            for name in _kept_names(options.keep, columns)
        },
        fallbacks=fallbacks,
    )


def find_triplets(columns: ColumnNames, options: ReadOptions) -> list[str]:
    """Return the anchor, positive and negatives of a sentence-transformers table, or nothing for another."""
    if options.source_col or options.target_col or _has_known_pair(columns):
        return []
    if not (columns.has("positive") and any(map(columns.has, _ANCHORS))):
        return []
    negatives = [name for name in columns.names if re.fullmatch(r"negative\d*", plain_name(name))]
    names = [columns.find(*_ANCHORS), columns.find("positive"), *map(columns.find, negatives)]
    return [name for name in names if name]


def find_pair_ids(columns: ColumnNames, options: ReadOptions) -> str | None:
    if options.id_col is None:
        return columns.optional(*_PAIR_IDS)
    return columns.require(options.id_col, "--id-col") if options.id_col else None


def names_documents(names: Sequence[str], options: ReadOptions) -> bool:
    """Return whether this row can be the header of a table of pairs."""
    columns = ColumnNames([name for name in names if len(name) <= _LONGEST_NAME])
    if len(columns.names) < 2:
        return False
    given = [name for name in (options.source_col, options.target_col) if name]
    if not given:
        return _has_known_pair(columns) or bool(find_triplets(columns, options))
    if not all(map(columns.has, given)):
        return False
    if all(name.isdecimal() for name in given):
        # A row of data may hold these numbers too, but it would have text beside them.
        return all(name.isdecimal() for name in names if name)
    return True


def has_labels(columns: ColumnNames, options: ReadOptions) -> bool:
    return bool(options.label_col) or any(map(columns.has, _LABELS))


def may_be_labels(name: str, cells: set[str]) -> bool:
    """Guess whether a column holds labels, from its name and its first cells."""
    if not cells:
        return False
    is_binary = all(is_binary_label(cell.removeprefix("-")) for cell in cells)
    return is_binary or (bool(_LIKE_LABELS.search(name)) and len(cells) <= _MOST_CLASSES)


def may_be_splits(name: str, cells: set[str]) -> bool:
    """Guess whether a column holds each row's split, from its name and its first cells."""
    split_cells = [cell for cell in cells if split_of_folder(cell)]
    return bool(_LIKE_SPLITS.search(plain_name(name))) or 2 * len(split_cells) >= max(len(cells), 1)


def _kept_names(keep: Iterable[str], columns: ColumnNames) -> list[str]:
    """Return the names given to `--keep`, where commas separate them unless a column has that very name."""
    names = []
    for given in keep:
        parts = [given] if given in columns.names else given.split(",")
        names += [part.strip() for part in parts]
    taken = set(row_schema().names)
    for name in dict.fromkeys(names):
        # DuckDB does not tell names apart by case.
        if name.lower() in taken or not name:
            raise UsageError(
                f"--keep {name}: the shards already have a column of that name; rename it in the input"
            )
        taken.add(name.lower())
    return list(dict.fromkeys(names))


def _has_known_pair(columns: ColumnNames) -> bool:
    return any(_pairs_in(columns, known) for known in (_TEXT_PAIRS, _PATH_PAIRS, _ID_PAIRS))


def _pairs_in(columns: ColumnNames, known: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for pair in known if pair[0] in columns.plain and pair[1] in columns.plain]


def _find_documents(columns: ColumnNames, options: ReadOptions) -> tuple[str, tuple[str, str]]:
    """Return what the columns of documents hold, and their names."""
    source = columns.require(options.source_col, "--source-col") if options.source_col else None
    target = columns.require(options.target_col, "--target-col") if options.target_col else None
    by_id = any(options.document_tables())
    if not (source and target):
        source, target = _recognise(columns, source, target, by_id)
    assert source is not None and target is not None
    if source == target:
        raise InputError(f"{source!r} would be both source and target; check --source-col and --target-col")
    if by_id:
        return IDS, (source, target)
    plain = plain_name(source), plain_name(target)
    if plain in _ID_PAIRS:
        raise InputError(
            f"{source!r} and {target!r} hold ids; give the table of their texts with --docs, "
            "or one for each side with --source-docs and --target-docs"
        )
    are_paths = plain in _PATH_PAIRS or (_LIKE_PATHS.search(source) and _LIKE_PATHS.search(target))
    return PATHS if are_paths else TEXTS, (source, target)


def _recognise(
    columns: ColumnNames, source: str | None, target: str | None, by_id: bool
) -> tuple[str | None, str | None]:
    """Find the columns of documents by their usual names. One of them may have been given."""
    kinds = (_ID_PAIRS, _TEXT_PAIRS) if by_id else (_TEXT_PAIRS, _PATH_PAIRS, _ID_PAIRS)
    problem = "cannot tell which columns hold the two documents"
    for known in kinds:
        candidates = _candidate_pairs(columns, known, source, target)
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            shown = [f"{first!r} and {second!r}" for first, second in candidates]
            problem = f"the documents could be {' or '.join(shown)}"
            break
    advice = "Name them with --source-col and --target-col (by number from 1, if there is no header)"
    if len(columns.names) == 1:
        advice += ", or give --delimiter or --input-format"
    raise InputError(f"{problem}. {columns.listed()}. {advice}")


def _candidate_pairs(
    columns: ColumnNames, known: Sequence[tuple[str, str]], source: str | None, target: str | None
) -> list[tuple[str | None, str | None]]:
    """Return the pairs of columns that have known names and agree with a given source or target."""
    pairs = [(columns.find(first), columns.find(second)) for first, second in _pairs_in(columns, known)]
    given = source or target
    if not given:
        return pairs
    # Take the partner of the given column, or else the usual columns of the other side.
    others = [second if first == given else first for first, second in pairs if given in (first, second)]
    if not others:
        others = [columns.find(second if source else first) for first, second in known]
    return [(source or other, target or other) for other in dict.fromkeys(others) if other]
