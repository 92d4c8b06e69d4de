"""What the test and validation pairs have in common with the training pairs."""

from collections.abc import Iterator, Mapping

import numpy as np

from opt_prep.core.schema import SIDES
from opt_prep.training.data.splits import Split


def describe_leaks(splits: Mapping[str, Split]) -> Iterator[str]:
    """Documents go by their ids. `opt-prep audit` compares the texts."""
    if not all(split.has(f"{side}_id") for split in splits.values() for side in SIDES):
        return
    trained = np.concatenate([splits["train"].hashes(f"{side}_id") for side in SIDES])
    for name, split in splits.items():
        seen = np.any([np.isin(split.hashes(f"{side}_id"), trained) for side in SIDES], axis=0)
        if name != "train" and seen.any():
            advice = "Give --hold-out both" if split.held_out else "'opt-prep audit' says more"
            yield (
                f"leak: {seen.sum():,} of the {len(split):,} {name} pairs have a document that "
                "is also in train, so "
                f"the {name} scores may be too high. {advice}, and 'opt-prep pairs' makes splits "
                "that share nothing"
            )
