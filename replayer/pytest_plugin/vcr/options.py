"""The vcrpy options that need none of the suite's code, as settings."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from replayer.settings import Settings, VcrRules

DEFAULT_MATCHERS = ("method", "scheme", "host", "port", "path", "query")
# Each of vcrpy's matchers, and the parts of a request that it compares.
PARTS_OF: dict[str, set[str]] = {
    **{part: {part} for part in ("method", "scheme", "host", "port", "path", "query", "body")},
    **{name: {"scheme", "host", "port", "path", "query", "query order"} for name in ("uri", "url")},
    "raw_body": {"body"},
    "headers": {"header"},
}
EVERY_PART = frozenset[str]().union(*PARTS_OF.values())
HOOKS = (
    "before_record",
    "before_record_request",
    "before_record_response",
    "before_save_interaction",
    "after_load_interaction",
)
FILTERS = ("filter_query_parameters", "filter_post_data_parameters", "filter_headers")
_MATCHED_BY_US: frozenset[Any] = frozenset({"method", "host", "path", "query", "header", "body"})


def chosen_matchers(options: Mapping[str, Any]) -> tuple[str, ...] | None:
    """None where the suite leaves matching to the default."""
    if options.get("match_on") is None and not options.get("additional_matchers"):
        return None
    return *options.get("match_on", DEFAULT_MATCHERS), *options.get("additional_matchers", ())


def needs_own_code(options: Mapping[str, Any]) -> bool:
    return (
        any(map(options.get, (*HOOKS, "persister")))
        or options.get("serializer", "yaml") not in ("yaml", "json")
        or not PARTS_OF.keys() >= set(chosen_matchers(options) or ())
        or any(callable(item[1]) for name in FILTERS for item in options.get(name, ()) if not isinstance(item, str))
    )


def translate(settings: Settings, options: Mapping[str, Any], parts: frozenset[str]) -> Settings:
    """`parts` are those that the suite's matchers compare.

    Headers and bodies count too, unless it chose its matchers, or has `ignore = ["body"]` to be compared as before.
    """
    is_as_before = chosen_matchers(options) is not None or "body" in settings.ignore
    queries, fields, headers = (_names(options.get(name, ())) for name in FILTERS)
    depth = ".." if options.get("filter_nested_post_data_parameters") else ""
    ignore = [place for place in settings.ignore if not (place == "body" and "body" in parts)]
    ignore += [f"query.{name}" for name in queries] + [f"${depth}['{name}']" for name in fields]
    # Suites also filter these for being noise, and replies can't do without them.
    private_headers = [name for name in headers if not name.lower().startswith(("content-", "accept"))]
    hosts = [host for host in options.get("ignore_hosts", ()) if isinstance(host, str)]
    return replace(
        settings,
        ids="keep",
        ignore=(*ignore, *(f"header.{name}" for name in headers)),
        secret_fields=(*settings.secret_fields, *(name.lower() for name in (*queries, *fields, *private_headers))),
        passthrough=(*settings.passthrough, *hosts),
        vcr_rules=VcrRules(
            passthrough_patterns=tuple(
                host for host in options.get("ignore_hosts", ()) if isinstance(host, re.Pattern)
            ),
            unmatched=_MATCHED_BY_US - parts - (set() if is_as_before else {"header", "body"}),
        ),
    )


def for_own_matchers(settings: Settings) -> Settings:
    """With every part compared that a matcher of the suite's may have looked at."""
    rules = settings.vcr_rules._replace(unmatched=frozenset())
    return replace(settings, vcr_rules=rules, ignore=tuple(place for place in settings.ignore if place != "body"))


def _names(filters: Iterable[Any]) -> list[str]:
    return [item if isinstance(item, str) else item[0] for item in filters]
