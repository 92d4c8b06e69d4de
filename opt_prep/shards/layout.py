"""The names inside a shard folder. docs/shards.md describes them."""

import re
from typing import NamedTuple

from opt_prep.core.schema import SPLITS
from opt_prep.storage.files import STATE_FOLDER as STATE

SUCCESS = "_SUCCESS"
# Only in a finished folder without rows, so that a query finds its columns.
EMPTY = "train/empty.parquet"
RUN = f"{STATE}/run.json"
# Keeps an emptied folder recognisable on stores where empty folders do not exist.
CLEARED = f"{STATE}/cleared"
LENGTHS, RECORDS, REJECTS = (f"{STATE}/{name}" for name in ("lengths", "units", "rejects"))
# What `mine` adds. Readers of Parquet pass over names that begin with an underscore.
COMMON, GROUPS, MINING = "_common.txt", "_groups.jsonl", f"{STATE}/mining"
RESULTS = f"{STATE}/results"
# The key under which a shard's footer lists the record that gave each row.
ROW_RECORDS = b"opt_prep.records"

_SHARD = re.compile(rf"(?:{'|'.join(SPLITS)})/part-(\d{{5,}})-(\d{{5,}})\.parquet")
_STATE_FILE = re.compile(r".*/(\d{5,})-(\d{5,})(?:\.\w+)*")


class Unit(NamedTuple):
    """Up to `shard_size` consecutive records of one input."""

    file: int
    number: int

    def __str__(self) -> str:
        return f"{self.file:05}-{self.number:05}"


def shard_name(unit: Unit, split: str) -> str:
    return f"{split}/part-{unit}.parquet"


def rejects_name(unit: Unit) -> str:
    return f"{REJECTS}/{unit}.jsonl"


def length_name(file: int, records: int) -> str:
    """The name says it all, so one listing gives the length of every input."""
    return f"{LENGTHS}/{file:05}-{records:05}"


def unit_of_shard(name: str) -> Unit | None:
    """None for a file that opt-prep would not have named so."""
    match = _SHARD.fullmatch(name)
    return Unit(int(match[1]), int(match[2])) if match else None


def numbers_in(name: str) -> tuple[int, int] | None:
    """The two numbers that start the name of a record or a length."""
    match = _STATE_FILE.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def unit_count(records: int, shard_size: int) -> int:
    return -(-records // shard_size)
