"""What to say of a request that differs only in the output of tools."""

from collections.abc import Sequence

from replayer.match.comparer import Comparer, Comparison
from replayer.match.explain import setting_line
from replayer.match.tool_outputs import TOOL, Output
from replayer.match.values import Difference


def tool_advice(comparer: Comparer, comparison: Comparison, found: Sequence[Difference]) -> list[str]:
    tools, settings = comparer.tools, comparer.bindings.settings
    old, new = (tools.found_in(view.get("body")) for view in (comparison.recorded, comparison.sent))
    recorded = {(output.path, output.tool): output.outcome for output in old}
    kept = [output for output in new if recorded.get((output.path, output.tool), ...) == output.outcome]
    holders = [[output for output in kept if _holds(output, difference)] for difference in found]
    if not (holders and all(holders)):
        return []
    names = list(dict.fromkeys(output.tool for output, *_ in holders))
    if any(tools.is_ignored(output) for output, *_ in holders):
        return ["A tool's output may be any, but later turns must repeat it. `recorded` is what this run first sent."]
    places = [TOOL + name for name in names]
    line = setting_line(settings, "ignore", places)
    return [f"Only the output of the tool {' and '.join(names)} differs. If that output doesn't count, {line}"]


def _holds(output: Output, difference: Difference) -> bool:
    return difference.path[: len(output.path) + 1] == ("body", *output.path)
