"""The cosine of two documents under a frozen encoder. Layers cannot learn it from a few hundred documents."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

# In mean variances. Directions that vary less than this are not blown up.
_RIDGE = 5.0
_NO_VARIANCE = 1e-10


class WhitenedCosine(nn.Module):
    """Whitening (Su et al. 2021) keeps the training set's broad subjects from outweighing all else."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("whitening", torch.eye(size))

    def fit(self, pairs: Iterable[Tensor]) -> None:
        """A pair is two rows, its documents' vectors."""
        count, sums, products = (
            0,
            torch.zeros(self.mean.shape).double(),
            torch.zeros(self.whitening.shape).double(),
        )
        for pair in pairs:
            units = functional.normalize(pair.double())
            count, sums = count + len(units), sums + units.sum(0)
            products.addmm_(units.T, units)
        variances, directions = torch.linalg.eigh(products / count - torch.outer(sums, sums) / count**2)
        self.mean.copy_(sums / count)
        # A few documents span few directions, and say nothing of the others.
        usual = variances.sum() / (variances > _NO_VARIANCE).sum().clamp(min=1)
        self.whitening.copy_(directions / (variances + _RIDGE * usual + _NO_VARIANCE).sqrt())

    def forward(self, pair: Tensor) -> Tensor:
        """The cosine as it is, and whitened. Together they tell more than either."""
        units = functional.normalize(pair.to(self.mean))
        sources, targets = torch.stack([units, (units - self.mean) @ self.whitening], dim=1)
        return functional.cosine_similarity(sources, targets)
