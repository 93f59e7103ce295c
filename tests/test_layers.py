"""Imports run downward only."""

import ast
import subprocess
import sys
from pathlib import Path

import syllabi

PACKAGE = Path(syllabi.__file__).parent
# From the bottom up. Every other top-level module is the core, below them all.
LAYERS = ["runlog", "syllabuses", "benchmarks", "adapters", "study", "report", "cli", "comparison"]


def height(name):
    return LAYERS.index(name) if name in LAYERS else -1


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_layer_above_its_own():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported_by(path) if not layer.startswith("__") else ():
            package, _, rest = name.partition(".")
            if package == "syllabi" and height(rest.partition(".")[0]) > height(layer):
                upward.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert upward == []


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
