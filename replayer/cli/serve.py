"""`replayer serve`."""

import argparse
import json
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from replayer.cassette import Cassette
from replayer.cli.child import on_stop_signal, port_number, run_command
from replayer.cli.terminal import say
from replayer.errors import CassetteError, UsageError
from replayer.match.merging import merge
from replayer.modes import MODE_NAMES, Mode, days
from replayer.portable.variables import JAVASCRIPT_HOOKS, steering_variables
from replayer.runs import Run
from replayer.server import ports
from replayer.session.concluding import conclude
from replayer.session.plan import COMMAND_MODES, RECORD_COMMAND, Commands, Plan, command_line
from replayer.session.session import Session
from replayer.session.variables.replaying import replay_variables
from replayer.settings import Settings, load_settings
from replayer.store.files import find_recordings
from replayer.store.playable import load_playable

_COMMANDS = RECORD_COMMAND._replace(leniency=". With --repeat, unplayed requests don't fail.")
_WATCHING = frozenset({"--watch", "--watchAll", "--hot", "watch"})
_UPDATING = frozenset({"-u", "--update", "--updateSnapshot", "--update-snapshots", "--test-update-snapshots"})
_NO_PLAYBACK = (
    "it was sent outside any playback, or after its playback was closed.\n"
    "In JavaScript, wrap the test in cassette() and await the call, or list the host in `passthrough`."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "replayer serve CASSETTE... [options] [-- COMMAND...]"
    parser.add_argument(
        "cassettes", nargs="*", type=Path, metavar="CASSETTE", help="a cassette, a YAML script or a folder"
    )
    parser.add_argument("--port", type=port_number, default=0, metavar="N", help="default: a free one")
    parser.add_argument("--repeat", action="store_true", help="answer any number of times; unplayed ones don't fail")
    parser.add_argument("--chunk", metavar="event|byte|N|random:SEED", help="the pieces that replies are sent in")
    parser.add_argument("--pace", type=float, metavar="FACTOR", help="wait as recorded, times FACTOR")
    parser.add_argument("--control", type=Path, metavar="DIR", help="turn the control API on, for cassettes below DIR")
    parser.add_argument(
        "--cassettes", dest="mode", choices=MODE_NAMES, help="with --control: the playbacks' mode (default: replay)"
    )
    parser.add_argument("--max-age", type=days, metavar="DAYS", help="with record: also record older cassettes")
    parser.add_argument("--prune-cassettes", action="store_true", help="with --control: delete orphaned cassettes")
    parser.add_argument("--no-proof", action="store_true", help="with --control: don't replay what was recorded")
    parser.add_argument("--proof", type=Path, help=argparse.SUPPRESS)
    # For the npm package, whose process this names. COMMAND is then only quoted in messages.
    parser.add_argument("--attach", type=int, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if not args.cassettes and not args.control:
        raise UsageError("name a cassette to serve, or give --control DIR")
    if (args.mode or args.prune_cassettes) and not args.control:
        raise UsageError("--cassettes and --prune-cassettes need --control DIR. To record a program, use `record`")
    run = Run(Mode(args.mode or Mode.REPLAY))
    run.max_age = args.max_age
    is_watching = not _WATCHING.isdisjoint(args.command)
    run.proves = bool(args.control and args.command) and not (args.no_proof or args.attach or is_watching)
    if run.max_age is not None and not run.mode.reuses:
        raise UsageError("--max-age needs --cassettes=record")
    if (
        args.control
        and not args.control.is_dir()
        and (args.control.exists() or not (run.mode.goes_live or args.attach or args.proof))
    ):
        raise UsageError(f"{args.control} is not a folder. Make it, or record into it with --cassettes=record")
    given = {"chunk": args.chunk, "pace": args.pace, "repeat": ["*"] if args.repeat else None}
    settings = run.around(load_settings(Path.cwd())).override(
        {key: value for key, value in given.items() if value is not None}, "serve"
    )
    cassettes, scripts = _read(find_recordings(args.cassettes), settings)
    session = _session(args, merge(cassettes), scripts, settings, run)
    suite = None
    if args.control:
        from replayer.control.suite import Suite

        suite = Suite(args.control, run, session, args.port, _commands_for_suite(args), args.proof)
    gate = suite.gate if suite else session.open_gate(args.port)

    # A base URL that the user has pointed at this server stays.
    inherited = {name: value for name, value in os.environ.items() if f":{gate.port}" not in value}
    if suite:
        dummies = suite.variables(
            cassettes or [Cassette()] * bool(scripts), inherited, reach_the_suite=bool(args.command)
        )
    else:
        dummies = replay_variables(cassettes or [Cassette()], settings, os.environ, keep_real=False, at_start=inherited)
    cassette, playback = session.cassette or Cassette(), session.playback
    if not args.command:
        say(f"serving {len(cassette.interactions)} interactions on {gate.url}. Ctrl-C ends it.")
    variables = {"REPLAYER_URL": gate.url, **steering_variables(os.environ, gate.address, "")}
    if args.attach:
        return _serve_parent(args.attach, variables | dummies)
    outcome = run_command(args.command, variables | dummies)

    trial_command = None if outcome.interrupted else partial(_trial_command, args)
    failures = suite.conclude(say, trial_command, prune=args.prune_cassettes) if suite else 0
    conclude(session, passed=True)
    failures += playback.verdict.count
    if args.cassettes:
        notes = [
            f"{count} {what}"
            for count, what in ((failures, "problem(s)"), (cassette.unverified, "unverified"))
            if count
        ]
        say(", ".join([f"{playback.request_count} request(s) {'came' if failures else 'replayed'}", *notes]))
    return 1 if failures else outcome.code


def _serve_parent(pid: int, variables: Mapping[str, str | None]) -> int:
    """Until it closes our input, as it does however it ends."""
    ports.tests_pid.append(pid)
    with on_stop_signal(lambda _: None):
        print(json.dumps({"hooks": JAVASCRIPT_HOOKS, "variables": {**variables, "REPLAYER_ATTACHED": "1"}}), flush=True)
        sys.stdin.buffer.read()
    return 0


def _trial_command(args: argparse.Namespace, folder: Path) -> list[str]:
    options = [f"--{name}={value}" for name in ("control", "port", "chunk") if (value := getattr(args, name))]
    options += ["--cassettes=offline", f"--proof={folder}", *["--repeat"] * args.repeat]
    # The snapshots of the tests that a trial leaves out would be deleted.
    runner = next(
        (place for place, word in enumerate(args.command) if word.endswith(("test", "jest"))), len(args.command)
    )
    command = [word for place, word in enumerate(args.command) if place <= runner or word not in _UPDATING]
    return [sys.executable, "-m", "replayer", "serve", *map(str, args.cassettes), *options, "--", *command]


def _commands_for_suite(args: argparse.Namespace) -> Commands:
    port = ["--port", str(args.port)] if args.port else []
    start = ["replayer", "serve", *map(str, args.cassettes), *port, "--control", str(args.control)]
    end = ["--", *args.command] if args.command else []
    return Commands(*(f"`{command_line([*start, f'--cassettes={mode}', *end])}`" for mode in COMMAND_MODES))


def _session(
    args: argparse.Namespace, cassette: Cassette, scripts: dict[Path, Any], settings: Settings, run: Run
) -> Session:
    """For all traffic that belongs to no playback of the control API."""
    plan = Plan(
        name=str(args.cassettes[0]) if len(args.cassettes) == 1 else "the cassettes",
        settings=settings,
        commands=_COMMANDS,
        run=run,
        cassette=cassette,
        absence=None if args.cassettes else _NO_PLAYBACK,
        keeps_requests=False,
    )
    session = Session(plan, os.environ.copy)
    session.playback.verdict.on_problem = say
    for path, document in scripts.items():
        from replayer.playback.script_file import add_scripts

        if add_scripts(session.playback, document, str(path)):
            raise UsageError(f"{path} has a hold, which only the control API can release")
    for script in session.playback.expectations.scripts if args.repeat else ():
        script.times = None
    if scripts:
        session.go_offline()
    return session


def _read(paths: list[Path], settings: Settings) -> tuple[list[Cassette], dict[Path, Any]]:
    cassettes, scripts = [], {}
    for path in paths:
        try:
            cassettes.append(load_playable(path, settings))
        except CassetteError:
            if (document := _script_in(path)) is None:
                raise
            scripts[path] = document
    return cassettes, scripts


def _script_in(path: Path) -> Any:
    from replayer.importers.safe_yaml import load_yaml
    from replayer.playback.script_file import is_script

    try:
        document = load_yaml(path.read_bytes())
    except (CassetteError, OSError):
        return None
    return document if is_script(document) else None
