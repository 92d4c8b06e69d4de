"""Commit records. Each is named after its own checksum, so two writers of one unit never collide."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass

from opt_prep.shards.description import from_fields
from opt_prep.shards.layout import RECORDS, Unit


@dataclass(frozen=True, kw_only=True)
class CommitRecord:
    """What one unit gave."""

    counts: dict[str, int]
    # Of its shard; None for a unit without rows.
    sha256: str | None
    size: int
    # The reader's position at the unit's first record.
    start: list[int]
    # The limits under which its records were rejected.
    limits: dict[str, int]

    @property
    def rows(self) -> int:
        return self.counts["rows"]

    @property
    def rejected(self) -> int:
        return self.counts["rejected"]

    def as_file(self, unit: Unit) -> tuple[str, bytes]:
        content = json.dumps(asdict(self)).encode()
        return _name(unit, content), content

    @classmethod
    def from_file(cls, unit: Unit, name: str, content: bytes | None) -> CommitRecord | None:
        """None when the file is damaged or gone."""
        if content is None or name != _name(unit, content):
            return None
        return from_fields(cls, json.loads(content))


def _name(unit: Unit, content: bytes) -> str:
    return f"{RECORDS}/{unit}.{hashlib.sha256(content).hexdigest()[:16]}.json"
