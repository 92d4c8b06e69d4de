"""Columns of numbers that wait in a temporary file, so that memory holds only those in use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_prep.storage.content import fill
from opt_prep.storage.temporary import SpillFile

_MEMORY_BYTES = 2 << 20


class StoredColumns(Mapping[str, NDArray[Any]]):
    """Each look-up reads a whole column anew."""

    def __init__(self) -> None:
        self._file, self._size = SpillFile(_MEMORY_BYTES), 0
        self._types: dict[str, np.dtype[Any]] = {}
        # Where each part of a column begins, and its bytes.
        self._parts: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def append(self, columns: Mapping[str, NDArray[Any]]) -> None:
        for name, values in columns.items():
            data = np.ascontiguousarray(values, self._types.setdefault(name, values.dtype)).view(np.uint8)
            self._parts[name].append((self._size, len(data)))
            self._size += self._file.write(data.data)

    def __getitem__(self, name: str) -> NDArray[Any]:
        kind, filled = self._types[name], 0
        data = np.empty(sum(size for _, size in self._parts[name]), np.uint8)
        for start, size in self._parts[name]:
            self._file.seek(start)
            filled += fill(self._file, data[filled : filled + size].data)
        return data.view(kind)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)
