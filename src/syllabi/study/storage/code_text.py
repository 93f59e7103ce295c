"""Source code without its comments and layout, spelled the same under every Python."""

import ast
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def spelled(node: Any) -> str:
    """A syntax tree as text. `ast.dump` and `ast.unparse` both differ between Pythons."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # some Pythons pad an f-string with empty parts
        return "f" + spelled([part for part in node.values if getattr(part, "value", "") != ""])
    if isinstance(node, ast.AST):
        # Each Python adds fields, which are empty in code that an earlier one could run.
        fields = sorted(item for item in ast.iter_fields(node) if item[1] not in (None, []))
        return f"{type(node).__name__}({','.join(f'{k}={spelled(v)}' for k, v in fields)})"
    return f"[{','.join(map(spelled, node))}]" if isinstance(node, list) else str(node)


def source_of(function: types.FunctionType) -> str | None:
    """The function's definition, unless it has no file, or that has been edited since it ran."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definitions, outlines = _parsed(text)
    if _outline(code) not in outlines:
        return None
    found = [node for node in definitions if _defines(node, code)]
    return spelled(found) if found else None


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and the code of all that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested(constant)


@functools.lru_cache(16)
def _parsed(text: str) -> tuple[list[Any], set[Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            code = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], set()
    definitions = [node for node in ast.walk(tree) if isinstance(node, _DEFINITIONS)]
    return definitions, set(map(_outline, nested(code)))


def _outline(code: types.CodeType) -> tuple[Any, ...]:
    # Not the bytecode, which a notebook compiles a little differently from a file.
    constants = tuple(value for value in code.co_consts if not isinstance(value, types.CodeType))
    return code.co_name, code.co_firstlineno, code.co_names, constants


def _defines(node: Any, code: types.CodeType) -> bool:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    if first != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if not isinstance(node, ast.Lambda):
        return True
    # Several may share a line.
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return any(
        column is None or start < (line, column) < end for line, _, column, _ in code.co_positions()
    )
