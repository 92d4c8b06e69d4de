"""How kernels are compiled, and kept between runs.

A kernel is a compiled function that Python calls, and a step is a compiled part of one. They release the GIL
and never allocate: the Python caller passes every output and scratch array. Numba then counts no references
in inner loops, and starts without its runtime.

Numba's own cache does not notice a change in a called function's file, fails on a damaged index or without a
writable folder, and loads the whole compiler before it reads anything. Ours uses private hooks of Numba.
Where they are missing or have changed, a kernel is a plain `njit` function, compiled in each run.
"""

import functools
import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.extending import register_jitable

from opt_prep.base import cache

# In compiled code this is the plain `int`, which `int(x)` does not widen to.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_log = logging.getLogger(__name__)
_Function = TypeVar("_Function", bound=Callable[..., Any])
# The newest Numba that our compiler is known to work with.
_NEWEST_TESTED = 0, 68
_HOOKS = {"cache_path", "load_overload", "save_overload", "enable", "disable", "flush"}
_PACKAGE_IMPORT = re.compile(r"^(?:from|import) (opt_prep\.[\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It may use any compiled code that its module imports."""
    dispatcher = numba.njit(**_numba_options(is_step=False))(function)
    _attach_cache(dispatcher, function)
    return dispatcher


def step(function: _Function) -> _Function:
    """Compile a part of a kernel."""
    # Without `forceinline=False`, it would take its caller's setting.
    return register_jitable(forceinline=False, **_numba_options(is_step=True))(function)


def inlined(function: _Function) -> _Function:
    """Compile a part of an inner loop, for which a call would cost too much."""
    return register_jitable(forceinline=True, **_numba_options(is_step=True))(function)


def source_hash(module: str) -> str:
    """A hash of a module and of all that it imports from opt-prep, so of every step that it can call."""
    reached = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in reached:
            reached.add(name)
            waiting += _read_module(name).imports
    return hashlib.sha256(b"".join(_read_module(name).digest for name in sorted(reached))).hexdigest()


def _numba_options(is_step: bool) -> dict[str, Any]:
    options = {"nogil": True, "error_model": "numpy", **_private_options()}
    # Our compiler reaches so far into Numba that faults could not be caught. A new Numba goes without it.
    if numba.version_info.short <= _NEWEST_TESTED:
        from opt_prep.base.compiler import KernelCompiler, StepCompiler

        options["pipeline_class"] = StepCompiler if is_step else KernelCompiler
    return options


@functools.cache
def _private_options() -> dict[str, Any]:
    """Return those of our private options that this Numba has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    wanted = {"_nrt": False, "no_cfunc_wrapper": True}
    return {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}


class _ModuleSource(NamedTuple):
    digest: bytes
    # The modules of opt-prep that it imports at its top.
    imports: list[str]


@functools.cache
def _read_module(name: str) -> _ModuleSource:
    source = Path(str(sys.modules[name].__file__)).read_bytes()
    names = []
    for module, members in _PACKAGE_IMPORT.findall(source.decode()):
        names.append(module)
        names += [f"{module}.{member}" for member in re.findall(r"\w+", members)]
    modules = [imported for imported in names if imported in sys.modules]
    return _ModuleSource(hashlib.sha256(source).digest(), modules)


def _attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Replace the empty cache of a new dispatcher, if it has the methods that we know and no others."""
    empty = getattr(dispatcher, "_cache", None)
    if {name for name in dir(empty) if not name.startswith("_")} == _HOOKS:
        dispatcher._cache = _KernelCache(function, empty)


class _KernelCache:
    """Numba calls these two hooks. Any failure in them, whatever its kind, only costs a compilation."""

    def __init__(self, function: Callable[..., Any], empty: Any) -> None:
        self._module = function.__module__
        self._name = f"{function.__module__}.{function.__name__}"
        self.cache_path = empty.cache_path
        self.flush = empty.flush
        self.enable = empty.enable
        self.disable = empty.disable

    def load_overload(self, *arguments: Any, **_: Any) -> Any:
        try:
            signature, context = arguments
            payload = cache.load(self._name, self._key(signature, context))
            if payload:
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
    """Load a kernel from what the cache kept of it.

    Numba would parse all of its bitcode, which is slow, only to learn the names in it. So Numba gets a
    stand-in with those names, and the real bitcode is parsed only if compiled code calls this kernel.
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
    cache.start_warming()
