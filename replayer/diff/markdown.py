"""The report for a pull-request comment or a job summary."""

import re

from replayer.diff.causes import Cause, counted
from replayer.diff.report import Report
from replayer.diff.text import one_line

# GitHub refuses a comment of more than 65,536 characters.
_MOST_BYTES = 60_000
_MOST_NAMES = 10
_LONGEST_CODE = 300


def render_markdown(report: Report) -> str:
    entries = [f"- **unreadable** {_code(error)}\n" for error in report.errors]
    entries += map(_entry, report.causes)
    entries += [f"- **renamed** {_code(old)} to {_code(new)}\n" for old, new in report.renamed]
    page, size = [f"### Cassettes\n\n{report.headline}\n\n"], 0
    for shown, entry in enumerate(entries):
        size += len(entry.encode())
        if size > _MOST_BYTES:
            page.append(f"\n... and {len(entries) - shown:,} more. The HTML report has them all.\n")
            break
        page.append(entry)
    return "".join(page)


def _entry(cause: Cause) -> str:
    names = cause.cassettes
    detail = f": {_code(cause.detail)}" if cause.detail else ""
    head = f"- **{cause.kind}** {cause.op} {_code(cause.path)}{detail}"
    if len(names) == 1:
        return f"{head} in {_code(names[0])}\n"
    items = [_code(name) for name in names[:_MOST_NAMES]]
    items += [f"and {len(names) - _MOST_NAMES:,} more"] * (len(names) > _MOST_NAMES)
    listed = "".join(f"  - {item}\n" for item in items)
    return f"{head}\n  <details><summary>{counted(len(names), 'cassette')}</summary>\n\n{listed}\n  </details>\n"


def _code(text: str) -> str:
    """Nothing in a code span is markup, a link or a mention, so long as its fence is longer than any inside it."""
    text = one_line(text if len(text) <= _LONGEST_CODE else f"{text[:_LONGEST_CODE]}…")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
