"""The shape of the package, as docs/development.md describes it."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import opt_prep

# The first column of the table of packages.
ORDER = re.findall(
    r"(?m)^\| `(\w+)` \|", (Path(__file__).parents[1] / "docs/development.md").read_text("utf-8")
)
PACKAGE = Path(opt_prep.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in PACKAGE.glob("*/**/*.py")
}


def imports_of(tree):
    """Our own modules that it imports anywhere, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            for each in node.names:
                whole = f"{node.module}.{each.name}"
                if whole.startswith("opt_prep.") and each.name != "__version__":
                    name = whole.removeprefix("opt_prep.")
                    yield name if name in TREES else name.rpartition(".")[0]
        elif isinstance(node, ast.Import):
            yield from (each.name[9:] for each in node.names if each.name.startswith("opt_prep"))


def test_imports_point_only_to_earlier_packages():
    assert {name for name in TREES if "." not in name} == set(ORDER)
    backward = [
        (module, imported)
        for module, tree in TREES.items()
        for imported in imports_of(tree)
        if ORDER.index(imported.split(".")[0]) > ORDER.index(module.split(".")[0])
    ]
    assert not backward


def test_no_modules_import_each_other():
    graph = {module: set(imports_of(tree)) for module, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(TREES)


def test_a_class_name_means_one_thing():
    names = collections.Counter(
        node.name.lstrip("_")
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]
