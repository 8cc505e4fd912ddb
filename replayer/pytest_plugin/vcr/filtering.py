"""What a suite does to its traffic before it is compared, written or played."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from replayer.cassette import Interaction
from replayer.pytest_plugin.vcr.pairs import Pair, as_pair, changed_to
from replayer.pytest_plugin.vcr.sensitive import SensitiveData

if TYPE_CHECKING:
    from replayer.pytest_plugin.vcr.own_code import OwnCode

# A header that marks a request for which `before_record_request` returned None.
LEFT_OUT = "x-replayer-left-out"


class Filters:
    def __init__(self, code: "OwnCode | None", options: Mapping[str, Any]) -> None:
        self.code = code
        self.sensitive = SensitiveData(options.get("filter_sensitive_data") or (), _call)

    def __bool__(self) -> bool:
        return bool(self.code or self.sensitive)

    def loaded(self, pair: Pair) -> Pair | None:
        restored = self.sensitive.restore(pair) if self.sensitive else pair
        hooked = self.code.loaded(restored) if self.code else restored
        return hooked | {"request": self.sensitive.hide(hooked)["request"]} if hooked and self.sensitive else hooked

    def scrub_hook(self, item: Interaction) -> Interaction:
        """For an interaction that is being written, and for a request that is about to be compared."""
        if not item.request.url.startswith("http"):
            # vcrpy never showed a WebSocket to a hook.
            return changed_to(item, self.sensitive.hide(as_pair(item)))
        pair: Pair | None = as_pair(item)
        if self.code and pair:
            pair = self.code.saved(pair) if item.response else self.code.sent(pair)
        if pair is None:
            return replace(item, request=replace(item.request, headers=item.request.headers | {LEFT_OUT: "1"}))
        return changed_to(item, self.sensitive.hide(pair) if self.sensitive else pair)

    def keeps(self, item: Interaction) -> bool:
        return self.code is None or LEFT_OUT not in self.scrub_hook(item).request.headers


def _call(function: Any, pair: Pair) -> Any:
    from replayer.pytest_plugin.vcr.own_code import call_with

    return call_with(function, pair)
