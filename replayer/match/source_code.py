"""Which values the project's own Python code spells out, as far as it has been imported."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

# What these are given counts only where nothing else is set.
_READS_A_SETTING = frozenset({"get", "getenv", "setdefault", "env", "config"})


def is_hard_coded(value: str, root: Path | None) -> bool:
    """A value that is some setting's fallback is not: it may be sent only because this machine sets nothing."""
    word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
    uses = {
        is_a_fallback
        for source in map(_read, _modules_below(root) if root else ())
        if value.encode(errors="replace") in source
        for text, is_a_fallback in _constants_in(source)
        if word.search(text)
    }
    return uses == {False}


def _modules_below(root: Path) -> Iterator[str]:
    for module in list(sys.modules.values()):
        # A lazy module loads at the first ordinary look at it.
        file = (
            object.__getattribute__(module, "__dict__").get("__file__")
            if issubclass(type(module), ModuleType)
            else None
        )
        if isinstance(file, str) and file.startswith(f"{root}{os.sep}") and "site-packages" not in file:
            yield file


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes() if file.endswith(".py") else b""
    except OSError:
        return b""


@lru_cache(maxsize=256)
def _constants_in(source: bytes) -> list[tuple[str, bool]]:
    """Each string and integer but docstrings, with whether it is a fallback."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It has been edited since it was imported.
        return []
    fallbacks = {child for node in nodes for child in _fallbacks_in(node)}
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [
        (str(node.value), node in fallbacks)
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int) and node not in docstrings
    ]


def _fallbacks_in(node: ast.AST) -> list[ast.expr | None]:
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            defaults = [keyword.value for keyword in node.keywords if keyword.arg == "default"]
            return [*defaults, *(node.args[1:] if name in _READS_A_SETTING else ())]
        case ast.BoolOp(op=ast.Or()):
            return [*node.values[1:]]
        case ast.ClassDef() if any(ast.unparse(base).endswith("Settings") for base in node.bases):
            return [line.value for line in node.body if isinstance(line, ast.AnnAssign)]
    return []
