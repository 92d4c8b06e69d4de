"""Cells that hold lists and objects, such as the turns of a chat."""

from typing import Any, NamedTuple

from opt_prep.formats.columns import ColumnNames

# A turn of a chat, or a part of one, has its text under one of the first keys, and says whose it is.
TEXT_KEYS = ("content", "value", "text")
_ROLE_KEYS = ("role", "from", "type")
_ROLES = ("system", "developer", "user", "human", "assistant", "gpt", "model", "tool", "text")


class FieldPath(NamedTuple):
    """A column, and the keys that lead into its cells. A number picks one element of a list, from 0."""

    column: str
    keys: tuple[str, ...] = ()

    def name(self) -> str:
        return ".".join([self.column, *self.keys])

    def inside(self, cell: Any) -> Any:
        """None if the cell lacks it."""
        for key in self.keys:
            cell = _value_under(key, cell)
        return cell


def field_path(columns: ColumnNames, name: str, option: str) -> FieldPath:
    """`name` is that of a column, its number from 1, or a dotted path such as `meta.title`."""
    if columns.has(name):
        return FieldPath(columns.require(name, option))
    if name.isdecimal() and 0 < int(name) <= len(columns.names):
        return FieldPath(columns.names[int(name) - 1])
    column, *keys = name.split(".")
    return FieldPath(columns.require(column, option), tuple(keys))


def role_of(turn: dict[str, Any]) -> str | None:
    """None for an object that is no turn of a chat."""
    return next((turn[key] for key in _ROLE_KEYS if turn.get(key) in _ROLES), None)


def texts_in(value: Any) -> list[str]:
    """All that a value says, in order. A list of sentences is one text, and a chat has one for each turn."""
    if value is None:
        return []
    if isinstance(value, bytes):
        return [value.decode()]
    if isinstance(value, list) and all(isinstance(element, str) for element in value):
        return ["\n\n".join(value)]
    if isinstance(value, list | tuple):
        return [text for element in value for text in texts_in(element)]
    if not isinstance(value, dict):
        return [str(value)]
    texts = []
    for key, inner in value.items():
        if key in TEXT_KEYS:
            texts += texts_in(inner)
        elif not (key in _ROLE_KEYS and inner in _ROLES):
            texts += [f"{key}: {text}" for text in texts_in(inner)]
    return texts


def _value_under(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return value.get(key)
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    # Objects keep the texts of a list apart, as they were.
    inner = [_value_under(key, element) for element in value]
    return [{"text": element} for element in inner if element is not None] or None
