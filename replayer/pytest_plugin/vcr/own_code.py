"""The suite's hooks, matchers, serializer and persister, run by vcrpy's own classes. Nothing is patched."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from vcr import matchers
from vcr.cassette import Cassette
from vcr.persisters.filesystem import FilesystemPersister
from vcr.request import Request as VcrRequest
from vcr.serializers import compat, jsonserializer, yamlserializer

from replayer.cassette import Request
from replayer.pytest_plugin.vcr.options import DEFAULT_MATCHERS, PARTS_OF, chosen_matchers
from replayer.pytest_plugin.vcr.pairs import Pair, stored_request

_NOT_FOR_A_CASSETTE = ("path", "path_transformer", "func_path_generator", "record_on_exception")
# Replayer does these itself, with or without vcrpy.
_OURS = ("filter_sensitive_data", "ignore_hosts", "ignore_localhost", "record_mode")


class OwnCode:
    def __init__(self, vcr: Any, options: Mapping[str, Any]) -> None:
        """`vcr` is the suite's `VCR`."""
        self.whole = _for_a_cassette(vcr, {**options, "record_mode": "none"})
        self._config = _for_a_cassette(vcr, {**options, **dict.fromkeys(_OURS, ()), "record_mode": "none"})
        names = chosen_matchers(options) or DEFAULT_MATCHERS
        usual = {name for name in names if name in PARTS_OF and vcr.matchers[name].__module__ == matchers.__name__}
        self.own_matchers = [vcr.matchers[name] for name in names if name not in usual]
        self.usual_matchers = usual
        self.has_own_persister = self._config["persister"] is not FilesystemPersister
        self.reads_files = self.has_own_persister or self._config["serializer"] not in (yamlserializer, jsonserializer)

    def read(self, path: str) -> list[Pair] | None:
        """None if there is no such cassette."""
        try:
            requests, responses, *_ = self._config["persister"].load_cassette(path, self._config["serializer"])
        except FileNotFoundError:
            return None
        return [_from_vcrpy(*pair) for pair in zip(requests, responses, strict=True)]

    def loaded(self, pair: Pair) -> Pair | None:
        """As the hooks leave an interaction that is read. None if they drop it."""
        cassette = Cassette.load(path="", **self._config | {"persister": _InMemory(pair)})
        return _from_vcrpy(*cassette.data[0]) if cassette.data else None

    def saved(self, pair: Pair) -> Pair | None:
        """As the hooks leave an interaction that is written. None if they drop it."""
        memory = _InMemory(None)
        cassette = Cassette(path="", **self._config | {"persister": memory})
        cassette.append(*to_vcrpy(pair))
        cassette._save()
        return memory.pair

    def sent(self, pair: Pair) -> Pair | None:
        """As the hooks leave a request that has no reply yet. None if they leave it out."""
        request = self._config["before_record_request"](VcrRequest(**pair["request"]))
        return _from_vcrpy(request, pair["response"]) if request else None

    def objection(self, sent: Request, recorded: Request) -> str | None:
        """The name of a matcher of the suite's that tells the two apart."""
        if not self.own_matchers:
            return None
        requests = VcrRequest(**stored_request(sent)), VcrRequest(**stored_request(recorded))
        _, failures = matchers.get_matchers_results(*requests, self.own_matchers)
        return failures[0][0] if failures else None


class _InMemory:
    """A persister that holds one interaction."""

    def __init__(self, pair: Pair | None) -> None:
        self.pair = pair

    def load_cassette(self, path: str, serializer: object) -> tuple[list[Any], list[Any]]:
        assert self.pair
        request, response = to_vcrpy(self.pair)
        return [request], [response]

    def save_cassette(self, path: str, cassette: Mapping[str, list[Any]], serializer: object) -> None:
        self.pair = next(map(_from_vcrpy, cassette["requests"], cassette["responses"]), None)


def to_vcrpy(pair: Pair) -> tuple[Any, Any]:
    sent = pair["request"]
    request = VcrRequest(sent["method"], sent["uri"], sent.get("body"), sent.get("headers") or {})
    return request, compat.convert_to_bytes(deepcopy(pair["response"]))


def call_with(function: Callable[..., Any], pair: Pair) -> Any:
    return function(*to_vcrpy(pair))


def _from_vcrpy(request: Any, response: Any) -> Pair:
    # `body` would be a file or an iterator, if the client's was.
    sent = {"method": request.method, "uri": request.uri, "body": request._body, "headers": dict(request.headers)}
    return {"request": sent, "response": response}


def _for_a_cassette(vcr: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in vcr.get_merged_config(**options).items() if name not in _NOT_FOR_A_CASSETTE}
