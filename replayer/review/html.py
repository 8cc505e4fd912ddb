"""The report as one page that needs nothing else."""

from base64 import b64encode
from collections import Counter
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from replayer.cassette.printable import printable
from replayer.diff.causes import Cause, cause_key, counted, group
from replayer.diff.change import KINDS, Change
from replayer.diff.report import Report

_MEANINGS = {
    "request": "Our side sends something else",
    "provider": "The reply has another shape",
    "model": "The model said something else",
}


class _Anchors:
    """The ids in the page. They hold no recorded text, and a cassette keeps its own when other cassettes change."""

    def __init__(self, report: Report) -> None:
        self._rows: dict[Change, str] = {}
        for result in report.results:
            for number, row in enumerate(result.rows):
                for change in row.changes:
                    self._rows.setdefault(change, self.row(result.name, number))
        self._causes = {cause_key(cause.changes[0]): number for number, cause in enumerate(report.causes)}

    def conversation(self, name: str) -> str:
        return f"c-{sha256(ascii(name).encode()).hexdigest()[:12]}"

    def row(self, name: str, number: int) -> str:
        return f"{self.conversation(name)}-{number}"

    def first_row(self, change: Change) -> str:
        return self._rows[change]

    def cause(self, change: Change) -> str:
        return f"cause-{self._causes[cause_key(change)]}"


def render_html(report: Report) -> str:
    folder = files("replayer.review")
    template, style, script = ((folder / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js"))
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(template).render(
        report=report,
        by_kind={kind: causes for kind in KINDS if (causes := [one for one in report.causes if one.kind == kind])},
        meanings=_MEANINGS,
        anchors=_Anchors(report),
        counted=counted,
        group=group,
        count_kinds=lambda causes: Counter(cause.kind for cause in causes),
        first_in_each_cassette=_first_in_each_cassette,
        style=style,
        script=script,
        # The page's policy lets this one script run, so recorded text could not even if it escaped its quoting.
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return printable(page) + "\n"


def _first_in_each_cassette(cause: Cause) -> list[Change]:
    firsts: dict[str, Change] = {}
    for change in cause.changes:
        firsts.setdefault(change.cassette, change)
    return list(firsts.values())
