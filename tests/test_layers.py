"""Imports run downward only, with no circle, and no folder is crowded."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import syllabi

PACKAGE = Path(syllabi.__file__).parent
LAYERS = [  # from the bottom up
    "core",
    "syllabuses",
    "selectors",
    "runlog",
    "data",
    "adapters",
    "benchmarks",
    "curves",
    "study",
    "report",
    "comparison",
    "cli",
]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports():
    """Each import within the package, even inside a function, as two tuples of path parts."""
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).with_suffix("").parts
        for name in imported_by(path) if not importer[0].startswith("__") else ():
            package, *parts = name.split(".")
            if package == "syllabi" and parts and not parts[0].startswith("__"):
                yield importer, tuple(parts)


def test_no_module_imports_from_a_layer_above_its_own():
    found = list(imports())
    assert len(found) > 100
    assert [pair for pair in found if LAYERS.index(pair[1][0]) > LAYERS.index(pair[0][0])] == []


def test_no_files_or_folders_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for importer, imported in imports():
        for depth, (mine, theirs) in enumerate(zip(importer, imported, strict=False), start=1):
            if mine != theirs:
                graph[importer[:depth]].add(imported[:depth])
                break
    graphlib.TopologicalSorter(graph).prepare()  # raises, and names the circle


def test_no_folder_has_over_twelve_modules():
    sizes = {path.parent: len(list(path.parent.glob("[!_]*.py"))) for path in PACKAGE.rglob("*.py")}
    assert {folder: size for folder, size in sizes.items() if size > 12} == {}


def test_importing_syllabi_loads_numpy_and_nothing_else():
    code = (
        "import sys, numpy.random; before = set(sys.modules); import syllabi; "
        "new = {name.partition('.')[0] for name in set(sys.modules) - before}; "
        "print(sorted(new - sys.stdlib_module_names - {'numpy'}))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "['syllabi']"


def test_every_public_name_exists():
    assert [name for name in syllabi.__all__ if not hasattr(syllabi, name)] == []
