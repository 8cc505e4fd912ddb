"""What many test folders share."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
# Another weekday, month, year, hour and season. The times of files stay.
LATER = {
    "LD_PRELOAD": str(LIBFAKETIME),
    "FAKETIME": f"+{(555 * 24 + 7) * 60 + 23}m",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "NO_FAKE_STAT": "1",
    "TZ": "America/Los_Angeles",
}
