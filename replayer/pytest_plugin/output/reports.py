"""Putting our explanation into pytest's reports."""

from typing import get_args

import pytest

from replayer.errors import RefusalKind

_LONGEST_QUOTE = 300


def fail(report: pytest.TestReport, explanation: str, call: pytest.CallInfo[None] | None = None) -> None:
    """Make `explanation` the report's failure. What the test itself raised follows in a line, as its consequence."""
    if call and call.excinfo and not report.passed:
        error = call.excinfo
        own = [entry for entry in error.traceback if str(entry.path).endswith(report.location[0])] or error.traceback
        text = "" if _quotes_us(str(error.value), explanation) else str(error.value)
        quote = f": {text.splitlines()[0][:_LONGEST_QUOTE]}" if text.strip() else ""
        place = f"{report.location[0] if own is not error.traceback else own[-1].path}:{own[-1].lineno + 1}"
        explanation += f"\n\nThe test then raised {error.typename} at {place}{quote}"
    elif call and not call.excinfo:
        # Plugins such as flaky go by the exception, and would take the test for passed.
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(explanation, pytrace=False), call.when).excinfo
    report.outcome, report.longrepr = "failed", explanation
    if hasattr(report, "wasxfail"):
        del report.wasxfail


def _quotes_us(text: str, explanation: str) -> bool:
    """SDKs put a refusal into errors of their own, so only the text tells. Saying it once is enough."""
    return any(part in text for part in (*get_args(RefusalKind), explanation[:60]))
