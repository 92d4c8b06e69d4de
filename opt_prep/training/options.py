"""What to train and how. Imports nothing heavy, so that mistakes are reported at once."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from opt_prep.base.errors import UsageError
from opt_prep.base.options import EVERYDAY, Options, flag, option, refusal

AttentionName = Literal["none", "shallow", "deep"]
TransportName = Literal["opt", "ot", "sot"]
CDA_KINDS = get_args(AttentionName)
TRANSPORTS = get_args(TransportName)

# Headings of `--help`.
TRAINING = "Training"
HIERARCHICAL = "Hierarchical models"
SOFT = "Soft selection"

DEFAULT_SEGMENT_LENGTH = 512
_PRETRAINED = "bert-base-uncased"
_FINE_TUNING = {"epochs": 3, "lr": 2e-5, "batch_size": 8}
_FROM_SCRATCH = {"epochs": 10, "lr": 1e-3, "batch_size": 32}
_HIERARCHICAL_SIZES = {"max_length": 64, "max_sentences": 256, "hidden_size": 100}
_SOFT_DEFAULTS = {"transport": "opt", "eps": 0.25, "reg": 0.5, "temperature": 1.0}
# The defaults in words, for `--help`.
_USUALLY = {name: str(value) for name, value in (_HIERARCHICAL_SIZES | _SOFT_DEFAULTS).items()}
_USUALLY |= {
    name: f"{value}, or {_FROM_SCRATCH[name]} for a hierarchical model that is not fine-tuned"
    for name, value in _FINE_TUNING.items()
}
# The combinations that Zhou et al. (2020) define.
_CDA_BY_ARCHITECTURE = {"gru-han": CDA_KINDS, "bert-han": ("none", "shallow")}


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    """All that decides what a run learns. None asks for the architecture's own default."""

    arch: Literal["transformer", "gru-han", "bert-han", "bert-avg"] = option(
        "transformer", EVERYDAY, "The kind of model. All but the first are hierarchical."
    )
    model: str | None = option(
        None, EVERYDAY, "A model on the hub, or its folder.", metavar="NAME", usually=_PRETRAINED
    )
    epochs: int | None = option(
        None, EVERYDAY, "Passes over the training pairs.", least=1, usually=_USUALLY["epochs"]
    )
    lr: float | None = option(None, TRAINING, "The peak learning rate.", usually=_USUALLY["lr"])
    batch_size: int | None = option(
        None, TRAINING, "Pairs in a batch, in each process.", least=1, usually=_USUALLY["batch_size"]
    )
    max_length: int | None = option(
        None,
        TRAINING,
        "Tokens in a pair, or in a sentence for a hierarchical model.",
        least=1,
        usually=f"the model's limit, or {_USUALLY['max_length']} in a sentence",
    )
    seed: int = option(0, TRAINING, "The seed of weights, dropout and the order of pairs.", most=2**32 - 1)
    max_pairs: int | None = option(None, TRAINING, "Train on a fixed sample of this many pairs.", least=1)
    max_eval_pairs: int | None = option(
        None, TRAINING, "Validate and test on fixed samples of this many pairs each.", least=1
    )
    hold_out: Literal["source", "both"] = option(
        "both",
        TRAINING,
        "For a split that the shards lack: keep its sources out of train, which leaks, or both sides.",
    )
    plain: bool = option(False, TRAINING, "The paper's model: it sees only text, and not the shards' scores.")
    segment_length: int | None = option(
        None, TRAINING, "Tokens that XLNet reads at a time.", least=1, usually=str(DEFAULT_SEGMENT_LENGTH)
    )
    cda: AttentionName = option("none", HIERARCHICAL, "Attention from one document to the other.")
    hidden_size: int | None = option(
        None,
        HIERARCHICAL,
        "The size of sentence and document vectors.",
        least=2,
        usually=_USUALLY["hidden_size"],
    )
    max_sentences: int | None = option(
        None,
        HIERARCHICAL,
        "Sentences in a document; the best-scored stay.",
        least=1,
        usually=_USUALLY["max_sentences"],
    )
    word_vectors: str | None = option(
        None, HIERARCHICAL, "Vectors in GloVe's text format, for gru-han.", metavar="FILE"
    )
    fine_tune: bool = option(False, HIERARCHICAL, "Train the encoder of bert-han or bert-avg too.")
    soft: bool = option(False, SOFT, "Weigh sentences by a transport plan inside a hierarchical model.")
    transport: TransportName | None = option(None, SOFT, "The kind of plan.", usually=_USUALLY["transport"])
    eps: float | None = option(None, SOFT, "The share of the mass to move.", most=1, usually=_USUALLY["eps"])
    reg: float | None = option(None, SOFT, "The weight of the entropy.", usually=_USUALLY["reg"])
    temperature: float | None = option(
        None, SOFT, "The temperature of the Gumbel softmax.", usually=_USUALLY["temperature"]
    )

    @property
    def hierarchical(self) -> bool:
        return self.arch != "transformer"

    def resolved(self) -> "TrainOptions":
        """Fill in every default that does not depend on the pretrained model."""
        defaults: dict[str, Any] = dict(
            _FROM_SCRATCH if self.hierarchical and not self.fine_tune else _FINE_TUNING
        )
        if self.arch != "gru-han":
            defaults["model"] = _PRETRAINED
        if self.hierarchical:
            defaults |= _HIERARCHICAL_SIZES
        if self.soft:
            defaults |= _SOFT_DEFAULTS
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, **missing)

    def check(self) -> None:
        if self.hidden_size and self.hidden_size % 2:
            raise refusal("hidden_size", self.hidden_size, "an even number")
        for name in ("model", "word_vectors"):
            if getattr(self, name) == "":
                raise refusal(name, "", "a name or path")
        if self.cda not in _CDA_BY_ARCHITECTURE.get(self.arch, ("none",)):
            takers = [arch for arch, kinds in _CDA_BY_ARCHITECTURE.items() if self.cda in kinds]
            raise UsageError(f"--cda {self.cda} needs --arch {' or '.join(takers)}")
        if not self.hierarchical:
            self._refuse("soft", "hidden_size", "max_sentences", needs="--arch gru-han, bert-han or bert-avg")
        if self.arch == "gru-han":
            self._refuse("model", needs="--arch transformer, bert-han or bert-avg")
        else:
            self._refuse("word_vectors", needs="--arch gru-han")
        if not self.arch.startswith("bert-"):
            self._refuse("fine_tune", needs="--arch bert-han or bert-avg")
        if self.hierarchical:
            self._refuse("segment_length", needs="--arch transformer and an XLNet model")
        if not self.soft:
            self._refuse("transport", "eps", "reg", "temperature", needs="--soft")

    def _refuse(self, *names: str, needs: str) -> None:
        """Raise if any of these options is set, since it would have no effect."""
        for name in names:
            if getattr(self, name):
                raise UsageError(f"{flag(name)} needs {needs}")
