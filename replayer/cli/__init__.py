"""The `replayer` command. Each subcommand is a module with `add_arguments(parser)` and `run(args) -> exit code`."""

import argparse
import errno
import io
import os
import sys
from importlib import import_module

from replayer.errors import ReplayerError

# Name: (module, summary). Only the chosen module is imported, which keeps start-up short.
_COMMANDS = {
    "record": ("record", "capture live traffic into a cassette"),
    "serve": ("serve", "replay cassettes and scripts on a loopback port"),
    "diff": ("diff", "show what changed between recordings"),
    "import": ("import_", "convert vcrpy, cassetter, HAR and opencode recordings"),
    "send": ("send", "play recorded requests at your own gateway and check its replies"),
    "check": ("check", "find unreadable files, secrets and unverified interactions"),
    "scrub": ("scrub", "apply today's scrubbing rules to old cassettes"),
    "show": ("show", "print a cassette as a transcript"),
    "export": ("export", "write cassettes as HAR"),
}
_TAKES_COMMAND = ("record", "serve")


class _PrintVersion(argparse.Action):
    """Unlike argparse's own action, this looks the version up only when asked, since that would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"replayer {version('llm-replayer')}")
        parser.exit()


def main(argv: list[str] | None = None) -> int:
    _set_up_output()
    words = sys.argv[1:] if argv is None else argv
    chosen = words[0] if words else None
    command: list[str] = []
    if chosen in _TAKES_COMMAND and "--" in words:
        words, command = words[: words.index("--")], words[words.index("--") + 1 :]

    parser = argparse.ArgumentParser(prog="replayer", description="Record, replay and verify LLM traffic.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = import_module(f"replayer.cli.{module_name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run, command=command)
    args = parser.parse_args(words)
    try:
        code: int = args.run(args)
        sys.stdout.flush()
    except ReplayerError as error:
        from replayer.cli.terminal import say

        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if not _is_closed_pipe(error):
            raise
        # The reader, such as `head`, has what it wanted. Keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _set_up_output() -> None:
    # Windows would write a pipe or a file in a code page that lacks most characters, and with its own line ends.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    if sys.platform == "win32":
        import colorama

        # Its classic console shows colour codes as text until it is told otherwise.
        colorama.just_fix_windows_console()


def _is_closed_pipe(error: OSError) -> bool:
    is_how_windows_says_it = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or is_how_windows_says_it
