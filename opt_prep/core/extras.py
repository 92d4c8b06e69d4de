"""Optional dependencies."""

import functools
import os
import re
from importlib.util import find_spec

from opt_prep.core.errors import OptPrepError


def require(extra: str, *modules: str) -> None:
    """Stop before any work starts when an extra's modules are not installed. Imports none of them."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise OptPrepError(
            f"this needs {', '.join(missing)}, from the '{extra}' extra. "
            f'In your clone of opt-prep, run: pip install ".[{extra}]"'
        )


@functools.cache
def installed_version(package: str, module_file: str | None = None) -> str:
    """`module_file` is one of its top modules. Looking beside that spares importing `importlib.metadata`."""
    folder = os.path.dirname(module_file or "")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    found = [match[1] for name in names if (match := re.fullmatch(rf"(?i){package}-(.+)\.dist-info", name))]
    if len(found) == 1:
        return found[0]
    from importlib.metadata import version

    return version(package)
