"""What to train and how. Imports nothing heavy, so that mistakes are reported at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from opt_prep.core.errors import UsageError
from opt_prep.core.settings import flag

ARCHITECTURES = ("transformer", "gru-han", "bert-han", "bert-avg")
CDA_KINDS = ("none", "shallow", "deep")
TRANSPORTS = ("opt", "ot", "sot")

# The combinations that Zhou et al. (2020) define.
_CDA_BY_ARCHITECTURE = {"gru-han": CDA_KINDS, "bert-han": ("none", "shallow")}


@dataclass(frozen=True)
class TrainOptions:
    """The flags of `opt-prep train`. None asks for the architecture's own default."""

    arch: str = "transformer"
    model: str | None = None
    epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    max_length: int | None = None
    seed: int = 0
    max_pairs: int | None = None
    max_eval_pairs: int | None = None
    segment_length: int | None = None
    cda: str = "none"
    hidden_size: int | None = None
    max_sentences: int | None = None
    word_vectors: str | None = None
    fine_tune: bool = False
    soft: bool = False
    transport: str | None = None
    eps: float | None = None
    reg: float | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combination()

    @property
    def hierarchical(self) -> bool:
        return self.arch != "transformer"

    def resolved(self) -> TrainOptions:
        """Fill in every default that does not depend on the pretrained model."""
        from_scratch = self.hierarchical and not self.fine_tune
        defaults: dict[str, Any] = (
            {"epochs": 10, "lr": 1e-3, "batch_size": 32}
            if from_scratch
            else {"epochs": 3, "lr": 2e-5, "batch_size": 8}
        )
        if self.arch != "gru-han":
            defaults["model"] = "bert-base-uncased"
        if self.hierarchical:
            defaults.update(max_length=64, max_sentences=256, hidden_size=100)
        if self.soft:
            defaults.update(transport="opt", eps=0.25, reg=0.5, temperature=1.0)
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> TrainOptions:
        known = [field.name for field in fields(cls)]
        for name in values:
            if name not in known:
                raise UsageError(f"unknown training option {name!r}; use {', '.join(known)}")
        return cls(**values)

    def _check_values(self) -> None:
        counts = "epochs batch_size max_length max_pairs max_eval_pairs segment_length max_sentences"
        self._require(counts, "a whole number above 0", lambda v: type(v) is int and v > 0)
        self._require("hidden_size", "an even number above 0", lambda v: type(v) is int and v > 0 == v % 2)
        self._require("seed", "from 0 to 4294967295", lambda v: type(v) is int and 0 <= v < 2**32)
        self._require("lr reg temperature", "a number above 0", _is_positive)
        self._require("eps", "above 0 and at most 1", lambda v: _is_positive(v) and v <= 1)
        self._require("model word_vectors", "a name or path", lambda v: isinstance(v, str) and v)
        self._require("fine_tune soft", "true or false", lambda v: isinstance(v, bool))
        for name, choices in [
            ("arch", ARCHITECTURES),
            ("cda", CDA_KINDS),
            ("transport", TRANSPORTS),
        ]:
            self._require(name, f"one of {', '.join(choices)}", choices.__contains__)

    def _require(self, names: str, wanted: str, is_valid: Callable[[Any], object]) -> None:
        for name in names.split():
            value = getattr(self, name)
            if value is not None and not is_valid(value):
                raise UsageError(f"{flag(name)} must be {wanted}, not {value!r}")

    def _check_combination(self) -> None:
        if self.cda not in _CDA_BY_ARCHITECTURE.get(self.arch, ("none",)):
            takers = [arch for arch, kinds in _CDA_BY_ARCHITECTURE.items() if self.cda in kinds]
            raise UsageError(f"--cda {self.cda} needs --arch {' or '.join(takers)}")
        needs = [
            (
                "soft hidden_size max_sentences",
                self.hierarchical,
                "--arch gru-han, bert-han or bert-avg",
            ),
            ("model", self.arch != "gru-han", "--arch transformer, bert-han or bert-avg"),
            ("word_vectors", self.arch == "gru-han", "--arch gru-han"),
            ("fine_tune", self.arch.startswith("bert-"), "--arch bert-han or bert-avg"),
            ("segment_length", not self.hierarchical, "--arch transformer and an XLNet model"),
            ("transport eps reg temperature", self.soft, "--soft"),
        ]
        for names, satisfied, need in needs:
            for name in names.split():
                if getattr(self, name) and not satisfied:
                    raise UsageError(f"{flag(name)} needs {need}")


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf
