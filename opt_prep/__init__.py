"""Select the sentences that make two long documents match.

`SoftSelection` and the names in `__all__` are the public interface.
Every submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from opt_prep.api import Selection as Selection
    from opt_prep.api import select as select
    from opt_prep.api import select_frame as select_frame
    from opt_prep.api import select_table as select_table
    from opt_prep.core.errors import InputError as InputError
    from opt_prep.core.errors import OptPrepError as OptPrepError
    from opt_prep.core.errors import UsageError as UsageError
    from opt_prep.execution.runs import select_files as select_files
    from opt_prep.shards.reading import read_shards as read_shards
    from opt_prep.training.soft import SoftSelection as SoftSelection
    from opt_prep.transport.matrix import Transport as Transport
    from opt_prep.transport.matrix import partial_transport as partial_transport

# Each is imported on first use, so that `opt-prep --help` loads neither Numba nor Arrow.
_EXPORTS = {
    "InputError": "core.errors",
    "OptPrepError": "core.errors",
    "Selection": "api",
    "SoftSelection": "training.soft",
    "Transport": "transport.matrix",
    "UsageError": "core.errors",
    "partial_transport": "transport.matrix",
    "read_shards": "shards.reading",
    "select": "api",
    "select_files": "execution.runs",
    "select_frame": "api",
    "select_table": "api",
}
# A star import must work without torch, which only `SoftSelection` needs.
__all__ = [name for name in _EXPORTS if name != "SoftSelection"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'opt_prep' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"opt_prep.{_EXPORTS[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
