"""`lint-imports` finds cycles among a package's parts, but none that leads through the package's own `__init__.py`."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("replayer", "recorder", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises an error that names its modules.
    TopologicalSorter(imports).prepare()
    # This import is inside a function, and those count too.
    assert "replayer.pytest_plugin.assembly" in imports["replayer.pytest_plugin"]
