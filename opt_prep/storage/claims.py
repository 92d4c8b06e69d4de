"""The one way to resume.

A run's description is written once, by whoever comes first. Its work is files that appear whole or not at
all. A later command whose description would give the same work keeps those files, and makes the missing ones.
"""

import contextlib
from collections.abc import Callable

from opt_prep.core.errors import OptPrepError
from opt_prep.storage.folder import FolderStore

START_OVER = "Give --overwrite to start again, or choose another --out."
_MOST_CHANGES_NAMED, _TOKEN_BYTES = 8, 256


class OtherRunError(OptPrepError):
    """A folder holds work that this command cannot keep."""


class Claim:
    """`changes` takes a stored description, and says why its work would differ from that of `description`."""

    def __init__(
        self, store: FolderStore, name: str, description: bytes, changes: Callable[[bytes], list[str]]
    ) -> None:
        self._store, self._name, self._description, self._changes = store, name, description, changes
        # The stored description, once it has been accepted.
        self.held: bytes | None = None

    def check(self) -> bool:
        """Whether the folder holds this run already. Writes nothing."""
        if (stored := self._store.read(self._name)) is None:
            return False
        if stored != self.held and (changes := self._changes(stored)):
            raise refusal_to_resume(self._store, changes)
        self.held = stored
        return True

    def hold(self) -> None:
        """Claim the folder, or check that no other command has taken it since."""
        if self.held and self._still_ours(self.held):
            return
        if not self.held and not self._store.exists(self._name):
            self._store.create(self._name, self._description)
        if not self.check():
            raise OptPrepError(f"{self._store.location} was removed or overwritten during this run")

    def _still_ours(self, held: bytes) -> bool:
        """A description may list every input, so only its end is read, where its token stands."""
        start = max(len(held) - _TOKEN_BYTES, 0)
        with contextlib.suppress(FileNotFoundError):
            return self._store.read_range(self._name, start, len(held) + 1) == held[start:]
        return False


def refusal_to_resume(store: FolderStore, changes: list[str]) -> OtherRunError:
    if (more := len(changes) - _MOST_CHANGES_NAMED) > 0:
        changes = [*changes[:_MOST_CHANGES_NAMED], f"and {more:,} more changes"]
    head = f"{store.location} holds another run, which this one cannot resume:"
    return OtherRunError(head, *(f"  {change}" for change in changes), START_OVER)
