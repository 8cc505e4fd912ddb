"""Every error that Replayer raises. Each message is whole: it names the cause and, where there is one, the remedy."""

from typing import Literal

# The error types in the replies with which Replayer refuses a request. A client's exception holds one only as text.
RefusalKind = Literal["replayer_mismatch", "replayer_blocked", "replayer_refused", "replayer_not_recorded"]


class ReplayerError(Exception):
    """The base of Replayer's errors. The command prints these without a traceback."""


class UsageError(ReplayerError):
    """A setting, marker, script or argument is wrong."""


class CassetteError(ReplayerError):
    """A recording can't be read or written."""


class MissingCassetteError(CassetteError):
    """There is no file at the path."""


class NotARecordingError(CassetteError):
    """The file is something else, such as package.json, and not a damaged recording. Walking a tree skips it."""


class ConflictError(CassetteError):
    """The file has git's conflict markers."""


class LimitError(CassetteError):
    """Input is past one of the stated limits."""


class RecordingError(ReplayerError):
    """Live traffic could not be captured whole."""


class VerificationError(ReplayerError, AssertionError):
    """The program did not send what was recorded or scripted."""
