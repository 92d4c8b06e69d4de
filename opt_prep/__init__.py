"""Select the sentences that make two long documents match.

`SoftSelection` and the names in `__all__` are the public interface.
Every submodule is private and may change.
"""

import importlib
import re
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from opt_prep.commands.audit import audit as audit
    from opt_prep.commands.clean import clean as clean
    from opt_prep.commands.common import common as common
    from opt_prep.commands.download import download as download
    from opt_prep.commands.evaluate import evaluate as evaluate
    from opt_prep.commands.explain import Explanation as Explanation
    from opt_prep.commands.explain import explain as explain
    from opt_prep.commands.export import export as export
    from opt_prep.commands.extract import extract as extract
    from opt_prep.commands.fit import fit as fit
    from opt_prep.commands.forget import forget as forget
    from opt_prep.commands.matcher import load_matcher as load_matcher
    from opt_prep.commands.memory import select as select
    from opt_prep.commands.memory import select_frame as select_frame
    from opt_prep.commands.memory import select_table as select_table
    from opt_prep.commands.mine import mine as mine
    from opt_prep.commands.pairs import pairs as pairs
    from opt_prep.commands.predict import predict as predict
    from opt_prep.commands.report import report as report
    from opt_prep.commands.run import run as run
    from opt_prep.commands.select import select_files as select_files
    from opt_prep.commands.selection import Selection as Selection
    from opt_prep.commands.train import train as train
    from opt_prep.commands.verify import verify as verify
    from opt_prep.core.errors import InputError as InputError
    from opt_prep.core.errors import OptPrepError as OptPrepError
    from opt_prep.core.errors import UsageError as UsageError
    from opt_prep.results.results import open_results as open_results
    from opt_prep.shards.reading import read_shards as read_shards
    from opt_prep.training.soft import SoftSelection as SoftSelection
    from opt_prep.transport.matrix import Transport as Transport
    from opt_prep.transport.matrix import partial_transport as partial_transport

# Each of those is imported on first use, so that `opt-prep --help` loads neither Numba nor Arrow.
with open(__file__, encoding="utf-8") as _source:
    _EXPORTS = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", _source.read())}
# A star import must work without torch, which only `SoftSelection` needs.
__all__ = [name for name in _EXPORTS if name != "SoftSelection"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'opt_prep' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_EXPORTS[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
