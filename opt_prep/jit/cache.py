"""Keeps the machine code of kernels between runs.

Numba's own cache does not notice a change in a called function's file, fails on a damaged index or without
a writable folder, and loads the whole compiler before it reads anything. This one uses private hooks of
Numba. Where they are missing or have changed, a kernel is a plain `njit` function, compiled in each run.
"""

import functools
import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm

from opt_prep.jit import ahead
from opt_prep.storage import cache

_log = logging.getLogger(__name__)
_HOOKS = {"cache_path", "load_overload", "save_overload", "enable", "disable", "flush"}
_OWN_IMPORT = re.compile(r"^(?:from|import) (opt_prep\.[\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Replace the empty cache of a new dispatcher, if it has the methods that we know and no others."""
    empty = getattr(dispatcher, "_cache", None)
    if {name for name in dir(empty) if not name.startswith("_")} == _HOOKS:
        dispatcher._cache = _KernelCache(function, empty)


def source_hash(module: str) -> str:
    """A hash of a module and of all that it imports from opt-prep, so of every step that it can call."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += _read_module(name)[1]
    return hashlib.sha256(b"".join(_read_module(name)[0] for name in sorted(reached))).hexdigest()


@functools.cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """The hash of an imported module's source, and the modules of opt-prep that it imports at its top."""
    source = Path(str(sys.modules[name].__file__)).read_bytes()
    imported = []
    for module, members in _OWN_IMPORT.findall(source.decode()):
        imported += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    return hashlib.sha256(source).digest(), [each for each in imported if each in sys.modules]


class _KernelCache:
    """Numba calls these two hooks. Any failure in them, whatever its kind, only costs a compilation."""

    def __init__(self, function: Callable[..., Any], empty: Any) -> None:
        self._module, self._name = function.__module__, f"{function.__module__}.{function.__name__}"
        self.cache_path, self.flush = empty.cache_path, empty.flush
        self.enable, self.disable = empty.enable, empty.disable

    def load_overload(self, *arguments: Any, **_: Any) -> Any:
        try:
            signature, context = arguments
            if payload := cache.load(self._name, self._key(signature, context)):
                return _rebuild(context, *pickle.loads(payload))
        except Exception:
            _log.debug("cannot load %s from the cache", self._name, exc_info=True)
        _begin_compiling()
        return None

    def save_overload(self, *arguments: Any, **_: Any) -> None:
        try:
            signature, result = arguments
            # The last part lists the steps' Python objects, which are unused and may import SciPy.
            payload = numba.core.serialize.dumps((*result._reduce()[:-1], ()))
            cache.store(self._name, self._key(signature, result.target_context), payload)
        except Exception:
            _log.debug("cannot keep %s in the cache", self._name, exc_info=True)

    def _key(self, signature: Any, context: Any) -> tuple[object, ...]:
        versions = sys.version, numba.__version__, numba.config.BOUNDSCHECK
        sources = source_hash(self._module), _compiler_hash()
        return str(signature), sources, versions, context.codegen().magic_tuple()


@functools.cache
def _compiler_hash() -> str:
    """`source_hash` does not reach our compiler, which is imported late or not at all."""
    return hashlib.sha256(Path(__file__).with_name("compiler.py").read_bytes()).hexdigest()


def _rebuild(context: Any, library: Any, description: Any, *rest: Any) -> Any:
    """Numba would parse all of the kernel's bitcode, which is slow, only to learn the names in it.

    It gets a stand-in with those names. The real one is parsed if compiled code calls this kernel.
    """
    name, kind, (machine_code, bitcode) = library
    symbols = description.llvm_cpython_wrapper_name, description.llvm_func_name, description.env_name
    stand_in = llvm.parse_assembly("".join(f'@"{symbol}" = global i8 0\n' for symbol in symbols)).as_bitcode()
    result = numba.core.compiler.CompileResult._rebuild(
        context, (name, kind, (machine_code, stand_in)), description, *rest
    )
    if not (
        hasattr(result.library, "_get_module_for_linking")
        and all(map(result.library.get_pointer_to_function, symbols))
    ):
        raise LookupError("this Numba loads code in another way")
    result.library._get_module_for_linking = functools.cache(lambda: llvm.parse_bitcode(bitcode))
    return result


@functools.cache
def _begin_compiling() -> None:
    _log.info("Compiling for this machine. Later runs reuse the result.")
    ahead.start_if_allowed()
