"""Everything that decides a pair's row. Light enough for `--help` to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, runtime_checkable

from opt_prep.base.errors import UsageError
from opt_prep.base.options import (
    COMPARING,
    LIMITS,
    SELECTING,
    SPLITTING,
    WRITING,
    Options,
    PathName,
    listed,
    option,
)

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_TOKENIZER = "google-bert/bert-base-uncased"

SentenceCount = int | Literal["all"]
PresetName = Literal["default", "paper", "authors"]
SelectorName = Literal["opt", "greedy", "ot", "sot", "pagerank", "lead", "random"]
CostName = Literal["overlap", "embedding"]
SegmenterName = Literal["fast", "spacy"]


@runtime_checkable
class LoadedTokenizer(Protocol):
    """A tokenizer of `transformers` or of `tokenizers`. The library takes it in place of a name."""

    def get_vocab(self, *args: Any, **keywords: Any) -> dict[str, int]: ...


@runtime_checkable
class LoadedEncoder(Protocol):
    """A model of sentence-transformers, or any object that gives a vector for each of some sentences."""

    def encode(self, *args: Any, **keywords: Any) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """How sentences are selected. Shards record these, and `predict` selects with the same."""

    k: SentenceCount = option(5, SELECTING, "Sentences to keep on each side.", least=1)
    source_k: SentenceCount | None = option(
        None, SELECTING, "Sentences to keep of the source.", least=1, usually="--k"
    )
    target_k: SentenceCount | None = option(
        None, SELECTING, "Sentences to keep of the target.", least=1, usually="--k"
    )
    eps: float = option(
        0.25,
        SELECTING,
        "The share of the shorter document that transport moves, above 0 and at most 1.",
        most=1,
    )
    preset: PresetName = option(
        "default", COMPARING, "Words, similarity and solver: ours, the paper's, or its authors' code's."
    )
    reg: float | None = option(
        None, COMPARING, "How evenly the solver spreads its mass.", usually="the preset's"
    )
    iters: int | None = option(
        None, COMPARING, "The most rounds of the solver.", least=1, usually="the preset's"
    )
    lang: str = option(
        "auto",
        SPLITTING,
        "The language of the stop words, abbreviations and stemmer, such as de. auto finds each document's.",
        metavar="CODE",
    )
    selector: SelectorName = option("opt", SELECTING, "How sentences are scored.")
    seed: int = option(0, SELECTING, "The seed of all that is drawn at random.")
    invert: bool = option(False, SELECTING, "Keep the sentences that were not selected.")
    cost: CostName = option("overlap", COMPARING, "Word overlap, or the cosine of sentence embeddings.")
    meaning: Literal["off", "fast", "full"] = option(
        "off",
        COMPARING,
        "Also match what was rewritten or translated: by a model's token vectors, or its encoder too.",
    )
    encoder: str | LoadedEncoder | None = option(
        None,
        COMPARING,
        "The model's name or folder, for --meaning or --cost embedding.",
        metavar="NAME",
        usually=f"{DEFAULT_ENCODER}; for other languages than English, a multilingual one",
    )
    max_tokens: int | None = option(
        None,
        SELECTING,
        "Keep only as many of the k sentences as fit a model's window of this many tokens.",
        least=1,
    )
    tokenizer: str | LoadedTokenizer | None = option(
        None,
        SELECTING,
        "The name or folder of the model that counts --max-tokens.",
        metavar="NAME",
        usually=DEFAULT_TOKENIZER,
    )
    segmenter: SegmenterName = option("fast", SPLITTING, "What splits sentences: our scanner, or spaCy.")
    spacy_model: str | None = option(
        None, SPLITTING, "An installed spaCy pipeline.", metavar="NAME", usually="the sentencizer"
    )
    max_sentences: int = option(
        100_000, LIMITS, "Refuse a document with more sentences.", least=1, resume="limit"
    )
    max_links: int = option(
        200_000_000,
        LIMITS,
        "Refuse a pair in which more sentence pairs must be compared (20 bytes each).",
        least=1,
        resume="limit",
    )
    lines: Literal["auto", "wrap", "break"] = option(
        "auto",
        SPLITTING,
        "Whether a line break ends a sentence: as each document suggests, never, or always.",
    )
    markup: Literal["auto", "none"] = option(
        "auto", SPLITTING, "Whether HTML tags, entities and Markdown marks in a text are read as such."
    )
    passages: bool = option(
        False, WRITING, "Also find the passages that match, and the share of each side that lies in them."
    )
    links: bool = option(False, WRITING, "Also link all sentences that say the same, with splits and merges.")
    ignore: PathName | Sequence[PathName] = option(
        (),
        COMPARING,
        "A file of text that takes no part, such as a licence or a prompt. Repeatable.",
        metavar="FILE",
        repeatable=True,
    )
    # The lines of `ignore` move here once they are read, so that shards record the text and not its place.
    ignore_text: str | Sequence[str] = option(
        (), COMPARING, "The same as --ignore, with the text itself. Repeatable.", repeatable=True
    )
    # Once the file is read, its JSON stands here in place of its path.
    ranker: PathName | None = option(
        None, SELECTING, "A file of 'opt-prep fit', which ranks the sentences anew.", metavar="FILE"
    )

    @classmethod
    def from_record(cls, values: Mapping[str, Any]) -> Self:
        """Read stored settings. One that their release lacked gets the value that acts as it did then."""
        return super().from_record({"lines": "wrap", "markup": "none", **values})

    def counts(self) -> tuple[int | None, int | None]:
        """How many sentences the source and the target keep. None for all."""
        source = self.source_k or self.k
        target = self.target_k or self.k
        return (None if source == "all" else source), (None if target == "all" else target)

    def check(self) -> None:
        # So that 1 and 1.0 are recorded alike.
        self._set("eps", float(self.eps))
        self._set("reg", self.reg and float(self.reg))
        self._set("ignore", tuple(listed(self.ignore or ())))
        texts = [self.ignore_text] if isinstance(self.ignore_text, str) else self.ignore_text
        lines = [line.strip() for text in texts for line in text.splitlines()]
        self._set("ignore_text", tuple(line for line in lines if line))
        if self.spacy_model and self.segmenter != "spacy":
            raise UsageError("--spacy-model needs --segmenter spacy")
        if self.encoder and self.cost != "embedding" and self.meaning == "off":
            raise UsageError("--encoder needs --meaning, or --cost embedding")
        if self.tokenizer and self.max_tokens is None:
            raise UsageError("--tokenizer needs --max-tokens")
        if self.invert and None in self.counts() and self.max_tokens is None:
            raise UsageError("--invert with --k all would keep nothing; give --k a number")
