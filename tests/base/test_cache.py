"""The cache of compiled code, in real processes that run a copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from opt_prep.base import cache
from tests.runs.support import ROOT

_FILES = {
    "base/unit.py": "UNIT = 1\n",
    "text/addition.py": """
from opt_prep.base.unit import UNIT
from opt_prep.base.kernels import step

@step
def add(total, value):
    return total + UNIT * value
""",
    "text/summing.py": """
from opt_prep.base.kernels import kernel
from opt_prep.text import addition

@kernel
def total(values):
    result = 0
    for value in values:
        result = addition.add(result, value)
    return result
""",
}
_SCRIPT = """
import logging, numba, numba.core.caching as caching, numba.core.cpu as cpu, numpy
{change}
from opt_prep.text.summing import total
logging.basicConfig(level=logging.INFO)
print(total(numpy.arange(5)), sum(total.stats.cache_misses.values()))
"""
COMPILED, LOADED = 1, 0


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(ROOT / "opt_prep", tmp_path / "opt_prep")
    for name, source in _FILES.items():
        (copy / name).write_text(source)
    return copy


@pytest.fixture
def run(package, tmp_path):
    """Start processes all at once. Gives each one's total, and whether it had to compile."""

    def run(count=1, change="", **variables):
        variables = {**os.environ, "OPT_PREP_CACHE": str(tmp_path / "cache"), **variables}
        command = [sys.executable, "-B", "-c", _SCRIPT.format(change=change)]
        processes = [
            subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE)
            for _ in range(count)
        ]
        return [tuple(map(int, process.communicate()[0].split())) for process in processes]

    return run


def test_many_jobs_fill_one_cache_and_a_damaged_file_is_compiled_again(run, tmp_path):
    assert {(10, COMPILED)} <= set(run(3)) <= {(10, COMPILED), (10, LOADED)}
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert run() + run() == [(10, COMPILED), (10, LOADED)]


def test_a_change_to_a_step_or_a_constant_in_another_package_is_noticed(run, package):
    assert run() == [(10, COMPILED)]
    (package / "base/unit.py").write_text("UNIT = 2\n")
    assert run() == [(20, COMPILED)]
    (package / "text/addition.py").write_text(_FILES["text/addition.py"].replace("+", "-"))
    assert run() == [(-20, COMPILED)]
    (package / "commands/main.py").write_text("")
    assert run() == [(-20, LOADED)]


@pytest.mark.parametrize(
    "change",
    [
        "del numba.core.compiler.CompileResult._rebuild",
        "numba.core.compiler.CompileResult._rebuild = lambda: None",
        "caching.NullCache.a_new_hook = print",
    ],
)
def test_it_compiles_when_numbas_private_parts_have_changed(run, change):
    assert run() + run(change=change) == [(10, COMPILED)] * 2


def test_it_compiles_without_numbas_private_options(run):
    assert run(change="del cpu.CPUTargetOptions") == [(10, COMPILED)]


def test_a_numba_newer_than_the_tested_ones_compiles_steps_its_own_way(run, package):
    (package / "base/compiler.py").write_text("raise ImportError")
    assert run(change="numba.version_info = numba.version_info._replace(short=(9, 0))") == [(10, COMPILED)]


def test_a_missing_kernel_starts_the_second_process_and_a_cached_one_does_not(run, package, tmp_path):
    (package / "matching" / "marking.py").write_text("def mark():\n    open('mark', 'x')\n")
    # At exit it waits for that process before ending it.
    change = (
        "import subprocess; subprocess.Popen.kill = subprocess.Popen.wait\n"
        "from opt_prep.base import cache; cache.allow_warming('opt_prep.matching.marking', 'mark')"
    )
    assert run(change=change) == [(10, COMPILED)]
    (tmp_path / "mark").unlink()
    assert run(change=change) == [(10, LOADED)]
    assert not (tmp_path / "mark").exists()


def test_the_second_process_compiles_for_the_types_that_select_uses(tmp_path):
    script = """
import opt_prep
from opt_prep.commands.warming import compile_later_kernels
from opt_prep.text import markup, sentences, words
from opt_prep.text.scanned import _copy_sentences
from opt_prep.matching import transport

kernels = markup.find_markup, sentences._scan_documents, words._scan_sentences, transport.solve_by_scaling
kernels += (_copy_sentences,)
compile_later_kernels()
print(*(len(each.signatures) for each in kernels))
opt_prep.select_files(dataset="demo", out="shards")
print(*(len(each.signatures) for each in kernels))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["0 0 1 1 1", "0 1 1 1 1"]


def test_the_second_process_compiles_for_the_types_that_mine_uses(tmp_path):
    script = """
import sys, opt_prep
from opt_prep.commands.warming import compile_passage_kernels
from opt_prep.matching.passages import edges, growing

kernels = growing._grow_pairs, edges._trim_to_copies, edges._follow_copies, edges._are_mostly_letters
compile_passage_kernels()
print(*(len(each.signatures) for each in (*kernels, growing._search_pairs)))
opt_prep.mine(sys.argv[1], out="shards")
print(*(len(each.signatures) for each in (*kernels, growing._search_pairs)))
"""
    essays = ROOT / "examples" / "essays"
    printed = subprocess.check_output([sys.executable, "-c", script, essays], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["1 1 1 1 1"] * 2


def test_a_new_kernel_may_call_one_from_the_cache(run, package):
    (package / "matching" / "calling.py").write_text(
        "from opt_prep.text import summing\nfrom opt_prep.base.kernels import kernel\n\n"
        "@kernel\ndef twice(values):\n    return 2 * summing.total(values)\n"
    )
    change = "from opt_prep.matching.calling import twice; assert twice(numpy.arange(3)) == 6"
    assert run() + run(change=change) + run(change=change) == [(10, COMPILED), (10, LOADED), (10, LOADED)]


def test_a_change_to_our_compiler_is_noticed(run, package):
    assert run() == [(10, COMPILED)]
    with (package / "base/compiler.py").open("a") as compiler:
        compiler.write("# Changed.\n")
    assert run() == [(10, COMPILED)]


def test_it_runs_with_nowhere_to_cache(run):
    # Not even root can make a folder below /dev/null, as it could in a read-only one.
    assert run(HOME=os.devnull, XDG_CACHE_HOME="", OPT_PREP_CACHE="", NUMBA_CACHE_DIR="") == [(10, COMPILED)]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_any_damage_to_a_cached_file_reads_as_its_absence(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("OPT_PREP_CACHE", str(tmp_path))
    cache.store("table", 1, b"content")
    assert cache.load("table", 1) == b"content"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load("table", 1) is None
