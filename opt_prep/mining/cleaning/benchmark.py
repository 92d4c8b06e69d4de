"""A benchmark as the items that `clean` seeks.

`read_items` makes an item of each cell, turn or line of text, and of a question together with its options.
`choose_sought` then decides what is sought of each: that which makes one question that question.
"""

import collections
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags
from opt_prep.base.errors import InputError
from opt_prep.base.messages import without_password
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import as_text
from opt_prep.corpus.listing import IDS, Place, is_description, is_table, open_corpus
from opt_prep.files import locations
from opt_prep.files.table import START, ColumnRequest, Table, plain_name
from opt_prep.files.text_files import is_utf8
from opt_prep.files.values import TEXT_KEYS, field_path, role_of, spell, texts_in
from opt_prep.mining.cleaning.rows import open_with_columns
from opt_prep.mining.cleaning.words import (
    WordedTexts,
    are_among,
    phrase_hashes,
    split_words,
    words_in_phrases,
)
from opt_prep.text.scanner import scanner_for

_log = logging.getLogger(__name__)
# These match a key in its plain form, which has no case or punctuation.
_QUESTION = re.compile(r"question(text|stem)?|stem|problem|query")
_ALSO_QUESTION = re.compile(r"prompt|input|ctx|goal|sentence|text")
_ANSWER = re.compile(
    r"answer|solution|response|output|target|completion|explanation|rationale|reference|title|url|assistant"
)
_LIST_OF_OPTIONS = re.compile(r"(answer)?(choices|options)|endings|alternatives|mc\dtargets|targetscores")
_ONE_OPTION = re.compile(
    r"[a-j]|(choice|option|opt?|answer|ending|sol|distractor|incorrectanswer)[a-j\d]|correctanswer"
)
_OPTION_LABEL = re.compile(r"\s*\(?[A-Ja-j] ?[.):]\s+")
_ANSWER_KEY = re.compile(r"\s*[A-Ja-j\d]\s*")
_ENDS_SENTENCE = re.compile(r"[.?!:。？！][\W_]*$")

Role = Literal["question", "answer", "text"]

# A shorter item is not sought by itself.
FEWEST_WORDS = 8
# An answer is mostly a plain fact, which any page may state.
_FEWEST_ANSWER_WORDS = 20
# A whole cell is shared when so many different rows have it, and a phrase when so many different items do.
_ROWS_OF_SHARED_CELL = 3
_ITEMS_OF_SHARED_PHRASE = 6
# A question with options needs so many words to be sought without them, apart from stop words and these.
_FEWEST_SUBJECT_WORDS = 4
_EXAM_WORDS = (
    "following statement true false correct incorrect right wrong best likely accurate describe explain "
    "answer option choice choose select sentence passage text according author question given listed "
    "example apply complete information support infer conclusion main idea purpose except mark"
)
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W_][^\s{_UNSPACED}]*")

# An item that is sought `alone` is sought with its options too.
Use = Literal["alone", "with options", "too short", "shared"]


class Item(NamedTuple):
    """One text of a benchmark. `column` is its dotted path without list indices, and `row` counts from 1."""

    id: str
    file: str
    row: int | None
    column: str
    text: str
    options: tuple[str, ...] = ()
    role: Role = "text"


class _Cell(NamedTuple):
    keys: tuple[str | int, ...]
    text: str
    role: Role
    options: tuple[str, ...] = ()
    # Where those stand.
    option_keys: tuple[tuple[str | int, ...], ...] = ()


class HeldItem(NamedTuple):
    """`share` is that of the item's words which stand in the text, or the cosine of a reworded one."""

    text: int
    item: int
    kind: Literal["exact", "near", "reworded"]
    share: float
    excerpt: str


class SoughtItems(NamedTuple):
    items: Sequence[Item]
    uses: list[Use]
    worded: WordedTexts
    # For each of their words: whether it lies outside the phrases that many items share.
    is_own: Flags

    def own_text(self, item: int) -> str:
        """The item without an instruction before or after it. Empty if it has no word of its own."""
        first, end = self.worded.span(item)
        places = first + np.flatnonzero(self.is_own[first:end])
        if not len(places):
            return ""
        # A few common words at an edge, such as "does she have left", are no instruction.
        start = places[0] if places[0] - first >= FEWEST_WORDS else first
        stop = places[-1] + 1 if end - places[-1] > FEWEST_WORDS else end
        return self.items[item].text if (start, stop) == (first, end) else self.worded.spelled(start, stop)


def read_items(places: Sequence[Place], columns: Sequence[str], reading: ReadOptions) -> list[Item]:
    items: list[Item] = []
    for place in places:
        first = len(items)
        if is_table(place, reading):
            items += _items_of_table(place.location, columns, reading)
        elif place.location == place.collection or not is_description(place.location):
            items += _items_of_documents(place.location, reading)
        if len(items) == first and place.location == place.collection:
            where = f" under {', '.join(map(repr, columns))}" if columns else ""
            raise InputError(f"{place.location} has no text{where}; check --against and --against-col")
    if places and not items:
        raise InputError(f"{places[0].collection} has no items; check --against and --against-col")
    return items


def choose_sought(items: Sequence[Item], settings: Settings) -> SoughtItems:
    worded = split_words([item.text.encode() for item in items], settings)
    shared_cells = _shared_cells(items)
    options_by_text = collections.defaultdict(set)
    for item in items:
        options_by_text[item.text].add(frozenset(item.options))
    exam_stems = set(scanner_for(settings).word_ids(_EXAM_WORDS.split()).tolist())

    def use_of(item: Item) -> Use:
        if item.options:
            is_stock = len(options_by_text[item.text]) > 1 or _is_stock_stem(item.text, exam_stems, settings)
            if count_words(item.text) >= FEWEST_WORDS and not is_stock:
                return "alone"
            is_long = count_words(" ".join([item.text, *item.options])) >= FEWEST_WORDS
            return "with options" if is_long else "too short"
        if count_words(item.text) < (_FEWEST_ANSWER_WORDS if item.role == "answer" else FEWEST_WORDS):
            return "too short"
        return "shared" if (item.file, item.text) in shared_cells else "alone"

    is_own = _outside_shared_phrases(items, worded)
    return SoughtItems(items, list(map(use_of, items)), worded, is_own)


def count_words(text: str) -> int:
    """Count the words at a text's beginning, which is enough to tell a short text."""
    return len(_WORD.findall(text[:2000]))


def _items_of_table(location: str, named: Sequence[str], reading: ReadOptions) -> Iterator[Item]:
    label = without_password(str(location))
    table = open_with_columns(location, reading, named, ())
    try:
        id_column = table.columns().find(*IDS)
        wanted = [field_path(table.columns(), name, "--against-col").name() for name in named]
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    if table.notes:
        _log.info("%s: %s", label, "; ".join(table.notes))
    rows = []
    for number, record in _records(table, id_column, label, reading):
        name = spell(record.pop(id_column or "", None)) or f"{locations.base_name(label)}:{number}"
        cells = [cell for cell in _cells_in(record, ()) if cell.text.strip()]
        rows.append((name, number, _chosen(cells, wanted) if wanted else cells))
    has_several = len({cell.keys for _, _, cells in rows for cell in cells}) > 1
    for name, number, cells in rows:
        for cell in cells:
            item_id = f"{name}:{'.'.join(map(str, cell.keys))}" if has_several else name
            yield Item(item_id, label, number, _column_of(cell.keys), cell.text, cell.options, cell.role)


def _records(
    table: Table, id_column: str | None, label: str, reading: ReadOptions
) -> Iterator[tuple[int, dict[str, Any]]]:
    names = [name for name in table.all_names() if name == id_column or (name and table.may_hold_text(name))]
    # A file in which no record is an object has no names. Its rows say what is wrong with them.
    request = ColumnRequest(tuple(dict.fromkeys(names or table.names)))
    for chunk in table.find_chunks(request, START):
        columns, faults = table.cells(chunk, request)
        for row in range(chunk.count):
            number = chunk.first + row + 1
            if row not in faults:
                yield number, {name: cells[row] for name, cells in columns.items()}
            elif reading.on_error == "skip":
                _log.warning("skipped: %s, row %d: %s", label, number, faults[row])
            else:
                raise InputError(
                    f"{label}, row {number}: {faults[row]}. With --on-error skip, the other items are used"
                )


def _cells_in(value: Any, keys: tuple[str | int, ...], is_answer: bool = False) -> Iterator[_Cell]:
    if isinstance(value, bytes) and is_utf8(value):
        value = value.decode()
    if isinstance(value, str):
        is_question = bool(_QUESTION.fullmatch(plain_name(_column_of(keys).rpartition(".")[2])))
        yield _Cell(keys, value, "question" if is_question else "answer" if is_answer else "text")
    elif isinstance(value, list | tuple):
        for number, element in enumerate(value):
            yield from _cells_in(element, (*keys, number), is_answer)
    elif isinstance(value, dict):
        speaker = role_of(value)
        if not speaker:
            yield from _cells_of_object(value, keys, is_answer)
        elif speaker not in ("system", "developer"):
            is_reply = speaker not in ("user", "human", "text")
            text_key = [key for key in TEXT_KEYS if key in value][:1]
            text = "\n\n".join(texts_in(value))
            yield _Cell((*keys, *text_key), text, "answer" if is_reply or is_answer else "text")


def _cells_of_object(record: dict[str, Any], keys: tuple[str | int, ...], is_answer: bool) -> Iterator[_Cell]:
    option_keys = _keys_of_options(record)
    cells: list[_Cell] = []
    for key, value in record.items():
        is_id = plain_name(str(key)) in map(plain_name, IDS)
        if key not in option_keys and not is_id:
            names_answer = bool(_ANSWER.search(str(key).lower()))
            cells += _cells_in(value, (*keys, str(key)), is_answer or names_answer)
    options = tuple(option for key in option_keys for option in _options_in(record[key]) if option)
    if options:
        questions = [cell for cell in cells if cell.role != "answer" and not cell.options]
        question = max(questions, key=_likeness_to_question, default=None)
        if question:
            cells.remove(question)
        else:
            question = _Cell((*keys, option_keys[0]), options[0], "answer")
            options = options[1:]
        yield question._replace(options=options, option_keys=tuple((*keys, key) for key in option_keys))
    yield from cells


def _keys_of_options(record: dict[str, Any]) -> list[str]:
    """The keys that hold options. Without a header, they lie between a question and its answer's letter."""
    names = [key for key, value in record.items() if isinstance(key, str) and value not in (None, "")]
    if all(map(str.isdecimal, names)):
        names = list(itertools.dropwhile(lambda name: len(str(record[name]).split()) < 2, names))[1:]
        if names and _ANSWER_KEY.fullmatch(str(record[names[-1]])):
            return names[:-1] if len(names) > 2 else []
        return names if len(names) > 2 else []
    lists = [name for name in names if _LIST_OF_OPTIONS.fullmatch(plain_name(name))]
    if lists:
        return lists
    singles = [name for name in names if _ONE_OPTION.fullmatch(plain_name(name))]
    return singles if len(singles) > 1 else []


def _options_in(value: Any) -> list[str]:
    """Options may be texts, objects with a text and a label, or a mapping from labels or to scores."""
    if isinstance(value, list | tuple):
        return [option for element in value for option in _options_in(element)]
    if not isinstance(value, dict):
        text = spell(value) or ""
        label = _OPTION_LABEL.match(text)
        return [text[label.end() if label else 0 :].strip()]
    for key in ("text", "choices", "content", "value"):
        if key in value:
            return _options_in(value[key])
    are_labels = all(_ANSWER_KEY.fullmatch(str(key)) for key in value)
    return _options_in(list(value.values() if are_labels else value))


def _likeness_to_question(cell: _Cell) -> tuple[bool, bool, int]:
    has_likely_name = bool(_ALSO_QUESTION.fullmatch(plain_name(str(cell.keys[-1]))))
    return cell.role == "question", has_likely_name, len(cell.text)


def _chosen(cells: list[_Cell], wanted: Sequence[str]) -> list[_Cell]:
    """The cells that `--against-col` names. A question brings its options, and none counts as an answer."""

    def is_wanted(keys: tuple[str | int, ...]) -> bool:
        for name in wanted:
            steps = list(map(plain_name, name.split(".")))
            without_numbers = [key for key in keys if isinstance(key, str)]
            for path in (keys, without_numbers):
                spelled = [plain_name(str(key)) for key in path]
                if spelled[: len(steps)] == steps or spelled[0] == plain_name(name):
                    return True
        return False

    return [
        cell._replace(role="text" if cell.role == "answer" else cell.role)
        for cell in cells
        if any(map(is_wanted, [cell.keys, *cell.option_keys]))
    ]


def _column_of(keys: tuple[str | int, ...]) -> str:
    return ".".join(key for key in keys if isinstance(key, str))


def _items_of_documents(location: str, reading: ReadOptions) -> Iterator[Item]:
    """The items of a text file, or of all documents of an index."""
    documents = open_corpus([location], reading)
    for number in range(len(documents)):
        document = documents.read(number)
        name = without_password(document.id)
        if document.fault:
            if reading.on_error != "skip":
                raise InputError(f"{document.fault}. With --on-error skip, the other items are used")
            _log.warning("skipped: %s", document.fault)
            continue
        questions = _questions_in(as_text(document.text).decode())
        for row, (text, *options) in enumerate(questions, 1):
            if len(questions) == 1:
                yield Item(name, name, None, "text", text, tuple(options))
            else:
                yield Item(f"{name}:{row}", name, row, "text", text, tuple(options))


def _questions_in(text: str) -> list[list[str]]:
    """Each line, or each paragraph whose lines are wrapped, with the lettered options under it."""
    questions: list[list[str]] = []
    for paragraph in re.split(r"\n\s*\n", text):
        lines = [line.strip() for line in paragraph.splitlines() if line.strip()]
        is_wrapped = _are_wrapped([line for line in lines if not _OPTION_LABEL.match(line)])
        for number, line in enumerate(lines):
            if questions and _OPTION_LABEL.match(line):
                questions[-1] += _options_in(line)
            elif is_wrapped and number:
                questions[-1][0] += f" {line}"
            else:
                questions.append([line])
    return questions


def _are_wrapped(lines: list[str]) -> bool:
    """Whether the last line ends a sentence, while many others are full and go on in the next line."""
    if len(lines) < 2 or not _ENDS_SENTENCE.search(lines[-1]):
        return False
    width = max(map(len, lines))
    broken_lines = sum(
        not (_ENDS_SENTENCE.search(line) or following[0].isupper())
        and len(line) + len(following.split()[0]) >= width
        for line, following in itertools.pairwise(lines)
    )
    return 2 * broken_lines >= len(lines) - 1


def _shared_cells(items: Sequence[Item]) -> set[tuple[str, str]]:
    """The texts that most rows of a file have, or several that are not one question. Each has its file."""
    shared = set()
    for file, file_items in itertools.groupby(items, lambda item: item.file):
        rows = collections.defaultdict(set)
        questions = set()
        for item in file_items:
            rows[item.row].add(item.text)
            if item.role == "question":
                questions.add(item.text)
        different_rows = set(map(frozenset, rows.values()))
        # One question may come several times, with other labels or short answers.
        long_parts = {
            frozenset(text for text in row if count_words(text) >= FEWEST_WORDS) for row in different_rows
        }
        for text, count in collections.Counter(itertools.chain(*different_rows)).items():
            if count > max(len(different_rows) / 2, 1):
                shared.add((file, text))
        for text, count in collections.Counter(itertools.chain(*long_parts)).items():
            if count >= _ROWS_OF_SHARED_CELL and text not in questions:
                shared.add((file, text))
    return shared


def _is_stock_stem(text: str, exam_stems: set[int], settings: Settings) -> bool:
    words = _WORD.findall(text[:400])
    stems = scanner_for(settings).word_ids(words).tolist()
    numbers = sum(word[0].isdigit() for word, stem in zip(words, stems, strict=True) if not stem)
    return len(set(stems) - exam_stems - {0}) + numbers < _FEWEST_SUBJECT_WORDS


def _outside_shared_phrases(items: Sequence[Item], worded: WordedTexts) -> Flags:
    """For each word, whether it lies outside the phrases that many items have.

    In a small benchmark, it is enough that most rows have a phrase.
    """
    rows = len({(item.file, item.row) for item in items})
    keys = worded.words.keys
    by_item = [phrase_hashes(keys[slice(*worded.span(item))]) for item in range(len(items))]
    by_text = {item.text: np.unique(hashes) for item, hashes in zip(items, by_item, strict=True)}
    phrases, holders = np.unique(np.concatenate([keys[:0], *by_text.values()]), return_counts=True)
    shared = phrases[holders >= min(_ITEMS_OF_SHARED_PHRASE, max(rows // 2 + 1, 2))]
    is_own = np.ones(len(keys), np.bool_)
    for item, hashes in enumerate(by_item):
        first, end = worded.span(item)
        is_own[first:end] = ~words_in_phrases(are_among(hashes, shared), end - first)
    return is_own
