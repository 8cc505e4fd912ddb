"""`replayer serve`."""

import argparse
import os
from pathlib import Path
from typing import Any

from replayer.cassette import Cassette
from replayer.cli.child import port_number, run_command
from replayer.cli.terminal import say
from replayer.errors import CassetteError, UsageError
from replayer.match.merging import merge
from replayer.portable.variables import steering_variables
from replayer.session.control import COMMANDS, ControlApi
from replayer.session.credentials import replay_variables
from replayer.session.plan import Plan
from replayer.session.session import Session
from replayer.settings import Settings, load_settings
from replayer.store.files import find_recordings
from replayer.store.playable import load_playable

_COMMANDS = COMMANDS._replace(leniency=". With --repeat, unplayed requests don't fail.")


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


def run(args: argparse.Namespace) -> int:
    if not args.cassettes and not args.control:
        raise UsageError("name a cassette to serve, or give --control DIR")
    given = {"chunk": args.chunk, "pace": args.pace, "repeat": ["*"] if args.repeat else None}
    settings = load_settings(Path.cwd()).override(
        {key: value for key, value in given.items() if value is not None}, "serve"
    )
    cassettes, scripts = _read(find_recordings(args.cassettes), settings)
    cassette = merge(cassettes)
    name = str(args.cassettes[0]) if len(args.cassettes) == 1 else "the cassettes"
    plan = Plan(name=name, settings=settings, commands=_COMMANDS, cassette=cassette, keeps_requests=False)
    session = Session(plan, os.environ.copy)
    playback = session.playback
    playback.verdict.on_problem = say
    for path, document in scripts.items():
        from replayer.playback.script_file import add_scripts

        add_scripts(playback, document, str(path))
    for script in playback.expectations.scripts if args.repeat else ():
        script.times = None
    if scripts:
        session.go_offline()
    control = ControlApi(args.control, settings) if args.control else None

    gate = session.open_gate(args.port, control)
    variables = {"REPLAYER_URL": gate.url, **steering_variables(os.environ, gate.address, "")}
    # A base URL that the user has pointed at this server stays.
    inherited = {name: value for name, value in os.environ.items() if f":{gate.port}" not in value}
    dummies = replay_variables(cassettes or [cassette], settings, os.environ, keep_real=False, at_start=inherited)
    if not args.command:
        say(f"serving {len(cassette.interactions)} interactions on {gate.url}. Ctrl-C ends it.")
    outcome = run_command(args.command, variables | dummies)

    session.conclude(passed=True)
    failures = playback.verdict.count
    for left_open in control.open.values() if control else ():
        if failure := left_open.conclude(passed=True).failure:
            say(failure)
            failures += left_open.playback.verdict.count
    if args.cassettes:
        notes = [
            f"{count} {what}"
            for count, what in ((failures, "problem(s)"), (cassette.unverified, "unverified"))
            if count
        ]
        say(", ".join([f"{playback.request_count} request(s) replayed", *notes]))
    return 1 if failures else outcome.code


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
    from replayer.playback.script_file import is_script
    from replayer.store.safe_yaml import load_yaml

    try:
        document = load_yaml(path.read_bytes())
    except (CassetteError, OSError):
        return None
    return document if is_script(document) else None
