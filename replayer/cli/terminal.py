"""What the commands tell the user. It goes to standard error, which leaves standard output to reports."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from replayer.cassette.printable import printable

Item = TypeVar("Item")


def say(message: str) -> None:
    print(f"replayer: {printable(message)}", file=sys.stderr, flush=True)


def with_progress(items: Iterable[Item], total: int, doing: str) -> Iterable[Item]:
    """Shows a bar on a terminal. A log gets a line for each tenth of a long job."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(items, doing, total=total, console=Console(stderr=True), transient=True)
        return
    for done, item in enumerate(items, 1):
        yield item
        if total >= 100 and done % (total // 10) == 0:
            say(f"{doing} {done}/{total}")
