"""Shortens compilation, through private parts of Numba.

Numba optimises every step, with all that the step calls, and makes machine code of it, only to do both again
in each caller. Here that is done once, in the kernel.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from numba.core import codegen, compiler


class _UnfinishedLibrary(codegen.JITCodeLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class StepCompiler(compiler.Compiler):
    # Numba would compile a step once for each set of options among its callers.
    _compiled: ClassVar[dict[object, Any]] = {}

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        key = function, self.state.args
        if key not in self._compiled:
            self.state.flags.no_compile = True
            self.state.library = _UnfinishedLibrary(self.state.targetctx.codegen(), function.__qualname__)
            # Numba knows a compiled function by a built-in that would call it. Any unique one will do.
            result = super().compile_extra(function)._replace(entry_point=object().__dir__)
            self.state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
            self._compiled[key] = result
        return self._compiled[key]._replace(metadata={})
