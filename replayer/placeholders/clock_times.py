"""The placeholders of the present, and of the zone after a time. match/times.py has what they match."""

from replayer.placeholders import time_notes
from replayer.placeholders.rule import PlaceholderRule


class Now(PlaceholderRule):
    SPELLING = time_notes.NOW

    @property
    def plain(self) -> str:
        anchors = time_notes.anchors_in(self.found)
        return time_notes.now(self.found["now"], "00000000", 0 if anchors else time_notes.days_in(self.found), anchors)


class Offset(PlaceholderRule):
    SPELLING = time_notes.OFFSET

    @property
    def usual(self) -> str:
        return time_notes.offsets_in(self.found)[0]


class ZoneLabel(PlaceholderRule):
    SPELLING = time_notes.ZONE_LABEL

    @property
    def usual(self) -> str:
        return time_notes.zone_label_in(self.found).text
