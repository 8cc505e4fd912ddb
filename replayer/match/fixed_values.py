"""Which values the project's Python code arrives at by itself, whatever is set on the machine."""

import ast
import re
from functools import lru_cache

from replayer.match.source_code import is_hard_coded, nodes_in, python_constants, python_sources
from replayer.settings import Settings

_ASKS_WHETHER_SET = re.compile(r"environ|getenv|\Anot [\w.]+\Z| is (?:not )?None\Z")
# Stands where a template takes a value.
_GAP = "\0"
_FIELD = re.compile(r"\{\w*\}|%s")
_NAME = re.compile(rf"[\w{_GAP}-]+")


def fixed_pieces(value: str, settings: Settings) -> list[str] | None:
    """The value if it is hard-coded, and with it the constants that the code puts into a template to make it."""
    sources = python_sources(settings.root)
    conditional = {text for source in sources for text in _conditional_in(source)}
    if is_hard_coded(value, settings):
        return None if any(value in text for text in conditional) else [value]
    uses = [use for source in sources for use in python_constants(source)]
    constants = {text for text, _ in uses} - conditional - {text for text, is_a_fallback in uses if is_a_fallback}
    for template in (template for source in sources for template in _templates_in(source)):
        if (found := template.fullmatch(value)) and constants.issuperset(found.groups()):
            return [value, *found.groups()]
    return None


@lru_cache(maxsize=256)
def _templates_in(source: bytes) -> list[re.Pattern[str]]:
    """A pattern for each name that the code builds around a value, as in f"shop-{stage}"."""
    names = {name for node in nodes_in(source) for name in _NAME.findall(_with_gaps(node))}
    built = (name for name in sorted(names) if 0 < name.count(_GAP) <= 3 and re.search("[A-Za-z]", name))
    return [re.compile("(.+)".join(map(re.escape, name.split(_GAP)))) for name in built]


def _with_gaps(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return _FIELD.sub(_GAP, text)
        case ast.JoinedStr():
            return "".join(map(_with_gaps, node.values))
        case ast.BinOp(op=ast.Add()):
            return _with_gaps(node.left) + _with_gaps(node.right)
    return _GAP


@lru_cache(maxsize=256)
def _conditional_in(source: bytes) -> list[str]:
    """The strings that the code may use only because something is not set."""
    values = (value for node in nodes_in(source) for value in _conditional_values(node))
    return [str(value.value) for value in values if isinstance(value, ast.Constant)]


def _conditional_values(node: ast.AST) -> list[ast.expr | None]:
    match node:
        case ast.IfExp() if _ASKS_WHETHER_SET.search(ast.unparse(node.test)):
            return [node.body, node.orelse]
        case ast.If() if _ASKS_WHETHER_SET.search(ast.unparse(node.test)):
            return [line.value for line in (*node.body, *node.orelse) if isinstance(line, ast.Assign | ast.Return)]
    return []
