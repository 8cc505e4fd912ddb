"""What the project's own code spells out and reads: its imported Python modules, or its JavaScript and TypeScript."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from replayer.runs import Run, under_way
from replayer.settings import Settings

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?\Z")
_NOT_SOURCE = frozenset({"node_modules", "site-packages", "dist", "build", "coverage"})
_STRING = r""""(?:\\.|[^"\n\\])*+"|'(?:\\.|[^'\n\\])*+'|`[^`]*+`"""
_FALLBACK = r"(?:\?\?|\|\||default[(:])=?\s*"
_COMMENT_OR_STRING = re.compile(rf"//.*|/\*(?s:.*?)\*/|(?P<fallback>{_FALLBACK})?(?P<string>{_STRING})")
# What these are given counts only where nothing else is set.
_READS_A_SETTING = frozenset({"get", "getenv", "setdefault", "env", "config"})


def is_hard_coded(value: str, settings: Settings) -> bool:
    """A value that is some setting's fallback is not: it may be sent only because this machine sets nothing."""
    if settings.root is None:
        return False
    is_javascript = settings.surroundings.syntax == "javascript"
    sources = map(_read, _scripts_below(settings.root)) if is_javascript else python_sources(settings.root)
    constants_in = _strings_in_script if is_javascript else python_constants
    word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
    uses = {
        is_a_fallback
        for source in sources
        if value.encode(errors="replace") in source
        for text, is_a_fallback in constants_in(source)
        if word.search(text)
    }
    return uses == {False}


def may_miss_its_dummy(variable: str, settings: Settings) -> bool:
    """Whether the code reads a variable where no test has set it: at import, or from a file."""
    if settings.root is None:
        return False
    if settings.surroundings.syntax == "javascript":
        read = re.compile(rb"""env(?:\.|\[['"])%b\b""" % re.escape(variable.encode()))
        return any(read.search(_read(file)) for file in _scripts_below(settings.root))
    last_word = variable.rpartition("_")[2].lower().encode()
    sources = python_sources(settings.root)
    return any(variable in _read_early(source) for source in sources if last_word in source.lower())


@lru_cache(maxsize=1024)
def _read_early(source: bytes) -> set[str]:
    try:
        return set(_early_reads(ast.parse(source), is_at_import=True))
    except SyntaxError:
        return set()


def _early_reads(node: ast.AST, *, is_at_import: bool) -> Iterator[str]:
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=arguments):
            # These only ask whether it is set.
            if name in ("skipif", "bool"):
                return
            is_early = is_at_import or not re.search("getenv|environ", ast.unparse(node.func))
            if name in _READS_A_SETTING and is_early and arguments and isinstance(arguments[0], ast.Constant):
                yield str(arguments[0].value)
        case ast.Compare() | ast.UnaryOp():
            return
        case ast.If():
            children = [*node.body, *node.orelse]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            children = [node.args, *node.decorator_list]
            for line in node.body:
                yield from _early_reads(line, is_at_import=False)
        case ast.ClassDef() if _is_settings_class(node):
            yield from _variables_of(node)
    for child in children:
        yield from _early_reads(child, is_at_import=is_at_import and not isinstance(node, ast.Lambda))


def _variables_of(settings: ast.ClassDef) -> Iterator[str]:
    """Any string in the class may be a field's alias, or the prefix of all its variables."""
    strings = [str(node.value) for node in ast.walk(settings) if isinstance(node, ast.Constant)]
    fields = [ast.unparse(line.target) for line in settings.body if isinstance(line, ast.AnnAssign)]
    return (f"{start}{end}".upper() for start in ("", *strings) for end in ("", *fields))


def _is_settings_class(node: ast.ClassDef) -> bool:
    return any(ast.unparse(base).endswith("Settings") for base in node.bases)


def python_sources(root: Path | None) -> list[bytes]:
    return _sources_so_far(root, under_way[-1], len(sys.modules)) if root else []


@lru_cache(maxsize=1)
def _sources_so_far(root: Path, run: Run, module_count: int) -> list[bytes]:
    """Finding them costs more than a test, so it is done again only for another run, or after an import."""
    return list(map(_read, _own_modules(root, _top_level_names(root, run))))


@lru_cache(maxsize=1)
def _top_level_names(root: Path, run: Run) -> frozenset[str]:
    """What the project may have installed a copy of, as tox does."""
    packages = (file.parent for file in root.glob("*/__init__.py"))
    return frozenset(path.name for path in (*packages, *root.glob("src/*")))


def _scripts_below(root: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not name.startswith(".") and name not in _NOT_SOURCE]
        yield from (f"{folder}{os.sep}{name}" for name in names if _SCRIPT.search(name))


def _strings_in_script(source: bytes) -> list[tuple[str, bool]]:
    tokens = _COMMENT_OR_STRING.finditer(source.decode(errors="replace"))
    return [(token["string"], bool(token["fallback"])) for token in tokens if token["string"]]


def _own_modules(root: Path, top_level_names: frozenset[str]) -> Iterator[str]:
    for module in list(sys.modules.values()):
        # A lazy module loads at the first ordinary look at it.
        file = (
            object.__getattribute__(module, "__dict__").get("__file__")
            if issubclass(type(module), ModuleType)
            else None
        )
        if not (isinstance(file, str) and file.endswith(".py")):
            continue
        _, is_installed, inner = file.rpartition(f"site-packages{os.sep}")
        if not is_installed:
            if file.startswith(f"{root}{os.sep}"):
                yield file
        # Others' packages may share a namespace with the project's.
        elif inner.partition(os.sep)[0] in top_level_names and any(
            (root / top / inner).exists() for top in ("src", "")
        ):
            yield file


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError:
        return b""


@lru_cache(maxsize=256)
def python_constants(source: bytes) -> list[tuple[str, bool]]:
    """Each string and integer but docstrings, with whether it is a fallback."""
    nodes = nodes_in(source)
    fallbacks = {child for node in nodes for child in _fallbacks_in(node)}
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [
        (str(node.value), node in fallbacks)
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int) and node not in docstrings
    ]


def nodes_in(source: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It has been edited since it was imported.
        return []


def _fallbacks_in(node: ast.AST) -> list[ast.expr | None]:
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            defaults = [keyword.value for keyword in node.keywords if keyword.arg == "default"]
            return [*defaults, *(node.args[1:] if name in _READS_A_SETTING else ())]
        case ast.BoolOp(op=ast.Or()):
            return [*node.values[1:]]
        case ast.ClassDef() if _is_settings_class(node):
            return [line.value for line in node.body if isinstance(line, ast.AnnAssign)]
    return []
