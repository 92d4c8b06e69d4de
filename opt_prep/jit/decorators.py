"""The three decorators that compile a function.

Compiled functions release the GIL and never allocate: the Python caller passes every output and scratch
array. Numba then counts no references in inner loops, and starts without its runtime.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from opt_prep.jit.cache import attach_cache

# In compiled code this is the plain `int`, which `int(x)` does not widen to.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_NEWEST_TESTED = 0, 68
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _known_to_numba(**private_options: bool) -> dict[str, bool]:
    """Those of its private options that this Numba has. They only save time."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in private_options.items() if hasattr(CPUTargetOptions, name)}


def _compiler_options(is_step: bool) -> dict[str, type]:
    """Our compiler reaches so far into Numba that faults could not be caught. A new Numba goes without."""
    if numba.version_info.short > _NEWEST_TESTED:
        return {}
    from opt_prep.jit.compiler import KernelCompiler, StepCompiler

    return {"pipeline_class": StepCompiler if is_step else KernelCompiler}


_OPTIONS = {"nogil": True, "error_model": "numpy", **_known_to_numba(_nrt=False, no_cfunc_wrapper=True)}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It may use any compiled code that its module imports."""
    dispatcher = numba.njit(**_compiler_options(is_step=False), **_OPTIONS)(function)
    attach_cache(dispatcher, function)
    return dispatcher


def step(function: _Function) -> _Function:
    """Compile a part of a kernel."""
    # Said outright, since otherwise it takes its caller's setting.
    return register_jitable(forceinline=False, **_compiler_options(is_step=True), **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compile a part of an inner loop, for which a call would cost too much."""
    return register_jitable(forceinline=True, **_compiler_options(is_step=True), **_OPTIONS)(function)
