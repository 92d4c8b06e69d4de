"""Sentences from spaCy itself, for `--segmenter spacy`."""

import re
import sys
import threading

import numpy as np
import spacy

from opt_prep.base.arrays import Bytes, Ints, offsets_of
from opt_prep.base.errors import OptPrepError, PairError
from opt_prep.corpus.document import fingerprints
from opt_prep.text.characters import SPACE
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences

_SENTENCE_COMPONENTS = {"parser", "senter", "sentencizer"}
# spaCy keeps every word that it has seen, so a pipeline is loaded anew after this many.
_MOST_WORDS = 500_000
# spaCy is slow, so the spans of a document are kept for its other pairs.
_MOST_DOCUMENTS = 20_000


class SpacySegmenter:
    """An installed pipeline, or the language's blank one with the sentencizer."""

    def __init__(self, lang: str, model: str | None, language: Language) -> None:
        self._lang, self._model = lang, model
        self._pipeline = self._load()
        self._known: dict[bytes, Ints] = {}
        self._lock = threading.Lock()
        spaces = "".join(map(chr, np.flatnonzero(language.characters.kinds == SPACE)))
        self._spaces = spaces
        self._controls = re.compile(
            f"[{re.escape(''.join(c for c in spaces if c < ' ' and not c.isspace()))}]"
        )
        self.version = f"spacy {spacy.__version__} {self._pipeline.meta['version']}"

    def scan(self, data: Bytes, offsets: Ints) -> Sentences:
        documents = []
        with self._lock:
            if len(self._pipeline.vocab.strings) > _MOST_WORDS:
                self._pipeline = self._load()
            if len(self._known) > _MOST_DOCUMENTS:
                self._known.clear()
            for index, key in enumerate(map(bytes, fingerprints(data, offsets))):
                if key not in self._known:
                    text = data[offsets[index] : offsets[index + 1]].tobytes().decode()
                    if len(text) > self._pipeline.max_length:
                        cause = f"{len(text):,} characters are too many for {self._model}"
                        raise PairError(f"{cause}; use --segmenter fast")
                    self._known[key] = self._byte_spans(text)
                documents.append(self._known[key] + offsets[index])
        spans = np.concatenate(documents)
        return Sentences(spans[:, 0].copy(), spans[:, 1].copy(), offsets_of(list(map(len, documents))))

    def _byte_spans(self, text: str) -> Ints:
        spans, characters, size = [], 0, 0
        for sentence in self._pipeline(self._controls.sub(" ", text)).sents:
            piece = text[sentence.start_char : sentence.end_char]
            if visible := piece.strip(self._spaces):
                first = sentence.end_char - len(piece.lstrip(self._spaces))
                start = size + len(text[characters:first].encode())
                characters, size = first + len(visible), start + len(visible.encode())
                spans.append((start, size))
        return np.array(spans, np.int64).reshape(-1, 2)

    def _load(self) -> "spacy.Language":
        try:
            pipeline = spacy.load(self._model) if self._model else spacy.blank(self._lang)
        except (OSError, ImportError) as error:
            raise OptPrepError(
                f"spaCy cannot load {self._model or self._lang!r}: {error} "
                "Install it, or use --segmenter fast."
            ) from error
        assigned = (pipeline.get_pipe_meta(name) for name in pipeline.pipe_names)
        if not any(m.factory in _SENTENCE_COMPONENTS or "token.is_sent_start" in m.assigns for m in assigned):
            pipeline.add_pipe("sentencizer")
        if self._model is None:
            # spaCy's limit protects parsers; the sentencizer needs none.
            pipeline.max_length = sys.maxsize
        return pipeline
