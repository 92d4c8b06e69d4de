"""Everything that decides a pair's row. Light enough for `--help` to import."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

from opt_prep.core.errors import UsageError

PRESETS = ("default", "paper", "authors")
SELECTORS = ("opt", "greedy", "ot", "sot", "pagerank", "lead", "random")
COSTS = ("overlap", "embedding")
SEGMENTERS = ("fast", "spacy")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How sentences are selected. Each field is the `opt-prep select` option of the same name.

    `reg` and `iters` default to the preset's values. A bad value raises `UsageError`.
    """

    k: int | Literal["all"] = 5
    eps: float = 0.25
    preset: str = "default"
    reg: float | None = None
    iters: int | None = None
    lang: str = "en"
    selector: str = "opt"
    seed: int = 0
    invert: bool = False
    cost: str = "overlap"
    encoder: str | None = None
    max_tokens: int | None = None
    tokenizer: str | None = None
    segmenter: str = "fast"
    spacy_model: str | None = None
    max_sentences: int = 100_000
    max_links: int = 200_000_000

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, f"one of {', '.join(choices)}")
        if self.k != "all":
            self._check_whole("k", 1, "a whole number from 1 up, or 'all'")
        self._check_whole("seed", 0)
        self._check_whole("max_sentences", 1)
        self._check_whole("max_links", 1)
        for name in ("iters", "max_tokens"):
            if getattr(self, name) is not None:
                self._check_whole(name, 1)
        self._check_positive("eps", 1.0, "above 0 and at most 1: it is the share of the mass to move")
        if self.reg is not None:
            self._check_positive("reg", 1e300, "a finite number above 0")
        self._check_partners()

    def to_dict(self) -> dict[str, Any]:
        """The settings as JSON values."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        """The inverse of `to_dict`. Missing names take their defaults; unknown ones are refused."""
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(values) - set(known)):
            raise UsageError(f"unknown setting {', '.join(unknown)}; the settings are {', '.join(known)}")
        return cls(**values)

    def _check_whole(self, name: str, least: int, expected: str | None = None) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**63:
            self._refuse(name, expected or f"a whole number from {least} up")
        object.__setattr__(self, name, int(value))

    def _check_positive(self, name: str, most: float, expected: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, Real) or math.isnan(value) or not 0 < float(value) <= most:
            self._refuse(name, expected)
        object.__setattr__(self, name, float(value))

    def _check_partners(self) -> None:
        if self.spacy_model and self.segmenter != "spacy":
            raise UsageError("--spacy-model needs --segmenter spacy")
        if self.encoder and self.cost != "embedding":
            raise UsageError("--encoder needs --cost embedding")
        if self.tokenizer and self.max_tokens is None:
            raise UsageError("--tokenizer needs --max-tokens")
        if self.invert and self.k == "all" and self.max_tokens is None:
            raise UsageError("--invert with --k all would keep nothing; give --k a number")

    def _refuse(self, name: str, expected: str) -> None:
        raise UsageError(f"{flag(name)} is {getattr(self, name)!r}, but must be {expected}")


def flag(name: str) -> str:
    """The command-line spelling of a field's name."""
    return "--" + name.replace("_", "-")


_CHOICES = {"preset": PRESETS, "selector": SELECTORS, "cost": COSTS, "segmenter": SEGMENTERS}
