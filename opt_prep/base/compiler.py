"""Shortens compilation, through private parts of Numba.

Numba optimises every step, with all that the step calls, and makes machine code of it, only to do both again
in each caller. Here that is done once, in the kernel.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba.core import codegen, compiler

# These passes are for closures, `with` and expressions on whole arrays, none of which a kernel has.
_IDLE_PASSES = ("inline_closure_likes", "with_lifting", "nopython_rewrites")


class _KernelLibrary(codegen.JITCodeLibrary):
    """Code that is optimised once. Numba's earlier rounds are for reference counts, which kernels lack."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.is_declaration:
                continue
            # The wrapper only unpacks the arguments, yet is often longer than its kernel.
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
            # Only steps that ask for it are copied into their callers, which is slow to compile.
            elif function.name.startswith("_ZN8opt_prep") and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # LLVM may drop the arguments that a private step does not use, and those are most of an array's.
        # "internal" is not enough. It leaves the step's name in the symbol table of the process, and a later
        # function that holds the same step would call this copy, with the arguments that it no longer takes.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "private"
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = False
        # Loops over text mostly run a few times, and there are many of them.
        options.loop_unrolling = not self.name.startswith("opt_prep.text.")
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _UnfinishedLibrary(_KernelLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LeanCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (compiler_pass, description)
            for compiler_pass, description in pipeline.passes
            if compiler_pass.name() not in _IDLE_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_LeanCompiler):
    """Makes machine code of a kernel and of all its steps."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(
            self.state.targetctx.codegen(), f"{function.__module__}.{function.__name__}"
        )
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class StepCompiler(_LeanCompiler):
    """Takes a step only as far as LLVM's code, which a kernel then links in."""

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
