"""How much memory this process can have."""

import contextlib
import functools
import math
import os
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def memory_limit() -> float:
    """In bytes: the machine's memory, or less in a container or a batch job. Infinite where it is unknown."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def _limit_files() -> list[Path]:
    """Those of this process's control group and of the groups above it, in both versions of the interface."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    groups = [Path(line.rpartition(":")[2].lstrip("/")) for line in lines if "::" in line or "memory" in line]
    folders = [folder for group in groups for folder in (group, *group.parents)]
    return [
        path
        for folder in folders
        for path in (_CGROUPS / folder / "memory.max", _CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    ]
