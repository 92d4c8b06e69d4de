"""Select the sentences that make two long documents match.

`SoftSelection` and the names in `__all__` are the public interface.
Every submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# For editors and type checkers, which do not run `__getattr__`.
if TYPE_CHECKING:
    from opt_prep.base.errors import InputError as InputError
    from opt_prep.base.errors import OptPrepError as OptPrepError
    from opt_prep.base.errors import UsageError as UsageError
    from opt_prep.commands.clean import clean as clean
    from opt_prep.commands.compress import Compressed as Compressed
    from opt_prep.commands.compress import compress as compress
    from opt_prep.commands.evaluate import evaluate as evaluate
    from opt_prep.commands.evaluate import fit as fit
    from opt_prep.commands.inputs import common as common
    from opt_prep.commands.inputs import download as download
    from opt_prep.commands.inputs import extract as extract
    from opt_prep.commands.library import Library as Library
    from opt_prep.commands.library import prepare as prepare
    from opt_prep.commands.memory import Selection as Selection
    from opt_prep.commands.memory import select as select
    from opt_prep.commands.memory import select_frame as select_frame
    from opt_prep.commands.memory import select_table as select_table
    from opt_prep.commands.mine import forget as forget
    from opt_prep.commands.mine import mine as mine
    from opt_prep.commands.review import Explanation as Explanation
    from opt_prep.commands.review import explain as explain
    from opt_prep.commands.review import export as export
    from opt_prep.commands.review import report as report
    from opt_prep.commands.select import select_files as select_files
    from opt_prep.commands.select import verify as verify
    from opt_prep.commands.sets import audit as audit
    from opt_prep.commands.sets import pairs as pairs
    from opt_prep.commands.train import load_matcher as load_matcher
    from opt_prep.commands.train import predict as predict
    from opt_prep.commands.train import run as run
    from opt_prep.commands.train import train as train
    from opt_prep.matching.transport_matrix import Transport as Transport
    from opt_prep.matching.transport_matrix import partial_transport as partial_transport
    from opt_prep.runs.results import open_results as open_results
    from opt_prep.runs.shards import read_shards as read_shards
    from opt_prep.training.soft import SoftSelection as SoftSelection

# Each name is imported on first use, so that `opt-prep --help` loads neither Numba nor Arrow.
_MODULE_OF = {
    "InputError": "opt_prep.base.errors",
    "OptPrepError": "opt_prep.base.errors",
    "UsageError": "opt_prep.base.errors",
    "clean": "opt_prep.commands.clean",
    "Compressed": "opt_prep.commands.compress",
    "compress": "opt_prep.commands.compress",
    "evaluate": "opt_prep.commands.evaluate",
    "fit": "opt_prep.commands.evaluate",
    "common": "opt_prep.commands.inputs",
    "download": "opt_prep.commands.inputs",
    "extract": "opt_prep.commands.inputs",
    "Library": "opt_prep.commands.library",
    "prepare": "opt_prep.commands.library",
    "Selection": "opt_prep.commands.memory",
    "select": "opt_prep.commands.memory",
    "select_frame": "opt_prep.commands.memory",
    "select_table": "opt_prep.commands.memory",
    "forget": "opt_prep.commands.mine",
    "mine": "opt_prep.commands.mine",
    "Explanation": "opt_prep.commands.review",
    "explain": "opt_prep.commands.review",
    "export": "opt_prep.commands.review",
    "report": "opt_prep.commands.review",
    "select_files": "opt_prep.commands.select",
    "verify": "opt_prep.commands.select",
    "audit": "opt_prep.commands.sets",
    "pairs": "opt_prep.commands.sets",
    "load_matcher": "opt_prep.commands.train",
    "predict": "opt_prep.commands.train",
    "run": "opt_prep.commands.train",
    "train": "opt_prep.commands.train",
    "Transport": "opt_prep.matching.transport_matrix",
    "partial_transport": "opt_prep.matching.transport_matrix",
    "open_results": "opt_prep.runs.results",
    "read_shards": "opt_prep.runs.shards",
    "SoftSelection": "opt_prep.training.soft",
}
# A star import must work without torch, which only `SoftSelection` needs.
__all__ = [name for name in _MODULE_OF if name != "SoftSelection"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'opt_prep' has no attribute {name!r}")
    value = getattr(importlib.import_module(_MODULE_OF[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
