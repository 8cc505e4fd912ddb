"""Finding the zones' names and offsets that follow a time from the clock in a proved recording."""

import re
import time
from datetime import datetime

from replayer import placeholders
from replayer.match import now, zones
from replayer.match.distance import distance_in
from replayer.placeholders import time_notes
from replayer.scrub.text.literals import Span

_LABEL = r"(?P<label>(?:[A-Z]{3,5}|[+-]\d\d:?\d\d)(?![A-Za-z0-9]))"
_AFTER_A_READING = re.compile(
    rf"(?P<time>replayer-(?:varied-(?:iso|date|clock)|now-(?:minute|ampm|shortampm|halfofday))[\w-]*?x)"
    rf" ?{_LABEL}".encode()
)
# As in "tomorrow at 09:00".
_AFTER_A_SET_HOUR = re.compile(
    rf"(?P<time>replayer-now-date-[\w-]+?x)[T ](?P<clock>\d\d:\d\d)(?::\d\d(?:\.\d+)?)? ?{_LABEL}".encode()
)
_MOST_ZONES = 3


def zone_labels_in(text: bytes) -> list[Span]:
    found = [
        (*item.span("label"), time_notes.zone_label(label).encode())
        for pattern, read in ((_AFTER_A_READING, _of_a_reading), (_AFTER_A_SET_HOUR, _of_a_set_hour))
        for item in pattern.finditer(text)
        if placeholders.PLACEHOLDER_BYTES.fullmatch(item["time"])
        and (label := read(item, placeholders.read(item["time"]).found))
    ]
    return sorted(found)


def _of_a_reading(item: re.Match[bytes], before: re.Match[str]) -> time_notes.ZoneLabel | None:
    text, distance = item["label"].decode(), distance_in(before)
    aheads = {}
    for name in (*zones.loaded_with_summer_time(), ""):
        if present := zones.state_at(name, time.time()):
            ahead = distance.ahead - present.offset if distance else 24 * 60 * (time_notes.days_in(before) or 0)
            state = zones.state_at(name, time.time() + 60 * ahead)
            if state and state.label_like(text) == text:
                aheads[name] = ahead
    return time_notes.ZoneLabel(text, tuple(aheads)[-_MOST_ZONES:], min(aheads.values())) if aheads else None


def _of_a_set_hour(item: re.Match[bytes], before: re.Match[str]) -> time_notes.ZoneLabel | None:
    """The machine's own zone does not count: 09:00 there is another instant on another machine."""
    text, day = item["label"].decode(), now.moment_of(before["stamp"])
    try:
        wall = datetime.fromisoformat(f"{day and day.date()}T{item['clock'].decode()}")
    except ValueError:
        return None
    states = ((name, zones.state_at_wall_time(name, wall)) for name in zones.loaded_with_summer_time())
    names = tuple(name for name, state in states if state and state.label_like(text) == text)
    return time_notes.ZoneLabel(text, names[:_MOST_ZONES], None) if names else None
