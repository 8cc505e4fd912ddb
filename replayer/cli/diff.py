"""`replayer diff`."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from replayer.cli.parallel import map_files
from replayer.cli.terminal import say
from replayer.diff.change import KINDS
from replayer.diff.markdown import render_markdown
from replayer.diff.report import Report, make_report
from replayer.diff.sources import from_git, from_paths
from replayer.diff.text import render_text
from replayer.errors import UsageError
from replayer.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "replayer diff (OLD NEW | --base GIT_REF [PATH ...])\n"
        "                     [--format FORMAT] [--kinds KINDS] [--fail-on KINDS] [--all]"
    )
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="two files or two folders")
    parser.add_argument("--base", metavar="GIT_REF", help="compare the working tree with this commit, below each PATH")
    parser.add_argument("--format", choices=("text", "markdown", "json", "html"), default="text")
    parser.add_argument(
        "--kinds",
        type=partial(_kinds, KINDS),
        action="extend",
        metavar="KINDS",
        help="the kinds to list, with commas between (default: request,provider,model); the exit code stays the same",
    )
    parser.add_argument(
        "--fail-on",
        type=partial(_kinds, (*KINDS, "none")),
        action="extend",
        metavar="KINDS",
        help="the kinds that give exit code 1, with commas between, or 'none' (default: request,provider)",
    )
    parser.add_argument("--all", action="store_true", help="don't cut the text report short")


def run(args: argparse.Namespace) -> int:
    if args.base is None and len(args.paths) != 2:
        raise UsageError("give two files or two folders, or --base GIT_REF")
    old, new = from_paths(*args.paths) if args.base is None else from_git(args.base, args.paths)
    if args.base is None and not old and not new:
        raise UsageError(f"neither {args.paths[0]} nor {args.paths[1]} holds a recording")
    settings = load_settings(Path.cwd())
    rows_of = None
    if args.format == "html":
        from replayer.review.rows import side_by_side

        rows_of = side_by_side
    report = make_report(old, new, settings, map_files, kinds=args.kinds or KINDS, rows_of=rows_of)
    causes = [*report.causes, *report.left_out]
    if causes or not report.errors or args.format != "text":
        sys.stdout.buffer.write(_render(report, args).encode())
    for error in report.errors:
        say(f"error: {error}")
    failing = args.fail_on or ("request", "provider")
    return 2 if report.errors else int(any(cause.kind in failing for cause in causes))


def _kinds(known: tuple[str, ...], text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if unknown := set(kinds) - set(known):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(known[:-1])} and {known[-1]}")
    return kinds


def _render(report: Report, args: argparse.Namespace) -> str:
    if args.format == "json":
        return report.as_json()
    if args.format == "markdown":
        return render_markdown(report)
    if args.format == "html":
        from replayer.review.html import render_html

        return render_html(report)
    colour = not os.environ.get("NO_COLOR") and (sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR")))
    return render_text(report.causes, colour, renamed=report.renamed, full=args.all, last_line=report.headline)
