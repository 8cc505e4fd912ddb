"""One use of a vcrpy cassette: its options, turned into a session's plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytest

from replayer.cassette import Interaction
from replayer.errors import UsageError
from replayer.pytest_plugin.vcr import flags
from replayer.pytest_plugin.vcr.file import VcrFile
from replayer.pytest_plugin.vcr.filtering import Filters
from replayer.pytest_plugin.vcr.matching import Matching
from replayer.pytest_plugin.vcr.names import holds_cassette
from replayer.pytest_plugin.vcr.options import (
    DEFAULT_MATCHERS,
    EVERY_PART,
    PARTS_OF,
    chosen_matchers,
    needs_own_code,
    translate,
)
from replayer.scrub.hook import apply_hook
from replayer.session.plan import Plan
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.pytest_plugin.vcr.own_code import OwnCode


@cache
def has_vcrpy() -> bool:
    return find_spec("vcr") is not None


def new_vcr(**options: Any) -> Any:
    """vcrpy's `VCR`. Importing it loads every HTTP client that is installed, so only suites that need it do."""
    if not has_vcrpy():
        raise pytest.UsageError("this suite uses vcrpy's own classes. Install vcrpy")
    from vcr import VCR

    return VCR(**options)


def options_of(vcr: Any) -> dict[str, Any]:
    """What has been set on a `VCR`, by the suite's hook or fixture."""
    usual = vars(new_vcr())
    names = usual.keys() - {"matchers", "serializers", "record_mode"}
    return {name: getattr(vcr, name) for name in names if name[0] != "_" and getattr(vcr, name) != usual[name]}


class Usage:
    def __init__(
        self, config: pytest.Config, plan: Plan, path: str, extras: Sequence[str], options: Mapping[str, Any], vcr: Any
    ) -> None:
        """`plan` is the one that a test without the marker would get. `vcr` is the suite's `VCR`, if it has one."""
        self.options, self._vcr = options, vcr
        self.record_mode = flags.record_mode_of(config.option, options.get("record_mode"))
        mode = flags.mode_for(config.option, self.record_mode, has_cassette=holds_cassette(path))
        self.lacks_vcrpy = needs_own_code(options) and not has_vcrpy()
        if self.lacks_vcrpy and mode.goes_live:
            raise UsageError("this suite's hooks may keep secrets out of a recording, and they need vcrpy. Install it")
        code = self.code if (vcr or needs_own_code(options)) and has_vcrpy() else None
        self.filters = filters = Filters(code, options)
        parts = self._compared_parts(code)
        settings = translate(plan.settings, options, parts)
        settings = replace(settings, secret_patterns=(*settings.secret_patterns, *filters.sensitive.patterns))
        self.file = VcrFile(path, extras, filters, settings)
        self.matching = Matching(
            settings,
            parts,
            code.objection if code else lambda sent, recorded: None,
            is_live=mode.goes_live,
            allows_repeats=bool(options.get("allow_playback_repeats")),
            may_change_urls=any(map(options.get, ("before_record", "before_record_request"))),
        )
        hook = _chained(filters.scrub_hook, settings) if filters else settings.scrub_hook
        rules = settings.vcr_rules._replace(new_matcher=self.matching.new_matcher)
        self.plan = replace(
            plan,
            mode=mode,
            file=self.file,
            settings=replace(settings, scrub_hook=hook, vcr_rules=rules),
            is_shared=True,
            # To vcrpy, a server on this machine is one like any other.
            loopback_calls="none" if options.get("ignore_localhost") else "all",
            answers_closed_port=self.matching.may_answer_elsewhere,
            allows_leftovers=True,
            orphans=None,
        )

    @cached_property
    def code(self) -> "OwnCode":
        from replayer.pytest_plugin.vcr.own_code import OwnCode

        try:
            return OwnCode(self._vcr or new_vcr(), self.options)
        except KeyError as error:
            raise UsageError(f"vcr: {error.args[0]}") from None

    def _compared_parts(self, code: "OwnCode | None") -> frozenset[str]:
        """The parts of a request that vcrpy's own matchers compare, of those that the suite uses."""
        names = code.usual_matchers if code else set(chosen_matchers(self.options) or DEFAULT_MATCHERS)
        if not PARTS_OF.keys() >= names:
            return EVERY_PART  # What a matcher that can't be run compares is unknown.
        return frozenset(part for name in names for part in PARTS_OF[name])


def _chained(first: Callable[[Interaction], Interaction], settings: Settings) -> Callable[[Interaction], Interaction]:
    return lambda item: apply_hook(settings, first(item))
