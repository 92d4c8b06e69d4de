"""A rough check that text is in the chosen language."""

import numpy as np

from opt_prep.core.arrays import Bytes
from opt_prep.text.characters import UNSPACED, UPPER
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences
from opt_prep.text.stemming import StemmerCalls
from opt_prep.text.words import new_lexicon, new_memo, scan_words

_SAMPLED_SENTENCES = 48
_FEWEST_WORDS = 40
_UNSPACED_LANGUAGES = {"ja", "th", "zh"}
# Prose in these is about half stop words. Others may have few, so only their near absence tells.
_RICH_IN_STOP_WORDS = {"ca", "da", "de", "en", "es", "fr", "it", "nb", "nl", "pt", "ro", "sv"}


def fits_language(data: Bytes, sentences: Sentences, lang: str, language: Language) -> bool | None:
    """False when a sample of the sentences plainly is in another language; None when it is too small."""
    sample = slice(None, None, max(len(sentences.starts) // _SAMPLED_SENTENCES, 1))
    starts, ends = sentences.starts[sample].copy(), sentences.ends[sample].copy()
    words, content_words = (
        len(scan_words(data, starts, ends, new_lexicon(language, drop, StemmerCalls(), new_memo(1))).ids)
        for drop in (False, True)
    )
    if words < _FEWEST_WORDS:
        return None
    if lang in _UNSPACED_LANGUAGES:
        text = b"".join(data[start:end].tobytes() for start, end in zip(starts, ends, strict=True)).decode()
        kinds = language.characters.kinds.take(np.frombuffer(text.encode("utf-32-le"), "<u4"), mode="clip")
        return bool((kinds == UNSPACED).sum() >= 0.1 * (kinds >= UPPER).sum())
    return words - content_words >= words * (0.15 if lang in _RICH_IN_STOP_WORDS else 0.005)
