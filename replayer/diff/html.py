"""The report as one page that needs nothing else."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from replayer.cassette.printable import printable
from replayer.diff.causes import counted, group, headline
from replayer.diff.report import Report


def render_html(report: Report) -> str:
    folder = files("replayer.diff") / "page"
    template, style, script = ((folder / name).read_text("utf-8") for name in ("page.html", "page.css", "search.js"))
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(template).render(
        report=report,
        headline=headline(report.causes),
        anchors={result.name: f"cassette-{number}" for number, result in enumerate(report.results, 1)},
        counted=counted,
        group=group,
        style=style,
        script=script,
        # The page's policy lets this one script run, so recorded text could not even if it escaped its quoting.
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    return printable(page) + "\n"
