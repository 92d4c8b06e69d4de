"""How functions are compiled, and how their machine code is kept between runs.

Compiled functions release the GIL and never allocate: the Python caller passes every output and scratch
array. Numba then counts no references in inner loops, and starts without its runtime.

Numba's own cache does not notice a change in a called function's file, fails on a damaged index or without
a writable folder, and loads the whole compiler before it reads anything. Hence the small one here.
"""

import functools
import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

from opt_prep.core import cache

# In compiled code this is the plain `int`, which `int(x)` does not widen to.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It may use code and constants of its package and `core`."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return dispatcher


def step(function: _Function) -> _Function:
    """Compile a part of a kernel."""
    # Said outright, since otherwise it takes its caller's setting.
    return register_jitable(forceinline=False, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compile a part of an inner loop, for which a call would cost too much."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._folder = Path(function.__code__.co_filename).parent

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = cache.load(self._name, self._key(signature, context))
        if payload is None:
            _announce_compiling()
            return None
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        payload = numba.core.serialize.dumps(result._reduce())
        cache.store(self._name, self._key(signature, result.target_context), payload)

    def _key(self, signature: Any, context: Any) -> tuple[object, ...]:
        sources = _source_hash(self._folder), _source_hash(Path(__file__).parent)
        versions = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        return str(signature), sources, versions, context.codegen().magic_tuple()


@functools.cache
def _source_hash(folder: Path) -> str:
    """A hash of the files in a package that hold compiled code or the tuples that it takes."""
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    marks = (b"core.compiled", b"numba", b"NamedTuple")
    return hashlib.sha256(b"".join(code for code in sources if any(m in code for m in marks))).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. Later runs reuse the result.")
