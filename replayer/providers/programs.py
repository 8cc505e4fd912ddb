"""The table of known programs and libraries: what each sends unasked, and what it says of its machine or its speed."""

from collections.abc import Mapping
from typing import NamedTuple


class Program(NamedTuple):
    name: str
    # Places as in the `block` setting. It calls them on a timer or when its cache is old, so who gets a call is chance.
    telemetry: str = ""
    # A pattern for the start of its `user-agent`.
    agent: str = "(?!)"
    # By a name: a pattern for a JSON string in its requests, whose one group depends on the machine or the day.
    says: Mapping[str, str] = {}
    # Patterns for a request's `name: value` lines and body. Each group is an id that lasts as long as the installation.
    installation_ids: tuple[str, ...] = ()
    # Patterns for its output as a JSON string, whose one group is a number on which two runs often agree by chance.
    measures: tuple[str, ...] = ()
    # The words with which it tells a model that a tool has failed, where the protocol has no flag for that.
    tool_error: str = ""


_LINE = r'((?:[^\\"\n]|\\\\)+)'
_PARAGRAPH = r'(?:[^\\"\n]|\\[^n]|\\n(?!\\n|</))*+'
_BETWEEN = r'[_\\":, ]{1,10}'
_GIT_HEADINGS = "Main branch|Git user|Status:|Recent commits:"
_UUID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_SECONDS = r"(\d+\.\d{2,3})s\b"
_PYTEST_COUNTS = ("passed", "failed", "skipped", "deselected", "error", "errors", "warning", "warnings", "no tests ran")
_PLATFORM = r"\\n[ -]*Platform: (\w+)"

PROGRAMS = (
    Program(
        "Claude Code",
        telemetry="""api.anthropic.com/api/event_logging/* api.anthropic.com/api/eval/* api.anthropic.com/api/hello
            api.anthropic.com/api/claude_code* api.anthropic.com/api/claude_cli* api.anthropic.com/api/directory/*
            statsig.anthropic.com http-intake.logs.us5.datadoghq.com""",
        agent="claude-cli/",
        says={
            "billing": f"x-anthropic-billing-header: {_LINE}",
            "platform": _PLATFORM,
            "shell": rf"\\n[ -]*Shell: {_LINE}",
            "system": rf"\\n[ -]*OS Version: {_LINE}",
            "date": r"Today's date(?: is|:) ([\d/-]{10})",
            "month": r"The current month is (\w+ \d{4})",
            "project": r"(?:\.claude/projects|/claude-\d+)/(-[\w-]+)",
            "git": rf"\\nCurrent branch: ({_PARAGRAPH}(?:\\n\\n(?:{_GIT_HEADINGS}){_PARAGRAPH})+)",
        },
        installation_ids=(
            rf"device_id{_BETWEEN}([0-9a-f]{{64}}){_BETWEEN}account_uuid(?:{_BETWEEN}{_UUID})?",
            rf"user_([0-9a-f]{{64}})_account_{_UUID}?",
        ),
    ),
    Program(
        "Codex",
        telemetry="ab.chatgpt.com chatgpt.com/backend-api/codex/analytics-events/*",
        agent="(?i:codex)",
        says={
            "shell": r"<shell>([\w.-]+)</shell>",
            "date": r"<current_date>([\d-]+)</current_date>",
            "zone": r"<timezone>([\w/+-]+)</timezone>",
        },
        installation_ids=(
            f"x-codex-installation-id{_BETWEEN}{_UUID}",
            f"x-codex-turn-metadata.{{0,600}}?installation_id{_BETWEEN}{_UUID}",
            f"chatgpt-account-id: {_UUID}",
        ),
    ),
    Program("opencode", agent="opencode/", says={"platform": _PLATFORM, "date": rf"\\n *Today's date: {_LINE}"}),
    Program("pytest", measures=tuple(f"{count} in {_SECONDS}" for count in _PYTEST_COUNTS)),
    Program("unittest", measures=(rf"Ran \d+ tests? in {_SECONDS}",)),
    Program("cargo", measures=(f"; finished in {_SECONDS}", rf"target\(s\) in {_SECONDS}")),
    Program("go test", measures=(rf"--- [A-Z]{{4}}: [\w/#-]+ \({_SECONDS}", rf"\\t(?<=\w\\t){_SECONDS}\\n")),
    # A folder's count of links includes its folders, and `..` has those of other tests. It sets the column's width.
    Program("ls", measures=(r"[-dl][-r][-w][-rwxsStT]{7}[.+@]? ( *\d+) ",)),
    Program("Braintrust", "api.braintrust.dev/logs3"),
    Program("CrewAI", "telemetry.crewai.com"),
    Program("huggingface_hub", "huggingface.co/api/telemetry/*"),
    Program("Langfuse", "*.langfuse.com/api/public/ingestion *.langfuse.com/api/public/otel/*"),
    Program("LangGraph", tool_error="Please fix your mistakes."),
    Program(
        "LangSmith",
        """*.smith.langchain.com/info *.smith.langchain.com/api/v1/info *.smith.langchain.com/otel/*
            *.smith.langchain.com/*runs/multipart *.smith.langchain.com/*runs/batch""",
    ),
    Program("Logfire", "logfire-*.pydantic.dev/v1/info logfire-*.pydantic.dev/v1/[tlm]*s"),
    Program("openai-agents", "api.openai.com/v1/traces/ingest", tool_error="An error occurred while running the tool."),
    Program("PostHog", "*.posthog.com/batch/"),
    Program("pydantic-ai", tool_error="Fix the errors and try again."),
    Program("Ragas", "t.explodinggradients.com"),
    Program("Sentry", "*.sentry.io/api/*/envelope/"),
)
