"""A table's column names, however they are spelled."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

from opt_prep.core.errors import InputError

_SHOWN_NAMES = 30


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`Text 1`, `text_1` and `TEXT1` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


class ColumnNames:
    """A table's column names, for looking up. Errors are `InputError`s that do not name the file."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        # The names as spelled, by their plain forms.
        self.plain: dict[str, list[str]] = {}
        for name in names:
            self.plain.setdefault(plain_name(name), []).append(name)

    def has(self, name: str) -> bool:
        return plain_name(name) in self.plain

    def find(self, *choices: str) -> str | None:
        """The column for the first of these names that is there."""
        for choice in filter(self.has, choices):
            spellings = self.plain[plain_name(choice)]
            found = [name for name in spellings if name == choice] or spellings
            if len(found) > 1:
                raise InputError(
                    f"{len(found)} columns are called {choice!r}; rename all but one. {self.listed()}"
                )
            return found[0]
        return None

    def require(self, name: str, option: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"there is no column {name!r} for {option}. {self.listed()}")
        return found

    def optional(self, *choices: str) -> str | None:
        """The name under which to ask for a column that records may lack."""
        return self.find(*choices)

    def listed(self) -> str:
        shown = [repr(f"{name[:40]}..." if len(name) > 40 else name) for name in self.names[:_SHOWN_NAMES]]
        more = ", ..." if len(self.names) > _SHOWN_NAMES else ""
        listed = f"Columns found: {', '.join(shown) or 'none'}{more}"
        return (
            f"{listed} (this is not UTF-8; if it is text, give --encoding)" if "\ufffd" in listed else listed
        )


class OpenColumnNames(ColumnNames):
    """The names in the first records of a table whose later records may bring others."""

    def __init__(self, names: Sequence[str], comes_later: Callable[[str], bool]) -> None:
        super().__init__(names)
        self._comes_later = comes_later

    def require(self, name: str, option: str) -> str:
        return name if not self.has(name) and self._comes_later(name) else super().require(name, option)

    def optional(self, *choices: str) -> str:
        return self.find(*choices) or choices[0]
