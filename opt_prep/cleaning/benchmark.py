"""A benchmark's files as items: each cell, turn or line of text, and a question together with its options."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from opt_prep.cleaning.corpus import open_with_columns
from opt_prep.core.errors import InputError
from opt_prep.core.printable import without_password
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.document import as_text
from opt_prep.documents.listing import IDS, Place, is_description, is_table
from opt_prep.documents.store import DocumentStore
from opt_prep.formats.chunks import START
from opt_prep.formats.columns import plain_name
from opt_prep.formats.encodings import is_utf8
from opt_prep.formats.nested import TEXT_KEYS, field_path, role_of, texts_in
from opt_prep.formats.table import ColumnRequest, Table
from opt_prep.formats.values import spell
from opt_prep.storage import locations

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


class Item(NamedTuple):
    """`column` is its dotted path without the numbers of list elements, and `row` counts from 1."""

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
    for chunk in table.skim(request, START):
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
    elif isinstance(value, dict) and (role := role_of(value)):
        if role not in ("system", "developer"):
            is_reply = role not in ("user", "human", "text")
            text_key = [key for key in TEXT_KEYS if key in value][:1]
            yield _Cell(
                (*keys, *text_key),
                "\n\n".join(texts_in(value)),
                "answer" if is_reply or is_answer else "text",
            )
    elif isinstance(value, dict):
        yield from _cells_of_object(value, keys, is_answer)


def _cells_of_object(record: dict[str, Any], keys: tuple[str | int, ...], is_answer: bool) -> Iterator[_Cell]:
    option_keys = _keys_of_options(record)
    cells = [
        cell
        for key, value in record.items()
        if key not in option_keys and plain_name(str(key)) not in map(plain_name, IDS)
        for cell in _cells_in(value, (*keys, str(key)), is_answer or bool(_ANSWER.search(str(key).lower())))
    ]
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
    """Without names, they are the cells between a question and the letter of its answer."""
    names = [key for key, value in record.items() if isinstance(key, str) and value not in (None, "")]
    if all(map(str.isdecimal, names)):
        names = list(itertools.dropwhile(lambda name: len(str(record[name]).split()) < 2, names))[1:]
        if names and _ANSWER_KEY.fullmatch(str(record[names[-1]])):
            return names[:-1] if len(names) > 2 else []
        return names if len(names) > 2 else []
    if lists := [name for name in names if _LIST_OF_OPTIONS.fullmatch(plain_name(name))]:
        return lists
    singles = [name for name in names if _ONE_OPTION.fullmatch(plain_name(name))]
    return singles if len(singles) > 1 else []


def _options_in(value: Any) -> list[str]:
    """They may be texts, objects with a text and a label, or a mapping from labels or to scores."""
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
    """A question brings its options along. A column that the user names is sought like any question."""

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
    """Of a file, or of all that an index has."""
    documents = DocumentStore([location], reading)
    for number in range(len(documents)):
        member = documents.members[number]
        name = without_password(member.id)
        try:
            questions = _questions_in(as_text(documents.load(member).text).decode())
        except InputError as error:
            if reading.on_error != "skip":
                raise InputError(f"{error}. With --on-error skip, the other items are used") from None
            _log.warning("skipped: %s", error)
            continue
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
    """The last ends a sentence. Many others are full, and their sentence goes on in the next line."""
    if len(lines) < 2 or not _ENDS_SENTENCE.search(lines[-1]):
        return False
    width = max(map(len, lines))
    broken_lines = sum(
        not (_ENDS_SENTENCE.search(line) or following[0].isupper())
        and len(line) + len(following.split()[0]) >= width
        for line, following in itertools.pairwise(lines)
    )
    return 2 * broken_lines >= len(lines) - 1
