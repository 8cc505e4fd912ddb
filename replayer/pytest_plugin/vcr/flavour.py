"""Which of the two plugins a suite was written for. Both have a fixture named `vcr`, with different meanings."""

import ast
import re
from contextlib import suppress

import pytest

from replayer.pytest_plugin.detection import source_files

PYTEST_RECORDING, PYTEST_VCR = "pytest_recording.plugin", "pytest_vcr"
_TAKES_THE_FIXTURE = re.compile(rb"def (?!test|pytest_)\w+\((?:[^()]*[\s,])?vcr(?:_cassette)?\s*[,:)]")
_CONFIGURES = re.compile(r"\bvcr\.(?:use_cassette|register_\w+|match_on =|serializer =)")
_WIDE_SCOPE = re.compile(r"scope='(?!function)")


def is_loaded(plugins: pytest.PytestPluginManager, module: str) -> bool:
    return any(getattr(plugin, "__name__", None) == module for plugin in plugins.get_plugins())


def needs_pytest_vcrs_fixtures(config: pytest.Config) -> bool:
    """A fixture's scope must be known before any test is imported, so this goes by the source."""
    if is_loaded(config.pluginmanager, PYTEST_VCR):
        return True
    for file in source_files(config):
        with suppress(OSError, SyntaxError, ValueError):
            source = file.read_bytes()
            if (
                b"vcr" in source
                and _TAKES_THE_FIXTURE.search(source)
                and any(map(_is_sign, ast.walk(ast.parse(source))))
            ):
                return True
    return False


def _is_sign(node: ast.AST) -> bool:
    """Whether this is a fixture that would not work with pytest-recording's `vcr`."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    decorators, takes = " ".join(map(ast.unparse, node.decorator_list)), [arg.arg for arg in node.args.args]
    if "fixture" not in decorators:
        return False
    if "vcr" in takes and (_WIDE_SCOPE.search(decorators) or _CONFIGURES.search(ast.unparse(node))):
        return True
    return node.name == "vcr_cassette" and node.name in takes
