"""A kernel's own copies of its steps, which no other compiled code may reach."""

import os
import subprocess
import sys

from tests.runs.support import ROOT

_KERNEL = """
from opt_prep.base.bits import bytes_between
from opt_prep.base.kernels import kernel

@kernel
def ones_and_twos(data):
    return bytes_between(data, 0, 1, 2)
"""
# The kernel's constants let LLVM drop arguments of `_compare_near_end`, which the second caller passes.
_TWO_CALLERS = """
import numba, numpy
from numba.core.registry import cpu_target
from first_caller import bytes_between, ones_and_twos

data = numpy.arange(10, dtype=numpy.uint8)
print(ones_and_twos(data), sum(ones_and_twos.stats.cache_hits.values()))

(compiled,) = ones_and_twos.overloads.values()
functions = compiled.library._get_module_for_linking().functions
(step,) = [function.name for function in functions if "_compare_near_end" in function.name]
print(cpu_target.target_context.codegen()._engine._ee.get_function_address(step), flush=True)

print(numba.njit(bytes_between)(data, 0, 3, 5))
"""


def test_a_later_caller_of_a_step_does_not_get_the_copy_in_a_compiled_or_loaded_kernel(tmp_path):
    (tmp_path / "first_caller.py").write_text(_KERNEL)
    variables = os.environ | {"OPT_PREP_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    for cache_hits in (0, 1):
        printed = subprocess.check_output([sys.executable, "-c", _TWO_CALLERS], cwd=tmp_path, env=variables)
        first_answer, hits, address_of_the_copy, second_answer = map(int, printed.split())
        assert (first_answer, hits) == (0b110, cache_hits)
        assert address_of_the_copy == 0
        assert second_answer == 0b111000
