"""The old plugins' flags, and the mode that each stands for."""

from argparse import Namespace
from collections.abc import Sequence

import pytest

from replayer.modes import Mode

_MODE_OF = {"none": "replay", "once": "record", "new_episodes": "record", "all": "rerecord", "rewrite": "rerecord"}
# What a suite that reads the old flag gets to see. In any other mode it sees none.
_FLAG_OF = {"record": "new_episodes", "rerecord": "all", "drift": "all"}


def add_pytest_recordings(parser: pytest.Parser) -> None:
    add = parser.getgroup("recording").addoption
    add("--record-mode", choices=list(_MODE_OF), help="VCR.py record mode. It stands for a value of --cassettes")
    add("--disable-recording", action="store_true", help="the same as --cassettes=off")
    add("--block-network", action="store_true", help="refuse the connections that no cassette takes")
    add("--allowed-hosts", help="regular expressions, with commas between them, for the hosts that are not refused")
    add("--allow-private-ips", action="store_true", help="do not refuse private addresses")


def add_pytest_vcrs(parser: pytest.Parser) -> None:
    add = parser.getgroup("vcr").addoption
    add("--vcr-record", "--vcr-record-mode", choices=list(_MODE_OF), help="the same as --record-mode")
    add("--disable-vcr", action="store_true", help="the same as --cassettes=off")


def pytest_vcrs_mode(options: Namespace) -> str | None:
    mode: str | None = options.vcr_record or getattr(options, "deprecated_vcr_record", None)
    return mode


def reconcile(options: Namespace, arguments: Sequence[str]) -> None:
    """Make `--cassettes` and the old flags say the same. Where both were given, `--cassettes` wins."""
    flag = pytest_vcrs_mode(options) or options.record_mode
    wanted = "off" if options.disable_recording or options.disable_vcr else _MODE_OF[flag or "none"]
    # An xdist worker is handed the options that the controller has reconciled.
    if not hasattr(options, "mode_is_from_old_flag"):
        is_given = options.cassettes != "replay" or any(str(word).startswith("--cassettes") for word in arguments)
        options.mode_is_from_old_flag = not is_given
        if not is_given:
            options.cassettes = wanted
    if options.cassettes != wanted:
        flag = _FLAG_OF.get(options.cassettes, flag and "none")
        options.vcr_record = options.deprecated_vcr_record = None
    options.record_mode = flag
    options.disable_recording = options.disable_vcr = options.cassettes == "off"


def record_mode_of(options: Namespace, configured: object) -> str:
    """One test's mode in vcrpy's words. Its own setting outranks pytest-recording's flag, but no other."""
    own = str(getattr(configured, "value", configured) or "")
    if pytest_vcrs_mode(options) or not options.mode_is_from_old_flag:
        return options.record_mode or "none"
    return own or options.record_mode or "none"


def mode_for(options: Namespace, record_mode: str, *, has_cassette: bool) -> Mode:
    """A test goes live only if the command line asks for that, whatever the suite's own setting says."""
    is_protected = record_mode == "none" or (record_mode == "once" and has_cassette)
    mode = Mode(options.cassettes)
    return Mode.REPLAY if options.mode_is_from_old_flag and is_protected and mode is not Mode.OFF else mode
