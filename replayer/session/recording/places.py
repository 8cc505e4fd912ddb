"""Where calls that overlapped go in the file. Which of them reached the recorder first is chance."""

from collections import defaultdict
from collections.abc import Iterable

from replayer.cassette import Cassette, Interaction
from replayer.cassette.order import busy_periods, rearranged
from replayer.diff.compare import PairedCassettes
from replayer.playback.trading import compact, twins_in
from replayer.protocols.auth import is_token_exchange
from replayer.settings import Settings


def in_steady_places(items: list[Interaction], old: list[Interaction], settings: Settings) -> list[Interaction]:
    """`old` is what the cassette held, if this recording replaces one."""
    if not any(item.order for item in items):
        return items
    if old:
        items = rearranged(items, _as_before(items, old, settings))
    return rearranged(items, _twins_as_quoted(items))


def _as_before(items: list[Interaction], old: list[Interaction], settings: Settings) -> list[int]:
    turns = PairedCassettes(Cassette(old), Cassette(items), settings).new.turns
    # A WebSocket has several turns, and a token exchange has none.
    firsts = [turn for turn in turns if turn.index == 0 or turns[turn.index - 1].is_last]
    compared = [index for index, item in enumerate(items) if not is_token_exchange(item.request)]
    former = {index: turn.partner.index for index, turn in zip(compared, firsts, strict=False) if turn.partner}
    indexes = list(range(len(items)))
    for period in busy_periods(items):
        # A new call stays behind all that came before it, since it may echo any of them.
        latest = -1
        for index in period:
            latest = max(latest, former.setdefault(index, latest))
        indexes[period.start : period.stop] = sorted(period, key=former.__getitem__)
    # Equal requests are answered first in, first out.
    equal = defaultdict(list)
    for place, index in enumerate(indexes):
        equal[items[index].request.url, items[index].request.body].append(place)
    for places in equal.values():
        _put(indexes, places, sorted(indexes[place] for place in places))
    return indexes


def _twins_as_quoted(items: list[Interaction]) -> list[int]:
    """A later request that lists their answers shows the order in which the client started them."""
    indexes = list(range(len(items)))
    for twins in twins_in(items):
        for later in items[twins.indexes[-1] + 1 :]:
            quoted = list(dict.fromkeys(twins.quoted_in(compact(later.request.body))))
            if len(quoted) == len(twins.indexes):
                _put(indexes, twins.indexes, quoted)
                break
    return indexes


def _put(indexes: list[int], places: Iterable[int], chosen: Iterable[int]) -> None:
    for place, index in zip(places, chosen, strict=True):
        indexes[place] = index
