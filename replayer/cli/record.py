"""`replayer record`: capture live traffic into a cassette."""

import argparse
import os
import signal
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

from msgspec.structs import replace

from replayer.capture.autosave import Autosave
from replayer.capture.recorder import STOPPED, Captured, Recorder
from replayer.capture.traffic import now
from replayer.cassette import Cassette, Interaction, Request
from replayer.cli.child import CommandResult, on_stop_signal, port_number, run_command
from replayer.cli.terminal import say
from replayer.errors import CassetteError, ReplayerError, UsageError
from replayer.intercept.environment import proxy_variables
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.trim import trim
from replayer.settings import load_settings
from replayer.store import drafts, files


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
    old = _check_destination(args.cassette)
    with ExitStack() as stack:
        recording = _Recording(args)
        outcome, captured = recording.capture(stack)
        return recording.conclude(outcome, captured, old)


def _check_destination(path: Path) -> Cassette | None:
    """Live calls cost money, so find out first whether their recording can be saved. Returns what is there now."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=path.resolve().parent, buffering=0) as probe:
            probe.write(b"probe")
        if path.exists() and not path.is_file():
            raise CassetteError(f"{path} can't be written: it is not a regular file")
        if not path.exists() or not path.stat().st_size:
            return None
    except OSError as error:
        raise CassetteError(f"{path} can't be written: {error.strerror}") from None
    try:
        return files.load(path)
    except CassetteError as error:
        raise CassetteError(f"{error}\nIt was left alone. To record in its place, delete it first.") from None


class _Recording:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._path: Path = args.cassette
        self._settings = load_settings(Path.cwd())
        self._upstream = args.upstream or self._settings.upstream
        self._recorded_at = now()
        self._messages = Scrubber(self._settings)
        self._shown_url = lru_cache(self._scrub_url)
        self._autosave = Autosave(self._save_progress)
        self._autosave_error = ""

    def capture(self, until_saved: ExitStack) -> tuple[CommandResult, Captured]:
        args = self._args
        with ExitStack() as running:
            answer = None
            if args.reply is not None:
                from replayer.capture.canned import CannedProvider

                answer = running.enter_context(CannedProvider(args.reply)).answer
            self._capture = running.enter_context(Recorder(os.environ)).open(
                upstream=self._upstream,
                port=args.port,
                block=self._settings.block,
                keep_unanswered=args.requests_only or not args.command,
                answer=answer,
                on_exchange=self._show_exchange,
                on_problem=self._show_problem,
            )
            running.enter_context(self._autosave)
            url = f"http://127.0.0.1:{self._capture.port}"
            variables = proxy_variables(url, self._settings, capture_loopback=True) | {"REPLAYER_URL": url}
            if not args.command:
                say(f"recording on {url} until Ctrl-C")
            # `run_command` restores these, so that a second Ctrl-C can't cut the saving short.
            until_saved.enter_context(on_stop_signal(lambda _: None))
            return run_command(args.command, variables), self._capture.close()

    def conclude(self, outcome: CommandResult, captured: Captured, old: Cassette | None) -> int:
        interrupted = outcome.interrupted and bool(self._args.command)
        failure_code = 1 if captured.problems else outcome.code or (130 if interrupted else 1)
        if not captured.interactions:
            if not captured.problems:
                say(f"error: nothing was captured. {self._why_nothing_came(outcome)}")
            return failure_code

        cassette, scrubber = self._scrubbed(captured.interactions)
        count = f"{len(cassette.interactions)} interaction{'s' * (len(cassette.interactions) != 1)}"
        if captured.problems:
            objection: str | None = "the recording is incomplete"
        elif interrupted:
            objection = "the command was interrupted"
        elif outcome.code:
            objection = f"the command exited with {outcome.code}"
        else:
            objection = drafts.new_failure(old, cassette)
        if objection:
            draft = drafts.save_draft(self._path, cassette, scrubber)
            say(f"{self._path} was not written: {objection}. The draft {draft} holds {count}.")
            return failure_code
        files.save_scrubbed(self._path, cassette, scrubber)
        drafts.discard_draft(self._path)
        say(f"saved {count} to {self._path}")
        return 0

    def _scrubbed(self, interactions: list[Interaction]) -> tuple[Cassette, Scrubber]:
        cassette = Cassette(interactions, self._recorded_at)
        # A new scrubber each time, so that ids are numbered the same however many drafts came before.
        scrubber = Scrubber(self._settings)
        # A provider's replies show which values in later requests are its ids and tokens. Canned ones show nothing.
        cassette = scrubber.scrub(cassette if self._args.reply is None else _without_replies(cassette))
        if self._args.requests_only:
            cassette = _without_replies(cassette)
        return cassette if self._args.trim is None else trim(cassette, self._args.trim), scrubber

    def _save_progress(self) -> None:
        try:
            drafts.save_draft(self._path, *self._scrubbed(self._capture.so_far().interactions))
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
            return f"The command exited with {outcome.code} before it sent a request."
        setup = "" if self._upstream else "pass --upstream URL and "
        return (
            "Most likely the client ignores proxy variables, as Java does, and Node for a loopback host: "
            f"{setup}give it $REPLAYER_URL as its base URL."
        )


def _say(message: str) -> None:
    with suppress(OSError):  # A closed log must not cost the recording.
        say(message)


def _without_replies(cassette: Cassette) -> Cassette:
    requests = [
        Interaction(item.request, None, item.frames and [frame for frame in item.frames if frame.sender == "client"])
        for item in cassette.interactions
    ]
    return replace(cassette, interactions=requests)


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
