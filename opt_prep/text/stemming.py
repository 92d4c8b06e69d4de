"""Snowball stemmers that compiled code can call.

PyStemmer's Python interface holds the GIL, so kernels call the C library inside it by address. Where a
build does not export those functions, callbacks with the same signatures go through Python instead.
"""

import ctypes
import functools
import weakref
from importlib.metadata import version
from typing import Any, NamedTuple

import Stemmer

_ALGORITHMS = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german", "el": "greek",
    "en": "english", "es": "spanish", "et": "estonian", "eu": "basque", "fa": "persian", "fi": "finnish",
    "fr": "french", "ga": "irish", "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian",
    "it": "italian", "lt": "lithuanian", "nb": "norwegian", "ne": "nepali", "nl": "dutch", "pl": "polish",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish", "ta": "tamil",
    "tr": "turkish",
}  # fmt: skip


class StemmerCalls(NamedTuple):
    """Addresses of the stem function, the length function and their state. All 0 for no stemming."""

    stem: int = 0
    length: int = 0
    state: int = 0


def algorithm_for(lang: str) -> str | None:
    name = _ALGORITHMS.get(lang)
    return name if name in Stemmer.algorithms() else None


@functools.cache
def stemmer_version(lang: str) -> str:
    """By the package's version: `Stemmer.version()` is the same in releases that stem differently."""
    return f"{algorithm_for(lang)} {version('PyStemmer')}"


class NativeStemmer:
    """Owns one stemmer, which serves one thread. `calls` is valid while this object lives."""

    def __init__(self, algorithm: str | None) -> None:
        self.calls = StemmerCalls()
        if algorithm is not None:
            try:
                self.calls = self._from_library(algorithm)
            except (AttributeError, OSError):
                self.calls = self._from_callbacks(algorithm)

    def _from_library(self, algorithm: str) -> StemmerCalls:
        library = ctypes.CDLL(Stemmer.__file__)
        library.sb_stemmer_new.restype = ctypes.c_void_p
        state = library.sb_stemmer_new(algorithm.encode(), b"UTF_8")
        if not state:
            raise OSError(f"libstemmer has no {algorithm} stemmer")
        # Not at exit: a worker thread may still be using it.
        weakref.finalize(self, library.sb_stemmer_delete, ctypes.c_void_p(state)).atexit = False
        return StemmerCalls(_address(library.sb_stemmer_stem), _address(library.sb_stemmer_length), state)

    def _from_callbacks(self, algorithm: str) -> StemmerCalls:
        stemmer = Stemmer.Stemmer(algorithm, 0)
        result = ctypes.create_string_buffer(4096)

        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
        def stem(_: int, word: int, size: int) -> int:
            result.value = stemmer.stemWord(ctypes.string_at(word, size))
            return ctypes.addressof(result)

        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
        def length(_: int) -> int:
            return len(result.value)

        self._callbacks = stem, length
        return StemmerCalls(_address(stem), _address(length), 0)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
