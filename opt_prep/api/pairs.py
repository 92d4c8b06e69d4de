"""`pairs`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opt_prep.api.calls import library_call
from opt_prep.api.pairs_or_shards import PairsOrShardsRequest
from opt_prep.core.errors import UsageError
from opt_prep.core.options import EVERYDAY, PathName, listed, option, required
from opt_prep.core.read_options import ReadOptions
from opt_prep.corpus.options import SetOptions
from opt_prep.storage.locations import is_remote
from opt_prep.storage.writing import refuse_to_replace, whole_folder

if TYPE_CHECKING:
    from opt_prep.corpus.training_set import SetSummary


@dataclass(frozen=True, kw_only=True)
class SetRequest(PairsOrShardsRequest, SetOptions):
    out: PathName = field(metadata=required("A new folder, which is then an input of select.", "DIR"))
    overwrite: bool = option(False, EVERYDAY, "Replace the set in --out.")

    @classmethod
    def as_released(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        if isinstance(shares := keywords.get("splits"), list | tuple):
            keywords["splits"] = ",".join(map(str, shares))
        return keywords


@library_call(SetRequest)
def pairs(request: SetRequest) -> "SetSummary":
    """Make a labelled set from positive pairs, or from the shards of `mine`, in the folder `out`.

    It adds negative pairs, and makes splits that share no document.
    """
    options, reading = request.part(SetOptions), request.part(ReadOptions)

    from opt_prep.corpus.originals import open_originals
    from opt_prep.corpus.pool import document_pool
    from opt_prep.corpus.training_set import TrainingSet
    from opt_prep.execution.loading import checked_batches
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.pairing.input import paths_of

    folders = request.folders()
    opened = [] if folders else open_inputs(listed(request.inputs), reading)
    _check_output(request)
    refuse_to_replace([request.out], paths_of(opened))
    of_shards = (
        batch for folder in folders for _, batch in open_originals(folder).beside_rows(None, ["label"])
    )
    with document_pool(request.settings(), request.jobs) as pool:
        found = TrainingSet(
            pool, of_shards if folders else checked_batches(opened, request.jobs), options, request.seed
        )
        with whole_folder(request.out, replacing=True) as draft:
            return found.write(draft)


def _check_output(request: SetRequest) -> None:
    from opt_prep.pairing.sets import DOCUMENT_FILES, SET_MANIFEST, SPLIT_FILES

    if (
        is_remote(os.fspath(request.out))
        or not os.fspath(request.out)
        or (out := Path(request.out)).is_file()
    ):
        raise UsageError(f"--out is {request.out!r}, but must be a local folder")
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    if names and (
        SET_MANIFEST not in names or names - {SET_MANIFEST, *DOCUMENT_FILES, *SPLIT_FILES.values()}
    ):
        raise UsageError(
            f"{out} holds files that opt-prep pairs did not write; give --out a new or empty folder"
        )
    if names and not request.overwrite:
        raise UsageError(f"{out} holds a set already; give --overwrite to replace it")
