"""Putting our explanation into pytest's reports."""

import pytest

_LONGEST_QUOTE = 300


def fail(report: pytest.TestReport, explanation: str, call: pytest.CallInfo[None] | None = None) -> None:
    """Make `explanation` the report's failure. What the test itself raised follows in a line, as its consequence."""
    if call and call.excinfo and not report.passed:
        error = call.excinfo
        own = [entry for entry in error.traceback if str(entry.path).endswith(report.location[0])] or error.traceback
        # SDKs quote our explanation in their errors, and once is enough.
        text = "" if "replayer_" in str(error.value) or explanation[:60] in str(error.value) else str(error.value)
        quote = f": {text.splitlines()[0][:_LONGEST_QUOTE]}" if text.strip() else ""
        place = f"{report.location[0] if own is not error.traceback else own[-1].path}:{own[-1].lineno + 1}"
        explanation += f"\n\nThe test then raised {error.typename} at {place}{quote}"
    elif call and not call.excinfo:
        # Plugins such as flaky go by the exception, and would take the test for passed.
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(explanation, pytrace=False), call.when).excinfo
    report.outcome, report.longrepr = "failed", explanation
    if hasattr(report, "wasxfail"):
        del report.wasxfail
