"""Which days the project's code counts from today.

Two runs on one day can't tell tomorrow from a constant, nor the first of the month from "three days ago".
"""

import ast
import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from replayer.match.anchors import ANCHORS, days_until
from replayer.match.source_code import nodes_in, python_sources
from replayer.runs import under_way

_DAYS_IN = {"days": 1, "weeks": 7}
_MOST_DAYS = 3660
# Up to a month. A longer one would take in most of the dates that are constants.
_SHORT_RANGE = re.compile(r"range\((?:(\d), )?([12]?\d|3[0-2])\)")


class Arithmetic(NamedTuple):
    days: frozenset[int] = frozenset()
    anchors: frozenset[str] = frozenset()
    # Whether it also adds days whose number is no constant.
    adds_other_days: bool = False

    def counted(self, days: int, today: date) -> tuple[int | None, tuple[str, ...]]:
        """How the code may have come to that day: by adding those days unless that is None, or by these anchors."""
        anchors = self.anchors_at(days, today)
        may_have_added = not (days and anchors) or days in self.days or self.adds_other_days
        return days if may_have_added else None, anchors

    def days_from(self, today: date) -> set[int]:
        return {*self.days, *days_until(self.anchors, today)} - {0}

    def anchors_at(self, days: int, today: date) -> tuple[str, ...]:
        return tuple(name for name in sorted(self.anchors) if days in days_until([name], today))


def projects_arithmetic() -> Arithmetic:
    found = [_arithmetic_in(source) for source in python_sources(under_way[-1].root) if b"date" in source]
    return Arithmetic(
        frozenset(days for item in found for days in item.days),
        frozenset(name for item in found for name in item.anchors),
        any(item.adds_other_days for item in found),
    )


@lru_cache(maxsize=1024)
def _arithmetic_in(source: bytes) -> Arithmetic:
    days: set[int] = set()
    anchors: set[str] = set()
    adds_other_days = False
    for node in nodes_in(source) if b"delta(" in source or b"day=1" in source else ():
        match node:
            case ast.Call(
                func=ast.Attribute(attr="timedelta" | "relativedelta") | ast.Name(id="timedelta" | "relativedelta")
            ):
                given = dict(zip(["days"], node.args, strict=False)) | {
                    item.arg or "": item.value for item in node.keywords
                }
                for unit in given.keys() & _DAYS_IN.keys():
                    amount = ast.unparse(given[unit]).lstrip("-")
                    if amount.isdecimal() and 0 < (count := int(amount) * _DAYS_IN[unit]) <= _MOST_DAYS:
                        days |= {count, -count}
                    elif amount.endswith(".weekday()"):
                        anchors.add("nextweekstart" if amount.startswith("7 - ") else "weekstart")
                    else:
                        adds_other_days |= not amount.isdecimal()
            case ast.For(target=ast.Name(id=name), iter=counts):
                days |= _days_looped_over(node, name, counts)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                for loop in node.generators:
                    days |= _days_looped_over(node, ast.unparse(loop.target), loop.iter)
            case ast.Call(func=ast.Attribute(attr="replace")):
                if "day=1" in (keywords := set(map(ast.unparse, node.keywords))):
                    anchors |= {"yearstart"} if "month=1" in keywords else {name for name in ANCHORS if "month" in name}
    return Arithmetic(frozenset(days), frozenset(anchors), adds_other_days)


def _days_looped_over(loop: ast.AST, name: str, counts: ast.expr) -> set[int]:
    """As in `today + timedelta(days=i) for i in range(7)`."""
    if not (bounds := _SHORT_RANGE.fullmatch(ast.unparse(counts))):
        return set()
    signs = re.findall(rf"([+-]) [\w.]*delta\((?:days=)?{re.escape(name)}\)", ast.unparse(loop))
    return {int(f"{sign}1") * count for sign in signs for count in range(int(bounds[1] or 0), int(bounds[2]))} - {0}
