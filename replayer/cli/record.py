"""`replayer record`: capture live traffic into a cassette."""

import argparse
import os
import signal
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from replayer.capture.autosave import Autosave
from replayer.capture.recorder import STOPPED
from replayer.cassette import Interaction, Request
from replayer.cli.child import CommandResult, on_stop_signal, port_number, run_command
from replayer.cli.terminal import say
from replayer.errors import CassetteError, ReplayerError, UsageError
from replayer.modes import Mode
from replayer.portable.variables import steering_variables
from replayer.runs import Run
from replayer.scrub.scrubber import Scrubber
from replayer.session.concluding import conclude
from replayer.session.outcome import server_lines
from replayer.session.plan import RECORD_COMMAND, Capturing, Plan
from replayer.session.recording.spending import spending_lines
from replayer.session.session import Session
from replayer.settings import load_settings
from replayer.store.location import CassetteFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CASSETTE [options] [-- COMMAND...]"
    parser.epilog = "COMMAND gets the proxy and CA variables and REPLAYER_URL. With none, they are printed as exports."
    parser.add_argument("cassette", metavar="CASSETTE", type=Path, help="the file to write")
    parser.add_argument("--upstream", metavar="URL", help="where requests to $REPLAYER_URL go")
    parser.add_argument(
        "--port", metavar="N", type=port_number, default=0, help="the loopback port (default: a free one)"
    )
    parser.add_argument("--requests-only", action="store_true", help="save the requests without their replies")
    parser.add_argument("--reply", metavar="TEXT", help="with --requests-only: answer TEXT, and call no provider")
    parser.add_argument("--trim", metavar="N", type=int, help="keep N characters of each long string in a request")


def run(args: argparse.Namespace) -> int:
    if args.reply is not None and not args.requests_only:
        raise UsageError("--reply needs --requests-only, because a cassette holds only replies that a provider gave")
    if args.trim is not None and args.trim < 0:
        raise UsageError("--trim must be 0 or more")
    with ExitStack() as stack:
        recording = _Recording(args, stack)
        return recording.conclude(recording.capture(stack))


class _Recording:
    def __init__(self, args: argparse.Namespace, until_saved: ExitStack) -> None:
        self._args = args
        self._file = CassetteFile(args.cassette)
        self._file.check_replaceable()
        settings = load_settings(Path.cwd())
        self._settings = replace(settings, upstream=args.upstream or settings.upstream)
        self._messages = Scrubber(self._settings)
        self._shown_url = lru_cache(self._scrub_url)
        self._autosave = Autosave(self._save_progress)
        self._autosave_error = ""
        answer = None
        if args.reply is not None:
            from replayer.capture.canned import CannedProvider

            answer = until_saved.enter_context(CannedProvider(args.reply)).answer
        capturing = Capturing(
            keep_alive=True,
            keep_unanswered=args.requests_only or not args.command,
            requests_only=args.requests_only,
            answer=answer,
            trim=args.trim,
            on_exchange=self._show_exchange,
            on_problem=self._show_problem,
        )
        plan = Plan(
            name="the command",
            settings=self._settings,
            commands=RECORD_COMMAND,
            mode=Mode.RERECORD,
            run=Run(Mode.RERECORD),
            file=self._file,
            stands_alone=True,
            loopback_calls="all",
            keeps_requests=False,
            capturing=capturing,
        )
        self._session = Session(plan, dict(os.environ).copy)

    def capture(self, until_saved: ExitStack) -> CommandResult:
        gate = self._session.open_gate(self._args.port)
        if not self._args.command:
            say(f"recording on {gate.url} until Ctrl-C")
        # `run_command` restores these, so that a second Ctrl-C can't cut the saving short.
        until_saved.enter_context(on_stop_signal(lambda _: None))
        with self._autosave:
            variables = {**steering_variables(os.environ, gate.address, ""), "REPLAYER_URL": gate.url}
            return run_command(self._args.command, variables)

    def conclude(self, result: CommandResult) -> int:
        interrupted, session = result.interrupted and bool(self._args.command), self._session
        outcome = conclude(session, passed=not (interrupted or result.code))
        assert session.live
        is_incomplete, count = bool(session.live.problems or session.playback.verdict.problems), session.live.count
        for line in [*server_lines(outcome.servers), *spending_lines(session.plan.run.spent)]:
            say(line)
        if session.playback.verdict.problems:
            say(f"error: {session.playback.verdict.message()}")
        if outcome.action == "failed" and count:
            raise CassetteError(outcome.failure)

        name, interactions = outcome.cassette, f"{count} interaction{'s' * (count != 1)}"
        if outcome.action in ("recorded", "unchanged"):
            is_new = outcome.action == "recorded"
            say(f"saved {interactions} to {name}" if is_new else f"{name} already holds the same {interactions}")
            return 0
        if outcome.draft:
            ending = "was interrupted" if interrupted else f"exited with {result.code}"
            objection = "the recording is incomplete" if is_incomplete else outcome.objection or f"the command {ending}"
            say(f"{name} was not written: {objection}. The draft {outcome.draft} holds {interactions}.")
        elif not is_incomplete:
            say(f"error: nothing was captured. {self._why_nothing_came(result)}")
        return 1 if is_incomplete else result.code or (130 if interrupted else 1)

    def _save_progress(self) -> None:
        try:
            self._session.save_progress()
        except ReplayerError as error:
            if str(error) != self._autosave_error:
                self._autosave_error = str(error)
                _say(f"warning: the capture is only in memory: {error}")

    def _show_exchange(self, item: Interaction) -> None:
        self._autosave.changed()
        request = item.request
        _say(f"{request.method} {self._shown_url(request.url, tuple(request.headers.items()))} {_result(item)}")

    def _scrub_url(self, url: str, headers: tuple[tuple[str, str], ...]) -> str:
        self._messages.observe(Request("GET", url, dict(headers)))
        # The query is left out: it is where keys travel, and a reply may yet reveal one.
        return self._messages.scrub_text(url.partition("?")[0])

    def _show_problem(self, problem: str) -> None:
        _say(f"error: {self._messages.scrub_text(problem)}")
        if problem == STOPPED and not self._args.command:
            signal.raise_signal(signal.SIGTERM)

    def _why_nothing_came(self, outcome: CommandResult) -> str:
        if outcome.code:
            return f"The command exited with {outcome.code}, and had sent no valid request."
        setup = "" if self._settings.upstream else "pass --upstream URL and "
        return (
            "Most likely the client ignores proxy variables, as Java does: "
            f"{setup}give it $REPLAYER_URL as its base URL."
        )


def _say(message: str) -> None:
    with suppress(OSError):  # A closed log must not cost the recording.
        say(message)


def _result(item: Interaction) -> str:
    if item.response is None:
        return "got no reply"
    parts = [str(item.response.status)]
    if item.response.status == 101:
        parts += [f"{len(item.frames or ())} frames", f"closed with {item.close.code}" if item.close else "left open"]
    elif item.response.framing:
        parts.append(f"{len(item.response.chunks)} events")
    if item.response.end != "complete":
        parts.append(item.response.end)
    return f"{', '.join(parts)}, {sum(item.timing)} ms"
