"""What the trainer and `predict` need from every architecture."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from opt_prep.core.arrays import Floats
from opt_prep.training.data.pairs import Pair

# One encoded pair: flat arrays by name.
Example = dict[str, NDArray[Any]]
Batch = dict[str, torch.Tensor]


class Matcher(ABC):
    """A model together with the way it reads pairs."""

    model: torch.nn.Module

    @abstractmethod
    def shorten(self, pair: Pair) -> Pair:
        """The part of the pair that the model has room for."""

    @abstractmethod
    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        """Turn shortened pairs into numbers. Each example depends on its own pair alone."""

    @abstractmethod
    def encoding_key(self) -> object:
        """A JSON value that is equal for two matchers only if `encode` is."""

    @abstractmethod
    def pad(self, examples: Sequence[Example]) -> Batch:
        """The model's inputs, as long as the batch's longest example."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that is needed to load the matcher again."""

    def fit_own_scores(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Look at the training pairs, without their labels."""

    def own_scores(self, examples: Iterable[Example]) -> Floats | None:
        """What it knows of each pair before any training, if anything."""
        return None

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = np.concatenate([example["label"] for example in examples])
        offsets = torch.tensor(np.stack([example["offsets"] for example in examples]))
        inputs = [{k: v for k, v in example.items() if k not in ("label", "offsets")} for example in examples]
        return {"labels": torch.tensor(labels, dtype=torch.long), "offsets": offsets, **self.pad(inputs)}

    def silence(self, class_count: int) -> None:
        """Make every logit 0, so that the model adds nothing to the baseline's."""
        layers = [each for each in self.model.modules() if getattr(each, "out_features", None) == class_count]
        for values in layers[-1].parameters():
            torch.nn.init.zeros_(values)

    def outputs(self, examples: Sequence[Example], batch_size: int, **flags: bool) -> Iterator[Batch]:
        """The model's outputs for each example, in evaluation mode, on the CPU."""
        self.model.eval()
        device = next(self.model.parameters()).device
        for start in range(0, len(examples), batch_size):
            batch = self.pad(examples[start : start + batch_size])
            with torch.no_grad():
                result = self.model(**{k: v.to(device) for k, v in batch.items()}, **flags)
            tensors = {k: v.float().cpu() for k, v in result.items() if torch.is_tensor(v)}
            for row in range(len(tensors["logits"])):
                yield {name: values[row] for name, values in tensors.items()}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
