"""Sentences from spaCy itself, for `--segmenter spacy`."""

import re
import sys
import threading

import numpy as np
import spacy

from opt_prep.base.arrays import Bytes, Ints, offsets_of
from opt_prep.base.errors import OptPrepError, PairError
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.text.characters import SPACE
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences

_SENTENCE_COMPONENTS = {"parser", "senter", "sentencizer"}
# spaCy keeps every word that it has seen, so a pipeline is loaded anew after this many.
_MOST_WORDS = 500_000
# spaCy is slow, so the spans of a document are kept for its other pairs.
_MOST_DOCUMENTS = 20_000


class SpacySegmenter:
    """Splits by an installed pipeline, or by the language's blank one with the sentencizer."""

    def __init__(self, lang: str, model: str | None, language: Language) -> None:
        self._lang = lang
        self._model = model
        self._pipeline = self._load()
        self._spans_by_fingerprint: dict[bytes, Ints] = {}
        self._lock = threading.Lock()
        self._spaces = "".join(map(chr, np.flatnonzero(language.characters.kinds == SPACE)))
        controls = "".join(space for space in self._spaces if space < " " and not space.isspace())
        self._controls = re.compile(f"[{re.escape(controls)}]")
        self.version = f"spacy {spacy.__version__} {self._pipeline.meta['version']}"

    def scan(self, data: Bytes, offsets: Ints) -> Sentences:
        """Split the documents `data[offsets[d]:offsets[d + 1]]`, as `scan_sentences` does."""
        documents = []
        with self._lock:
            if len(self._pipeline.vocab.strings) > _MOST_WORDS:
                self._pipeline = self._load()
            if len(self._spans_by_fingerprint) > _MOST_DOCUMENTS:
                self._spans_by_fingerprint.clear()
            for index, fingerprint in enumerate(map(bytes, fingerprints(data, offsets))):
                if fingerprint not in self._spans_by_fingerprint:
                    text = data[offsets[index] : offsets[index + 1]].tobytes().decode()
                    self._spans_by_fingerprint[fingerprint] = self._byte_spans(text)
                documents.append(self._spans_by_fingerprint[fingerprint] + offsets[index])
        starts, ends = np.concatenate(documents).T
        return Sentences(starts.copy(), ends.copy(), offsets_of(list(map(len, documents))))

    def _byte_spans(self, text: str) -> Ints:
        """Return a row for each sentence, with its start and end in bytes, without the spaces around it."""
        if len(text) > self._pipeline.max_length:
            cause = f"{len(text):,} characters are too many for {self._model}"
            raise PairError(f"{cause}; use --segmenter fast")
        spans = []
        characters_passed = 0
        bytes_passed = 0
        for sentence in self._pipeline(self._controls.sub(" ", text)).sents:
            piece = text[sentence.start_char : sentence.end_char]
            visible = piece.strip(self._spaces)
            if not visible:
                continue
            first_character = sentence.end_char - len(piece.lstrip(self._spaces))
            start = bytes_passed + len(text[characters_passed:first_character].encode())
            characters_passed = first_character + len(visible)
            bytes_passed = start + len(visible.encode())
            spans.append((start, bytes_passed))
        return np.array(spans, np.int64).reshape(-1, 2)

    def _load(self) -> "spacy.Language":
        try:
            pipeline = spacy.load(self._model) if self._model else spacy.blank(self._lang)
        except (OSError, ImportError) as error:
            raise OptPrepError(
                f"spaCy cannot load {self._model or self._lang!r}: {error} "
                "Install it, or use --segmenter fast."
            ) from error
        components = [pipeline.get_pipe_meta(name) for name in pipeline.pipe_names]
        has_splitter = any(
            component.factory in _SENTENCE_COMPONENTS or "token.is_sent_start" in component.assigns
            for component in components
        )
        if not has_splitter:
            pipeline.add_pipe("sentencizer")
        if self._model is None:
            # spaCy's limit protects parsers; the sentencizer needs none.
            pipeline.max_length = sys.maxsize
        return pipeline
