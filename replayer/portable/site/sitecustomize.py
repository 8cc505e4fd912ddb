"""Loaded by Python child processes, through PYTHONPATH: puts the guard's hooks in place."""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

_PACKAGE = "replayer.portable"
_HERE = os.path.dirname(__file__)  # noqa: PTH120 - pathlib is slow for a child to import

# Under its real name, though its parents may not be installed: a process must have only one copy of the hooks.
_spec = ModuleSpec(_PACKAGE, None, is_package=True)
_spec.submodule_search_locations = [os.path.dirname(_HERE)]  # noqa: PTH120
if sys.version_info >= (3, 8) and _PACKAGE not in sys.modules:
    sys.modules[_PACKAGE] = module_from_spec(_spec)
    import_module(_PACKAGE + ".child").follow()

# This file hides the interpreter's own sitecustomize, such as the one that coverage tools install.
sys.path[:] = [folder for folder in sys.path if folder != _HERE]
_hidden = PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(module_from_spec(_hidden))
