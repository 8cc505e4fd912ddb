"""The `unordered` setting: arrays whose order doesn't count."""

from collections.abc import Callable
from typing import Any

from replayer.cassette.jsonpath import JsonPath
from replayer.match.values import canonical


def in_recorded_order(
    recorded: Any,
    sent: Any,
    is_unordered: Callable[[JsonPath], bool],
    distance: Callable[[Any, Any, JsonPath], int],
    path: JsonPath = (),
) -> Any:
    """`sent`, with the items of each such array moved to the places of the recorded items that are most like them."""

    def arranged(old: Any, new: Any, step: str | int) -> Any:
        return in_recorded_order(old, new, is_unordered, distance, (*path, step))

    if recorded == sent:
        return sent
    if isinstance(recorded, dict) and isinstance(sent, dict):
        return {key: arranged(recorded[key], item, key) if key in recorded else item for key, item in sent.items()}
    if not (isinstance(recorded, list) and isinstance(sent, list)):
        return sent
    if not is_unordered(path):
        return [*map(arranged, recorded, sent, range(len(sent))), *sent[len(recorded) :]]

    spare: dict[bytes | None, list[int]] = {}
    for j, item in enumerate(sent):
        spare.setdefault(canonical(item), []).append(j)
    placed = {i: sent[equal.pop()] for i, item in enumerate(recorded) if (equal := spare.get(canonical(item)))}
    left = {j: sent[j] for indexes in spare.values() for j in indexes}
    choices = {(i, j): arranged(old, left[j], i) for i, old in enumerate(recorded) if i not in placed for j in left}
    for i, j in sorted(choices, key=lambda pair: distance(recorded[pair[0]], choices[pair], (*path, pair[0]))):
        if i not in placed and j in left:
            placed[i] = choices[i, j]
            del left[j]
    return [*(placed[i] for i in sorted(placed)), *left.values()]
