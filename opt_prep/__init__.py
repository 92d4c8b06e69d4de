"""Select the sentences that make two long documents match.

`SoftSelection` and the names in `__all__` are the public interface.
Every submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from opt_prep.api.audit import audit as audit
    from opt_prep.api.common import common as common
    from opt_prep.api.download import download as download
    from opt_prep.api.evaluate import evaluate as evaluate
    from opt_prep.api.explain import Explanation as Explanation
    from opt_prep.api.explain import explain as explain
    from opt_prep.api.export import export as export
    from opt_prep.api.extract import extract as extract
    from opt_prep.api.fit import fit as fit
    from opt_prep.api.matcher import load_matcher as load_matcher
    from opt_prep.api.memory import select as select
    from opt_prep.api.memory import select_frame as select_frame
    from opt_prep.api.memory import select_table as select_table
    from opt_prep.api.mine import mine as mine
    from opt_prep.api.pairs import pairs as pairs
    from opt_prep.api.predict import predict as predict
    from opt_prep.api.report import report as report
    from opt_prep.api.run import run as run
    from opt_prep.api.select import select_files as select_files
    from opt_prep.api.selection import Selection as Selection
    from opt_prep.api.train import train as train
    from opt_prep.api.verify import verify as verify
    from opt_prep.core.errors import InputError as InputError
    from opt_prep.core.errors import OptPrepError as OptPrepError
    from opt_prep.core.errors import UsageError as UsageError
    from opt_prep.shards.reading import read_shards as read_shards
    from opt_prep.training.soft import SoftSelection as SoftSelection
    from opt_prep.transport.matrix import Transport as Transport
    from opt_prep.transport.matrix import partial_transport as partial_transport

# Each is imported on first use, so that `opt-prep --help` loads neither Numba nor Arrow.
_EXPORTS = {
    "Explanation": "api.explain",
    "InputError": "core.errors",
    "OptPrepError": "core.errors",
    "Selection": "api.selection",
    "SoftSelection": "training.soft",
    "Transport": "transport.matrix",
    "UsageError": "core.errors",
    "audit": "api.audit",
    "common": "api.common",
    "download": "api.download",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "export": "api.export",
    "extract": "api.extract",
    "fit": "api.fit",
    "load_matcher": "api.matcher",
    "mine": "api.mine",
    "pairs": "api.pairs",
    "partial_transport": "transport.matrix",
    "predict": "api.predict",
    "read_shards": "shards.reading",
    "report": "api.report",
    "run": "api.run",
    "select": "api.memory",
    "select_files": "api.select",
    "select_frame": "api.memory",
    "select_table": "api.memory",
    "train": "api.train",
    "verify": "api.verify",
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
